"""What an explorer believes, brought up to date after every step in a few milliseconds, with nothing to compile."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from staymode.data import Floats, Transitions
from staymode.exploration.coordinates import Coordinates
from staymode.exploration.corridor import Corridor
from staymode.exploration.forecast import HISTORY, Dictionary, Forecast
from staymode.exploration.grid import Grid
from staymode.exploration.route import Routes, ground_costs
from staymode.exploration.safe_set import SafeSet
from staymode.exploration.surprises import Mask, evidence, quiet
from staymode.exploration.task import Task
from staymode.exploration.terrain import Terrain
from staymode.model.runs import depths

CALM, TOLERATED, DISTURBED = range(3)
# The evidence updates that a first fit takes. Later fits start from the last, and take one.
_FIRST_SWEEPS = 12
# If the present predicts all but this share of an increment, the past could only mend the regression's own faults.
_NEAR_ENOUGH = 0.02
# In resolutions. The start is in the desired mode by assumption, and so is the ground this near it.
_HOME = 0.5
# As multiples of the evidence that makes a surprise: a row that teaches the forecast nothing, and one that is no
# fault of the forecast's wherever it lies.
_DOUBTFUL, _WILD = 0.7, 30.0
# In resolutions, how near a calm row must be to speak for a surprise's ground.
_SAME_GROUND = 0.4
# New calm rows change the routes only a little, so those are found afresh after so many, or when a hazard changes.
_ROUTES_LAST = 4


@dataclass(frozen=True)
class Belief:
    """The transitions so far, each one's label, and what follows from those.

    labels: `CALM`; `TOLERATED`, for another mode that is quiet enough to allow; or `DISTURBED`.
    trusted: the rows that are so plainly calm that the forecast learns from them.
    forecast: the calm dynamics. safe_set: where they are known to hold. routes: the ways to the target.
    """

    task: Task
    terrain: Terrain
    data: Transitions
    labels: NDArray[np.intp]
    trusted: Mask
    forecast: Forecast
    safe_set: SafeSet
    routes: Routes

    @classmethod
    def of(cls, task: Task, data: Transitions) -> "Belief":
        """From the first transitions, which set the coordinates and the scales."""
        ends = np.array([task.start, task.target])
        coordinates = Coordinates.of(data, ends, task.state_limits, task.resolution, task.places)
        terrain, rows = Terrain(task, Grid(coordinates)), _Rows(task, coordinates, data)
        context = np.vstack([data.inputs[:, len(task.start) + len(task.rest) :], task.context])
        inputs = np.hstack([task.control_limits, [context.min(axis=0), context.max(axis=0)]])
        usual = np.sqrt((rows.increments**2).mean(axis=0)) + 1e-12
        steps = np.append(3 * usual, np.abs(task.control_limits).max(axis=0))
        physics = terrain.known_increments if task.known_step else None
        for history in (0, HISTORY) if task.history is None else (task.history,):
            forecast = Forecast.prior(Dictionary.of(coordinates, inputs, steps, history), physics, usual)
            forecast = forecast.refitted(*rows.regression(forecast), ~rows.stopped, _FIRST_SWEEPS)[0]
            if (forecast.noise < (_NEAR_ENOUGH * usual) ** 2).all():
                break
        if forecast.remembers and not coordinates.has_rates:
            forecast = forecast.anchored()
        return _updated(task, terrain, data, np.zeros(len(data), np.intp), np.ones(len(data), bool), forecast, None)

    def updated(self, step: Transitions) -> "Belief":
        """With one more transition. Every earlier one is judged afresh too."""
        # A step is held out until it has been judged.
        return _updated(
            self.task,
            self.terrain,
            self.data + step,
            np.append(self.labels, DISTURBED),
            np.append(self.trusted, False),
            self.forecast,
            self,
        )

    @property
    def coordinates(self) -> Coordinates:
        return self.terrain.grid.coordinates

    @cached_property
    def _rows(self) -> "_Rows":
        return _Rows(self.task, self.coordinates, self.data)

    @property
    def stopped(self) -> Mask:
        """The steps that a limit cut short, which show nothing of the dynamics."""
        return self._rows.stopped

    @property
    def surprises(self) -> Mask:
        """The steps that were in an undesired mode, or unsafe."""
        return (self.labels == DISTURBED) | self._rows.unsafe

    @property
    def way_is_open(self) -> bool:
        """Whether any route from the start to the target keeps clear of the known hazards."""
        return self.routes.is_open(self.terrain.home)

    @cached_property
    def _corridor(self) -> Corridor:
        return Corridor.of(self.terrain, self.routes, self.safe_set)

    def corridor_from(self, point: Floats) -> Corridor | None:
        """None until calm rows lie all along some way from a place to the target."""
        corridor = replace(self._corridor, origin=point)
        return corridor if corridor.known else None

    @cached_property
    def corridor(self) -> Corridor | None:
        """That from the start."""
        return self.corridor_from(self.terrain.home)

    @property
    def at_home(self) -> Mask:
        """The steps from so near the start that they can't be in another mode."""
        return _at_home(self.terrain, self._rows)

    @property
    def has_momentum(self) -> bool:
        """Whether anything but the place and the control decides the next place."""
        return self.forecast.remembers or len(self.coordinates.places) < len(self.coordinates.is_angle)

    def memory(self, observation: Floats) -> Floats:
        """The past steps, latest first, if the last one ended at `observation`. Otherwise the system is at rest."""
        return self._rows.memory(self.forecast, observation)


