"""The gate's geometry in the user's units: its Jacobian's posterior, the metric, and a path's length."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from staymode.data import Floats, as_rows
from staymode.gp import jacobian_posterior
from staymode.model import Model
from staymode.numerics import Array, compiled, jnp, map_rows, numerical
from staymode.planning.metric import checked_weight, gate_metric, metric
from staymode.rollout import Desired, Dynamics, Setting


@dataclass(frozen=True)
class Geometry:
    """The gate's geometry at N states, which `length` and `energy` take as a path.

    jacobian_mean (N, functions, D), jacobian_covariance (N, functions, D, D): the posterior of ∂h/∂x (4.25).
    expected_metric (N, D, D): the thesis's E[J]ᵀ E[J] + λ Cov[J] (4.20).
    metric (N, D, D): what the planners use, with its Euclidean term.
    """

    jacobian_mean: Floats
    jacobian_covariance: Floats
    expected_metric: Floats
    metric: Floats
    moves: Floats

    @property
    def _squares(self) -> Floats:
        return np.einsum("ni,nij,nj->n", self.moves, (self.metric[1:] + self.metric[:-1]) / 2, self.moves)

    @property
    def length(self) -> float:
        return float(np.sqrt(self._squares).sum())

    @property
    def energy(self) -> float:
        return float(self._squares.sum())


@compiled
def _at(shared: tuple[Dynamics, Array, Array], states: Array, controls: Array) -> tuple[Array, ...]:
    dynamics, scale, weight = shared
    points, lift = dynamics.gate_points(states, controls), dynamics.gate_slopes(states) / scale
    mean, covariance = jacobian_posterior(dynamics.gate.gp, points)
    pulled = jnp.einsum("ngi,npgh,nhj->npij", lift, covariance, lift)
    used = metric(dynamics, points, lift, weight, dynamics.log_odds(points))
    return mean @ lift, pulled, gate_metric(dynamics, points, lift, weight), used


@numerical
def geometry(
    model: Model,
    states: ArrayLike,
    *,
    metric_weight: float = 1.0,
    desired: Desired = None,
    context: ArrayLike | None = None,
) -> Geometry:
    """The gate's geometry at (N, D) `states`, under the metric E[J]ᵀ E[J] + λ Cov[J] of its Jacobian J (4.20).

    metric_weight: λ.
    desired, context: as for `plan`.

    The result holds `jacobian_mean`, `jacobian_covariance`, `expected_metric`, the `metric` that the planners use,
    and the `length` and `energy` of the states as a path.

    >>> straight = np.linspace(room.start, room.target, 21)
    >>> sm.geometry(model, plan.states).length < sm.geometry(model, straight).length
    True
    """
    rows = as_rows("states", states, len(model.schema.state))
    setting = Setting.of(model, rows[0], desired=desired, context=context)
    shared = setting.dynamics, setting.states.scale, checked_weight(metric_weight)
    mean, covariance, expected, used = map_rows(
        _at, shared, setting.states.scaled(rows), np.tile(setting.at_rest, (len(rows), 1))
    )
    return Geometry(mean, covariance, expected, used, model.schema.difference(rows[1:], rows[:-1]))
