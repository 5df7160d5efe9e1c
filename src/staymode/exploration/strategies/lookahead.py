"""Sequences of controls from the present state, judged under the belief: how safe, how far along, how informative."""

from functools import cached_property
from itertools import product

import numpy as np

from staymode.data import Floats
from staymode.errors import InputError
from staymode.exploration.belief import Belief
from staymode.exploration.route import Routes
from staymode.exploration.safe_set import SafeSet, risk

# A control may go this many times as far from rest as any before it, so that the forecast is never far from its data.
# One that has not been used at all may begin with the second, as a share of its range.
_BOLDER, _UNTRIED = 1.5, 0.05
# Under lag, the share of its range by which a control may change in a step. A more sudden one can saturate an inner
# loop, and the error would pass for another mode.
_SUDDEN = 0.3
# In resolutions: under lag, the longest step on ground that is so far from every calm row. A push there is felt only
# steps later. Each resolution too many counts as the third in risk.
_NEW_STEP, _BEYOND_ROWS, _RISK_OF_HASTE = 0.17, 0.25, 0.1
# The most steps that crossing a resolution from rest is taken to need.
_SLOWEST = 16
# A path's risk is checked at so many points or more, and the criterion sees it at fewer.
_CHECKS, _VISITS = 20, 5
# In resolutions: how far ahead the route is followed, which is past the end of any path; and its points' spacing.
_SIGHT, _SPACING = 6.0, 0.2
# A step to the side of the route costs this many steps along it.
_SIDEWAYS = 1.5