def _updated(
    task: Task,
    terrain: Terrain,
    data: Transitions,
    labels: NDArray[np.intp],
    trusted: Mask,
    forecast: Forecast,
    last: Belief | None,
) -> Belief:
    coordinates, grid = terrain.grid.coordinates, terrain.grid
    rows = _Rows(task, coordinates, data)
    design, y = rows.regression(forecast)
    forecast, errors = forecast.refitted(design, y, trusted & ~rows.stopped)
    misses = y - design @ forecast.weights.T
    # A limit can only shorten a step, so one that was expected to go farther is no surprise.
    errors[rows.at_limits * misses < 0] = 0
    points = coordinates.located(rows.states)
    proof, at_home = evidence(errors, depths(data) > 0, trusted), _at_home(terrain, rows)
    # Rows at home always teach the forecast, or a poor first fit could go on rejecting the rows that would mend it.
    labels, trusted = DISTURBED * (proof > 1), (proof < _DOUBTFUL) | (at_home & (proof < _WILD))
    if forecast.remembers:
        labels[_outvoted(points, proof, depths(data) > 0)] = CALM
    trusted |= not (trusted & ~rows.stopped).any()
    if task.max_noise is not None:
        own = np.flatnonzero(labels)
        labels[own[quiet(misses[own], task.max_noise[np.append(coordinates.plain, coordinates.circles[:, 0])])]] = (
            TOLERATED
        )
    bad = ((labels == DISTURBED) & ~at_home) | rows.unsafe
    hazards = np.vstack([points[bad], coordinates.located(coordinates.states(data.next_states[rows.unsafe]))])
    if last is not None and np.array_equal(labels[:-1], last.labels) and not bad[-1]:
        safe_set = replace(last.safe_set, calm=np.minimum(last.safe_set.calm, grid.distances(points[-1:])))
        if len(data) % _ROUTES_LAST:
            return Belief(task, terrain, data, labels, trusted, forecast, safe_set, last.routes)
    else:
        safe_set = SafeSet.of(grid, np.vstack([points[~bad], terrain.home]), hazards)
    routes = Routes.at(safe_set, ground_costs(safe_set, terrain.clearance), terrain.goals(data), terrain.blocked)
    return Belief(task, terrain, data, labels, trusted, forecast, safe_set, routes)


def _outvoted(points: Floats, proof: Floats, follows_on: Mask) -> Mask:
    """The slight surprises on ground that other passes found calm. With memory, errors outlast what caused them."""
    outvoted = (proof > 1) & (proof < _WILD)
    # A push shows late, so the rows just before a surprise have no vote.
    voters = np.flatnonzero(np.convolve(proof > _DOUBTFUL, np.ones(7), "same")[: len(proof)] == 0)
    near = np.linalg.norm(points[outvoted, None] - points[voters], axis=2) < _SAME_GROUND
    outvoted[outvoted] = near.sum(axis=1) >= 2
    return outvoted


def _at_home(terrain: Terrain, rows: "_Rows") -> Mask:
    coordinates = terrain.grid.coordinates
    return np.linalg.norm(coordinates.offsets(coordinates.located(rows.states), terrain.home), axis=1) < _HOME


class _Rows:
    """Transitions in an explorer's coordinates."""

    def __init__(self, task: Task, coordinates: Coordinates, data: Transitions) -> None:
        self._task, self._data = task, data
        self.states, after = coordinates.states(data.states), coordinates.states(data.next_states)
        self.increments, self.inputs = coordinates.difference(after, self.states), data.inputs[:, len(task.start) :]
        near = np.abs(after[:, None] - coordinates.limits) < 1e-6 * coordinates.resolution
        self.at_limits = near[:, 1] * 1.0 - near[:, 0]
        self.stopped = np.count_nonzero(self.at_limits, axis=1) > 0
        self.unsafe = np.zeros(len(data), bool) if data.unsafe is None else data.unsafe

    def regression(self, forecast: Forecast) -> tuple[Floats, Floats]:
        """The design, and what it is to predict."""
        memories = self._memories(forecast, np.arange(len(self.states)), depths(self._data))
        known = forecast.physics(self.states, self.inputs[:, : len(self._task.rest)]) if forecast.physics else 0
        return forecast.dictionary.design(self.states, self.inputs, memories), self.increments - known

    def memory(self, forecast: Forecast, observation: Floats) -> Floats:
        depth = (depths(self._data)[-1:] + 1) * np.array_equal(observation, self._data.next_states[-1])
        return self._memories(forecast, np.array([len(self.states)]), depth)[0]

    def _memories(self, forecast: Forecast, rows: NDArray[np.intp], depth: NDArray[np.intp]) -> Floats:
        """Before its run began, the system is taken to have been at rest."""
        rest = np.append(np.zeros(self.states.shape[1]), self._task.rest)
        moves, dictionary = np.hstack([self.increments, self.inputs[:, : len(self._task.rest)]]), forecast.dictionary
        lags = 1 + np.arange((len(dictionary.centre) - dictionary.present) // len(rest))
        past = np.where((depth[:, None] >= lags)[..., None], moves[(rows[:, None] - lags).clip(0)], rest)
        return past.reshape(len(rows), len(lags) * len(rest))
