"""Iterative LQR with control limits: the one optimiser behind the planners, MPC and exploration.

Its cost grows linearly with the horizon. Both passes take the path a window at a time, so they compile once
for all horizons.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from staymode.data import Floats
from staymode.numerics import Array, Scalar, flat, jnp, joined, namespace, quickly_compiled, windows
from staymode.planning.costs import (
    Quadratic,
    control_change,
    model_costs,
    model_quadratic,
    plain_costs,
    plain_quadratic,
    rate_excess,
)
from staymode.problem import Objective
from staymode.rollout import WINDOW, Dynamics, feedback

_STEP_LENGTHS = np.array([1.0, 0.45, 0.12])
# The factor on the damping when that step length wins.
_DAMPING_CHANGES = (0.25, 1.0, 4.0)
# Next to none, since the first guess is usually close.
_FIRST_DAMPING = 1e-3


class Solution(NamedTuple):
    """`states` are the logged ones, and `full` have the memory too. `gains` on those are the local feedback law."""

    states: Float[np.ndarray, "T+1 D"]
    controls: Float[np.ndarray, "T U"]
    gains: Float[np.ndarray, "T U X"]
    cost: float
    iterations: int
    full: Float[np.ndarray, "T+1 X"]


class _Law(NamedTuple):
    """Each step's feedback gain, its feed-forward term, the saving that this promises, and ∂²cost/∂u²."""

    gains: Float[Array, "*T U X"]
    feed_forwards: Float[Array, "*T U"]
    savings: Float[Array, "*T"]
    curvatures: Float[Array, "*T U"]


def _costed(dynamics: Dynamics, z: Array, size: int) -> tuple[Array, Array]:
    """Of steps between full states of this `size`: the (state, control, next state) that costs see, and the memory."""
    logged, xp = dynamics.state_dim, namespace(z)
    return xp.concatenate([z[..., :logged], z[..., size : z.shape[-1] - size + logged]], axis=-1), z[..., logged:size]


def _linearise(dynamics: Dynamics, z: Array, size: int) -> tuple[Array, Array, Array]:
    """Each step's slopes in (full state, control) of what costs see, the next full state, and the control's change."""

    @flat
    def step(both: Array) -> tuple[Array, Array, Array]:
        full, control = both[None, :size], both[None, size:]
        after = dynamics.moved(full, control, dynamics.step(full, control))[0]
        seen, memory = _costed(dynamics, jnp.concatenate([both, after]), size)
        return seen, after, control_change(dynamics, memory, control[0])

    return jax.vmap(flat(jax.jacfwd(step)))(z[:, :-size])


def _solved(matrix: Float[Array, "U U"], right: Float[Array, "U R"]) -> Float[Array, "U R"]:
    """matrix⁻¹ · right, for a small positive definite matrix. A call to LAPACK would take longer than the sums."""
    both = jnp.hstack([matrix, right])
    for pivot, unit in enumerate(np.eye(len(matrix))):
        both -= (both[:, pivot] - unit)[:, None] * (both[pivot] / both[pivot, pivot])
    return both[:, len(matrix) :]


def _forward_pass(
    dynamics: Dynamics,
    objective: Objective,
    real: Bool[Array, " T"],
    law: tuple[Array, ...],
    first: tuple[Array, Array],
) -> tuple[tuple[Array, Array], Array]:
    """One window, at each step length: the last states and the plain costs so far, and (window, lengths, ·) steps."""

    def step(states: Array, stage: tuple[Array, ...]) -> tuple[Array, Array]:
        reference, control, gain, feed_forward, offset, moving = stage
        controls = feedback(
            control + _STEP_LENGTHS[: len(states), None] * feed_forward,
            gain,
            states - reference,
            objective.control_limits,
        )
        after = jnp.where(moving, dynamics.moved(states, controls, dynamics.step(states, controls) + offset), states)
        return after, jnp.hstack([states, controls, after])

    last, z = jax.lax.scan(step, first[0], (*law, objective.stages.offsets, real))
    costs = jax.vmap(flat(plain_costs), (None, None, 1, 1))(dynamics, objective, *_costed(dynamics, z, last.shape[1]))
    return (last, first[1] + jnp.where(real, costs, 0).sum(axis=1)), z


