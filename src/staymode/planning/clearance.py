"""How far a path should keep from obstacles, and the cost of coming nearer."""

from dataclasses import replace

import numpy as np

from staymode.data import Floats
from staymode.planning.costs import Objective
from staymode.rollout.setting import Setting

# A plan keeps this many deviations of its flights away, and this share of half the states' range besides.
_DEVIATIONS, _SPARE = 4.5, 0.02
# The cost of a step with no clearance at all, where a risk of delta costs 1.
_TOUCHING = 25.0


def keeping_clear(
    setting: Setting, objective: Objective, states: Floats, deviations: Floats, ends: Floats, caution: float = 1.0
) -> Objective:
    """With a cost on nearing obstacles, for flights with these `deviations` about (T, D) scaled `states`.

    The path must visit the `ends`, so around those no more clearance is asked for than they have.
    """
    if setting.clearances is None:
        return objective
    axes = np.array(setting.clearances.axes)
    scale = setting.states.scale[axes]
    spread = (deviations[..., axes] * scale).max(axis=-1)
    usual = (_DEVIATIONS * spread + _SPARE * scale.mean()) * (1 + np.log10(max(caution, 1)) / 3)
    wanted = np.broadcast_to(usual, len(states))
    for end in ends:
        visited = np.where(np.isnan(end), states[np.nansum((states - end) ** 2, axis=1).argmin()], end)
        away = np.linalg.norm((states - visited)[:, axes] * scale, axis=1)
        wanted = np.minimum(wanted, setting.clearance(visited[None]).clip(0) + away / 2)
    asked = np.column_stack(np.broadcast_arrays(wanted, caution * _TOUCHING / usual**2))
    return replace(objective, stages=replace(objective.stages, clearance=asked), clearances=setting.clearances)
