"""The device map, as plain data."""

from dataclasses import asdict, dataclass, field
from typing import Any

TRACEBACK, EARLIER = "the last traceback", "the previous traceback"  # the names of their rows


@dataclass(frozen=True)
class DeviceMemory:
    """How full a device is, in bytes."""

    used: int  # held by PyTorch's allocator, or on the CPU by this process
    total: int  # on mps, the most that the allocator will give
    free: int

    @property
    def others(self) -> int:
        """The bytes that other processes hold. On CUDA that includes this one's context, of a few hundred MB."""
        return max(self.total - self.used - self.free, 0)


@dataclass(frozen=True)
class Row:
    """A named object, with the bytes that it holds on each device."""

    name: str
    description: str
    role: str  # model, learner, tensor, optimizer, loader, other or traceback
    bytes: dict[str, int]
    shares: str | None = None  # the row that is charged for storage which this one also holds
    homes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a model's parts, by device
    graph: dict[str, int] = field(default_factory=dict)  # the part of `bytes` that is saved for a backward pass
    weights: dict[str, int] = field(default_factory=dict)  # the part of an optimizer's `bytes` that outlives its model
    is_history: bool = False  # only IPython holds it, so it can be released


@dataclass(frozen=True)
class DeviceMap:
    """Which objects live on which device. The map holds names and numbers, and no tensor."""

    rows: tuple[Row, ...] = ()
    totals: dict[str, int] = field(default_factory=dict)
    memory: dict[str, DeviceMemory] = field(default_factory=dict)
    complete: bool = True

    def unnamed(self, device: str) -> int:
        """Return the bytes that an accelerator's allocator holds and no name accounts for."""
        known = device in self.memory and device != "cpu"
        return max(self.memory[device].used - self.totals.get(device, 0), 0) if known else 0

    def releasable(self, device: str) -> int:
        """Return the bytes that only IPython's history holds: `Out`, and the last traceback."""
        return sum(row.bytes.get(device, 0) for row in self.rows if row.is_history)

    def to_dict(self) -> dict[str, Any]:
        return {
            "totals": dict(self.totals),
            "objects": [_row_dict(row) for row in self.rows],
            "memory": {
                device: asdict(memory)
                | {"others": memory.others, "unnamed": self.unnamed(device), "releasable": self.releasable(device)}
                for device, memory in self.memory.items()
            },
            "complete": self.complete,
        }


def _row_dict(row: Row) -> dict[str, Any]:
    split = {device: list(parts) for device, parts in row.homes.items()} if len(row.homes) > 1 else {}
    return {"name": row.name, "type": row.description, "bytes": dict(row.bytes), "shares": row.shares, "split": split}


def format_bytes(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1000 or unit == "GB":
            break
        size /= 1024
    return f"{size:.{0 if unit == 'B' or size >= 100 else 1}f}".removesuffix(".0") + f" {unit}"
