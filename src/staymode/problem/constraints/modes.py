"""Staying in the desired modes."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from staymode.data import Floats, Mask
from staymode.mixture import PLANNED_BLUR
from staymode.numerics import by_rows
from staymode.problem.constraints.base import ChanceConstraint, UncertainPath
from staymode.problem.flights import Flights
from staymode.problem.objective import Objective
from staymode.problem.reasons import Reason
from staymode.rollout import Dynamics, Setting


@dataclass(frozen=True)
class InMode(ChanceConstraint):
    """Neither the world's gate nor the nearest logged row puts another mode on the path."""

    reason = Reason.BOUNDARY

    def margins(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        """Twice the probability of a desired mode, less 1."""
        odds = log_odds(self.setting, np.concatenate(states), np.concatenate(controls))
        return np.tanh(odds / 2).reshape(states.shape[:2])

    def shortfalls(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        """The gate is unsure near a boundary, so coming near counts too."""
        return np.minimum(4 * (1 - self.margins(states, controls, after)), 1)

    def broken(self, flights: Flights) -> Mask:
        return flights.sightings.other_mode

    def route_risk(self, places: Floats) -> Floats:
        resolution = self.setting.coverage.resolution
        odds = log_odds(self.setting, places, spread=np.diag((PLANNED_BLUR * resolution) ** 2))
        return np.logaddexp(0, -odds) / resolution.mean()

    def imposed(self, objective: Objective, path: UncertainPath, multiplier: float) -> Objective:
        spreads = gate_spreads(self.setting, path.means[1:], path.covariances[1:])
        return replace(objective.staged(spreads=spreads), risk=multiplier)


def log_odds(
    setting: Setting, states: Float[np.ndarray, "N D"], controls: Floats | None = None, spread: Floats | None = None
) -> Float[np.ndarray, " N"]:
    """The log odds of a desired mode at scaled states, whose gate features have covariance `spread`."""
    points = setting.gate_points(states, controls)
    if spread is None:
        return by_rows(Dynamics.log_odds, setting.host, points)
    spread = np.broadcast_to(spread, (*points.shape, points.shape[1]))
    return by_rows(Dynamics.log_odds, setting.host, points, spread)


def in_another_mode(setting: Setting, state: Floats) -> bool:
    """Whether the gate and the nearest logged row agree that no desired mode holds at a scaled state."""
    seen = setting.coverage.mode_seen(setting.gate_points(state[None]))[0]
    return bool(seen >= 0 and seen not in setting.desired and log_odds(setting, state[None])[0] < 0)


def gate_spreads(
    setting: Setting,
    states: Float[np.ndarray, "N D"],
    covariances: Float[np.ndarray, "N D D"],
    blur: float = PLANNED_BLUR,
) -> Float[np.ndarray, "N G G"]:
    """The covariance of the gate's features, for states with these covariances and a `blur` in resolutions."""
    lift = setting.host.gate_slopes(states)
    return lift @ covariances @ np.swapaxes(lift, 1, 2) + np.diag((blur * setting.coverage.resolution) ** 2)
