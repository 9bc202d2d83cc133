"""Trace a program, and say where its beliefs differ from the facts that `real` has written down."""

from collections import defaultdict

from jupyter_torchdevice.flow import values
from jupyter_torchdevice.flow.interpreter import Interpreter
from jupyter_torchdevice.flow.kernel_view import Observations
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.source.document import Document
from tests.oracle.real import position
from tests.support.machine import DEVICE
from tests.support.static import MACHINES


class Believer(Interpreter):
    """A trace that keeps its beliefs about each expression, and notes which functions of the stubs it has followed."""

    def __init__(self, source):
        super().__init__(Program([Document(source)]), MACHINES[DEVICE], Observations())
        self.beliefs, self.followed = defaultdict(list), set()
        self.trace()

    def evaluate(self, node):
        value = super().evaluate(node)
        if not self.frame.is_stub and not self.is_dormant:
            self.beliefs[position(node)] += beliefs_in(value)
        return value

    def run(self, frame):
        if frame.is_stub:
            self.followed.add(frame.function)
        return super().run(frame)


def beliefs_in(value, depth=3):
    """Return what is believed of each thing that a value may be, as it is now."""
    return [belief(option, depth) for option in values.options_of(value)]


def belief(value, depth):
    match value:
        case values.Tensor() if not value.storage.is_opaque:
            device = None if value.is_guessed else value.device
            if not value.storage.is_tensor:
                return {"is": "tensors", "device": device, "has_to": value.storage.has_to}
            return {
                "is": "tensor",
                "device": device,
                "dtype": value.dtype,
                "rank": value.rank,
                "exact_rank": 0 if value.is_scalar else 1 if value.is_vector else None,
            }
        case values.Device():
            return {"is": "device", "device": value.name}
        case values.Array():
            return {"is": "array", "dtype": value.dtype, "rank": value.rank}
        case values.Plain() | values.Constant():
            return {"is": "plain"}
        case values.Object(role="module", is_guessed=False):
            return {"is": "module", "devices": {weight.device for weight in values.weights(value)}}
        case values.Container(sort="list" | "tuple" | "dict") if depth:
            items = {str(key): beliefs_in(slot.value, depth - 1) for key, slot in value.items.items()}
            return {"is": "container", "items": items, "has_to": value.has_to}
    return {"is": "unknown"}


def devices_in(fact):
    inner = {device for item in fact.get("items", {}).values() for device in devices_in(item)}
    return {fact["device"]} if fact["is"] == "tensor" else inner


def agrees(belief, fact):
    """Return whether a belief is true of a live object."""

    def same(key):
        return belief[key] in (None, fact.get(key))

    match belief["is"]:
        case "tensor":
            has_its_shape = fact.get("rank", 0) >= belief["rank"] and belief["exact_rank"] in (None, fact.get("rank"))
            return fact["is"] == "tensor" and same("device") and same("dtype") and has_its_shape
        case "tensors":
            is_movable = fact["is"] == "tensor" or fact.get("has_to") or not belief["has_to"]
            return is_movable and (not belief["device"] or devices_in(fact) <= {belief["device"]})
        case "device":
            return fact["is"] == "device" and same("device")
        case "array":
            is_as_believed = fact["is"] != "array" or (same("dtype") and fact["rank"] >= belief["rank"])
            return is_as_believed and not devices_in(fact)
        case "plain":
            return fact["is"] != "module" and not devices_in(fact)
        case "module":
            real = set(fact.get("devices", ["no module"]))
            return real <= belief["devices"] or None in belief["devices"]
        case "container":
            return (not belief["has_to"] or fact.get("has_to")) and fact["is"] != "tensor" and items_agree(belief, fact)
    return True


def items_agree(belief, fact):
    def options(key):
        return belief["items"].get(key) or [item for some in belief["items"].values() for item in some]

    real = [(key, item) for key, item in fact.get("items", {}).items() if item["is"] != "other" or not belief["has_to"]]
    return all(not options(key) or any(agrees(option, item) for option in options(key)) for key, item in real)


def wrong_beliefs(source, facts):
    """Return a line for each wrong belief and each tensor that the trace has missed, and the trace itself."""
    trace, lines, found = Believer(source), source.splitlines(), []
    for where, seen in facts.items():
        beliefs, line = trace.beliefs.get(where, []), lines[int(where.partition(":")[0]) - 1].strip()
        for fact in seen:
            if not any(agrees(belief, fact) for belief in beliefs) and (beliefs or fact["is"] == "tensor"):
                found.append(f"{where} `{line}` gives {fact}, but the trace has {beliefs[:2] or 'not come there'}")
    conflicts = (operation for operation in trace.flow.conflicts() if not operation.is_guess)
    found += [f"`{operation.site.text}` works, but the trace has a conflict there" for operation in conflicts]
    return list(dict.fromkeys(found)), trace
