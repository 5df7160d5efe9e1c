"""First guesses that know the dynamics, for systems that must swing, reverse or turn round.

The cross-entropy method (Rubinstein, 1999) flies many control sequences through the model and refits to the best.
"""

import jax
import jax.numpy as jnp
import numpy as np

from staymode.data import Floats
from staymode.numerics.blocking import windows
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array
from staymode.planning.problem import Problem
from staymode.planning.roadmap import state_box
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.policy import WINDOW

_SAMPLES, _ELITE, _ROUNDS, _KNOTS = 256, 24, 20, 16
# A guess uses this share of the controls' range, and leaves the rest to the solver and to feedback.
_THROTTLE = 0.85
# The cost of a step in another mode, in an obstacle or past the limits, where a miss of half the range costs 1.
_TRESPASS = 0.5


@compiled
def _fly(dynamics: Dynamics, first: Array, controls: Array, real: Array) -> tuple[Array, tuple[Array, Array]]:
    """One window of expected flights: the last full states, and each step's states and log odds of the mode."""

    def step(full: Array, now: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        after = dynamics.step(full, now[0]).clip(-1e3, 1e3)
        odds = dynamics.log_odds(dynamics.gate_points(after, now[0]))
        return jnp.where(now[1], dynamics.moved(full, now[0], after), full), (after, odds)

    return jax.lax.scan(step, first, (controls, real))


def _costs(problem: Problem, controls: Floats) -> tuple[Floats, Floats]:
    """For (T, S, U) controls: each flight's cost, and its scaled miss of the target."""
    setting, parts = problem.setting, []
    full = np.tile(setting.initial, (controls.shape[1], 1))
    for own, real in windows(controls, WINDOW):
        full, part = _fly(setting.dynamics, full, own, real)
        parts.append(part)
    states, odds = (np.concatenate(own)[: len(controls)] for own in zip(*parts))
    wrapped = setting.host.difference(states, np.zeros(1))
    trespass = np.logaddexp(0, 2 - odds).clip(max=2) + 20 * np.abs(wrapped - wrapped.clip(*state_box(setting))).sum(
        axis=2
    )
    if setting.hazard_axes:
        trespass += 2 * (setting.clearance(np.concatenate(states)) < 0).reshape(odds.shape)
    misses = np.linalg.norm(problem.miss(states[-1]), axis=1)
    costs = misses + _TRESPASS * trespass.mean(axis=0) * 10
    for waypoint in problem.via:
        costs += np.linalg.norm(np.nan_to_num(setting.host.difference(states, waypoint)), axis=2).min(axis=0)
    return np.nan_to_num(costs, nan=np.inf), misses


def shoot(problem: Problem, to_beat: float) -> tuple[Floats, float]:
    """Scaled controls that are linear between knots, and their miss. It gives up early if that is not `to_beat`."""
    rng, (low, high) = (
        np.random.default_rng([problem.seed, 0]),
        problem.setting.controls.scaled(problem.setting.control_limits),
    )
    times, knots = np.linspace(0, 1, problem.horizon), np.linspace(0, 1, _KNOTS)
    blend = np.column_stack([np.interp(times, knots, own) for own in np.eye(_KNOTS)])
    mean, deviation = np.zeros((_KNOTS, len(low))), np.ones((_KNOTS, len(low)))
    best = mean
    for round_ in range(_ROUNDS):
        # Neighbouring knots are drawn alike, since a swing or a reverse needs a push that lasts.
        noise = rng.standard_normal((_SAMPLES, _KNOTS + 1, len(low)))
        drawn = (mean + deviation * (noise[:, 1:] + noise[:, :-1]) / np.sqrt(2)).clip(-1, 1)
        drawn[0] = best
        controls = (low + high) / 2 + _THROTTLE * (high - low) / 2 * np.swapaxes(blend @ drawn, 0, 1)
        costs, misses = _costs(problem, controls)
        elite = np.argsort(costs)[:_ELITE]
        best, mean, deviation = (
            drawn[elite[0]],
            drawn[elite].mean(axis=0),
            (deviation + 2 * drawn[elite].std(axis=0)) / 3,
        )
        if round_ == _ROUNDS // 3 and misses[elite[0]] > to_beat:
            break
    return controls[:, elite[0]], float(misses[elite[0]])