class Lookahead:
    """Paths are (T + 1, S, D) states in the belief's coordinates. They follow `routes`, by default the belief's."""

    def __init__(self, belief: Belief, observation: Floats, routes: Routes | None = None) -> None:
        self.belief, self.task, self.coordinates = belief, belief.task, belief.coordinates
        self.state, self._memory = (
            self.coordinates.states(observation),
            belief.rows.memory(belief.forecast, observation),
        )
        self.point = self.coordinates.located(self.state)
        self._observation, self._routes = observation, routes or belief.routes

    def fly(self, controls: Floats) -> Floats:
        """The expected paths under (T, S, U) controls."""
        return self.belief.forecast.fly(self.state, self._memory, self.task.context, controls)

    def after(self, control: Floats) -> "Lookahead":
        """From the state that a control is expected to lead to, under the same belief and task."""
        state = self.fly(control[None, None])[1, 0]
        moved = Lookahead(self.belief, self.coordinates.observed(state, self._observation), self._routes)
        moved.task = self.task
        moved._memory = np.concatenate([state - self.state, control, self._memory])[: len(self._memory)]
        return moved

    @cached_property
    def control_limits(self) -> Floats:
        task, data = self.task, self.belief.data
        assert data.controls is not None
        reach = _BOLDER * np.abs(data.controls - task.rest).max(axis=0) + _UNTRIED * np.ptp(task.control_limits, axis=0)
        return np.clip(task.rest + np.outer([-1, 1], reach), *task.control_limits)

    def allowed(self, controls: Floats) -> Floats:
        """(T, S, U) controls brought within those limits, and changing slowly under lag, except to escape."""
        controls = controls.clip(*self.control_limits)
        if self.belief.forecast.remembers and not self.belief.surprises[-1]:
            last, most = (
                self._memory[len(self.state) :][: controls.shape[2]],
                _SUDDEN * np.ptp(self.task.control_limits, 0),
            )
            for now in controls:
                last = np.minimum(np.maximum(now, last - most), last + most, out=now)
        return controls

    def time_scale(self) -> int:
        """The steps in which the strongest control moves the system one resolution from where no control would."""
        rest = self.task.rest
        # A corner of three controls shows what the system can do, and those of all would be too many.
        corners = [(*corner, *rest[3:]) for corner in product(*self.control_limits.T[:3])]
        points = self.coordinates.located(self.fly(np.tile([rest, *corners], (_SLOWEST, 1, 1))))
        moved = np.linalg.norm(points - points[:, :1], axis=2).max(axis=1) >= 1
        return int(moved.argmax()) if moved.any() else _SLOWEST

    @cached_property
    def noise(self) -> float:
        """The deviation of one step's error in place, in resolutions."""
        deviations = np.sqrt(self.belief.forecast.noise) / self.coordinates.resolution
        return float(np.linalg.norm(deviations[self.coordinates.places]))

    @cached_property
    def safe_set(self) -> SafeSet:
        """Supposing that the present place is calm, which only the step from it will show (4.41).

        Just after a surprise that is not supposed, unless the surprise has thrown the system a resolution clear.
        """
        known = self.belief.safe_set
        if not self.belief.judgement.clears_ground[-1] and known.distances(self.point[None])[1][0] < 1:
            return known
        return known.with_calm(self.point)

    def points(self, paths: Floats, count: int = _CHECKS) -> Floats:
        """The places at so many even times after the start of each path, between steps too: (count, S, places)."""
        times = np.linspace(0, len(paths) - 1, count + 1)[1:]
        earlier = np.minimum(times.astype(int), len(paths) - 2)
        before, after = (self.coordinates.located(paths[steps]) for steps in (earlier, earlier + 1))
        return before + (times - earlier)[:, None, None] * (after - before)

    def dangers(self, paths: Floats) -> tuple[Floats, Floats]:
        """For each path, by how much it leaves the safe set, and the mean chance that a known patch reaches it.

        Early trespasses count for more, since later ones can still be mended.
        """
        points = self.points(paths, max(_CHECKS, len(paths) // 2))
        calm, hazard = self.safe_set.distances(points)
        # Beyond the safe set the risk levels off, so the distance says which way is back.
        excess = (risk(calm + self.noise, (hazard - self.noise).clip(0)) - self.task.step_risk).clip(0) * (1 + calm)
        if self.belief.forecast.remembers and self.belief.judgement.clears_ground[-1]:
            steps = np.linalg.norm(np.diff(points, axis=0), axis=2) * len(points) / (len(paths) - 1)
            excess[1:] += _RISK_OF_HASTE * (steps - _NEW_STEP).clip(0) * (calm[1:] > _BEYOND_ROWS)
        return np.linspace(2, 0.5, len(points)) @ excess / len(points), self.safe_set.nearness(calm, hazard).mean(
            axis=0
        )

    def outside(self, paths: Floats, controls: Floats) -> Floats:
        """By how much each path breaks the limits, the obstacles and the user's constraints, given the noise."""
        coordinates, terrain = self.coordinates, self.belief.terrain
        is_place = np.isin(np.arange(len(self.state)), coordinates.places) & ~coordinates.is_angle
        low, high = np.where(is_place, coordinates.span, coordinates.limits)
        inset = 2 * np.sqrt(self.belief.forecast.noise)
        beyond = np.maximum(low + inset - paths[1:], paths[1:] - high + inset).clip(0) / coordinates.resolution
        broken = beyond.sum(axis=2).mean(axis=0)
        if obstacles := self.task.obstacles:
            points = self.points(paths, max(_CHECKS, len(paths)))
            # A line between two points could cut a corner, or hop a thin wall, by half of its length.
            halves = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=2) / 2
            gaps = obstacles.clearance(terrain.observed(np.concatenate(points))).reshape(halves.shape) / terrain.width
            broken += 3 * (3 * self.noise + halves - gaps).clip(0).mean(axis=0)
        for margin in self.task.margins:
            observations = coordinates.observed(np.concatenate(paths[1:]), self._observation)
            broken += (margin(observations, np.concatenate(controls)) < 0).reshape(controls.shape[:2]).mean(axis=0)
        return broken

    def information(self, paths: Floats) -> Floats:
        """The criterion's value of each path, for each place that it is taken at."""
        gating = self.belief.safe_set.gating(self.points(paths, _VISITS).swapaxes(0, 1))
        worth = np.asarray(self.task.criterion.information(gating), float)
        if worth.shape != gating.mean.shape[:1] or not np.isfinite(worth).all():
            raise InputError(f"A criterion must give one finite number for each of the {len(gating.mean)} paths.")
        return worth / _VISITS

    @cached_property
    def _route(self) -> tuple[Floats, Floats]:
        """Even points along the first stretch of the optimistic route, and the length that is left from each."""
        way, aim = self._routes.way(self.point), self.coordinates.located(self.belief.terrain.target)
        way[-1] += np.nan_to_num(self.coordinates.offsets(aim, way[-1]))
        gone = np.append(0, np.linalg.norm(np.diff(way, axis=0), axis=1).cumsum())
        length = min(gone[-1], _SIGHT)
        marks = np.linspace(0, length, 2 + int(length / _SPACING))
        return np.column_stack([np.interp(marks, gone, column) for column in way.T]), gone[-1] - marks

    def from_route(self, points: Floats) -> Floats:
        """The distances of (..., places) points from each of the route's, along a new last axis."""
        points, route = points - self.point, self._route[0] - self.point
        squares = (points**2).sum(axis=-1, keepdims=True) - 2 * points @ route.T + (route**2).sum(axis=1)
        return np.sqrt(squares.clip(0))

    def remaining(self, states: Floats) -> Floats:
        """How far (..., D) states are from the target: along the route, and in the target's other states."""
        coordinates = self.coordinates
        along = (self._route[1] + _SIDEWAYS * self.from_route(coordinates.located(states))).min(axis=-1)
        misses = np.nan_to_num(coordinates.difference(states, self.belief.terrain.target)) / coordinates.resolution
        misses[..., coordinates.places] = 0
        # Speeds and headings matter only on arrival, so they fade with the way that is left.
        return along + np.log1p(np.linalg.norm(misses, axis=-1)) / (1 + along) / 2
