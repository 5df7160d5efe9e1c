"""What a path costs, and the quadratic model of that cost that the solver steps on. All in scaled units.

The plain costs are quadratics. The model's costs ask the gate, the experts and the margins, and are far dearer.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from staymode.mixture import unseen_odds
from staymode.numerics import Array, flat, jnp, namespace, softplus
from staymode.planning.metric import metric
from staymode.problem import Objective, Stages
from staymode.rollout import Dynamics

# The points of each step at which the gate is asked, so that no plan can hop over a patch.
_ALONG = np.array([0.25, 0.5, 0.75, 1.0])
# Passing a limit by a six-hundredth of the range then costs as much as a risk of delta.
_LIMIT_WEIGHT = 1e5
# Passing a rate by a fifth of it costs about as much as a risk of delta.
_RATE_WEIGHT = 30.0
# In lengthscales squared, what a step that stands still counts for, since each step draws its mode afresh.
_STANDING = 0.1


class Quadratic(NamedTuple):
    """Each step's gradient in z, and a Hessian with no negative curvature."""

    gradient: Float[Array, "T Z"]
    hessian: Float[Array, "T Z Z"]


def _split(z: Array, size: int) -> tuple[Array, Array, Array]:
    return z[..., :size], z[..., size:-size], z[..., -size:]


@flat
def _plain_cost(dynamics: Dynamics, objective: Objective, z: Array, stage: Stages) -> Array:
    """One step's cost for z = (state, control, next state), apart from the gate's and the experts'."""
    state, control, after = _split(z, dynamics.state_dim)
    miss, push = dynamics.state_map.difference(after, stage.reference), control - stage.rest
    wrapped = dynamics.state_map.difference(after, 0)
    excess = wrapped - jax.lax.stop_gradient(jnp.clip(wrapped, *stage.state_limits))
    cost = miss @ stage.tracking @ miss + push @ objective.effort @ push + stage.stillness @ (after - state) ** 2
    cost += _LIMIT_WEIGHT * jnp.where(excess != 0, excess**2, 0).sum()
    if objective.covered is not None:
        passed = objective.covered.normals @ dynamics.hull_points(state, control, after) - stage.bounds
        cost += objective.hull * jnp.where(passed > 0, passed**2, 0).sum()
    return cost if objective.user_cost is None else cost + objective.user_cost(*dynamics.unscaled(after, control))


def _model_terms(dynamics: Dynamics, objective: Objective, copies: Array, memory: Array) -> Array:
    """Non-negative terms (T, S + 1): the gate's at S points of each step, then the experts' epistemic variance.

    Each term has its own copy of the step's z, so that one backward pass gives every term's gradient.
    """
    xp, stages, steps = namespace(copies), objective.stages, len(copies)
    state, control, after = _split(copies[:, :-1], dynamics.state_dim)
    points = dynamics.gate_points(state + _ALONG[:, None] * (after - state), control).reshape(
        -1, len(dynamics.gate.columns)
    )
    move = (dynamics.gate_points(after, control) - dynamics.gate_points(state, control)).reshape(points.shape)
    if objective.odds is None:
        log_odds = dynamics.log_odds(points, xp.repeat(stages.spreads, len(_ALONG), axis=0))
    else:
        log_odds = objective.odds.at(points)
    # A long step meets more of the gate's independent stretches than a short one.
    exposure = xp.sqrt(_STANDING + ((move / dynamics.gate.gp.basis.lengthscales) ** 2).sum(axis=1))
    terms = objective.risk * exposure * softplus(-log_odds)
    if (covered := objective.covered) is not None:
        located = dynamics.present(state + _ALONG[:, None] * (after - state), control)[..., covered.columns]
        unseen = unseen_odds(located / covered.resolution, stages.anchors[:, None]).ravel()
        terms += objective.coverage * exposure * softplus(unseen)
    terms += objective.chance * xp.maximum(objective.least_odds - log_odds, 0) ** 2
    if objective.metric_weight is not None:
        squares = metric(dynamics, points, move[..., None], objective.metric_weight, log_odds, objective.risk_aversion)
        terms += objective.energy * squares.ravel()
    for name, margin in objective.margins.items():
        # Each point answers for one before it too, so that no step can hop over a thin wall.
        on_the_way = state + (_ALONG[:, None] - np.array([0, 0.125])[:, None, None, None]) * (after - state)
        wanted, weight = stages.clearances[name].T[..., None]
        shortfall = wanted - margin.at(dynamics, on_the_way, xp.broadcast_to(control, (2, *control.shape)))
        terms += (weight * xp.maximum(shortfall, 0) ** 2).mean(axis=0).ravel()
    epistemic_costs = np.zeros((steps, 1))
    if objective.epistemic is not None:
        state, control, _ = _split(copies[:, -1], dynamics.state_dim)
        variance = dynamics.epistemic_variance(xp.hstack([state, memory]), control)
        noise = dynamics.state_map.increment_scale**2 * dynamics.experts[0].noise + 1e-6
        epistemic_costs = objective.epistemic * xp.log1p(variance / noise).sum(axis=1, keepdims=True)
    return stages.gated[:, None] * xp.hstack([terms.reshape(steps, -1) / len(_ALONG), epistemic_costs])


