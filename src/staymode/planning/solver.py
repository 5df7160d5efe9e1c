"""Iterative LQR with control limits: the one optimiser behind the planners, MPC and exploration.

Its cost grows linearly with the horizon, and a whole solve is one compiled call.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from staymode.gp.runtime import Array
from staymode.planning.costs import Objective, path_cost, quadratic_model
from staymode.rollout.dynamics import Dynamics

_STEP_LENGTHS = (1.0, 0.45, 0.12)


class Solution(NamedTuple):
    """`gains` (T, U, D) are the local feedback law. `expected` is the saving that one more step promises."""

    states: Array
    controls: Array
    gains: Array
    nudges: Array
    cost: Array
    expected: Array
    damping: Array
    iterations: Array


def _steps(states: Array, controls: Array) -> Array:
    return jnp.concatenate([states[:-1], controls, states[1:]], axis=1)


def _linearise(dynamics: Dynamics, states: Array, controls: Array) -> Array:
    """∂(state, control, next state)/∂(state, control) at each step."""
    size = dynamics.state_dim

    def extended(z: Array) -> Array:
        return jnp.concatenate([z, dynamics.step(z[None, :size], z[None, size:])[0]])

    return jax.vmap(jax.jacfwd(extended))(jnp.hstack([states[:-1], controls]))


def _forward(dynamics: Dynamics, objective: Objective, now: Solution) -> tuple[Array, Array]:
    """The path for each step length: states (A, T + 1, D) and controls (A, T, U)."""
    lengths = jnp.array(_STEP_LENGTHS)[:, None]

    def step(states: Array, stage: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        reference, control, gain, nudge, offset = stage
        controls = jnp.clip(control + lengths * nudge + (states - reference) @ gain.T, *objective.control_limits)
        after = dynamics.step(states, controls) + offset
        return after, (after, controls)

    first = jnp.tile(now.states[0], (len(lengths), 1))
    stages = now.states[:-1], now.controls, now.gains, now.nudges, objective.stages.offsets
    states, controls = jax.lax.scan(step, first, stages)[1]
    return jnp.swapaxes(jnp.concatenate([first[None], states]), 0, 1), jnp.swapaxes(controls, 0, 1)


def _backward(
    dynamics: Dynamics, objective: Objective, states: Array, controls: Array, damping: Array
) -> tuple[Array, Array, Array]:
    """The Riccati recursion: gains, nudges to the controls, and the saving that they promise."""
    size = dynamics.state_dim
    low, high = objective.control_limits
    identity = jnp.eye(len(low))

    def step(value: tuple[Array, Array], stage: tuple[Array, ...]) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        lift, gradient, hessian, control = stage
        slope = lift.T @ gradient.at[-size:].add(value[0])
        curve = lift.T @ hessian.at[-size:, -size:].add(value[1]) @ lift
        own = curve[size:, size:] + damping * identity
        # Controls that a free step would push past a limit are held there, and the rest solved for again.
        wanted = -cho_solve((jnp.linalg.cholesky(own), True), slope[size:])
        capped = jnp.clip(wanted, low - control, high - control)
        free = capped == wanted
        held = jnp.where(free, 0, capped)
        reduced = jnp.where(free[:, None] & free, own, identity)
        pull = free[:, None] * jnp.column_stack([slope[size:] + own @ held, curve[size:, :size]])
        law = -cho_solve((jnp.linalg.cholesky(reduced), True), pull)
        nudge, gain = held + law[:, 0], law[:, 1:]
        closed = jnp.vstack([jnp.eye(size), gain])
        value_curve = closed.T @ curve @ closed
        saving = -nudge @ (slope[size:] + 0.5 * curve[size:, size:] @ nudge)
        return (closed.T @ (slope + curve[:, size:] @ nudge), (value_curve + value_curve.T) / 2), (
            gain,
            nudge,
            saving,
        )

    model = quadratic_model(dynamics, objective, _steps(states, controls))
    stages = _linearise(dynamics, states, controls), *model, controls
    gains, nudges, savings = jax.lax.scan(step, (jnp.zeros(size), jnp.zeros((size, size))), stages, reverse=True)[1]
    return gains, nudges, jnp.abs(savings.sum())


@jax.jit
def solve(
    dynamics: Dynamics, objective: Objective, start: Array, controls: Array, budget: Array, tolerance: Array
) -> Solution:
    """Improve `controls` for at most `budget` iterations, or until one promises under `tolerance` of the cost."""

    def iterate(now: Solution) -> Solution:
        states, controls = _forward(dynamics, objective, now)
        costs = jax.vmap(lambda *path: path_cost(dynamics, objective, _steps(*path)))(states, controls)
        best = jnp.where(jnp.isfinite(costs), costs, jnp.inf).argmin()
        better = costs[best] < now.cost
        states, controls = (
            jnp.where(better, states[best], now.states),
            jnp.where(better, controls[best], now.controls),
        )
        damping = jnp.where(better, now.damping * jnp.array([0.25, 1.0, 4.0])[best], 10 * now.damping + 0.1) + 1e-6
        # After the last iteration there is no use for another step.
        gains, nudges, expected = jax.lax.cond(
            (now.iterations + 1 < budget) | (now.iterations < 0),
            lambda: _backward(dynamics, objective, states, controls, damping),
            lambda: (now.gains, now.nudges, now.expected),
        )
        cost = jnp.where(better, costs[best], now.cost)
        return Solution(states, controls, gains, nudges, cost, expected, damping, now.iterations + 1)

    def unfinished(now: Solution) -> Array:
        settled = now.expected < tolerance * jnp.abs(now.cost) + 1e-9
        return (now.iterations < 0) | ((now.iterations < budget) & ~settled & (now.damping < 1e10))

    states, gains = jnp.tile(start, (len(controls) + 1, 1)), jnp.zeros((*controls.shape, len(start)))
    first = Solution(states, controls, gains, jnp.zeros_like(controls), jnp.inf, jnp.inf, 1e-3, -1)
    return jax.lax.while_loop(unfinished, iterate, first)


@jax.jit
def open_loop_curvature(dynamics: Dynamics, objective: Objective, states: Array, controls: Array) -> Array:
    """∂²cost/∂u² for each control (T, U), with no later control reacting to it."""
    size = dynamics.state_dim

    def step(value: Array, stage: tuple[Array, Array]) -> tuple[Array, Array]:
        lift, hessian = stage
        curve = lift.T @ hessian.at[-size:, -size:].add(value) @ lift
        return curve[:size, :size], jnp.diag(curve)[size:]

    stages = (
        _linearise(dynamics, states, controls),
        quadratic_model(dynamics, objective, _steps(states, controls))[1],
    )
    return jax.lax.scan(step, jnp.zeros((size, size)), stages, reverse=True)[1]
