"""Seeded rooms that nothing is tuned to, and problems in them."""

import numpy as np
from scipy import ndimage

from staymode.envs.base import Floats
from staymode.envs.rooms import Air, Room, ellipse

_GRID = np.linspace(-3, 3, 61)
_CELL = 0.1


def random_room(seed: int = 0) -> Room:
    """One to three gusty patches of random shape, in calm air with a mildly nonlinear drift."""
    rng = np.random.default_rng(seed)
    while True:
        regions = [_shape(rng) for _ in range(rng.integers(1, 4))]
        heading = rng.uniform(0, 2 * np.pi)
        push = rng.uniform(0.8, 2.0) * np.array([np.cos(heading), np.sin(heading)])
        airs = [
            Air(rng.uniform(-0.3, 0.3, 2), rng.uniform(0.008, 0.016, 2) ** 2),
            Air(push, rng.uniform(0.15, 0.45, 2) ** 2, regions),
        ]
        swirl = rng.uniform(0, 0.05), rng.normal(0, 0.7, (2, 2)), rng.uniform(0, 2 * np.pi, 2)
        room = Room(airs, (0, 0), (0, 0), swirl=swirl)
        try:
            # A room in which a problem is this easy to find has plenty more.
            room.start, room.target = random_problem(room, int(rng.integers(2**32)), tries=500)
        except ValueError:
            continue
        return room


def _shape(rng: np.random.Generator) -> Floats:
    centre, tilt = rng.uniform(-1.8, 1.8, 2), rng.uniform(0, np.pi)
    radii = np.array([rng.uniform(0.7, 1.5), rng.uniform(0.45, 0.9)])
    outline = ellipse(centre, radii, tilt)
    kind = rng.choice(["ellipse", "rectangle", "blob"])
    if kind == "rectangle":
        return centre + 1.2 * (outline[4::8] - centre)
    turn = np.linspace(0, 2 * np.pi, len(outline), endpoint=False)
    lobes = 0.2 * np.sin(rng.integers(3, 5) * turn + rng.uniform(0, 2 * np.pi)) * (kind == "blob")
    return centre + (1 + lobes[:, None]) * (outline - centre)


def random_problem(room: Room, seed: int = 0, *, clearance: float = 0.45, tries: int = 50_000) -> tuple[Floats, Floats]:
    """A start and a target whose straight line crosses a patch.

    A way round exists that keeps `clearance` metres from every patch and wall.
    """
    rng = np.random.default_rng(seed)
    points = np.stack(np.meshgrid(_GRID, _GRID, indexing="ij"), axis=-1)
    free = np.isin(room.mode(points), room.allowed) & (np.abs(points).max(axis=-1) < 3)
    piece, _ = ndimage.label(_CELL * ndimage.distance_transform_edt(free) >= clearance + _CELL / 2)
    cells = np.argwhere(piece > 0)
    along = np.linspace(0, 1, 100)[:, None]
    for a, b in cells[rng.integers(len(cells), size=(tries, 2))] if len(cells) else []:
        start, target = points[*a], points[*b]
        length = np.linalg.norm(target - start)
        crossed = length * (~np.isin(room.mode(start + along * (target - start)), room.allowed)).mean()
        if piece[*a] == piece[*b] and length > 3 and crossed > 0.5:
            return start, target
    raise ValueError(f"This room has no way round a patch with {clearance} m of clearance.")
