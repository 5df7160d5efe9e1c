"""Keeping to what the log covers: its places, and its speeds, controls and context as they were combined."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d

from staymode.data import Floats, Mask
from staymode.mixture import unseen_odds
from staymode.numerics import pad
from staymode.problem.constraints.base import ChanceConstraint, UncertainPath
from staymode.problem.flights import Flights
from staymode.problem.objective import SIDES, Objective
from staymode.problem.reasons import Reason
from staymode.rollout import fly

# The share of flights, at either extreme, whose increment in a step may be a jolt.
_JOLTED = 0.05
# A plan keeps inside the hull by so many times as far as a batch of its flights strays outwards, up to the second
# in deviations of the logged steps. A poor draft's flights stray so far that nothing would be left of the hull.
_SPARE, _MOST_SPARED = 1.3, 0.4
# The steps around each one whose scatter it allows for.
_NEIGHBOURING_STEPS = 5
# The risk that a step is charged for passing a side of the hull by one deviation of the logged steps.
_RISK_OF_PASSING = 0.1
# A side of the hull is about the values that have this weight in its normal.
_INVOLVED = 0.05


@dataclass(frozen=True)
class OnLoggedGround(ChanceConstraint):
    """No patch as wide as the resolution could hide on the path. Its cost holds a path near where it began."""

    reason = Reason.UNSEEN
    imposed_at_first = False

    def _unseen_odds(self, states: Floats, controls: Floats | None = None) -> Floats:
        points = self.setting.located(states, controls)
        return unseen_odds(points, self.setting.reach.anchors(points))

    def margins(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        """Twice the probability of logged ground, less 1."""
        return np.tanh(-self._unseen_odds(states, controls) / 2)

    def broken(self, flights: Flights) -> Mask:
        return flights.sightings.unseen

    def route_risk(self, places: Floats) -> Floats:
        return np.logaddexp(0, self._unseen_odds(places)) / self.setting.reach.resolution.mean()

    def imposed(self, objective: Objective, path: UncertainPath, multiplier: float) -> Objective:
        halfway = self.setting.located((path.means[1:] + path.means[:-1]) / 2, path.policy.controls)
        return replace(objective.staged(anchors=self.setting.reach.anchors(halfway)), coverage=multiplier)


@dataclass(frozen=True)
class WithinHull(ChanceConstraint):
    """Each pair of a step's inputs and increments lies within the convex hull of that pair in the log."""

    reason = Reason.UNSEEN
    imposed_at_first = False

    @cached_property
    def sides(self) -> tuple[Floats, Floats]:
        """The hull's normals and bounds, in deviations of the logged steps across each side."""
        model, size = self.setting.model, len(self.setting.start)
        hull, rows = self.setting.coverage.hull, model.sample
        assert hull is not None
        inputs = model.mixture.state_map.inputs(rows.inputs)
        increments = model.schema.difference(rows.next_states, rows.states) / self.setting.states.scale
        covariance = np.atleast_2d(np.cov(np.hstack([inputs, increments[:, :size]]).T))
        deviations = np.sqrt(np.einsum("si,ij,sj->s", hull.normals, covariance, hull.normals) + 1e-12)
        return hull.normals / deviations[:, None], hull.bounds / deviations

    def _room(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        """(…, sides): how far inside each side the steps lie."""
        normals, bounds = self.sides
        return bounds - self.setting.host.hull_points(states, controls, after) @ normals.T

    def margins(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        return np.array([self._room(*step).min(axis=1, initial=np.inf) for step in zip(states, controls, after)])

    def broken(self, flights: Flights) -> Mask:
        broken = ~(self.margins(*_without_jolts(flights.states, flights.flown.controls)) >= 0)
        return np.pad(broken, [(0, 1), (0, 0)])

    def imposed(self, objective: Objective, path: UncertainPath, multiplier: float) -> Objective:
        setting, (normals, bounds) = self.setting, self.sides
        flown = fly(setting, path.policy, np.random.default_rng(0), between_steps=False)
        steps = zip(*_without_jolts(np.nan_to_num(flown.states).clip(-1e6, 1e6), flown.controls))
        planned = self._room(path.means[:-1], path.policy.controls, path.means[1:])
        strays = planned - [self._room(*step).min(axis=0) for step in steps]
        # The solver will move a turn or a sprint by a few steps, so each step allows for its neighbours' scatter.
        scatter = maximum_filter1d(strays, _NEIGHBOURING_STEPS, axis=0)
        # A plan has to begin and end standing still, so no side is drawn in past that.
        at_rest = self._room(setting.origin, setting.control_before, setting.origin).clip(0)
        drawn_in = np.minimum(_SPARE * scatter, at_rest.clip(max=_MOST_SPARED))
        # The solver holds only so many sides: those nearest to this path, and then the ones that cut deepest.
        nearest = np.argsort((planned - drawn_in).min(axis=0))[: 3 * SIDES // 4]
        held = np.append(nearest, np.setdiff1d(np.arange(len(normals)), nearest))[:SIDES]
        normals, bounds = normals[held], (bounds - drawn_in)[:, held]
        assert objective.covered is not None
        objective = replace(objective, covered=replace(objective.covered, normals=pad(normals, SIDES)))
        return replace(objective.staged(bounds=pad(bounds.T, SIDES).T), hull=multiplier * _RISK_OF_PASSING)

    def advice(self, flights: Flights) -> str:
        schema, hull = self.setting.model.schema, self.setting.coverage.hull
        assert hull is not None
        steps = zip(*_without_jolts(flights.states, flights.flown.controls))
        side = np.argmax(sum((self._room(*step) < 0).sum(axis=0) for step in steps))
        names = [*schema.inputs, *(f"the speed in {name}" for name in schema.state)]
        beyond = [name for name, weight in zip(names, hull.normals[side]) if abs(weight) > _INVOLVED]
        values = f"{' and '.join(beyond)}{' together' * (len(beyond) > 1)}"
        return f"The log has no such values of {values}: log some, or go gently over a longer horizon"


def _without_jolts(states: Floats, controls: Floats) -> tuple[Floats, Floats, Floats]:
    """The T steps of flights. A rare jolt is no speed that a flight relies on, and the log's were left out too."""
    moves = np.diff(states, axis=0)
    usual = np.quantile(moves, [_JOLTED, 1 - _JOLTED], axis=1, keepdims=True)
    return states[:-1], controls[:-1], states[:-1] + moves.clip(*usual)
