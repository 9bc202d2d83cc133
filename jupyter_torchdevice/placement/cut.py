"""A minimum cut, by Dinic's algorithm."""

import itertools
from collections import defaultdict

SOURCE, SINK = -1, -2
_NOTHING = 1e-9


class Network:
    """A directed graph with a cost on each edge."""

    def __init__(self) -> None:
        self._room: defaultdict[int, dict[int, float]] = defaultdict(dict)

    def connect(self, start: int, end: int, cost: float) -> None:
        """Add an edge, whose cost is paid if `start` ends up on the source's side and `end` does not."""
        if start != end and cost > 0:
            self._room[start][end] = self._room[start].get(end, 0) + cost
            self._room[end].setdefault(start, 0)

    def source_side(self) -> set[int]:
        """Return the vertices on the source's side of the cheapest cut. Of equal cuts, it takes the smallest side."""
        while SINK in (onward := self._layers()):
            self._saturate(onward)
        return set(onward)

    def _layers(self) -> dict[int, list[int]]:
        """Map each vertex that can be reached to its neighbours that are one step further from the source.

        Every path to the sink counts, and not only the shortest, since pins are at all distances.
        """
        onward: dict[int, list[int]] = {}
        layer: dict[int, list[int]] = {SOURCE: []}
        is_open = False
        while layer:
            onward |= layer
            following: dict[int, list[int]] = {}
            for vertex, ways in layer.items():
                ways += [end for end, room in self._room[vertex].items() if room > _NOTHING and end not in onward]
                following.update({end: [] for end in ways})
            is_open |= following.pop(SINK, None) is not None
            layer = following
        return onward | {SINK: []} if is_open else onward

    def _saturate(self, onward: dict[int, list[int]]) -> None:
        """Push flow along the layers until no path to the sink has room left."""
        room, path = self._room, [SOURCE]
        while path:
            vertex = path[-1]
            if vertex == SINK:
                edges = list(itertools.pairwise(path))
                flow = min(room[start][end] for start, end in edges)
                for start, end in edges:
                    room[start][end] -= flow
                    room[end][start] += flow
                del path[1 + next(index for index, (start, end) in enumerate(edges) if room[start][end] <= _NOTHING) :]
                continue
            ways = onward[vertex]
            while ways and (room[vertex][ways[-1]] <= _NOTHING or not (ways[-1] == SINK or onward[ways[-1]])):
                ways.pop()
            if ways:
                path.append(ways[-1])
            else:
                path.pop()
