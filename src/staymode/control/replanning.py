"""MPC's solve: one compiled call a step, which is handed only the few numbers that have changed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from staymode.data import Floats
from staymode.numerics import Array, bound, bucket, by_rows, jnp
from staymode.planning import STIFFNESS, real_time_iteration
from staymode.problem import (
    ChanceConstraint,
    Clearance,
    Multipliers,
    Objective,
    UncertainPath,
    UserCost,
    constraints_of,
    impose,
    tracking_objective,
)
from staymode.rollout import WINDOW, Dynamics, Field, Setting

# The gate is tabulated if it has at most so many features, and this far out, where the data span ±1.
_MOST_TABULATED, _TABLE_REACH = 3, 1.25
# Log odds in the table above which the gate itself needn't be asked whether the mode holds.
_PLAINLY_IN_MODE = 5.0


class Horizon(NamedTuple):
    """What is asked of each of the steps ahead. Every array has a row a step.

    weights: on the distance from the `reference`. rest: the control that costs nothing.
    offsets: added to the expected next state. limited, gated: 1 where the limits hold, and the gate's costs.
    """

    reference: Float[Array, "T D"]
    weights: Float[Array, "T D"]
    rest: Float[Array, "T U"]
    offsets: Float[Array, "T D"]
    limited: Float[Array, "T 1"]
    gated: Float[Array, "T 1"]

    def posed(self, objective: Objective) -> Objective:
        """The objective with these stages."""
        free = np.array([[-np.inf], [np.inf]])
        return objective.staged(
            reference=self.reference,
            tracking=STIFFNESS * self.weights[:, :, None] * np.eye(self.weights.shape[1]),
            rest=self.rest,
            state_limits=jnp.where(self.limited[..., None] > 0, objective.stages.state_limits, free),
            offsets=self.offsets,
            gated=self.gated[:, 0],
        )


class Replanner:
    """The planning problem over so many `steps`, along a scaled `path` that must visit its `ends`."""

    def __init__(self, setting: Setting, ends: Floats, steps: int, delta: float, cost: UserCost | None) -> None:
        self._setting, self._ends, self._steps, self._padded = setting, ends, steps, bucket(steps, WINDOW)
        constraints = [own for own in constraints_of(setting) if own.imposed_at_first]
        self._multipliers: Multipliers = dict.fromkeys((own.name for own in constraints), 1 / delta)
        # How much room these ask for depends on where the path is, so they are imposed afresh at each step.
        self.clearances = [own for own in constraints if isinstance(own, Clearance)]
        self.objective = replace(self._steady(constraints), user_cost=cost)
        self._odds = _tabulated(setting, self.objective.stages.spreads[0])
        self.lean = replace(self.objective, covered=None, epistemic=None, odds=self._odds)
        self._iterate = bound(_iterate, setting.host, self.lean, np.arange(self._padded) < steps)

    def _steady(self, constraints: Sequence[ChanceConstraint]) -> Objective:
        setting, held = self._setting, np.tile(self._ends[0], (self._padded, 1))
        objective = tracking_objective(setting, held, np.full(held.shape[1], STIFFNESS))
        # A step's noise, and as much again that the last control hasn't yet put right.
        deviations = setting.state_map.increment_scale * np.sqrt(2 * setting.host.experts[-1].noise)
        scatter = UncertainPath.steady(setting, held, objective.stages.rest, deviations, self._ends)
        return impose(constraints, objective, scatter, self._multipliers)

    def log_odds(self, state: Floats, control: Floats) -> float:
        """Of a desired mode at a scaled state; or any large number, well inside one."""
        point = self._setting.host.gate_points(state[None], control[None])
        if self._odds is not None and self._odds.nearest(point[0]) > _PLAINLY_IN_MODE:
            return np.inf
        return float(self._setting.host.log_odds(point)[0])

    def solve(
        self,
        full: Float[np.ndarray, " X"],
        guess: Float[np.ndarray, "T U"],
        ahead: Horizon,
        deviations: Float[np.ndarray, " D"],
        iterations: int,
    ) -> tuple[Float[np.ndarray, "T U"], Float[np.ndarray, " D"], float]:
        """The controls from a `full` state, the next state that they lead to, and their cost."""
        rows = np.minimum(np.arange(self._padded), self._steps - 1)
        asked: dict[str, Array] = {}
        if self.clearances:
            scatter = UncertainPath.steady(
                self._setting, ahead.reference[rows], ahead.rest[rows], deviations, self._ends
            )
            asked = impose(self.clearances, self.objective, scatter, self._multipliers).stages.clearances
        for _ in range(iterations):
            result = np.asarray(self._iterate(full, np.column_stack([guess, *ahead])[rows], asked))
            guess = result[: guess.size].reshape(guess.shape)
        return guess, result[-1 - len(deviations) : -1], float(result[-1])


def _tabulated(setting: Setting, spread: Floats) -> Field | None:
    """The log odds of a desired mode. Reading them takes the same time however many modes and inducing points."""
    if (width := len(spread)) > _MOST_TABULATED:
        return None
    odds = partial(by_rows, lambda dynamics, points: dynamics.log_odds(points, spread[None]), setting.host)
    return Field.of(odds, np.zeros(width), range(width), np.outer([-1, 1], np.full(width, _TABLE_REACH)), coarse=True)


def _iterate(
    dynamics: Dynamics,
    objective: Objective,
    real: Bool[Array, " T"],
    full: Float[Array, " X"],
    table: Float[Array, "T _"],
    clearances: dict[str, Array],
) -> Float[Array, " _"]:
    """Each transfer to and from compiled code takes longer than a step's arithmetic, so arrays travel packed."""
    states, controls = dynamics.state_dim, len(objective.effort)
    guess, *parts = jnp.hsplit(table, np.cumsum([controls, states, states, controls, states, 1]))
    objective = Horizon(*parts).posed(objective).staged(clearances=clearances)
    return jnp.concatenate([jnp.ravel(part) for part in real_time_iteration(dynamics, objective, real, full, guess)])
