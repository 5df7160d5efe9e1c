"""New routes in flight: back to the plan's end from anywhere, and round the places that gave a surprise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from staymode.data import Floats
from staymode.planning import Roadmap, Tree

# In resolutions: no route comes this near a marked place, and the cost of coming near falls off over this distance.
_CLOSED, _WIDTH = 0.8, 1.5
# Edge costs for a unit length: on safe ground, beside a marked place, and at one.
_SAFE, _BESIDE, _MARKED = 0.01, 0.15, 1e4
# The way back ends this many times farther from a mark than routes are closed, so that a new route can start there.
_WELL_CLEAR = 1.2


@dataclass(frozen=True)
class Detours:
    """Routes over a `roadmap` that keep away from the scaled states in `marks`."""

    roadmap: Roadmap
    marks: tuple[Floats, ...] = ()

    def marking(self, state: Floats) -> "Detours":
        return replace(self, marks=(*self.marks, state))

    def _gaps(self, states: Floats) -> Floats:
        """(marks, N) distances in resolutions."""
        setting, marks = self.roadmap.setting, np.reshape(self.marks, (-1, 1, states.shape[1]))
        apart = setting.state_map.difference(states, marks)[..., self.roadmap.axes]
        return np.linalg.norm(apart, axis=2) / setting.coverage.resolution.mean()

    @cached_property
    def _costs(self) -> Floats:
        gaps = self._gaps(self.roadmap.nodes)
        marked = _BESIDE * np.exp(-0.5 * (gaps / _WIDTH) ** 2) + _MARKED * (gaps < _CLOSED)
        return _SAFE + self.roadmap.risk + marked.sum(axis=0)

    @cached_property
    def _trees(self) -> list[Tree]:
        """To each waypoint, and then to the end."""
        return [self.roadmap.search(self._costs, int(ends[0])) for ends in self.roadmap.stops]

    def route(self, state: Floats, passed: int) -> Floats:
        """From `state` through all but the first `passed` waypoints. If the marks close every way, it stays there."""
        route = state[None]
        for tree in self._trees[passed:]:
            route = np.vstack([route, self.roadmap.route_from(route[-1], self._costs, tree)[1:]])
        closed = self._gaps(route).min(axis=0, initial=np.inf) < _CLOSED
        return route[[0, 0]] if (closed[1:] & ~closed[:-1]).any() or closed[-1] else route

    def way_back(self, trail: Floats) -> Floats:
        """The states of a `trail`, latest first, as far back as is well clear of the last mark."""
        clear = np.flatnonzero(self._gaps(trail)[-1] > _WELL_CLEAR * _CLOSED)
        clear = clear[clear < len(trail) - 2]
        return trail[clear[-1] if len(clear) else 0 :][::-1]
