"""Random object graphs: tied weights, views, cycles, gradients and optimizer state."""

import gc
from collections import namedtuple
from types import SimpleNamespace

import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import nn

from jupyter_torchdevice.runtime.change.move import Move
from jupyter_torchdevice.runtime.change.places import Place
from jupyter_torchdevice.runtime.change.transaction import transact

Pair = namedtuple("Pair", "left right")


@st.composite
def graphs(draw):
    """A list of objects, each built from earlier ones, and an optimizer over all their parameters."""
    base, weight = torch.randn(4, 4), nn.Parameter(torch.randn(4, 4))
    things, parameters = [base, weight], [weight]

    def some(pool):
        return pool[draw(st.integers(0, len(pool) - 1))]

    def layer():
        made = nn.Linear(4, 4)
        if draw(st.booleans()):
            made.weight = some([one for one in parameters if one.ndim == 2])
        made.register_buffer("seen", some([base, base[1], torch.ones(1)]))
        parameters.extend(one for one in made.parameters() if not any(one is other for other in parameters))
        return made

    makers = [
        layer,
        lambda: some([base[1:], base.t(), base[:, 2], weight.detach()[0], torch.arange(3)]),
        lambda: [some(things), some(things)],
        lambda: (some(things), 1),
        lambda: Pair(some(things), some(things)),
        lambda: {"key": some(things), 3: "text"},
        lambda: SimpleNamespace(field=some(things)),
    ]
    for _ in range(draw(st.integers(1, 10))):
        things.append(some(makers)())
    for one in things:
        if type(one) is list and draw(st.booleans()):
            one.append(some(things))  # perhaps a cycle
    optimizer = some([torch.optim.Adam, torch.optim.RMSprop])(parameters)
    sum(one.sum() for one in parameters[: draw(st.integers(1, len(parameters)))]).backward()
    optimizer.step()
    return things, optimizer


def tensors_in(obj, seen):
    """Every reference to a tensor, in a fixed order."""
    if isinstance(obj, torch.Tensor):
        yield obj
    elif id(obj) not in seen:
        seen.add(id(obj))
        if isinstance(obj, nn.Module):
            obj = [obj.weight, obj.bias, obj.seen]
        parts = vars(obj) if isinstance(obj, SimpleNamespace) else obj
        for part in parts.values() if isinstance(parts, dict) else parts if isinstance(parts, list | tuple) else ():
            yield from tensors_in(part, seen)


def describe(things, optimizer):
    """The values and the pattern of ties; and the devices."""
    found = list(tensors_in(things, set()))
    state = [value for one in optimizer.state.values() for key, value in one.items() if key != "step"]
    extras = [one.grad for one in found if one.requires_grad and one.grad is not None] + state
    objects, storages = [id(one) for one in found], [one.untyped_storage().data_ptr() for one in found]
    facts = {
        "values": [one.tolist() for one in found + extras],
        "same object": [objects.index(one) for one in objects],
        "same storage": [storages.index(one) for one in storages],
        "parameters": [id(one) for one in found if one.requires_grad],
    }
    return facts, {str(one.device) for one in found + extras}


def check_moves(device):
    @settings(max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(graphs())
    def check(graph):
        things, optimizer = graph
        before, _ = describe(things, optimizer)
        undo = transact([Move((Place({"things": things}, "things"),), device, deep=True)])
        assert describe(things, optimizer) == (before, {device})
        optimizer.step()  # Undo must bring back these values, and not a snapshot
        trained, _ = describe(things, optimizer)
        transact(undo)
        assert describe(things, optimizer) == (trained, {"cpu"})

    gc.freeze()  # so that each search for optimizers does not go through all of torch
    check()
