"""Inverting the dynamics: the controls that follow a given path (4.33), and the feedback that holds to it."""

from dataclasses import replace

import jax
import numpy as np

from staymode.data import Floats
from staymode.data.printing import numbers
from staymode.errors import InputError
from staymode.model.reach import ANCHORS
from staymode.numerics.blocking import pad
from staymode.planning.costs import SIDES, Covered, Objective, Stages
from staymode.planning.problem import Problem
from staymode.planning.roadmap import along, route_axes, state_box
from staymode.planning.solver import Solution, solve
from staymode.planning.waypoints import through_waypoints
from staymode.rollout.controller import within_reach
from staymode.rollout.policy import Policy
from staymode.rollout.setting import Setting

# Against a unit weight on controls, this holds to a path firmly without amplifying noise.
STIFFNESS = 200.0
# Against the same, this keeps a lagging system's controls from swinging to and fro to cancel its lag.
_STEADINESS = 1.0
# A plan uses this share of a rate limit, and leaves the rest to its feedback.
_RATE_SHARE = 0.75
# Under this scaled rate limit feedback is made gentler, since a law that is often clipped can swing out of control.
_BRISK_RATE = 0.3


def tracking_objective(setting: Setting, reference: Floats, weights: Floats) -> Objective:
    """Follow (T, D) `reference` under `weights`: (T, D), or one row for all steps. The gate is ignored."""
    steps, size = reference.shape
    width, controls = len(setting.host.gate.columns), len(setting.at_rest)
    covered = _covered(setting)
    stages = Stages(
        reference,
        np.broadcast_to(weights, reference.shape)[:, :, None] * np.eye(size),
        np.tile(setting.at_rest, (steps, 1)),
        np.tile(limits_around(setting, np.vstack([setting.origin, reference[-1]])), (steps, 1, 1)),
        np.zeros((steps, size)),
        np.zeros((steps, width, width)),
        np.ones(steps),
        np.zeros((steps, size)),
        np.zeros((steps, ANCHORS, len(covered.columns) + 1)),
    )
    limits = setting.controls.scaled(setting.control_limits)
    objective = Objective(stages, np.eye(controls), limits, covered, steadiness=_STEADINESS)
    if setting.rates is None:
        return objective
    steadiness = _STEADINESS * max(1.0, float(_BRISK_RATE / setting.rates.min()) ** 2)
    return replace(objective, steadiness=steadiness, rates=_RATE_SHARE * setting.rates)


def _covered(setting: Setting) -> Covered:
    mixture = setting.model.mixture
    ground = mixture.coverage and mixture.coverage.ground
    columns, resolution = (
        (ground.columns, ground.resolution) if ground else (setting.host.gate.columns, setting.survey.resolution)
    )
    normals, bounds = np.zeros((0, mixture.scaling.present + len(setting.start))), np.zeros(0)
    if mixture.coverage:
        normals, bounds = mixture.coverage.normals[:SIDES], mixture.coverage.bounds[:SIDES]
    return Covered(columns, resolution, pad(normals, SIDES), pad(bounds, SIDES))


def limits_around(setting: Setting, ends: Floats, margin: Floats | float = 0.0) -> Floats:
    """The state limits drawn in by `margin`, but never past `ends`, which a path has to visit: (…, 2, D)."""
    low, high = state_box(setting)
    margin = np.minimum(margin, (high - low) / 4) * ((low > -1) | (high < 1) | ~np.array(setting.model.schema.is_angle))
    ends = setting.host.difference(ends, np.zeros(1))
    return np.stack(
        [
            np.minimum(low + margin, np.nanmin(ends, axis=0)),
            np.maximum(high - margin, np.nanmax(ends, axis=0)),
        ],
        axis=-2,
    )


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
        objective = replace(objective, stages=replace(objective.stages, stillness=problem.stillness))
        objective = through_waypoints(problem, objective, np.vstack([setting.origin, reference]), 1.0)
        solution = improve(setting, objective, middle, 40, 1e-3 if firmly else 1e-2)
        tried.append((solution, objective))
        if np.abs(solution.states[1:] - reference)[:, axes].max(initial=0) < 0.02:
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
