"""Choose all transfers together, as a minimum cut between one accelerator and everything else."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..flow.graph import Flow, Operation
from ..flow.values import Crossing, Node, Object, Tensor, submodules, why_unmovable
from ..libraries.names import behaviour_of
from ..source import syntax
from ..source.site import Site
from . import costs, draws, training_steps
from .cause import Causes
from .cut import SINK, SOURCE, Network

_REWEIGHINGS = 6
_NEXT_TO_NOTHING = 1e-4
_BROKEN = 1e6  # for a constraint that cannot be met
Spot = tuple[str, Site, str]  # the crossings that one edit serves have the same way, site and name
Link = Crossing | Operation | Node


def spot_of(crossing: Crossing) -> Spot:
    return crossing.way, crossing.site, crossing.name


@dataclass
class Placement:
    """The side of the cut that each node is on, and the transfers that this calls for."""

    device: str
    there: set[Node]  # of the nodes that were in question, those that are to be on the device
    in_question: set[Node]
    transfers: dict[Spot, list[Crossing]] = field(default_factory=dict)  # with every time that the line runs
    to_cpu: set[Spot] = field(default_factory=set)

    def device_of(self, node: Node, now: str | None) -> str | None:
        """Return where a node will be, given where it is now."""
        if node not in self.in_question:
            return now
        return self.device if node in self.there else "cpu" if now == self.device else now

    def cuts(self, crossing: Crossing) -> bool:
        """Whether the two ends of a crossing are on different sides."""
        return (crossing.source.node in self.there) != (crossing.target in self.there)


class Placer:
    """Turns a flow into a network with the costs of its transfers, and cuts that."""

    def __init__(
        self, flow: Flow, device: str, causes: Causes, pinned: Iterable[Tensor], tied: Iterable[tuple[Node, Node]]
    ) -> None:
        """`pinned` are tensors that have to stay where they are, and `tied` are pairs that have to stay together."""
        self.flow, self.device = flow, device
        self._pinned = {tensor.node: tensor.device for tensor in pinned}
        self._trained = set(flow.upstream(flow.losses))
        self.banned = set(map(spot_of, training_steps.interruptions(flow, self._trained)))
        self._preferred_devices = {node: (device, cost) for node, device, cost in _preferred_devices(flow)}
        self._costs = costs.Costs(flow, device, causes)
        self._links: defaultdict[Node, list[Link]] = defaultdict(list)
        self._spots: defaultdict[Spot, list[Crossing]] = defaultdict(list)
        self._shares: dict[Spot, int] = {}
        self._prices: dict[Crossing, tuple[float, float]] = {}
        unmovable = _unmovable_modules(flow)
        for crossing in flow.crossings:
            self._links[crossing.source.node].append(crossing)
            self._links[crossing.target].append(crossing)
            self._spots[spot := spot_of(crossing)].append(crossing)
            if crossing.is_unsafe or (crossing.subject in unmovable and crossing.way not in causes.substitutes):
                self.banned.add(spot)
        for operation in flow.operations:
            for node in _nodes_of(operation):
                self._links[node].append(operation)
        for first, second in (*flow.ties, *tied):
            self._links[first].append(second)
            self._links[second].append(first)

    def place(self, wanted: list[Operation]) -> Placement:
        """Return a placement that fixes as many of these operations as it can, and breaks no other."""
        given_up: set[Operation] = set()
        while True:
            to_fix = set(wanted) - given_up
            placement = self._solve(to_fix, {})
            for _ in range(_REWEIGHINGS):
                if not self._reweigh(placement):
                    break
                placement = self._solve(to_fix, {})
            if broken := {operation for operation in to_fix if self._is_broken(operation, placement)}:
                given_up |= broken
                continue
            # An edit is made once, however often its line runs. So see what else the chosen ones can do for free.
            for _ in range(2):
                chosen = {spot: spot in placement.to_cpu for spot in placement.transfers}
                if all(len(crossings) == 1 for crossings in placement.transfers.values()):
                    break
                if (placement := self._solve(to_fix, chosen)).transfers.keys() == chosen.keys():
                    break
            return placement

    def _reweigh(self, placement: Placement) -> bool:
        """Spread each edit's cost over only the runs of its line that it served, and say if any cost changed.

        The other places in the same function would do no better, so they are reweighed with it.
        """
        before = dict(self._shares)
        for spot, crossings in placement.transfers.items():
            served = sum(map(placement.cuts, crossings))
            if served < self._shares.get(spot, len(crossings)):
                function = crossings[0].frame.function
                alike = (other for other, its in self._spots.items() if function and its[0].frame.function is function)
                self._shares.update({other: served for other in (spot, *alike) if served < len(self._spots[other])})
        return self._shares != before

    def _is_broken(self, operation: Operation, placement: Placement) -> bool:
        def is_there(tensor: Tensor) -> bool:
            return placement.device_of(tensor.node, tensor.device) == self.device

        sides = set(map(is_there, _together(operation)))
        needs_there = {operand.need for operand in operation.operands if is_there(operand.tensor)}
        return "host" in needs_there or len(sides) > 1 or ("lenient" in needs_there and False in sides)

    # ---- The network

    def _solve(self, to_fix: set[Operation], chosen: dict[Spot, bool]) -> Placement:
        """Cut the network once. `chosen` has the edits that are made anyway, and whether each goes to the CPU."""
        seeds = [node for operation in to_fix for node in _nodes_of(operation)]
        seeds += [crossing.target for spot in chosen for crossing in self._spots[spot]]
        nodes, links = self._around(seeds)
        network = Network()
        crossings = [link for link in links if type(link) is Crossing]
        shares = Counter(map(spot_of, crossings))
        for crossing in crossings:
            self._add_crossing(
                network, crossing, self._shares.get(spot := spot_of(crossing), shares[spot]), chosen.get(spot)
            )
        for operation in (link for link in links if type(link) is Operation):
            self._add_operation(network, operation, operation in to_fix)
        for node in nodes:
            for other in (link for link in self._links[node] if type(link) is int):
                network.connect(node, other, _BROKEN)
            if node in self._preferred_devices:
                self._pin(network, node, *self._preferred_devices[node])
            if node in self.flow.fixed or node in self._pinned:
                self._pin(network, node, self._pinned.get(node) or self.flow.fixed.get(node), _BROKEN**2)
        placement = Placement(self.device, network.source_side(), nodes)
        cut = list(filter(placement.cuts, crossings))
        to_device = {spot_of(crossing) for crossing in cut if crossing.target in placement.there}
        placement.transfers = {spot: self._spots[spot] for spot in map(spot_of, cut)}
        placement.to_cpu = placement.transfers.keys() - to_device
        return placement

    def _around(self, seeds: list[Node]) -> tuple[set[Node], list[Link]]:
        """Return the nodes and links that are connected to the seeds. A node fixed on the device ends a path."""
        nodes, links = set(seeds), dict[Link, None]()
        pending = list(nodes)
        while pending:
            node = pending.pop()
            for link in self._links[node] if self.flow.fixed.get(node) != self.device else ():
                if link not in links:
                    links[link] = None
                    ends = [link] if isinstance(link, int) else _nodes_of(link)
                    pending += (new := [end for end in ends if end not in nodes])
                    nodes.update(new)
        return nodes, list(links)

    def _pin(self, network: Network, node: Node, device: str | None, cost: float = _BROKEN) -> None:
        network.connect(*((SOURCE, node) if device == self.device else (node, SINK)), cost)

    def _add_crossing(self, network: Network, crossing: Crossing, shares: int, goes_to_cpu: bool | None) -> None:
        if crossing.source.device is None or spot_of(crossing) in self.banned:
            self._prices[crossing] = costs.NEVER, costs.NEVER
        elif crossing not in self._prices:
            self._prices[crossing] = self._costs.to_accelerator(crossing), self._costs.to_cpu(crossing)
        there, back = (min(cost / shares, _BROKEN**2) for cost in self._prices[crossing])
        if goes_to_cpu is not None:
            there, back = (_NEXT_TO_NOTHING if cost < _BROKEN else cost for cost in (there, back))
            self._pin(network, crossing.target, "cpu" if goes_to_cpu else self.device, costs.USES_THE_EDIT)
        network.connect(crossing.target, crossing.source.node, there)
        network.connect(crossing.source.node, crossing.target, back)

    def _add_operation(self, network: Network, operation: Operation, is_to_fix: bool) -> None:
        if operation.is_dormant and operation.conflict and not is_to_fix:
            return  # it fails already and nothing calls it, so it holds back no edit
        is_blind = any(operand.tensor.device is None for operand in operation.operands if operand.need == "together")
        stays = (operation.conflict and not is_to_fix) or (is_blind and not operation.conflict)
        together = [tensor.node for tensor in _together(operation)]
        centre = operation.result.node if operation.result else together[0] if together else None
        if stays and operation.result:
            self._pin(network, operation.result.node, operation.result.device)
        for tensor, _, need, _ in operation.operands:
            if need == "free" and centre and tensor.has_grad:
                network.connect(tensor.node, centre, costs.FILLS_A_CPU_TENSOR if is_to_fix else costs.CHANGES_A_RESULT)
            elif need == "free" or not tensor.device:
                continue
            elif stays or need == "kept":
                self._pin(network, tensor.node, tensor.device)
            elif need == "host":
                self._pin(network, tensor.node, "cpu")
            elif centre:
                network.connect(tensor.node, centre, _BROKEN)
                network.connect(centre, tensor.node, _BROKEN if need == "together" else 0)
        if (result := operation.result) and not stays:
            for device, cost in _preferences(
                operation, result, result.node in self._trained, self._is_only_read(result)
            ):
                self._pin(network, result.node, device, cost)

    def _is_only_read(self, result: Tensor) -> bool:
        """Whether a result at once becomes plain numbers, as by `.tolist()`, so that it matters little where it is."""
        crossings = (link for link in self._links[result.node] if isinstance(link, Crossing))
        uses = [use for crossing in crossings for use in self._links[crossing.target] if use is not crossing]
        return bool(uses) and all(isinstance(use, Operation) and use.name == "<tensor>.tolist" for use in uses)


def _unmovable_modules(flow: Flow) -> set[Object]:
    """Return the modules that are quantized or dispatched, that hold such a one, or that are its unseen layers."""
    subjects = {crossing.subject for crossing in flow.crossings}
    found = {module for module in subjects if type(module) is Object and why_unmovable(module)}
    seen_as_a_whole = (module for module in found if module.observed and not module.observed.members)
    return found.union(*map(submodules, seen_as_a_whole))


def _together(operation: Operation) -> list[Tensor]:
    """Return the operands that have to be on one device, leaving out those whose device is not known."""
    return [tensor for tensor, _, need, _ in operation.operands if need == "together" and tensor.device]


def _preferences(
    operation: Operation, result: Tensor, is_trained: bool, is_only_read: bool
) -> Iterator[tuple[str | None, float]]:
    """Yield where an operation had better run, and what it costs if it does not."""
    is_on_cpu = result.device == "cpu"
    if operation.has_unknown and (operation.has_run or not is_on_cpu):
        yield result.device, costs.MEETS_THE_UNKNOWN if is_on_cpu else costs.LEAVES_THE_UNKNOWN
    weights = [operand.tensor for operand in operation.operands if operand.tensor.is_parameter]
    has_weights = any(not weight.is_sent_to_cpu for weight in weights)
    if is_on_cpu and operation.is_unread and not weights:
        yield "cpu", costs.MOVES_AN_UNREAD_CALL
    elif is_on_cpu:
        yield "cpu", costs.CHANGES_A_RESULT / (2 if operation.is_repeated else 1) if operation.has_run else 0
    elif behaviour_of(operation.name) == "comparison":
        yield "cpu", costs.COMPARES_WITH_THE_CPU if operation.conflict else 0
    elif has_weights or (result.has_grad and is_trained):
        yield result.device, costs.TRAINS_ON_THE_CPU
    elif operation.conflict or costs.is_a_figure(result) or is_only_read:
        yield result.device, costs.MATTERS_SOMEWHAT if result.has_grad else costs.MATTERS_LITTLE
    else:
        yield result.device, costs.LEAVES_THE_ACCELERATOR


def _preferred_devices(flow: Flow) -> Iterator[tuple[Node, str | None, float]]:
    """Yield the tensors that had better stay where they are, and what it costs if they do not, dearest last."""
    for transfer in flow.transfers:  # the source goes on to move these
        tensor = transfer.source.value if transfer.source and syntax.moved_by(transfer.site.node) else None
        if type(tensor) is Tensor and transfer.device and tensor.device not in (transfer.device, None):
            yield tensor.node, tensor.device, costs.UNDOES_A_TRANSFER
    yield from ((tensor.node, "cpu", costs.CHANGES_A_DRAW) for tensor in draws.drawn_once(flow))
    yield from ((crossing.target, "cpu", costs.UNDOES_AN_OFFLOAD) for crossing in costs.offloaded(flow))


def _nodes_of(link: Crossing | Operation) -> list[Node]:
    if isinstance(link, Crossing):
        return [link.source.node, link.target]
    return [operand.tensor.node for operand in link.operands] + ([link.result.node] if link.result else [])
