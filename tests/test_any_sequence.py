"""Random cells, errors, typos, fixes and undos lose no weight or optimizer state, and keep no tensor alive."""

from collections import Counter

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from tests.support.casebook import IMPORTS

PROBES = """
import gc, sys, weakref
gc.freeze()  # so that no search for optimizers goes through all of torch
def learned(name):
    model, optimizer = globals()[name], globals()[f"{name}_optimizer"]
    states = [[value.tolist() for value in optimizer.state.get(one, {}).values()] for one in model.parameters()]
    assert [id(one) for one in optimizer.param_groups[0]["params"]] == [id(one) for one in model.parameters()]
    return [[one.tolist() for one in model.parameters()], states]
def train(model, optimizer):
    model(torch.ones(3, device=model.weight.device)).sum().backward()
    optimizer.step()
def references(name):
    model, optimizer = globals()[name], globals()[f"{name}_optimizer"]
    states = [value for state in optimizer.state.values() for value in state.values()]
    return [weakref.ref(one) for one in (*model.parameters(), *states, globals()[f"{name}_data"])]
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
            assert self.nb.value(f"len({{one.device for one in {name}_outputs}})") <= 1, "a list is on two devices"
        self.assert_nothing_lost()

    @precondition(lambda self: self.known)
    @rule(data=st.data())
    def delete(self, data):
        self.forget([self.pick(data)])

    def forget(self, names):
        self.nb.check(f"watched = [one for name in {names} for one in references(name)]")
        for name in names:
            self.run(f"del {name}, {name}_optimizer, {name}_data, {name}_outputs")
            self.untrained.discard(name)
            del self.known[name]
        self.run("1 / 0")  # IPython lets go of the last error
        self.nb.check("gc.collect(); assert not any(one() is not None for one in watched)")
        self.assert_nothing_lost()

    def teardown(self):
        self.forget(sorted(self.known))


def test_no_sequence_loses_a_weight_or_keeps_a_deleted_tensor(nb):
    nb.check(f"%xmode Minimal\n{PROBES}")
    seen = Counter()
    options = settings(
        max_examples=12,
        stateful_step_count=12,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # each step takes real time, and a sequence is short enough to read unshrunk
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(8)(lambda: Session(nb, seen)), settings=options)
    assert seen["fixes"] >= 10 and seen["undos"] >= 3, seen
