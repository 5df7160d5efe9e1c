"""Places that a path must pass in order: when it passes each, and the costs that hold it to them."""

import numpy as np

from staymode.data import Floats
from staymode.planning.problem import Problem
from staymode.problem import Objective


def passing(problem: Problem, states: Floats) -> tuple[list[int], Floats]:
    """The steps, in order, at which scaled states come nearest the waypoints; and the misses in tolerances."""
    gaps = np.nan_to_num(problem.setting.state_map.difference(states, problem.via[:, None]))
    misses = np.linalg.norm(gaps / problem.tolerance, axis=2)
    # totals[k, t] is the least sum of squared misses with waypoint k at step t, and each earlier one before it.
    totals, earlier = np.empty_like(misses), np.zeros(len(states))
    for k, own in enumerate(misses):
        totals[k] = own**2 + np.append(np.inf, earlier[:-1])
        earlier = np.minimum.accumulate(totals[k])
    steps = [len(states)]
    for own in totals[::-1]:
        steps.insert(0, int(own[: steps[0]].argmin()))
    return steps[:-1], misses[np.arange(len(misses)), steps[:-1]]


def through_waypoints(problem: Problem, objective: Objective, states: Floats, firmness: float) -> Objective:
    """With each waypoint as the reference at the step where `states` pass it, and this weight on a tolerance."""
    reference, tracking = objective.stages.reference.copy(), objective.stages.tracking.copy()
    # The last state belongs to the target.
    for step, waypoint in zip(passing(problem, states[:-1])[0], problem.via):
        named = ~np.isnan(waypoint)
        reference[step - 1, named] = waypoint[named]
        tracking[step - 1] += np.diag(named * firmness / problem.tolerance**2)
    return objective.staged(reference=reference, tracking=tracking)
