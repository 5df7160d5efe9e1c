"""The optimistic route: the cheapest way to a goal if all the ground that isn't known to be bad is good."""

from dataclasses import dataclass

import numpy as np

from staymode.data import Floats, Indices
from staymode.exploration.safe_set import SafeSet, novelty, uncleared

# Costs are for a unit length, in multiples of that of known calm ground, and distances are in resolutions.
# New ground is crossed slowly, so a known trail is worth some way round.
_NEW_GROUND = 1.0
# Meeting a patch again costs steps in it and the way back, so it is worth going round the far side of a room.
_ANOTHER_MODE = 45.0
# Ground this near a hazard is closed, unless a calm row is nearer. A plan needs room on both sides of it.
_CLOSED = 0.6
# Flights scatter, so ground within about this of a limit or an obstacle has the second as its cost.
_CLEARANCE, _CRAMPED = 0.4, 13.0
# The cost of closed ground and of an edge through an obstacle. No open route is as dear as a short closed one.
BARRED = 1e6


def ground_costs(safe_set: SafeSet, clearance: Floats) -> Floats:
    """The cost of a unit length at each node, given its `clearance` from the limits and obstacles."""
    calm, hazard = safe_set.calm, safe_set.hazard
    cramped = np.exp(-((np.minimum(clearance, hazard / 2).clip(0) / _CLEARANCE) ** 2))
    costs = (
        1
        + _NEW_GROUND * novelty(calm)
        + _ANOTHER_MODE * safe_set.suspicion * uncleared(calm, hazard)
        + _CRAMPED * cramped
    )
    return costs + BARRED * ((hazard < _CLOSED) & (hazard < 2 * calm + safe_set.grid.spacing.max()))


@dataclass(frozen=True)
class Routes:
    """For each node of the safe set's grid, the cost of the way `onward` to the `goals`, and the `following` node."""

    safe_set: SafeSet
    costs: Floats
    goals: Indices
    onward: Floats
    following: Indices

    @classmethod
    def at(cls, safe_set: SafeSet, costs: Floats, goals: Indices, blocked: Floats) -> "Routes":
        """The cheapest ways at these `costs`. `blocked` marks the edges through obstacles."""
        return cls(safe_set, costs, goals, *safe_set.grid.search(costs, BARRED * blocked, goals))

    def entry(self, point: Floats) -> int:
        """The node, of those around a point, through which the way is cheapest."""
        grid = self.safe_set.grid
        gaps = np.linalg.norm(grid.coordinates.offsets(grid.nodes, point), axis=1)
        near = np.flatnonzero(gaps <= gaps.min() + 0.5 * grid.spacing.max())
        return int(near[(gaps[near] * self.costs[near] + self.onward[near]).argmin()])

    def is_open(self, point: Floats) -> bool:
        """Whether any way is left from a point."""
        return bool(self.onward[self.entry(point)] < BARRED * self.safe_set.grid.spacing.min() / 2)

    def way(self, point: Floats) -> Floats:
        """The (N, places) points of the route from a point. Angles run on from the point's own."""
        grid, trail = self.safe_set.grid, [self.entry(point)]
        while self.following[trail[-1]] >= 0:
            trail.append(int(self.following[trail[-1]]))
        nodes = grid.nodes[trail]
        return point + grid.coordinates.offsets(nodes, np.vstack([point, nodes[:-1]])).cumsum(axis=0)
