"""Gymnasium. Checked against 1.4. An environment reads its action with NumPy."""

import numpy as np
from tracing import effect, harmless, new_array, plain, surely

_FLOAT32 = ("CartPole", "MountainCar", "Pendulum", "Acrobot", "LunarLander", "BipedalWalker")
_FLOAT64 = ("Ant", "HalfCheetah", "Hopper", "Humanoid", "Inverted", "Pusher", "Reacher", "Swimmer", "Walker2d")
_DISCRETE = ("FrozenLake", "Taxi", "CliffWalking", "Blackjack")


def _family(module, name):
    if module.startswith("wrappers"):
        return _unchanged if name.startswith(("Record", "TimeLimit", "ClipAction", "RescaleAction")) else _wrapped
    return _vectorised if name.endswith("VectorEnv") else None


class _Environment:
    def __init__(self, name="", is_vector=False):
        self._name, self._is_vector = name, is_vector

    def _observation(self):
        if self._name.startswith(_FLOAT32):
            return new_array(dtype="float32")
        if self._name.startswith(_FLOAT64):
            return new_array(dtype="float64")
        return plain() if self._name.startswith(_DISCRETE) and not self._is_vector else new_array(rank=0)

    def reset(self, *_, **__):
        effect("change", self)
        return self._observation(), plain()

    def step(self, action):
        effect("change", self)
        np.asarray(action)
        if self._is_vector:
            ended = new_array(dtype="bool")
            return self._observation(), new_array(dtype="float64"), ended, ended, plain()
        return self._observation(), float(plain()), plain(), plain(), plain()

    def render(self):
        return new_array(rank=0)

    close = harmless

    def __getattr__(self, name):
        return self if name == "unwrapped" else plain()


def make(id, *_, **__):
    return _Environment(id if surely(isinstance(id, str)) else "")


def make_vec(id, *_, **__):
    return _Environment(make(id)._name, is_vector=True)


def _vectorised(makers, *_, **__):
    single = makers[0]()
    return _Environment(single._name if surely(isinstance(single, _Environment)) else "", is_vector=True)


def _unchanged(env, *_, **__):
    return env


def _wrapped(env, *_, **__):
    return _Environment(is_vector=surely(isinstance(env, _Environment)) and env._is_vector)
