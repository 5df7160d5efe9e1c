"""The gate's geometry (4.2.1): a metric under which paths that leave the desired modes are long.

    G = (1 + risk / RISK_PER_LENGTH) I + (E[J]ᵀ E[J] + λ Cov[J]) / (J's prior variance)

The second term is the thesis's expected metric (4.20) for the gating function's Jacobian J. Alone it has
rank one where the data are dense, and it costs nothing to run along a boundary. The first term mends both:
`risk` is −log Pr(desired mode).
"""

import numpy as np
from jaxtyping import Float

from staymode.errors import InputError
from staymode.gp import prior_slope_variance
from staymode.numerics import Array, Scalar, namespace, softplus
from staymode.rollout import Dynamics

# The risk that doubles the squared length of a stretch of path.
RISK_PER_LENGTH = 1e-3


def checked_weight(weight: float) -> float:
    if not 0 <= weight < np.inf:
        raise InputError(f"metric_weight must be 0 or more, but it is {weight!r}.")
    return float(weight)


def gate_metric(
    dynamics: Dynamics, points: Float[Array, "N G"], directions: Float[Array, "N G A"], weight: Scalar
) -> Float[Array, "N A A"]:
    """E[J]ᵀ E[J] + λ Cov[J] along `directions` in the gate's features, averaged over its functions."""
    mean, covariance = dynamics.compact_gate.slopes(points, directions)
    return (mean[..., None] * mean[..., None, :] + weight * covariance).mean(axis=1)


def metric(
    dynamics: Dynamics,
    points: Float[Array, "N G"],
    directions: Float[Array, "N G A"],
    weight: Scalar,
    log_odds: Float[Array, " N"],
    risk_aversion: Scalar = 1.0,
) -> Float[Array, "N A A"]:
    """G along `directions` in the gate's features, where the desired modes have these `log_odds`.

    Scaling a whole metric moves no geodesic, so `risk_aversion` instead makes small risks look larger.
    """
    gp = dynamics.gate.gp
    stretch = 1 + softplus(2 * namespace(risk_aversion).log(risk_aversion) - log_odds) / RISK_PER_LENGTH
    bend = gate_metric(dynamics, points, directions, weight) / (gp.signal_variance[0] * prior_slope_variance(gp).mean())
    return stretch[:, None, None] * (directions[..., None] * directions[:, :, None]).sum(axis=1) + bend