def _copies(z: Array) -> Array:
    return namespace(z).repeat(z[:, None], len(_ALONG) + 1, axis=1)


def control_change(
    dynamics: Dynamics, memory: Float[Array, "*T _"], control: Float[Array, "*T U"]
) -> Float[Array, "*T U"]:
    """From the last step's control to this one. Without memory there is no last one, and no change."""
    return control - memory[..., dynamics.state_dim :][..., : control.shape[-1]] if memory.shape[-1] else 0 * control


def rate_excess(rates: Array, change: Array) -> tuple[Array, Array]:
    """How far a change of control passes the rates, and the weight on the square of that."""
    excess = change - jnp.clip(change, -rates, rates)
    return excess, (excess != 0) * _RATE_WEIGHT / rates**2


def plain_costs(
    dynamics: Dynamics, objective: Objective, z: Float[Array, "T Z"], memory: Float[Array, "T _"]
) -> Float[Array, " T"]:
    """Of each of (T, 2D + U) steps, each with the `memory` that it starts with."""
    plain = jax.vmap(_plain_cost, (None, None, 0, 0))(dynamics, objective, z, objective.stages)
    change = control_change(dynamics, memory, _split(z, dynamics.state_dim)[1])
    plain += objective.steadiness * (change**2).sum(axis=1)
    if objective.rates is not None:
        excess, weights = rate_excess(objective.rates, change)
        plain += (weights * excess**2).sum(axis=1)
    return plain


def model_costs(
    dynamics: Dynamics, objective: Objective, z: Float[Array, "T Z"], memory: Float[Array, "T _"]
) -> Float[Array, " T"]:
    """Of the same steps, in NumPy or in compiled code."""
    return _model_terms(dynamics, objective, _copies(z), memory).sum(axis=1)


def plain_quadratic(dynamics: Dynamics, objective: Objective, z: Float[Array, "T Z"]) -> Quadratic:
    """Of the plain costs. The solver adds the controls' changes."""

    @flat
    def slope(z: Array, stage: Stages) -> tuple[Array, Array]:
        return 2 * (jax.grad(_plain_cost, 2)(dynamics, objective, z, stage),)

    hessian, gradient = jax.vmap(flat(jax.jacfwd(slope, has_aux=True)))(z, objective.stages)
    if objective.user_cost is not None:
        values, axes = jax.lax.map(jnp.linalg.eigh, hessian)  # Not as a stack: see `inverse_cholesky`.
        hessian = (axes * jnp.abs(values)[:, None]) @ jnp.swapaxes(axes, 1, 2)
    return Quadratic(gradient, hessian)


def model_quadratic(
    dynamics: Dynamics, objective: Objective, z: Float[Array, "T Z"], memory: Float[Array, "T _"]
) -> Quadratic:
    """Of the model's costs, by Gauss-Newton, with each term taken as the square of its root."""
    terms, pull_back = jax.vjp(flat(lambda copies: _model_terms(dynamics, objective, copies, memory)), _copies(z))
    (slopes,) = pull_back(jnp.ones_like(terms))
    return Quadratic(slopes.sum(axis=1), jnp.swapaxes(slopes, 1, 2) @ (slopes / (2 * terms[..., None] + 1e-12)))
