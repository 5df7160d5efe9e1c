"""The default strategy: learn from every step, replan at once, and back out of trouble."""

from functools import partial

import jax
import numpy as np
from scipy.special import logit

from staymode.control.escape import Escape
from staymode.data import Floats
from staymode.exploration.criteria import Criterion
from staymode.exploration.scout import SEEN, Prospect
from staymode.exploration.strategy import Brief
from staymode.numerics.blocking import map_rows
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array
from staymode.planning.roadmap import along
from staymode.problem import log_odds
from staymode.rollout.dynamics import Dynamics

_LOOKAHEAD = 5
# In resolutions: the shortest step worth taking, which also counts as having arrived; and a sidestep.
_SHORTEST = 0.25
_WEAVE = 0.25
_PATIENCE = 3


@compiled
def _worth(dynamics: Dynamics, points: Array, *, criterion: Criterion) -> Array:
    return jax.vmap(lambda point: criterion(dynamics, point[None]))(points)


class Adaptive:
    """One episode. Given the scaled states of a `plan` that only lacks evidence, it goes over that path."""

    def __init__(self, plan: Floats | None) -> None:
        self._plan = plan
        self._homeward = False
        self._trail: list[Floats] = []

    def control(self, brief: Brief, surprised: bool) -> Floats:
        """The next scaled control. `surprised` says that the last transition looked like another mode."""
        setting = brief.setting
        here, width = setting.origin, setting.survey.resolution.mean()
        prospect = self._prospect(brief)
        if prospect.distances[-1] < _SHORTEST * width:
            # At one end of the route, the rest of the episode is best spent going over it again.
            self._homeward = not self._homeward
            prospect = self._prospect(brief)
        frontier = prospect.frontier(0.95 * brief.step_risk)
        self._trail = [*self._trail[-_PATIENCE:], here[brief.scout.roadmap.axes]]
        if len(self._trail) > _PATIENCE and np.linalg.norm(np.ptp(self._trail, axis=0)) < 2 * _SHORTEST * width:
            brief.scout.dead_ends.append(prospect.at(prospect.distances[[frontier]] + 0.5 * width)[0])
            self._trail.clear()
        if not surprised and prospect.risks[0] < 0.5:
            landing, farthest = _landing(brief, prospect, frontier), prospect.distances[frontier]
            for caution in (1.0, 0.7, 0.3):
                steps = landing + min(landing, brief.stride) * np.arange(_LOOKAHEAD)
                waypoints = prospect.at(caution * np.minimum(steps, farthest))
                controls = brief.track(waypoints + caution * self._weave(brief, prospect, landing))
                if brief.risks(controls, 1)[0] <= brief.step_risk:
                    return controls[0]
        return Escape(setting).control(here, prospect.at(np.array([brief.stride]))[0])

    def _weave(self, brief: Brief, prospect: Prospect, landing: float) -> Floats:
        """A sidestep, once the whole route looks safe, towards the side that is less well known.

        Rows along one line can't show a patch that the line only grazes, and flights scatter to both sides.
        """
        setting, axes = brief.setting, brief.scout.roadmap.axes
        width = setting.survey.resolution.mean()
        if prospect.risks.max() > brief.step_risk or len(axes) < 2:
            return np.zeros(len(setting.start))
        before, place, after = prospect.at(landing + width * np.array([-0.2, 0, 0.2]))
        normals = np.linalg.svd((after - before)[None, axes])[2][1:]
        sides = np.zeros((2 * len(normals), len(place)))
        sides[:, axes] = _WEAVE * width * np.vstack([normals, -normals])
        safe = log_odds(setting, place + sides) > -logit(min(brief.step_risk, 0.5))
        gaps = setting.survey.gaps(setting.gate_points(place + sides))
        return sides[(gaps * safe).argmax()] * safe.any()

    def _prospect(self, brief: Brief) -> Prospect:
        setting, scout = brief.setting, brief.scout
        if self._plan is not None:
            path = along(self._plan, np.linspace(0, 1, 200))[:: -1 if self._homeward else 1]
            away = np.linalg.norm(setting.host.difference(path, setting.origin)[:, scout.roadmap.axes], axis=1)
            prospect = scout.trace(setting, np.vstack([setting.origin, path[min(away.argmin() + 5, 199) :]]))
            if prospect.frontier(brief.step_risk) == len(prospect.route) - 1:
                return prospect
            self._plan = None
        return scout.prospect(setting, setting.origin, homeward=self._homeward)


def _landing(brief: Brief, prospect: Prospect, frontier: int) -> float:
    """How far along the route to step: over the ground that is known, to where the most can be learned."""
    setting, distances = brief.setting, prospect.distances
    width = setting.survey.resolution.mean()
    farthest = min(distances[frontier], brief.stride)
    unseen = prospect.gaps > SEEN
    if unseen.any() and distances[unseen.argmax()] < farthest:
        # Just far enough to vouch for the ground in between, unless the gap closes sooner.
        first = int(unseen.argmax())
        middle = (distances[first] + distances[first + np.append(unseen[first:], False).argmin() - 1]) / 2
        return float(min(distances[frontier], max(min(distances[first] + 0.35 * width, middle), _SHORTEST * width)))
    within = np.flatnonzero((distances <= farthest) & (distances >= _SHORTEST * width))
    doubtful = prospect.risks[within] > max(brief.delta / 40, 0.3 * prospect.risks[: frontier + 1].max())
    if unseen.any() or not doubtful.any():
        return float(farthest)
    points = setting.gate_points(prospect.route[within])
    worth = map_rows(partial(_worth, criterion=brief.criterion), setting.dynamics, points)
    return float(distances[within[np.where(doubtful, worth + 1e-9 * within, -np.inf).argmax()]])
