"""A global search for the way round: shortest paths over sampled nodes, weighted by the risk at each."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from staymode.data import Floats, Indices
from staymode.numerics import cells, scatter
from staymode.problem import OnLoggedGround, constraints_of, route_axes, state_box
from staymode.rollout import Setting

# The cost from a source to each node, and the route from the source to any of them.
Tree = tuple[Floats, Callable[[int], Floats]]

_NEIGHBOURS = 12
_GOALS = 48
_MOST_ROWS = 20_000
# The nodes for each axis where there are obstacles, whose gaps may be far narrower than a patch.
_NODES_AMONG_OBSTACLES = 2500
# Added to an edge through an obstacle, so that one is taken only if there is no other way.
_BARRED = 1e6
# In scaled units, rows this close make one node.
_SAME_SPOT = 0.05


class Roadmap:
    """Nodes over the state limits and on the logged states. Node 0 is the start, and the goals follow it."""

    def __init__(self, setting: Setting, target: Floats, via: Floats | None = None, *, on_rows: bool = False) -> None:
        """`target` and the waypoints are scaled, with NaN where any value will do.

        `on_rows` adds nodes as finely as the log covers the ground.
        """
        self.setting, self.axes, self._ends = setting, route_axes(setting), (target, via)
        self._constraints = {constraint.name: constraint for constraint in constraints_of(setting)}
        self._risks: dict[str, Floats] = {}
        axes, origin = self.axes, setting.origin
        low, high = state_box(setting)[:, axes]
        patches = np.prod(np.maximum(2 / setting.coverage.resolution[: len(axes)], 1))
        count = int(np.clip(7 * patches, 700, 6000))
        count = max(count, _NODES_AMONG_OBSTACLES * len(axes) * bool(setting.obstacles or setting.constraints))
        logged = setting.states.scaled(setting.model.sample.states)[:, axes]
        logged = logged[((logged >= low) & (logged <= high)).all(axis=1)]
        logged = logged[np.unique(cells(logged, _SAME_SPOT), return_index=True)[1]]
        spread = low + (high - low) * scatter(count, len(axes))
        ends = [
            np.where(np.isnan(end), spread[: _GOALS if np.isnan(end).any() else 1], end)
            for end in (target[axes], *(() if via is None else via[:, axes]))
        ]
        places = np.vstack([origin[axes], *ends, spread, logged[:: 1 + len(logged) // 270]])
        stretch = np.ones(len(axes))
        if on_rows and np.array_equal(setting.reach.columns, axes) and not setting.state_map.angles:
            rows, stretch = setting.reach.points, setting.reach.resolution.mean() / setting.reach.resolution
            # Edges must be short in every axis's own resolution, or one could leap a gap.
            rows = rows[np.unique(cells(rows, 0.5), return_index=True)[1]] * setting.reach.resolution
            rows = rows[((rows >= low) & (rows <= high)).all(axis=1)]
            places = np.vstack(
                [places, rows[np.argsort(np.linalg.norm((rows - origin[axes]) * stretch, axis=1))[:_MOST_ROWS]]]
            )
        self.goals, *waypoints, _ = np.split(np.arange(1, len(places)), np.cumsum([len(end) for end in ends]))
        self.stops = [*waypoints, self.goals]
        self.nodes = np.tile(origin, (len(places), 1))
        self.nodes[:, axes] = places
        self._stretch = stretch

    @cached_property
    def refined(self) -> "Roadmap":
        """With nodes as fine as the log's coverage."""
        return Roadmap(self.setting, *self._ends, on_rows=True)

    @cached_property
    def _edges(self) -> tuple[Floats, Indices, Floats]:
        """(nodes, neighbours): each edge's length, the node that it leads to, and what an obstacle adds to its cost."""
        places = self.nodes[:, self.axes]
        # Other axes are given a period too long to matter.
        period = np.where(np.array(self.setting.model.schema.is_angle)[self.axes], 2.0, 1e9)
        shifted = ((places * self._stretch + period / 2) % period) % period
        if len(self.axes):
            lengths, near = KDTree(shifted, boxsize=period).query(shifted, _NEIGHBOURS + 1)
        else:
            lengths, near = np.zeros((len(places), 1)), np.ones((len(places), 1), dtype=int)
        barred = self.setting.obstructed(self.nodes.repeat(near.shape[1], axis=0), self.nodes[near.ravel()])
        return lengths + 1e-9, near, _BARRED * barred.reshape(near.shape)

    def risks(self, weights: Mapping[str, float]) -> Floats:
        """For a unit length at each node, the weighted sum of the named constraints' risks."""
        for name in weights.keys() - self._risks.keys():
            self._risks[name] = self._constraints[name].route_risk(self.nodes)
        return sum((weight * self._risks[name] for name, weight in weights.items()), np.zeros(len(self.nodes)))

    @cached_property
    def risk(self) -> Floats:
        """The sum over the constraints that are imposed from the first."""
        return self.risks({name: 1.0 for name, own in self._constraints.items() if own.imposed_at_first})

    @property
    def unseen(self) -> Floats:
        """−log Pr(logged ground) for a unit length at each node."""
        return self.risks({OnLoggedGround.__name__: 1.0})

    def search(self, unit_cost: Floats, source: int = 0) -> Tree:
        """The cost from `source` to each node, at `unit_cost` a unit length, and the route to any of them."""
        lengths, near, barred = self._edges
        count, width = near.shape
        costs = lengths * (unit_cost[:, None] + unit_cost[near]) / 2 + barred
        graph = csr_array((costs.ravel(), near.ravel(), width * np.arange(count + 1)), (count, count))
        distances, before = dijkstra(graph, directed=False, indices=source, return_predecessors=True)

        def route_to(node: int) -> Floats:
            trail = [node]
            while trail[-1] != source:
                trail.append(int(before[trail[-1]]) if before[trail[-1]] >= 0 else source)
            nodes = self.nodes[trail[::-1]]
            moves = self.setting.state_map.difference(nodes[1:], nodes[:-1])
            return nodes[0] + np.vstack([np.zeros_like(nodes[:1]), moves.cumsum(axis=0)])

        return distances, route_to

    def entry(self, state: Floats, unit_cost: Floats, onward: Floats) -> int:
        """The node near `state` through which the cost is least, given each node's `onward` cost."""
        gaps = np.linalg.norm(self.setting.state_map.difference(self.nodes, state)[:, self.axes], axis=1)
        near = np.argsort(gaps)[:_NEIGHBOURS]
        barred = _BARRED * self.setting.obstructed(np.tile(state, (len(near), 1)), self.nodes[near])
        return int(near[(gaps[near] * unit_cost[near] + onward[near] + barred).argmin()])

    def route_from(self, state: Floats, unit_cost: Floats, tree: Tree) -> Floats:
        """The cheapest polyline from any scaled state to the source of `tree`."""
        onward, route_to = tree
        nodes = route_to(self.entry(state, unit_cost, onward))[::-1]
        route = np.tile(state, (len(nodes) + 1, 1))
        route[1:, self.axes] = (nodes - nodes[0] + state + self.setting.state_map.difference(nodes[0], state))[
            :, self.axes
        ]
        return route

    def route(self, unit_cost: Floats) -> Floats:
        """The cheapest polyline of scaled states from the start through the waypoints to a goal."""
        node = 0
        legs: list[Floats] = []
        for ends in self.stops:
            distances, route_to = self.search(unit_cost, node)
            node = int(ends[distances[ends].argmin()])
            leg = route_to(node)
            # Angles run on from where the last leg left them.
            legs.append(leg[1:] + legs[-1][-1] - leg[0] if legs else leg)
        return np.vstack(legs)


def travelled(route: Floats) -> Floats:
    """The distance along a polyline to each of its points."""
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(route, axis=0), axis=1) + 1e-12))


def along(route: Floats, shares: Floats) -> Floats:
    """The points that lie these shares of the way along a polyline."""
    marks = travelled(route)
    return np.column_stack([np.interp(shares * marks[-1], marks, column) for column in route.T])


def straightened(route: Floats) -> Floats:
    """A route zigzags from node to node, where a path would cut across. This keeps every third node."""
    return np.vstack([route[:-1:3], route[-1:]])
