"""Occupancy maps, as ROS's map server stores them: a YAML file that names an image."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy.ndimage import binary_dilation
from scipy.spatial import KDTree

from staymode import limits
from staymode.data import Floats, as_rows, as_vector, user_path
from staymode.errors import InputError, require_choice
from staymode.obstacles.shapes import as_length, checked_names

_MOST_YAML_BYTES = 2**16


class OccupancyMap:
    """The cells of a map that aren't known to be free, as an obstacle in two states.

    grid: the path of a ROS map's YAML file; or booleans, true where blocked, with rows going up in y.
    resolution, origin: for booleans, a cell's width and the (x, y, yaw) of the first cell's outer corner.
    unknown: "blocked" or "free", for the cells of unknown occupancy and for all that lies off the map.

    >>> corner = (*plan.states[10] - 0.2, 0)
    >>> wall = sm.OccupancyMap(np.ones((2, 2), bool), resolution=0.2, origin=corner, unknown="free")
    >>> print(sm.certify(model, room.start, plan.controls, avoid=[wall]).reason)
    obstacle
    """

    def __init__(
        self,
        grid: str | os.PathLike[str] | ArrayLike,
        resolution: float | None = None,
        origin: ArrayLike = (0, 0, 0),
        unknown: str = "blocked",
        over: Sequence[str] = (),
    ) -> None:
        require_choice("unknown", unknown, ("blocked", "free"))
        if isinstance(grid, str | os.PathLike):
            grid, resolution, origin = _read(user_path(grid), unknown)
        self.grid, self.unknown, self.over = as_rows("A map's grid", grid) != 0, unknown, checked_names(over, 2)
        limits.require_within("cells in the map", self.grid.size, limits.MAP_CELLS)
        if resolution is None or not as_length("A map's resolution", resolution):
            raise InputError("A map needs a resolution above zero, which is the width of a cell.")
        self.resolution, self.origin = float(resolution), as_vector("A map's origin (x, y, yaw)", origin, 3)
        self.bounds = np.outer([-np.inf, np.inf], np.ones(2))

    @cached_property
    def _cells(self) -> tuple[NDArray[np.bool_], KDTree, KDTree]:
        """The grid within a border that stands for all beyond it, and the blocked and free cells where those meet."""
        blocked = np.pad(self.grid, 1, constant_values=self.unknown == "blocked")
        walls, floor = (np.argwhere(own & binary_dilation(~own))[:, ::-1] - 0.5 for own in (blocked, ~blocked))
        return blocked, KDTree(walls), KDTree(floor)

    def distance(self, points: Floats) -> Floats:
        """Each blocked cell counts as the circle through its corners."""
        (blocked, walls, floor), cos, sin = self._cells, np.cos(self.origin[2]), np.sin(self.origin[2])
        cells = (points - self.origin[:2]) @ np.array([[cos, -sin], [sin, cos]]) / self.resolution
        column, row = (np.floor(cells) + 1).clip(0, np.array(blocked.shape[::-1]) - 1).astype(int).T
        inside, distances = blocked[row, column], np.empty(len(points))
        distances[inside] = 0.3 - floor.query(cells[inside])[0]
        distances[~inside] = walls.query(cells[~inside])[0] - np.sqrt(0.5)
        return distances.clip(-1e9, 1e9) * self.resolution

    def __repr__(self) -> str:
        return f"OccupancyMap({self.grid.shape[1]} by {self.grid.shape[0]} cells)"


def _read(path: Path, unknown: str) -> tuple[NDArray[np.bool_], float, Floats]:
    """The blocked cells, the resolution and the origin."""
    try:
        limits.require_within("bytes in its YAML file", path.stat().st_size, _MOST_YAML_BYTES)
        fields = yaml.safe_load(path.read_bytes())
        for name in ("image", "resolution", "origin", "occupied_thresh", "free_thresh"):
            if not isinstance(fields, dict) or name not in fields:
                raise InputError(f"it has no {name}")
        mode, negate = str(fields.get("mode", "trinary")).lower(), fields.get("negate", 0)
        require_choice("mode", mode, ("trinary", "scale", "raw"))
        require_choice("negate", negate, (0, 1))
        least, most = as_vector("Its thresholds", [fields["free_thresh"], fields["occupied_thresh"]], 2)
        if not 0 <= least <= most <= 1:
            raise InputError("free_thresh and occupied_thresh must rise from 0 to 1")
        shade, opaque = _pixels(path.parent / user_path(str(fields["image"])))
        occupancy = shade * 255 / 100 if mode == "raw" else shade if negate else 1 - shade
        known = opaque & (occupancy < 1.005)
        if mode == "trinary":
            known &= (occupancy < least) | (occupancy > most)
        blocked = np.where(known, occupancy >= least, unknown == "blocked")
        # An image's first row is the top of the map.
        return blocked[::-1], as_length("resolution", fields["resolution"]), as_vector("origin", fields["origin"], 3)
    except (OSError, ValueError, yaml.YAMLError, RecursionError, Image.DecompressionBombError) as error:
        raise InputError(f"The map {path} can't be read: {' '.join(str(error).split()).rstrip('.')}.") from None


def _pixels(path: Path) -> tuple[Floats, NDArray[np.bool_]]:
    """Each pixel's brightness from 0 to 1, and whether it is opaque."""
    with Image.open(path) as image:
        limits.require_within("cells in the map", image.width * image.height, limits.MAP_CELLS)
        if image.mode.startswith("I"):  # Sixteen bits, which a conversion would cut off at 255.
            return np.asarray(image) / 65535, np.ones(image.size[::-1], bool)
        pixels = np.asarray(image.convert("RGBA"))
    return pixels[..., :3].mean(axis=2) / 255, pixels[..., 3] == 255
