"""Where to explore next: the most promising route, how far along it is safe, and where hope has run out."""

from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from scipy.special import expit

from staymode.data import Floats
from staymode.planning.roadmap import Roadmap, along, travelled
from staymode.problem import log_odds, state_box
from staymode.rollout.setting import Setting

# Flights scatter, so ground counts as seen only well inside the distance that a row vouches for.
SEEN = 0.6
# The risk past which a place counts as part of a wall.
WALL = 0.8
# Distances are in resolutions, and tolls in multiples of the toll on known, safe ground.
_SPACING = 0.08
_UNKNOWN_TOLL = 2.0
_BERTH_TOLL = 12.0
_BERTH = 1.3
_WALL_TOLL = 300.0
_DEAD_END_TOLL = 6.0


@dataclass(frozen=True)
class Prospect:
    """A finely spaced route of scaled states, the distance to each, the risk there, and the gap to the data."""

    route: Floats
    distances: Floats
    risks: Floats
    gaps: Floats

    def frontier(self, step_risk: float) -> int:
        """The last point before the risk first rises past `step_risk`."""
        over = np.flatnonzero((self.risks > step_risk) & (np.diff(self.risks, prepend=1) > 0))
        return len(self.route) - 1 if not len(over) else int(over[0]) - 1

    def at(self, distances: Floats) -> Floats:
        return along(self.route, np.asarray(distances) / self.distances[-1])


@dataclass
class Scout:
    """Routes that are optimistic about unseen ground, and give known trouble a wide berth.

    `dead_ends` are scaled states where exploring stalled. Each makes routes through it dearer.
    """

    roadmap: Roadmap
    dead_ends: list[Floats] = field(default_factory=list)

    def prospect(self, setting: Setting, state: Floats, *, homeward: bool = False) -> Prospect:
        """The way from `state` to the target, or back to the start."""
        toll = self._toll(setting)
        prospect = self._cheapest(setting, state, toll, homeward)
        if prospect.risks[0] < 0.5 and prospect.risks.max() > WALL:
            # No way round is so long that a wall is better.
            walls = expit(-log_odds(setting, self.roadmap.nodes)) > 0.65
            other = self._cheapest(setting, state, toll + 10 * _WALL_TOLL * walls, homeward)
            return min(prospect, other, key=lambda each: each.risks.max())
        return prospect

    def _cheapest(self, setting: Setting, state: Floats, toll: Floats, homeward: bool) -> Prospect:
        roadmap = self.roadmap
        goal = 0 if homeward else int(roadmap.goals[roadmap.search(toll)[0][roadmap.goals].argmin()])
        return self.trace(setting, roadmap.route_from(state, toll, roadmap.search(toll, source=goal)), smoothing=0.3)

    def trace(self, setting: Setting, path: Floats, smoothing: float = 0.01) -> Prospect:
        """What is believed along a polyline of scaled states."""
        width, axes = setting.survey.resolution.mean(), self.roadmap.axes
        rough = np.tile(path[0], (len(path), 1))
        rough[1:, axes] += setting.host.difference(path[1:], path[:-1]).cumsum(axis=0)[:, axes]
        count = int(np.clip(travelled(rough)[-1] / (_SPACING * width), 2, 250)) + 1
        route = along(rough, np.linspace(0, 1, count))
        # Smoothing the detour from the straight line takes out the roadmap's zigzag and leaves the ends be.
        line = np.linspace(route[0], route[-1], count)
        detour = route - line
        mirrored = np.vstack([-detour[:0:-1], detour, -detour[-2::-1]])
        route = line + gaussian_filter1d(mirrored, smoothing / _SPACING, axis=0)[count - 1 : 2 * count - 1]
        gaps = setting.survey.gaps(setting.gate_points(route))
        blocked = np.append(False, setting.obstructed(route[:-1], route[1:]))
        return Prospect(route, travelled(route), np.maximum(expit(-log_odds(setting, route)), blocked), gaps)

    def _toll(self, setting: Setting) -> Floats:
        nodes, survey = self.roadmap.nodes, setting.survey
        odds = log_odds(setting, nodes)
        unseen = np.log(len(setting.desired) / max(setting.host.gate.classes - len(setting.desired), 1))
        points = setting.gate_points(nodes)
        # New ground is crossed in short steps, so a known trail is worth a long way round.
        new = np.clip(survey.gaps(points) - 0.4, 0, 1)
        toll = 1 + expit(-odds) + _UNKNOWN_TOLL * new + _WALL_TOLL * expit(min(unseen, 0) - 3 - odds) ** 2

        def nearness(places: Floats) -> Floats:
            gaps = KDTree(places / survey.resolution).query(points / survey.resolution)[0]
            return np.exp(-0.5 * (gaps / _BERTH) ** 2)

        toll += _BERTH_TOLL * (0.4 + 0.6 * new) * nearness(survey.rows.points[~np.isin(survey.modes, setting.desired)])
        for end in self.dead_ends:
            toll += _DEAD_END_TOLL * nearness(setting.gate_points(end[None])) ** 2
        axes = self.roadmap.axes
        inset = np.abs(nodes[:, None, axes] - state_box(setting)[:, axes]).min(axis=(1, 2), initial=1)
        if setting.obstacles:
            inset = np.minimum(
                inset,
                setting.obstacles.clearance(setting.states.user(nodes)).clip(0) / setting.states.scale[axes].mean() / 2,
            )
        return toll + 3 * _BERTH_TOLL * np.exp(-0.5 * (inset / (0.25 * survey.resolution.mean())) ** 2)
