"""A global search for the way round: shortest paths over sampled nodes, weighted by the risk at each."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from staymode.data import Floats
from staymode.model.reach import unseen_odds
from staymode.numerics.blocking import map_rows
from staymode.numerics.compiling import compiled
from staymode.numerics.points import cells, scatter
from staymode.numerics.runtime import Array
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.setting import Setting

# The cost from a source to each node, and the route from the source to any of them.
Tree = tuple[Floats, Callable[[int], Floats]]

_NEIGHBOURS = 12
_GOALS = 48
_MOST_ROWS = 20_000
# The nodes for each axis where there are obstacles, whose gaps may be far narrower than a patch.
_NODES_AMONG_OBSTACLES = 2500
# The risk of a unit length beside an obstacle, and the share of half the states' range in which that falls by e.
_GRAZING, _GRAZING_WIDTH = 0.5, 0.02
# Added to an edge through an obstacle, so that one is taken only if there is no other way.
_BARRED = 1e6


@compiled
def _log_odds(dynamics: Dynamics, points: Array, spread: Array) -> Array:
    return dynamics.log_odds(points, spread)


def log_odds(setting: Setting, states: Floats, controls: Floats | None = None, spread: Floats | None = None) -> Floats:
    """The log odds of a desired mode at scaled states, whose gate features have covariance `spread`."""
    points = setting.gate_points(states, controls)
    spread = np.broadcast_to(0.0 if spread is None else spread, (*points.shape, points.shape[1]))
    return map_rows(_log_odds, setting.dynamics, points, spread)


def in_another_mode(setting: Setting, state: Floats) -> bool:
    """Whether the gate and the nearest logged row agree that no desired mode holds at a scaled state."""
    seen = setting.survey.mode_seen(setting.gate_points(state[None]))[0]
    return bool(seen >= 0 and seen not in setting.desired and log_odds(setting, state[None])[0] < 0)


def route_axes(setting: Setting) -> Array:
    """The states in which routes are drawn. The rest follow the dynamics."""
    return np.array(sorted({*setting.model.mixture.places, *setting.hazard_axes}), dtype=int)


def state_box(setting: Setting) -> Floats:
    """The scaled limits to plan within: the data's range, narrowed by the user's."""
    given = setting.state_limits
    box = setting.states.scaled(np.clip(setting.model.state_limits, *given))
    return np.where(setting.model.schema.is_angle & ~np.isfinite(given), [[-1], [1]], box)


class Roadmap:
    """Nodes over the state limits and on the logged states. Node 0 is the start, and the goals follow it."""

    def __init__(self, setting: Setting, target: Floats, via: Floats | None = None, *, on_rows: bool = False) -> None:
        """`target` and the waypoints are scaled, with NaN where any value will do.

        `on_rows` adds nodes as finely as the log vouches.
        """
        self.setting, self.axes = setting, route_axes(setting)
        axes, origin = self.axes, setting.origin
        low, high = state_box(setting)[:, axes]
        patches = np.prod(np.maximum(2 / setting.survey.resolution[: len(axes)], 1))
        count = int(np.clip(7 * patches, 700, 6000))
        count = max(count, _NODES_AMONG_OBSTACLES * len(axes) * bool(setting.obstacles))
        logged = setting.states.scaled(setting.model.sample.states)[:, axes]
        logged = logged[((logged >= low) & (logged <= high)).all(axis=1)]
        logged = logged[np.unique(cells(logged, 0.05), return_index=True)[1]]
        spread = low + (high - low) * scatter(count, len(axes))
        ends = [
            np.where(np.isnan(end), spread[: _GOALS if np.isnan(end).any() else 1], end)
            for end in (target[axes], *(() if via is None else via[:, axes]))
        ]
        places = np.vstack([origin[axes], *ends, spread, logged[:: 1 + len(logged) // 270]])
        stretch = np.ones(len(axes))
        if on_rows and np.array_equal(setting.reach.columns, axes) and not setting.host.scaling.angles:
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

        # Other axes are given a period too long to matter.
        period = np.where(np.array(setting.model.schema.is_angle)[axes], 2.0, 1e9)
        shifted = ((places * stretch + period / 2) % period) % period
        if len(axes):
            lengths, near = KDTree(shifted, boxsize=period).query(shifted, _NEIGHBOURS + 1)
        else:
            lengths, near = np.zeros((len(places), 1)), np.ones((len(places), 1), dtype=int)
        self._lengths, self._near = lengths + 1e-9, near

    @cached_property
    def risk(self) -> Floats:
        """−log Pr(desired mode) for a unit length at each node."""
        resolution = self.setting.survey.resolution
        # Edges between nodes can cut a corner, so each node answers for the ground around it.
        odds = log_odds(self.setting, self.nodes, spread=np.diag((0.15 * resolution) ** 2))
        risk = np.logaddexp(0, -odds) / resolution.mean()
        if self.setting.hazard_axes:
            width = _GRAZING_WIDTH * self.setting.states.scale[self.setting.hazard_axes].mean()
            risk += _GRAZING * np.exp(-(self.setting.clearance(self.nodes) / width).clip(-3))
        return risk

    @cached_property
    def _barred(self) -> Floats:
        starts = self.nodes.repeat(self._near.shape[1], axis=0)
        return _BARRED * obstructed(self.setting, starts, self.nodes[self._near.ravel()]).reshape(self._near.shape)

    @cached_property
    def unseen(self) -> Floats:
        """−log Pr(seen ground) for a unit length at each node."""
        points, reach = self.setting.located(self.nodes), self.setting.reach
        return np.logaddexp(0, unseen_odds(points, reach.anchors(points))) / reach.resolution.mean()

    def search(self, toll: Floats, source: int = 0) -> Tree:
        """The cost from `source` to each node, at `toll` a unit length, and the route to any of them."""
        count, width = self._near.shape
        costs = self._lengths * (toll[:, None] + toll[self._near]) / 2 + self._barred
        graph = csr_array((costs.ravel(), self._near.ravel(), width * np.arange(count + 1)), (count, count))
        distances, before = dijkstra(graph, directed=False, indices=source, return_predecessors=True)

        def route_to(node: int) -> Floats:
            trail = [node]
            while trail[-1] != source:
                trail.append(int(before[trail[-1]]) if before[trail[-1]] >= 0 else source)
            nodes = self.nodes[trail[::-1]]
            moves = self.setting.host.difference(nodes[1:], nodes[:-1])
            return nodes[0] + np.vstack([np.zeros_like(nodes[:1]), moves.cumsum(axis=0)])

        return distances, route_to

    def entry(self, state: Floats, toll: Floats, onward: Floats) -> int:
        """The node near `state` through which the cost is least, given each node's `onward` cost."""
        gaps = np.linalg.norm(self.setting.host.difference(self.nodes, state)[:, self.axes], axis=1)
        near = np.argsort(gaps)[:_NEIGHBOURS]
        barred = _BARRED * obstructed(self.setting, np.tile(state, (len(near), 1)), self.nodes[near])
        return int(near[(gaps[near] * toll[near] + onward[near] + barred).argmin()])

    def route_from(self, state: Floats, toll: Floats, tree: Tree) -> Floats:
        """The cheapest polyline from any scaled state to the source of `tree`."""
        onward, route_to = tree
        nodes = route_to(self.entry(state, toll, onward))[::-1]
        route = np.tile(state, (len(nodes) + 1, 1))
        route[1:, self.axes] = (nodes - nodes[0] + state + self.setting.host.difference(nodes[0], state))[:, self.axes]
        return route

    def route(self, toll: Floats) -> Floats:
        """The cheapest polyline of scaled states from the start through the waypoints to a goal."""
        node = 0
        legs: list[Floats] = []
        for ends in self.stops:
            distances, route_to = self.search(toll, node)
            node = int(ends[distances[ends].argmin()])
            leg = route_to(node)
            # Angles run on from where the last leg left them.
            legs.append(leg[1:] + legs[-1][-1] - leg[0] if legs else leg)
        return np.vstack(legs)


def obstructed(setting: Setting, starts: Floats, ends: Floats) -> Array:
    """Whether each straight line between scaled states touches an obstacle."""
    if setting.obstacles is None:
        return np.zeros(len(starts), bool)
    return setting.obstacles.touched(setting.states.user(starts), setting.states.user(ends))


def travelled(route: Floats) -> Floats:
    """The distance along a polyline to each of its points."""
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(route, axis=0), axis=1) + 1e-12))


def along(route: Floats, shares: Floats) -> Floats:
    """The points that lie these shares of the way along a polyline."""
    marks = travelled(route)
    return np.column_stack([np.interp(shares * marks[-1], marks, column) for column in route.T])
