"""A velocity-controlled point in a 6 m room with patches of other air."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.path import Path
from numpy.typing import ArrayLike, NDArray

from staymode.envs.base import Floats, Ints, ModalEnv


@dataclass(frozen=True)
class Air:
    """One mode: next = x + dt · response · u + drift + noise, inside `regions` (polygons)."""

    drift: ArrayLike
    noise_variance: ArrayLike
    regions: Sequence[ArrayLike] = field(default_factory=tuple)
    response: float = 1.0


def inside(polygon: ArrayLike, states: Floats) -> NDArray[np.bool_]:
    """Whether the position of each of (..., state_dim) states lies in the polygon."""
    return Path(polygon).contains_points(states[..., :2].reshape(-1, 2)).reshape(states.shape[:-1])


def box(left: float, right: float, bottom: float, top: float) -> Floats:
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)], dtype=float)


def ellipse(centre: ArrayLike, radii: ArrayLike, tilt: float = 0.0) -> Floats:
    turn = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    rotation = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
    return np.asarray(centre) + (np.column_stack([np.cos(turn), np.sin(turn)]) * radii) @ rotation


class Room(ModalEnv):
    """`airs[0]` fills the room, and each later one overrides it in its regions.

    `swirl` is (amplitude, wave vectors (2, 2), phases (2,)): a sinusoidal drift added to `airs[0]`.
    `unobserved` is a polygon that the thesis leaves out of its data.
    """

    def __init__(
        self,
        airs: Sequence[Air],
        start: ArrayLike,
        target: ArrayLike,
        *,
        swirl: tuple[float, Floats, Floats] | None = None,
        allowed: tuple[int, ...] = (0,),
        unobserved: Floats | None = None,
    ) -> None:
        super().__init__([(-3, -3), (3, 3)], [(-5, -5), (5, 5)], start, target)
        self.airs, self.swirl, self.allowed, self.unobserved = airs, swirl, allowed, unobserved

    def mode(self, states: Floats) -> Ints:
        modes = np.zeros(states.shape[:-1], dtype=np.int64)
        for index, air in enumerate(self.airs):
            for region in air.regions:
                modes[inside(region, states)] = index
        return modes

    def _moments(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        modes = self.mode(states)
        drift, variance, response = (
            np.array([getattr(air, name) for air in self.airs], dtype=float)[modes]
            for name in ("drift", "noise_variance", "response")
        )
        if self.swirl is not None:
            amplitude, waves, phases = self.swirl
            drift += amplitude * np.sin(states @ waves + phases) * (modes == 0)[:, None]
        return states + self.dt * response[:, None] * controls + drift, variance

    def transition(self, states: Floats, controls: Floats, rng: np.random.Generator) -> Floats:
        mean, variance = self._moments(states, controls)
        return rng.normal(mean, np.sqrt(variance))

    def log_density(self, states: Floats, controls: Floats, next_states: Floats) -> Floats:
        """The true generator's log density of each transition: the best that any model can do."""
        mean, variance = self._moments(states, controls)
        return -0.5 * (np.log(2 * np.pi * variance) + (next_states - mean) ** 2 / variance).sum(axis=1)


# Where a patch meets a wall it carries on past it, so that a state on the wall is inside.
# fmt: off
_GUST_1 = [(3, -0.67), (2.11, -0.32), (1.31, -0.29), (0.08, -0.02), (-0.08, 0.11), (-0.14, 0.27), (0, 0.89),
           (0.37, 1.14), (0.84, 1.11), (1.25, 1.24), (2.1, 1.26), (2.2, 1.35), (2.65, 1.49), (3, 1.78),
           (4, 1.78), (4, -0.67)]
_GUST_2 = [(-1.55, -0.91), (-1.64, -0.88), (-1.73, -0.64), (-1.9, -0.01), (-1.92, 0.36), (-2.1, 0.78),
           (-2.21, 1.64), (-2.16, 2.35), (-2.26, 3), (-2.26, 4), (-1.08, 4), (-1.08, 3), (-1.04, 2.87),
           (-1.05, 2.23), (-1.15, 1.8), (-1.02, 0.83), (-1.15, 0.37), (-1.15, -0.23), (-1.33, -0.74)]
# fmt: on


def room1(*, exploring: bool = False) -> Room:
    """The thesis's Environment 1, with its start and target for planning or for exploring."""
    airs = [Air((0.2, -0.4), (2e-4, 1e-4)), Air((-2.0, -0.4), (0.2, 0.05), [_GUST_1])]
    ends: Any = [(2, -2.5), (1.2, 2.8)] if exploring else [(0.5, -2), (1.7, 2.8)]
    return Room(airs, *ends, unobserved=box(-1, 1, -1, 3))


def room2() -> Room:
    """The thesis's Environment 2."""
    airs = [Air((0.4, 0.02), (1e-4, 2e-4)), Air((0.4, -2.0), (0.05, 0.2), [_GUST_2])]
    return Room(airs, (2.5, -1.85), (-2.8, 2.8), unobserved=box(-0.5, 2, -3, 1))


def three_mode_room() -> Room:
    """A wall of gusts with a draughty door in it. Calm air (0) and the draught (1) are allowed."""
    airs = [
        Air((0.1, -0.1), (1e-4, 1e-4)),
        Air((-0.15, -0.1), (4e-4, 4e-4), [box(0.2, 2.0, -0.8, 0.8)]),
        Air((0.0, -1.6), (0.1, 0.1), [box(-1.4, 0.2, -0.5, 0.5), box(2.0, 4, -0.5, 0.5)]),
    ]
    return Room(airs, (0.2, -2.3), (1.6, 2.3), allowed=(0, 1))
