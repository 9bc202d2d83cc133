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
    """Draw a list of objects, each built from earlier ones, and an optimizer over all their parameters."""
    base, weight = torch.randn(4, 4), nn.Parameter(torch.randn(4, 4))
    things, parameters = [base, weight], [weight]

    def some(pool):
        return pool[draw(st.integers(0, len(pool) - 1))]

    def layer():
        made = nn.Linear(4, 4)
        if draw(st.booleans()):
            made.weight = some([parameter for parameter in parameters if parameter.ndim == 2])
        made.register_buffer("seen", some([base, base[1], torch.ones(1)]))
        parameters.extend(new for new in made.parameters() if not any(new is known for known in parameters))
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
    for thing in things:
        if type(thing) is list and draw(st.booleans()):
            thing.append(some(things))  # perhaps a cycle
    optimizer = some([torch.optim.Adam, torch.optim.RMSprop])(parameters)
    sum(parameter.sum() for parameter in parameters[: draw(st.integers(1, len(parameters)))]).backward()
    optimizer.step()
    return things, optimizer


def tensors_in(obj, seen):
    """Yield every reference to a tensor, in a fixed order."""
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
    """Return the values with the pattern of ties, and the set of devices."""
    found = list(tensors_in(things, set()))
    state = [value for kept in optimizer.state.values() for key, value in kept.items() if key != "step"]
    extras = [tensor.grad for tensor in found if tensor.requires_grad and tensor.grad is not None] + state
    objects, storages = [id(tensor) for tensor in found], [tensor.untyped_storage().data_ptr() for tensor in found]
    facts = {
        "values": [tensor.tolist() for tensor in found + extras],
        "same object": [objects.index(key) for key in objects],
        "same storage": [storages.index(address) for address in storages],
        "parameters": [id(tensor) for tensor in found if tensor.requires_grad],
    }
    return facts, {str(tensor.device) for tensor in found + extras}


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