def _backward_pass(
    dynamics: Dynamics,
    objective: Objective,
    real: Bool[Array, " T"],
    z: Float[Array, "T _"],
    model: Quadratic,
    damping: Scalar,
    value: tuple[Float[Array, " X"], Float[Array, "X X"]],
) -> tuple[tuple[Array, Array], _Law]:
    """The Riccati recursion over one window, from the slope and curvature of the `value` at its end.

    `model` is the quadratic of the model's costs.
    """
    size = len(value[0])
    low, high = objective.control_limits
    identity = jnp.eye(len(low))

    def step(value: tuple[Array, Array], stage: tuple[Any, ...]) -> tuple[tuple[Array, Array], _Law]:
        (lift, onward, changing), gradient, hessian, counts, both = stage
        control, steady = both[size:], 2 * (counts * objective.steadiness) * changing.T @ changing
        slope = lift.T @ gradient + onward.T @ value[0] + steady @ both
        curve = lift.T @ hessian @ lift + onward.T @ value[1] @ onward + steady
        if objective.rates is not None:
            excess, weights = rate_excess(objective.rates, changing @ both)
            slope += 2 * counts * changing.T @ (weights * excess)
            curve += 2 * counts * (changing.T * weights) @ changing
        own = curve[size:, size:] + damping * identity
        # Controls that a free step would push past a limit are held there, and the rest solved for again.
        wanted = -_solved(own, slope[size:, None])[:, 0]
        capped = jnp.clip(wanted, low - control, high - control)
        free = capped == wanted
        held = jnp.where(free, 0, capped)
        reduced = jnp.where(free[:, None] & free, own, identity)
        pull = free[:, None] * jnp.column_stack([slope[size:] + own @ held, curve[size:, :size]])
        law = -_solved(reduced, pull)
        feed_forward, gain = held + law[:, 0], law[:, 1:]
        closed = jnp.vstack([jnp.eye(size), gain])
        value_curve = closed.T @ curve @ closed
        value = closed.T @ (slope + curve[:, size:] @ feed_forward), (value_curve + value_curve.T) / 2
        saving = -feed_forward @ (slope[size:] + 0.5 * curve[size:, size:] @ feed_forward)
        return value, _Law(gain, feed_forward, saving, jnp.diag(curve)[size:])

    gradient, hessian = map(jnp.add, plain_quadratic(dynamics, objective, _costed(dynamics, z, size)[0]), model)
    costs = jnp.where(real[:, None], gradient, 0), jnp.where(real[:, None, None], hessian, 0)
    return jax.lax.scan(step, value, (_linearise(dynamics, z, size), *costs, real, z[:, :-size]), reverse=True)


_compiled_forward, _compiled_backward = quickly_compiled(_forward_pass), quickly_compiled(_backward_pass)
_compiled_model = quickly_compiled(model_quadratic)


def real_time_iteration(
    dynamics: Dynamics,
    objective: Objective,
    real: Bool[Array, " T"],
    start: Float[Array, " X"],
    controls: Float[Array, "T U"],
) -> tuple[Float[Array, "T U"], Float[Array, " D"], Float[Array, ""]]:
    """One iteration from these controls, for compiled code: the better controls, the next state, and their cost.

    It is the real-time iteration of Diehl et al. (2005), in which each step of MPC improves the last one's answer.
    """
    size, count = len(start), len(_STEP_LENGTHS)
    first = jnp.tile(start, (count, 1)), np.zeros(count)
    still = np.zeros((len(controls), size)), controls, np.zeros((*controls.shape, size)), np.zeros(controls.shape)
    (_, costs), paths = _forward_pass(dynamics, objective, real, still, (first[0][:1], first[1][:1]))
    z = paths[:, 0]
    model = model_quadratic(dynamics, objective, *_costed(dynamics, z, size))
    value = np.zeros(size), np.zeros((size, size))
    law = _backward_pass(dynamics, objective, real, z, model, _FIRST_DAMPING, value)[1]
    (_, others), moved = _forward_pass(dynamics, objective, real, (z[:, :size], z[:, size:-size], *law[:2]), first)
    paths = jnp.concatenate([paths, moved], axis=1)
    asked = jax.vmap(flat(model_costs), (None, None, 1, 1))(dynamics, objective, *_costed(dynamics, paths, size))
    costs = jnp.append(costs, others) + jnp.where(real, asked, 0).sum(axis=1)
    best = jnp.where(jnp.isfinite(costs), costs, np.inf).argmin()
    return paths[:, best, size:-size], paths[0, best, -size:][: dynamics.state_dim], costs[best]


