"""The linear policy: the direction of the shortest safe route from every place, and LQR feedback that follows it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from staymode import limits
from staymode.control.guidance import GuidanceLaw, row_strides
from staymode.data import Floats, Indices
from staymode.planning import PACE, USUAL, Roadmap, along, brisk_step, straightened, travelled, with_feedback
from staymode.problem import route_axes, state_box
from staymode.rollout import Field, Setting, grid_points

# The cells along each axis of the table, for one, two or three places.
_SIDES = (256, 96, 32)
# The edge cost of a unit length of safe ground. It is low, so that routes give hazards room.
_SAFE = 0.003
_BESIDE_THE_EDGE = 0.09
# In cells. Smoothing the table's directions keeps a flight from zigzagging between nodes.
_SMOOTHING = 0.7
# Scaled units. A nearer aim is lost in the noise, and a farther one cuts corners.
_NEAREST_AIM, _FARTHEST_AIM = 0.02, 0.5


@dataclass(frozen=True)
class Routes:
    """The shortest safe routes to the start of a `setting`, from each cell of a grid over the scaled states `axes`.

    `ways` are the unit directions in which they set off, and `detours` how much longer they are than a straight line.
    """

    setting: Setting
    axes: Indices
    side: int
    ways: Floats
    detours: Field | None

    @classmethod
    def to_start(cls, setting: Setting) -> "Routes":
        axes = _table_axes(setting)
        if not len(axes):
            return cls(setting, axes, 1, np.zeros((1, 0)), None)
        side, box, roadmap = _SIDES[len(axes) - 1], state_box(setting)[:, axes], Roadmap(setting, setting.origin)
        nodes, resolution = roadmap.nodes[:, axes], setting.coverage.resolution.mean()
        # Flights stray, so the edge of the logged ground is kept at a distance too.
        edge = _BESIDE_THE_EDGE * np.exp(-4 * np.abs(nodes[:, None] - box).min(axis=(1, 2)) / resolution)
        onward, route_to = roadmap.search(_SAFE + roadmap.risk + roadmap.unseen + edge)
        routes = [route_to(node)[::-1, axes] for node in range(len(nodes))]
        # The way is judged a little way ahead, where the roadmap's zigzag has evened out and no corner is cut.
        ahead = np.array(
            [along(route, np.array([resolution / 2 / (travelled(route)[-1] + 1e-12)]))[0] for route in routes]
        )
        extra = np.array(
            [travelled(straightened(route))[-1] - np.linalg.norm(route[-1] - route[0]) for route in routes]
        )
        places, grid = grid_points(box, side), [side] * len(axes)
        nearest = KDTree(nodes).query(places, 3)[1]
        best = nearest[np.arange(len(places)), onward[nearest].argmin(axis=1)]
        ways = gaussian_filter((ahead[best] - places).reshape(*grid, -1), _SMOOTHING, axes=range(len(axes)))
        ways = (ways / (np.linalg.norm(ways, axis=-1, keepdims=True) + 1e-12)).reshape(places.shape)
        detours = gaussian_filter(extra[best].reshape(grid), side / 30)
        return cls(setting, axes, side, ways, Field(axes, box[0], np.ptp(box, axis=0) / (side - 1) + 1e-12, detours))

    def law(self, lead: float | None = None) -> GuidanceLaw:
        """LQR feedback towards an aim that is a scaled `lead` ahead. By default that makes it cruise at `PACE`."""
        setting, axes, units = self.setting, self.axes, self.setting.states
        size, trim, schema = len(setting.start), setting.trim(setting.origin), setting.model.schema
        resting = np.tile(setting.origin, (2 * USUAL + 1, 1)), np.tile(trim, (2 * USUAL, 1))
        gain = with_feedback(setting, *resting).gains[0]
        leads, homing = np.zeros((len(self.ways), size)), np.ones((len(self.ways), size))
        low, cells_in = np.zeros(size), np.zeros((size, 1))
        if len(axes):
            box, lead = state_box(setting)[:, axes], lead or _lead_length(setting, gain, trim)
            left = np.linalg.norm(grid_points(box, self.side) - setting.origin[axes], axis=1, keepdims=True)
            near = left < min(lead, setting.coverage.resolution.mean())
            leads[:, axes], homing[:, axes] = ~near * self.ways * np.minimum(lead, left), near
            cells_in = np.eye(size)[:, axes] * (self.side - 1) / (np.ptp(box, axis=0) * units.scale[axes] + 1e-300)
            low[axes] = (box[0] - setting.origin[axes]) * units.scale[axes]
        return GuidanceLaw(
            target=setting.start,
            trim=setting.controls.user(trim),
            gain=gain * setting.gain_units,
            low=low,
            cells_in=cells_in,
            strides=row_strides(self.side, cells_in.shape[1]),
            side=self.side,
            leads=leads * units.scale,
            homing=homing,
            limits=setting.control_limits,
            rates=setting.rate_limits,
            is_angle=1.0 * np.array(schema.is_angle) if schema.angles else None,
            steps=limits.HORIZON,
        )


def _table_axes(setting: Setting) -> Indices:
    """The states that routes are drawn in. Through angles, or too many states, the law aims straight at the target."""
    axes, turning = route_axes(setting), [*setting.state_map.angles, *np.ravel(setting.host.circles)]
    return axes[:0] if len(axes) > len(_SIDES) or np.isin(axes, turning).any() else axes


def _lead_length(setting: Setting, gain: Floats, trim: Floats) -> float:
    """How far ahead, in scaled units, to aim so as to cruise at `PACE`: found by chasing an aim in the model."""
    axes, size, trial = route_axes(setting), len(setting.start), 0.02
    rest = np.tile(setting.standing(setting.origin, trim), (len(axes), 1))
    full, chased = rest, np.eye(rest.shape[1])[axes] * trial
    for _ in range(USUAL):
        controls = trim + (full - rest - chased) @ gain.T
        after = np.array(setting.host.step(full, controls))
        moves, full = after - full[:, :size], setting.host.moved(full, controls, after)
        full[:, axes] = rest[:, axes]
    lengths = PACE * brisk_step(setting)[axes] * trial / (np.abs(np.diag(moves[:, axes])) + 1e-12)
    return float(lengths.min().clip(_NEAREST_AIM, _FARTHEST_AIM))
