"""The gate's geometry in the user's units: its Jacobian's posterior, the metric, and a path's length."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from staymode.data import Floats, as_rows
from staymode.gp.derivatives import jacobian_posterior
from staymode.model import Model
from staymode.numerics.blocking import map_rows
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array, numerical
from staymode.planning.metric import checked_weight, gate_metric, metric
from staymode.problem import embedding
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.setting import Setting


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
    points, lift = dynamics.gate_points(states, controls), embedding(dynamics, states, controls) / scale
    mean, covariance = jacobian_posterior(dynamics.gate.gp, points)
    tensors = (
        gate_metric(dynamics, points, weight),
        metric(dynamics, points, weight, dynamics.log_odds(points)),
    )
    pulled = (jax.numpy.einsum("ngi,n...gh,nhj->n...ij", lift, tensor, lift) for tensor in (covariance, *tensors))
    return mean @ lift, *pulled


@numerical
def geometry(model: Model, states: ArrayLike, *, metric_weight: float = 1.0, **where: Any) -> Geometry:
    """The geometry at (N, D) `states`, with λ as `metric_weight`. `where` is `desired` and `context`."""
    rows = as_rows("states", states, len(model.schema.state))
    setting = Setting.of(model, rows[0], **where)
    shared = setting.dynamics, setting.states.scale, checked_weight(metric_weight)
    mean, covariance, expected, used = map_rows(
        _at, shared, setting.states.scaled(rows), np.tile(setting.at_rest, (len(rows), 1))
    )
    return Geometry(mean, covariance, expected, used, model.schema.difference(rows[1:], rows[:-1]))
