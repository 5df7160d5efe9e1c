"""Inverting the dynamics: the controls that follow a given path (4.33), and the feedback that holds to it."""

from dataclasses import replace

import jax
import numpy as np

from staymode.data import Floats, numbers
from staymode.errors import InputError
from staymode.planning.problem import Problem
from staymode.planning.roadmap import along
from staymode.planning.solver import Solution, solve
from staymode.planning.waypoints import through_waypoints
from staymode.problem import Objective, route_axes, tracking_objective
from staymode.rollout import Policy, Setting, within_reach

# Against a unit weight on controls, this holds to a path firmly without amplifying noise.
STIFFNESS = 200.0
# In scaled units, a flight that keeps this close has followed its route.
_FOLLOWED = 0.02


def improve(setting: Setting, objective: Objective, controls: Floats, budget: int, tolerance: float = 1e-3) -> Solution:
    """`solver.solve` from the setting's start."""
    return solve(setting.dynamics, objective, setting.initial, controls, budget, tolerance)


def within_rates(setting: Setting, objective: Objective, solution: Solution) -> Solution:
    """The solver only pays for passing a rate limit, so here each control is clipped to within it of the last."""
    if setting.rates is None:
        return solution
    controls = [setting.control_before]
    for control in solution.controls:
        controls.append(np.clip(control, *within_reach(objective.control_limits, setting.rates, controls[-1])))
    return improve(setting, objective, np.array(controls[1:]), 0)


def follow(problem: Problem, route: Floats, *, firmly: bool = False) -> tuple[Solution, Objective]:
    """The most probable controls for flying `route` and ending at the target, under a Gaussian prior on them.

    A system with momentum can't set off at full speed, so if an even pace fails, an eased one is tried.
    """
    setting, axes = problem.setting, route_axes(problem.setting)
    time = np.minimum(np.arange(1, problem.horizon + 1) / (problem.horizon - problem.resting_steps), 1)
    weights = np.zeros((problem.horizon, len(setting.start)))
    weights[:, axes] = STIFFNESS * (10 if firmly else 1)
    weights[-1] = problem.aimed * (30 if firmly else 1) / problem.tolerance**2
    middle = np.tile(setting.controls.scaled(setting.control_limits.mean(axis=0)), (problem.horizon, 1))
    tried = []
    for pace in (time, (time + 3 * time**2 * (3 - 2 * time)) / 4):
        reference = along(route, pace)
        reference[-1] -= problem.miss(reference[-1])
        objective = tracking_objective(setting, reference, weights)
        objective = objective.staged(stillness=problem.stillness)
        objective = through_waypoints(problem, objective, np.vstack([setting.origin, reference]), 1.0)
        solution = improve(setting, objective, middle, 40, 1e-3 if firmly else 1e-2)
        tried.append((solution, objective))
        if np.abs(solution.states[1:] - reference)[:, axes].max(initial=0) < _FOLLOWED:
            break
    solution, objective = min(tried, key=lambda pair: pair[0].cost)
    if problem.cost is not None:
        states, controls = setting.user_states(solution.states[1:]), setting.controls.user(solution.controls)
        for step in np.flatnonzero(~np.isfinite(np.array(jax.vmap(problem.cost)(states, controls))))[:1]:
            raise InputError(f"cost must be finite on the way, but it isn't at the state {numbers(states[step])}.")
    return solution, objective


def with_feedback(setting: Setting, states: Floats, controls: Floats) -> Policy:
    """The time-varying LQR law around a path."""
    steps, planned = len(controls), setting.with_memory(states, controls)
    # Under a delay the last controls act after the end, so the gains are those of a path that stays there a while.
    staying = [(0, 2 * setting.model.history), (0, 0)]
    states, held = np.pad(states, staying, "edge"), np.pad(controls, staying, "edge")
    objective = tracking_objective(setting, states[1:], np.full(states.shape[1], STIFFNESS))
    unlimited = np.zeros_like(objective.stages.state_limits) + np.array([[-np.inf], [np.inf]])
    objective = replace(
        objective,
        stages=replace(objective.stages, rest=held, state_limits=unlimited),
        control_limits=objective.control_limits + np.array([[-1e3], [1e3]]),
        rates=None if objective.rates is None else objective.rates + 1e3,
    )
    gains = np.nan_to_num(improve(setting, objective, held, 0).gains[:steps])
    return replace(Policy.open_loop(setting, controls), gains=gains, reference=planned[:-1], rates=setting.rates)
