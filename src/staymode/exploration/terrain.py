"""What is known of the ground beforehand, on an explorer's grid: the limits, the obstacles and the target."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from staymode.data import Floats, Indices, Transitions
from staymode.exploration.coordinates import joint_angle_functions
from staymode.exploration.grid import FAR, Grid
from staymode.exploration.task import Task


@dataclass(frozen=True)
class Terrain:
    task: Task
    grid: Grid

    @cached_property
    def target(self) -> Floats:
        """As a state, with NaN where it is free."""
        return self.grid.coordinates.states(self.task.target)

    @cached_property
    def home(self) -> Floats:
        """The place of the start."""
        return self.grid.coordinates.located(self.grid.coordinates.states(self.task.start))

    def observed(self, points: Floats) -> Floats:
        """Observations at these places, with all else as at the start."""
        coordinates = self.grid.coordinates
        return coordinates.observed(coordinates.at(points, coordinates.states(self.task.start)), self.task.start)

    def known_increments(self, states: Floats, controls: Floats) -> Floats:
        """Those that the user's nominal dynamics expect of (N, ·) rows."""
        coordinates, step = self.grid.coordinates, self.task.known_step
        assert step is not None
        after = step(coordinates.observed(states, self.task.start), controls)
        return coordinates.difference(coordinates.states(after), states)

    @property
    def width(self) -> float:
        """A resolution in the places' own units, by which gaps to obstacles are measured."""
        return float(self.grid.coordinates.resolution[self.grid.coordinates.places].mean())

    @cached_property
    def _forbidden(self) -> Floats:
        """1 for each node at which a system at rest breaks one of the user's constraints."""
        rows = self.observed(self.grid.nodes), np.tile(self.task.rest, (len(self.grid.nodes), 1))
        return 1.0 * np.any(
            [np.zeros(len(rows[0]), bool), *(margin(*rows) < 0 for margin in self.task.margins)], axis=0
        )

    @cached_property
    def clearance(self) -> Floats:
        """From each node to the nearest limit or obstacle, in resolutions."""
        coordinates, nodes = self.grid.coordinates, self.grid.nodes
        gaps = np.where(coordinates.wraps, FAR, np.minimum(nodes, coordinates.size - nodes)).min(axis=1)
        if obstacles := self.task.obstacles:
            gaps = np.minimum(gaps, obstacles.clearance(self.observed(nodes)) / self.width)
        return np.minimum(gaps, self.grid.distances(nodes[self._forbidden > 0]))

    @cached_property
    def blocked(self) -> Floats:
        """Positive for each of the grid's edges that touches an obstacle or forbidden ground."""
        ends = self.grid.edges[0]
        forbidden = self._forbidden[:, None] + self._forbidden[ends]
        if not (obstacles := self.task.obstacles):
            return forbidden
        nodes = self.observed(self.grid.nodes)
        return forbidden + obstacles.touched(nodes.repeat(ends.shape[1], axis=0), nodes[ends.ravel()]).reshape(
            ends.shape
        )

    def goals(self, data: Transitions) -> Indices:
        """The nodes at the target. If it names none of the places, that is all of them."""
        coordinates, grid = self.grid.coordinates, self.grid
        aim = coordinates.located(self.target)
        if np.isnan(aim).all() and len(named := self._following_columns(data)):
            return self._reaching(data, named)
        gaps = np.linalg.norm(np.nan_to_num(coordinates.offsets(grid.nodes, aim)), axis=1)
        return np.flatnonzero(gaps <= gaps.min() + 1e-9)

    def _following_columns(self, data: Transitions) -> Indices:
        """The target's columns that move, but are no states of their own."""
        coordinates = self.grid.coordinates
        named = np.flatnonzero(~np.isnan(self.task.target) & data.increments.any(axis=0))
        return np.setdiff1d(named, np.append(coordinates.plain, coordinates.circles))

    def _reaching(self, data: Transitions, named: Indices) -> Indices:
        """The nodes at whose angles the `named` columns are nearest the target, by a regression on the angles."""
        coordinates, task = self.grid.coordinates, self.task
        fixed = np.flatnonzero(~data.increments.any(axis=0))

        def design(observations: Floats) -> Floats:
            angles = coordinates.states(observations)[:, coordinates.places]
            return np.hstack([joint_angle_functions(angles), observations[:, fixed] - task.start[fixed]])

        slopes = np.linalg.lstsq(design(data.next_states), data.next_states[:, named], rcond=1e-4)[0]
        misses = np.linalg.norm(design(self.observed(self.grid.nodes)) @ slopes - task.target[named], axis=1)
        # Neighbouring nodes differ by about this much, so any that is so near is as good as the best.
        grain = np.median(np.abs(np.diff(misses)))
        return np.flatnonzero(misses <= misses.min() + grain)
