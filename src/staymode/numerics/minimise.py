"""BFGS that stays on the device.

The objective is traced at one place only, which compiles several times sooner than a Wolfe line search.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from staymode.numerics.runtime import Array

_LONGEST_MOVE = 2.0


class _State(NamedTuple):
    x: Array
    value: Array
    gradient: Array
    inverse_hessian: Array
    length: Array
    evaluations: Array
    calm: Array


def minimise(
    objective: Callable[[Array], Array], start: Array, curvature: Array, budget: Array, tolerance: float
) -> tuple[Array, Array]:
    """The best point within `budget` evaluations, and its value.

    `curvature` guesses the Hessian's diagonal; an infinite entry freezes that coordinate. The search stops
    once three steps running each gain less than `tolerance`.
    """

    def step(state: _State) -> _State:
        direction = -state.inverse_hessian @ state.gradient
        move = state.length * direction / jnp.maximum(1, jnp.abs(direction).max() / _LONGEST_MOVE)
        value, gradient = jax.value_and_grad(objective)(state.x + move)
        change = gradient - state.gradient
        bend = move @ change
        projector = jnp.eye(len(start)) - jnp.outer(move, change) / bend
        updated = projector @ state.inverse_hessian @ projector.T + jnp.outer(move, move) / bend
        inverse_hessian = jnp.where(bend > 1e-12, updated, 2 * state.inverse_hessian)
        calm = jnp.where(state.value - value < tolerance, state.calm + 1, 0)
        accepted = _State(state.x + move, value, gradient, inverse_hessian, 1.0, state.evaluations + 1, calm)
        rejected = state._replace(length=0.3 * state.length, evaluations=state.evaluations + 1)
        better = (value <= state.value) & jnp.isfinite(value + gradient.sum())
        return jax.tree.map(lambda a, b: jnp.where(better, a, b), accepted, rejected)

    def unfinished(state: _State) -> Array:
        return (state.evaluations < budget) & (state.calm < 3) & (state.length > 1e-3)

    first = _State(start, jnp.inf, jnp.zeros_like(start), jnp.diag(0.5 / curvature), 1.0, 0, 0)
    last = jax.lax.while_loop(unfinished, step, first)
    return last.x, last.value
