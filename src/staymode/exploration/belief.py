"""What an explorer believes, brought up to date after every step in a few milliseconds, with nothing to compile."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from staymode.data import Floats, Mask, Transitions
from staymode.exploration.coordinates import Coordinates
from staymode.exploration.corridor import Corridor
from staymode.exploration.forecast import Forecast
from staymode.exploration.grid import Grid
from staymode.exploration.judging import DISTURBED, Judgement
from staymode.exploration.route import Routes, ground_costs
from staymode.exploration.rows import Rows
from staymode.exploration.safe_set import SafeSet
from staymode.exploration.task import Task
from staymode.exploration.terrain import Terrain

# New calm rows change the routes only a little, so those are found afresh after so many, or when a hazard changes.
_ROUTES_LAST = 4


@dataclass(frozen=True)
class Belief:
    """The transitions so far, the judgement of each, where the desired mode is known to hold, and the ways on."""

    rows: Rows
    judgement: Judgement
    safe_set: SafeSet
    routes: Routes

    @classmethod
    def of(cls, task: Task, data: Transitions) -> "Belief":
        """From the first transitions, which set the coordinates and the scales."""
        ends = np.array([task.start, task.target])
        rows = Rows(
            Terrain(task, Grid(Coordinates.of(data, ends, task.state_limits, task.resolution, task.places))), data
        )
        judgement = Judgement.first(rows)
        safe_set = _safe_set(rows, judgement)
        return cls(rows, judgement, safe_set, _routes(rows, safe_set))

    def updated(self, step: Transitions) -> "Belief":
        """With one more transition."""
        rows, before = Rows(self.terrain, self.data + step), self.judgement
        judgement = before.following(rows)
        same = np.array_equal(judgement.labels[:-1], before.labels) and np.array_equal(
            judgement.clears_ground[:-1], before.clears_ground
        )
        if not (same and judgement.clears_ground[-1]):
            safe_set = _safe_set(rows, judgement)
            return Belief(rows, judgement, safe_set, _routes(rows, safe_set))
        safe_set = self.safe_set.with_calm(rows.points[-1])
        return Belief(
            rows, judgement, safe_set, self.routes if len(rows.data) % _ROUTES_LAST else _routes(rows, safe_set)
        )

    @property
    def terrain(self) -> Terrain:
        return self.rows.terrain

    @property
    def task(self) -> Task:
        return self.terrain.task

    @property
    def coordinates(self) -> Coordinates:
        return self.terrain.grid.coordinates

    @property
    def data(self) -> Transitions:
        return self.rows.data

    @property
    def forecast(self) -> Forecast:
        """The calm dynamics."""
        return self.judgement.forecast

    @property
    def surprises(self) -> Mask:
        """The steps that were in an undesired mode, or unsafe."""
        return (self.judgement.labels == DISTURBED) | self.rows.unsafe

    @property
    def has_momentum(self) -> bool:
        """Whether anything but the place and the control decides the next place."""
        return self.forecast.remembers or len(self.coordinates.places) < len(self.coordinates.is_angle)

    @property
    def way_is_open(self) -> bool:
        """Whether any route from the start to the target keeps clear of the known hazards."""
        return self.routes.is_open(self.terrain.home)

    @cached_property
    def _corridor(self) -> Corridor:
        return Corridor.of(self.terrain, self.routes, self.safe_set)

    def corridor_from(self, point: Floats) -> Corridor | None:
        """None until calm rows lie all along some way from a place to the target."""
        corridor = replace(self._corridor, origin=point)
        return corridor if corridor.known else None

    @cached_property
    def corridor(self) -> Corridor | None:
        """That from the start."""
        return self.corridor_from(self.terrain.home)


def _safe_set(rows: Rows, judgement: Judgement) -> SafeSet:
    """An unsafe step marks both of its ends, since the harm may lie at either."""
    bad = ((judgement.labels == DISTURBED) & ~rows.at_home) | rows.unsafe
    calm = np.vstack([rows.points[judgement.clears_ground], rows.terrain.home])
    return SafeSet.of(rows.terrain.grid, calm, np.vstack([rows.points[bad], rows.ends[rows.unsafe]]))


def _routes(rows: Rows, safe_set: SafeSet) -> Routes:
    terrain = rows.terrain
    return Routes.at(safe_set, ground_costs(safe_set, terrain.clearance), terrain.goals(rows.data), terrain.blocked)
