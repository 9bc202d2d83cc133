"""Random cells, errors, fixes, undos and fastai switches lose no training, and keep no deleted tensor alive."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.casebook import IMPORTS
from tests.support.machine import DEVICE, unsuited

PROBES = """
import gc, sys, weakref
gc.freeze()  # so that no search for optimizers goes through all of torch
def learned(name):
    model, optimizer = globals()[name], globals()[f"{name}_optimizer"]
    states = [[value.tolist() for value in optimizer.state.get(p, {}).values()] for p in model.parameters()]
    assert [id(p) for p in optimizer.param_groups[0]["params"]] == [id(p) for p in model.parameters()]
    return [[p.tolist() for p in model.parameters()], states]
def train(model, optimizer):
    model(torch.ones(3, device=model.weight.device)).sum().backward()
    optimizer.step()
def references(name):
    model, optimizer = globals()[name], globals()[f"{name}_optimizer"]
    states = [value for state in optimizer.state.values() for value in state.values()]
    return [weakref.ref(p) for p in (*model.parameters(), *states, globals()[f"{name}_data"])]
"""
BUILD = """
{0} = nn.Linear(3, 1){1}
{0}_optimizer = torch.optim.Adam({0}.parameters())
{0}_data = torch.ones(3{2})
{0}_outputs = []
"""
# Each fails for a model on the CPU or for one on the accelerator, unless a fix has made `device` the CPU.
MISTAKES = [
    "print({0}(torch.ones(3)).shape)",
    "print({0}(torch.ones(3, device=device)).shape)",
    "print({0}({0}_data).shape)",
    "print({0}.weight.detach().numpy().shape)",
]
TYPOS = ["modle.train()", "{0}.trian()", "{0}.fit(", "1 / 0"]
PLACEMENTS = st.sampled_from([("", ", device=device"), (".to(device)", "")])


class Session(RuleBasedStateMachine):
    """`self.known` has each model's weights and optimizer state, as the user's own cells last left them."""

    def __init__(self, nb, seen):
        super().__init__()
        self.nb, self.seen, self.known, self.cell_ids = nb, seen, {}, iter(range(1000))
        self.card = None
        self.untrained = set()  # models whose own cell failed, so that a re-run may make them anew
        nb.check("%reload_ext jupyter_torchdevice")
        self.run(f"{IMPORTS}device = torch.device('DEVICE')")

    def run(self, code):
        run = self.nb.run(code, f"cell-{next(self.cell_ids)}")
        self.card = (run.error and self.nb.kernel.diagnosis()) or self.card
        return run

    def learned(self):
        return self.nb.value(f"{{name: learned(name) for name in {sorted(self.known)}}}")

    def assert_nothing_lost(self, but=()):
        now = self.learned()
        assert now == self.known | {name: now[name] for name in but}
        self.known = now

    def pick(self, data):
        return data.draw(st.sampled_from(sorted(self.known)))

    @initialize(placement=PLACEMENTS)
    def start_with_a_trained_model_and_an_error(self, placement):
        self.build(placement, fails=False)
        (name,) = self.known
        assert not self.run(f"train({name}, {name}_optimizer)").error
        assert self.run(MISTAKES[2].format(name)).error
        self.known = self.learned()

    @precondition(lambda self: len(self.known) < 3)
    @rule(placement=PLACEMENTS, fails=st.booleans())
    def build(self, placement, fails):
        name = f"model{next(self.cell_ids)}"
        self.run((BUILD + MISTAKES[2] * fails).format(name, *placement))
        self.untrained |= {name} if fails else set()
        self.known[name] = None
        self.assert_nothing_lost(but=[name])

    @precondition(lambda self: self.known)
    @rule(data=st.data())
    def train(self, data):
        name = self.pick(data)
        assert not self.run(f"train({name}, {name}_optimizer)").error
        self.untrained.discard(name)
        self.assert_nothing_lost(but=[name])

    @precondition(lambda self: self.known)
    @rule(data=st.data(), code=st.sampled_from(MISTAKES + TYPOS))
    def slip(self, data, code):
        self.run(code.format(self.pick(data)))
        self.assert_nothing_lost()

    @precondition(lambda self: self.card and self.card["fixes"])
    @rule(data=st.data())
    def fix(self, data):
        choice = data.draw(st.sampled_from([fix["id"] for fix in self.card["fixes"]]))
        run = self.nb.kernel.run(f"%torchdevice fix {choice}", "click")
        self.seen["fixes"] += "Applied" in run.text
        self.card = self.nb.kernel.diagnosis() if "was run again" in run.error else None
        self.assert_nothing_lost(but=self.untrained)

    @precondition(lambda self: self.known)
    @rule(data=st.data(), between=st.sampled_from(["pass", "train({0}, {0}_optimizer)", *TYPOS]), undoes=st.booleans())
    def fail_and_fix(self, data, between, undoes):
        """The usual order of things, which single steps would seldom draw."""
        name = self.pick(data)
        for mistake in data.draw(st.permutations(MISTAKES)):
            if self.run(mistake.format(name)).error:
                break
        self.run(between.format(name))
        self.assert_nothing_lost(but=[name] if between.startswith("train") else [])
        if between.startswith("train"):
            self.untrained.discard(name)
        if self.card and self.card["fixes"]:
            self.fix(data)
        if undoes:
            self.undo()

    @precondition(lambda self: self.known)
    @rule(data=st.data())
    def collect(self, data):
        name = self.pick(data)
        self.run(f"{name}_outputs = []\nfor _ in range(3):\n    {name}_outputs.append({name}.bias.detach() + 1)")

    @rule()
    def undo(self):
        self.seen["undos"] += "Undone" in self.nb.undo().text
        for name in self.known:
            assert self.nb.value(f"len({{out.device for out in {name}_outputs}})") <= 1, "a list is on two devices"
        self.assert_nothing_lost()

    @precondition(lambda self: self.known)
    @rule(data=st.data())
    def delete(self, data):
        self.forget([self.pick(data)])

    def forget(self, names):
        self.nb.check(f"watched = [ref for name in {names} for ref in references(name)]")
        for name in names:
            self.run(f"del {name}, {name}_optimizer, {name}_data, {name}_outputs")
            self.untrained.discard(name)
            del self.known[name]
        self.run("1 / 0")  # IPython lets go of the last error
        self.nb.check("gc.collect(); assert not any(ref() is not None for ref in watched)")
        self.assert_nothing_lost()

    def teardown(self):
        self.forget(sorted(self.known))


LEARNER = """
from fastai.basics import DataLoaders, Learner, default_device, mse, ranger
rows = [(torch.rand(3), torch.rand(1)) for _ in range(8)]
scale = torch.ones(1, device=default_device())
def scaled(out, y): return (out * scale).mean()
loaders = DataLoaders.from_dsets(rows, rows, bs=4, num_workers=0, device=default_device())
learn = Learner(loaders, nn.Linear(3, 1), mse, opt_func=ranger, metrics=scaled)
learn.fit(4)
"""
LEARNT = "[[t.tolist() for t in learn.model.parameters()], [t.tolist() for t in learn.opt.slow_weights[0]]]"


class SessionWithALearner(Session):
    """A fastai Learner lives through it all, with an optimizer that keeps weights and a metric that uses a tensor."""

    def __init__(self, nb, seen):
        super().__init__(nb, seen)
        nb.check("switch_default_device(False)")
        assert not self.run(LEARNER).error
        self.learnt = nb.value(LEARNT)

    @rule()
    def switch(self):
        self.seen["switches"] += 1
        cpu = not self.nb.value("learn.model.weight.is_cpu")
        self.nb.check(f"switch_default_device({cpu})")
        assert self.nb.value("learn.model.weight.device.type") == ("cpu" if cpu else DEVICE)
        self.assert_nothing_lost()

    @precondition(lambda self: self.known)
    @rule(data=st.data())
    def switch_between_a_fix_and_its_undo(self, data):
        self.fail_and_fix(data, "pass", undoes=False)
        self.switch()
        self.undo()

    @rule()
    def fit(self):
        assert not self.run("learn.fit(3)").error
        self.learnt = self.nb.value(LEARNT)

    @invariant()
    def keeps_its_training_and_works(self):
        assert self.nb.value(LEARNT) == self.learnt
        self.nb.check("learn.validate()")


def run_sessions(nb, session, count):
    """Return how often each kind of click took effect."""
    nb.check(f"%xmode Minimal\n{PROBES}")
    seen = Counter()
    options = settings(
        max_examples=count,
        stateful_step_count=12,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # each step takes real time, and a sequence is short enough to read unshrunk
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(8)(lambda: session(nb, seen)), settings=options)
    return seen


def test_no_sequence_loses_a_weight_or_keeps_a_deleted_tensor(nb):
    seen = run_sessions(nb, Session, 12)
    assert seen["fixes"] >= 10 and seen["undos"] >= 3, seen


@pytest.mark.skipif(bool(unsuited("any", "fastai")), reason="needs fastai")
def test_a_learner_keeps_its_training_through_any_sequence_with_the_fastai_switch(nb):
    nb.check("import fastai.basics\nfrom jupyter_torchdevice.runtime.libraries.fastai import switch_default_device")
    seen = run_sessions(nb, SessionWithALearner, 6)
    assert seen["switches"] >= 3 and seen["fixes"] >= 3, seen
