"""Limits on the states, the controls and the controls' rates."""

from dataclasses import dataclass

import numpy as np

from staymode.data import Floats
from staymode.problem.constraints.base import ChanceConstraint, UncertainPath
from staymode.problem.objective import Objective
from staymode.problem.reasons import Reason
from staymode.problem.space import limits_around

_ROUNDING = 1e-9
# A plan keeps this many deviations of its flights inside the state limits.
_DEVIATIONS = 3.0


def _within(values: Floats, low: Floats, high: Floats) -> Floats:
    return np.minimum(values - low, high - values).min(axis=-1, initial=np.inf) + _ROUNDING


@dataclass(frozen=True)
class StateLimits(ChanceConstraint):
    """The user's limits. Plans keep within the data's range too."""

    reason = Reason.STATE_LIMITS

    def margins(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        setting = self.setting
        return _within(setting.state_map.difference(states, np.zeros(1)), *setting.states.scaled(setting.state_limits))

    def imposed(self, objective: Objective, path: UncertainPath, multiplier: float) -> Objective:
        return objective.staged(state_limits=limits_around(self.setting, path.ends, _DEVIATIONS * path.deviations))


@dataclass(frozen=True)
class ControlLimits(ChanceConstraint):
    """For a controller of the user's. The solver and our own laws clip their controls."""

    bounds: Floats

    reason = Reason.CONTROL_LIMITS

    def margins(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        return _within(controls, *self.bounds)


@dataclass(frozen=True)
class RateLimits(ChanceConstraint):
    """Every objective pays for these, since they shape the feedback too, and our own laws clip to them."""

    reason = Reason.RATE_LIMITS

    def margins(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        rates, before = self.setting.rates, np.broadcast_to(self.setting.control_before, controls[:1].shape)
        assert rates is not None
        return _within(np.diff(controls, axis=0, prepend=before), -rates, rates)
