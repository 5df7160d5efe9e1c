"""First guesses that know the dynamics, for systems that must swing, reverse or turn round.

The cross-entropy method (Rubinstein, 1999) flies many control sequences through the model and refits to the best.
"""

from dataclasses import dataclass

import jax
import numpy as np

from staymode.data import Floats
from staymode.numerics import Array, compiled, jnp, windows
from staymode.planning.guesses import FirstGuess
from staymode.planning.problem import Problem
from staymode.problem import state_box
from staymode.rollout import WINDOW, Dynamics

_SAMPLES, _ELITE, _ROUNDS, _KNOTS = 256, 24, 20, 16
# A guess uses this share of the controls' range, and leaves the rest to the solver and to feedback.
_THROTTLE = 0.85
# The cost of a path that breaks a constraint all the way, where a miss of half the range costs 1.
_TRESPASS = 10.0


@dataclass(frozen=True)
class CrossEntropy(FirstGuess):
    """Controls that are linear between 16 knots, found by sampling. It is tried if a route can't be followed.

    >>> sm.plan(model, [-2, -2], [-2, 0], horizon=20, guess=sm.CrossEntropy()).certified
    True
    """

    def controls(self, problem: Problem) -> Floats:
        return problem.setting.controls.user(search(problem)[0])


@compiled
def _fly(dynamics: Dynamics, first: Array, controls: Array, real: Array) -> tuple[Array, Array]:
    """One window of expected flights: the last full states, and the states after each step."""

    def step(full: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        after = dynamics.step(full, now[0]).clip(-1e3, 1e3)
        return jnp.where(now[1], dynamics.moved(full, now[0], after), full), after

    return jax.lax.scan(step, first, (controls, real))


def _costs(problem: Problem, controls: Floats) -> tuple[Floats, Floats]:
    """For (T, S, U) controls: each flight's cost, and its scaled miss of the target."""
    setting, parts = problem.setting, []
    full = np.tile(setting.initial, (controls.shape[1], 1))
    for own, real in windows(controls, WINDOW):
        full, part = _fly(setting.dynamics, full, own, real)
        parts.append(part)
    states = np.concatenate([np.tile(setting.origin, (1, len(full), 1)), *parts])[: len(controls) + 1]
    wrapped = setting.state_map.difference(states[1:], np.zeros(1))
    trespass = 10 * np.abs(wrapped - wrapped.clip(*state_box(setting))).sum(axis=2)
    for constraint in problem.constraints:
        if constraint.name in problem.multipliers:
            trespass += constraint.shortfalls(states[:-1], controls, states[1:])
    misses = np.linalg.norm(problem.miss(states[-1]), axis=1)
    costs = misses + _TRESPASS * trespass.mean(axis=0)
    for waypoint in problem.via:
        costs += np.linalg.norm(np.nan_to_num(setting.state_map.difference(states, waypoint)), axis=2).min(axis=0)
    return np.nan_to_num(costs, nan=np.inf), misses


def search(problem: Problem, to_beat: float = np.inf) -> tuple[Floats, float]:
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