class _Passes:
    """The two passes over a whole path. A path z has a row (full state, control, next full state) for each step.

    The model's costs stay outside the passes, which so compile once for every kind of objective.
    """

    def __init__(self, dynamics: Dynamics, objective: Objective) -> None:
        self._size, self._dynamics, self._objective = dynamics.state_dim + dynamics.remembered, dynamics, objective
        self._host = jax.tree.map(np.asarray, dynamics)
        self._windows = [(replace(objective, stages=own), real) for own, real in windows(objective.stages, WINDOW)]
        self._plain = [(dynamics, own.plain, real) for own, real in self._windows]

    def forward(self, start: Floats, z: Floats, gains: Floats, feed_forwards: Floats) -> tuple[Floats, Floats]:
        """The paths (T, lengths, ·) that the law makes of `z`, and their plain costs."""
        size, count, parts = self._size, len(_STEP_LENGTHS), []
        carry = np.tile(start, (count, 1)), np.zeros(count)
        laws = windows((z[:, :size], z[:, size:-size], gains, feed_forwards), WINDOW)
        for window, (law, _) in zip(self._plain, laws):
            carry, part = _compiled_forward(*window, law, carry)
            parts.append(part)
        return joined(parts, len(z)), np.array(carry[1])

    def cheapest(self, paths: Floats, plain: Floats, to_beat: float) -> tuple[int | None, float]:
        """Which of the paths costs least in all, if any is under `to_beat`, and that cost."""
        best = None
        for number, cost in enumerate(plain):
            if cost < to_beat and self._objective.asks_the_model:  # Those costs are never negative.
                with np.errstate(all="ignore"):  # A path may diverge.
                    steps = _costed(self._host, paths[:, number], self._size)
                    cost += model_costs(self._host, self._objective, *steps).sum()
            if cost < to_beat:
                best, to_beat = number, float(cost)
        return best, to_beat

    def backward(self, z: Floats, damping: float) -> _Law:
        value, parts = (np.zeros(self._size), np.zeros((self._size, self._size))), []
        for plain, (objective, _), (own, _) in reversed(list(zip(self._plain, self._windows, windows(z, WINDOW)))):
            seen, memory = _costed(self._host, own, self._size)
            if self._objective.asks_the_model:
                model = _compiled_model(self._dynamics, objective, seen, memory)
            else:
                model = Quadratic(np.zeros_like(seen), np.zeros((*seen.shape, seen.shape[1])))
            value, part = _compiled_backward(*plain, own, model, damping, value)
            parts.append(part)
        return joined(parts[::-1], len(z))


def solve(
    dynamics: Dynamics,
    objective: Objective,
    start: Float[np.ndarray, " X"],
    controls: Float[np.ndarray, "T U"],
    budget: int,
    tolerance: float,
) -> Solution:
    """Improve `controls` for at most `budget` iterations, or until one promises under `tolerance` of the cost."""
    passes, size = _Passes(dynamics, objective), len(start)
    held = np.tile(start, (len(controls), 1))
    z, cost, damping = np.hstack([held, controls, held]), np.inf, _FIRST_DAMPING
    gains, feed_forwards = np.zeros((*controls.shape, size)), np.zeros_like(controls)
    # The first pass only flies the controls as they are.
    for iterations in range(budget + 1):
        paths, costs = passes.forward(start, z, gains, feed_forwards)
        best, cost = passes.cheapest(paths, costs if iterations else costs[:1], cost)
        if best is not None:
            z, damping = paths[:, best], damping * _DAMPING_CHANGES[best] + 1e-6
        else:
            damping = 10 * damping + 0.1
        if iterations == budget > 0:
            break
        gains, feed_forwards, savings, _ = passes.backward(z, damping)
        if abs(savings.sum()) < tolerance * abs(cost) + 1e-9 or damping >= 1e10:
            break
    full = np.vstack([start, z[:, -size:]])
    return Solution(full[:, : dynamics.state_dim], z[:, size:-size], gains, cost, iterations, full)


def open_loop_curvature(dynamics: Dynamics, objective: Objective, path: Solution) -> Floats:
    """∂²cost/∂u² for each control (T, U), with the later ones damped so hard that they don't react to it."""
    z = np.hstack([path.full[:-1], path.controls, path.full[1:]])
    return _Passes(dynamics, objective).backward(z, 1e100).curvatures
