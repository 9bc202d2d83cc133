"""Check torch's tables against PyTorch's own catalogues of operators and modules: `python -m tests.oracle.tables`.

Each sample of an entry is written as a few lines of source, which are both run on the accelerator and traced.
"""

import argparse
import os
import random
import sys
import warnings
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import NamedTuple

import torch

from jupyter_torchdevice.flow import values
from tests.oracle.beliefs import Believer, agrees, beliefs_in
from tests.oracle.real import describe
from tests.support.machine import DEVICE, setup_code

# How many samples are taken of each dtype. Those that differ only in their numbers and sizes count as one.
SAMPLES = {torch.float32: 8, torch.int64: 2, torch.bool: 1, torch.complex64: 1}
MOST_DRAWN = 60
# These functions take their first two arguments in the other order than their samples give them.
SWAPPED = "einsum where polygamma special.polygamma nn.functional.embedding nn.functional.embedding_bag".split()
OPERATORS = {"add": "+", "mul": "*", "true_divide": "/", "floor_divide": "//", "pow": "**", "matmul": "@", "lt": "<"}


class NoSourceText(Exception):
    """A sample has an argument, such as a function, that cannot be written down."""


class Example(NamedTuple):
    """A small program, and what it has really given."""

    inputs: dict[str, str]  # for each tensor, the call that makes one of its device, dtype and shape
    assignments: dict[str, str]
    facts: dict[str, dict]  # of each assigned name
    shared: set[str]  # the inputs whose memory `result` shares


class Speller:
    """Write a sample's arguments as source text, and keep its tensors under the names that the text gives them."""

    def __init__(self):
        self.tensors = {}

    def each(self, positional, named):
        return [*map(self.spell, positional), *(f"{key}={self.spell(item)}" for key, item in named.items())]

    def arguments(self, positional, named):
        return ", ".join(self.each(positional, named))

    def spell(self, value):
        match value:
            case torch.Tensor(layout=torch.strided):
                self.tensors[name := f"x{len(self.tensors)}"] = value.detach()
                return name
            case list():
                return f"[{self.arguments(value, {})}]"
            case tuple():
                return f"({self.arguments(value, {})}{',' * (len(value) == 1)})"
            case "cpu" | torch.device():
                return repr(DEVICE)
            case float() if repr(value) in ("inf", "-inf", "nan"):
                return f"float('{value}')"
            case None | int() | float() | complex() | str() | torch.dtype() | torch.memory_format() | torch.layout():
                return repr(value)
        raise NoSourceText


def outline(value):
    """Return what tells one sample from another: ranks, options and lengths, but no sizes or numbers."""
    match value:
        case torch.Tensor():
            return value.dim()
        case list() | tuple():
            return tuple(map(outline, value))
        case dict():
            return tuple((key, outline(item)) for key, item in value.items())
    return repr(value) if isinstance(value, bool | str | torch.dtype) else type(value).__name__


def spread(samples, count):
    """Return up to `count` samples of different outlines, from all over the list."""
    distinct = list({outline(sample): sample for sample in islice(samples, MOST_DRAWN)}.values())
    return random.Random(0).sample(distinct, min(count, len(distinct)))


def operator_programs(entry):
    """Yield the tensors and the assignments that call an entry of `op_db`: in each form that it has."""
    path = entry.name.removeprefix("torch.")
    function = reduce(lambda owner, name: getattr(owner, name, None), path.split("."), torch)
    methods = [name for name in (entry.name, f"{entry.name}_") if callable(getattr(torch.Tensor, name, None))]
    for dtype in filter(entry.supported_dtypes("cpu").__contains__, SAMPLES):
        samples = (((sample.input, *sample.args), sample.kwargs) for sample in entry.sample_inputs("cpu", dtype))
        for positional, named in spread(samples, SAMPLES[dtype]):
            with suppress(NoSourceText):
                speller = Speller()
                first, *rest = speller.each(positional, named)
                if callable(function):
                    given = [rest[0], first, *rest[1:]] if entry.name in SWAPPED else [first, *rest]
                    yield speller.tensors, {"result": f"torch.{path}({', '.join(given)})"}
                if entry.name in OPERATORS and len(rest) == 1:
                    for other in (rest[0], "2", "0.5"):
                        yield speller.tensors, {"result": f"{first} {OPERATORS[entry.name]} {other}"}
                for method in methods if first in speller.tensors else ():
                    yield speller.tensors, {"result": f"{first}.{method}({', '.join(rest)})"}


