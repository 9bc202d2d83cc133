"""Stable-Baselines3. Checked against 2.9. An algorithm takes CUDA or else the CPU, and speaks in NumPy arrays."""

import numpy as np
import torch
from tracing import Model, effect, facts, harmless, new_array, new_tensor, plain, surely, writes


def _family(module, name):
    return BaseAlgorithm if name in ("PPO", "A2C", "DQN", "SAC", "TD3", "DDPG") else None


class BaseFeaturesExtractor(torch.nn.Module):
    def __init__(self, *_, **__):
        self.features_dim = plain()


@facts(has_device=True)
class BasePolicy(Model):
    def obs_to_tensor(self, observation):
        return obs_as_tensor(observation, self.device), plain()


@facts(steps_taken=("_n_updates",), moves_models="Stable-Baselines3 puts its policy on a device when it is made.")
class BaseAlgorithm:
    def __init__(self, *_, device="auto", policy_kwargs=None, **__):
        automatic = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = torch.device(automatic if surely(device == "auto") else device)
        options = policy_kwargs or {}
        extractor = options.get("features_extractor_class")
        self._extractor = extractor and extractor(plain(), **options.get("features_extractor_kwargs", {}))
        self.policy = BasePolicy(self._extractor).to(self.device)

    @classmethod
    def load(cls, *_, device="auto", **__):
        return cls(device=device)

    def learn(self, *_, **__):
        effect("step", self)
        if self._extractor is not None:
            self._extractor(new_tensor(self.device, dtype="float32", rank=2))
        return self

    def predict(self, observation, *_, **__):
        np.asarray(observation)
        return new_array(rank=0), None

    save = writes


def obs_as_tensor(obs, device):
    return torch.as_tensor(obs, device=device)


evaluate_policy = harmless