def module_programs(entry):
    """Yield the tensors and the assignments that make an entry of `module_db`, call it, and read its weights."""
    inputs = entry.module_inputs_func(entry, device="cpu", dtype=torch.float32, requires_grad=False, training=False)
    calls = ((sample.constructor_input, sample.forward_input) for sample in inputs if sample.forward_input)
    for made, given in spread(([(call.args, call.kwargs) for call in pair] for pair in calls), MOST_DRAWN // 4):
        with suppress(NoSourceText):
            speller = Speller()
            layer = f"torch.nn.{entry.module_cls.__name__}({speller.arguments(*made)}).to({DEVICE!r}).eval()"
            yield speller.tensors, {"layer": layer, "result": f"layer({speller.arguments(*given)})"}


def memory_of(value):
    """Return the addresses of the storages in a live result."""
    if isinstance(value, list | tuple):
        return {address for item in value for address in memory_of(item)}
    has_memory = isinstance(value, torch.Tensor) and value.layout == torch.strided and value.numel()
    return {value.untyped_storage().data_ptr()} if has_memory else set()


def run(tensors, assignments):
    """Run a program on the accelerator, and return it as an example."""
    scope = {"torch": torch} | {name: tensor.to(DEVICE) for name, tensor in tensors.items()}
    inputs = {name: f"torch.empty({tuple(x.shape)}, dtype={x.dtype}, device={DEVICE!r})" for name, x in tensors.items()}
    for name, text in assignments.items():
        scope[name] = eval(text, scope)
    facts = {name: describe(scope[name]) for name in assignments}
    if "layer" in scope:
        state = {name: tensor for name, tensor in scope["layer"].state_dict().items() if name.isidentifier()}
        assignments = assignments | {name: f"layer.{name}" for name in state}
        facts |= {name: describe(tensor) for name, tensor in state.items()}
        facts["layer"]["has_state"] = bool(scope["layer"].state_dict())
    shared = {name for name in tensors if memory_of(scope[name]) & memory_of(scope["result"])}
    return Example(inputs, assignments, facts, shared)


def examples_of(programs):
    """Return the programs that the accelerator can run, as examples, and how many it cannot."""
    examples, skipped = [], 0
    for tensors, assignments in programs:
        try:
            examples.append(run(tensors, assignments))
        except Exception:
            skipped += 1
    return examples, skipped


def wrong_beliefs(example):
    """Trace an example, and yield a line for each belief that is not true."""
    lines = [f"{name} = {text}" for name, text in (example.inputs | example.assignments).items()]
    variables = Believer("\n".join(["import torch", *lines])).flow.globals.variables
    program = "; ".join(lines[: len(example.inputs) + 1 + ("layer" in example.facts)])
    for name, fact in example.facts.items():
        beliefs = beliefs_in(value := variables[name].value)
        if not any(agrees(belief, fact) for belief in beliefs):
            yield f"{program}: {name} is {fact}, but the trace has {beliefs}"
        elif values.is_module(value) and bool(values.weights(value)) != fact["has_state"]:
            yield f"{program}: the layer has {'some' if fact['has_state'] else 'no'} weights or buffers"
    results = values.tensors_in(variables["result"].value)
    believed = {tensor.storage for tensor in results if not tensor.storage.is_opaque}
    if believed and any(variables[name].value.storage not in believed for name in example.shared):
        yield f"{program}: the result shares memory with {sorted(example.shared)}, but the trace has a copy"


def catalogue():
    """Return a function that gives the programs of an entry, with that entry, by its name."""
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

    operators = {entry.full_name: (operator_programs, entry) for entry in op_db}
    return operators | {entry.name: (module_programs, entry) for entry in module_db}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="entries such as nn.functional.relu or nn.Linear; by default, all")
    parser.add_argument("--sample", type=int, help="check only so many entries")
    parser.add_argument("--seed", default="", help="what the sample is drawn by")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    entries = catalogue()
    os.environ["PYTORCH_ENABLE_MPS_FALLBACK"] = "1"  # so that the host device covers what mps lacks too
    exec(setup_code(), {})
    names = options.names or sorted(entries)
    names = random.Random(options.seed).sample(names, options.sample) if options.sample else names
    covered = failed = calls = skipped = 0
    for name in names:
        programs, entry = entries[name]
        examples, cannot_run = examples_of(programs(entry))
        wrong = [line for example in examples for line in wrong_beliefs(example)]
        print(*(f"WRONG {name}: {line}\n" for line in wrong), sep="", end="")
        covered, failed = covered + bool(examples), failed + bool(wrong)
        calls, skipped = calls + len(examples), skipped + cannot_run
    print(
        f"{covered} of {len(names)} entries covered by {calls} calls, {skipped} calls skipped, {failed} entries wrong"
    )
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
