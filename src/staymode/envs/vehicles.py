"""Systems beyond a point: momentum, and a heading that wraps."""

import numpy as np

from staymode.envs.base import Floats, Ints, ModalEnv
from staymode.envs.rooms import box, ellipse, inside


class Quadcopter(ModalEnv):
    """Position and velocity under commanded accelerations and drag, with a fan's jet in the way."""

    state_names = ("x", "y", "vx", "vy")
    control_names = ("ax", "ay")
    _jet = ellipse((0.2, 0.0), (1.3, 0.8), 0.4)

    def __init__(self) -> None:
        states = [(-3, -3, -2.5, -2.5), (3, 3, 2.5, 2.5)]
        super().__init__(states, [(-4, -4), (4, 4)], (-0.5, -2.2, 0, 0), (0.8, 2.2, 0, 0))

    def mode(self, states: Floats) -> Ints:
        return inside(self._jet, states).astype(np.int64)

    def transition(self, states: Floats, controls: Floats, rng: np.random.Generator) -> Floats:
        gusty = self.mode(states)[:, None]
        velocity = states[:, 2:]
        acceleration = controls - 0.4 * velocity + gusty * np.array([-3.0, 0.5])
        change = self.dt * np.hstack([velocity + 0.5 * self.dt * acceleration, acceleration])
        return rng.normal(states + change, np.where(gusty, (0.03, 0.03, 0.2, 0.2), (0.003, 0.003, 0.008, 0.008)))


class Car(ModalEnv):
    """A car driving west, across the heading's wrap at ±π. On ice it hardly steers, and it slides."""

    state_names = ("x", "y", "heading")
    control_names = ("speed", "steering")
    angles = (2,)
    _ice = box(-0.8, 0.8, -2.5, 0.3)

    def __init__(self) -> None:
        states = [(-4, -2, -np.pi), (4, 2, np.pi)]
        super().__init__(states, [(0, -0.6), (2.5, 0.6)], (3.2, -0.6, 3.0), (-3.2, -0.6, -3.0))

    def mode(self, states: Floats) -> Ints:
        return inside(self._ice, states).astype(np.int64)

    def transition(self, states: Floats, controls: Floats, rng: np.random.Generator) -> Floats:
        icy = self.mode(states)
        distance, heading = self.dt * controls[:, 0], states[:, 2]
        turn = distance * np.tan(controls[:, 1]) / 0.6 * np.where(icy, 0.2, 1.0)
        change = np.column_stack([distance * np.cos(heading), distance * np.sin(heading), turn])
        after = rng.normal(states + change, np.where(icy[:, None], (0.08, 0.08, 0.15), (0.008, 0.008, 0.005)))
        after[:, 2] = np.arctan2(np.sin(after[:, 2]), np.cos(after[:, 2]))
        return after


class LinearSystem(ModalEnv):
    """A random stable linear system of any size, with a gusty disc in the plane of its first two states."""

    _disc = ellipse((0, 0), (1.1, 1.1))

    def __init__(self, state_dim: int = 12, control_dim: int = 4, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        rest = state_dim - 2
        states, controls = np.outer([-3, 3], np.ones(state_dim)), np.outer([-5, 5], np.ones(control_dim))
        super().__init__(states, controls, [-2.2, -0.4] + [0] * rest, [2.2, 0.5] + [np.nan] * rest)
        self.state_names = ("x", "y", *(f"s{i}" for i in range(rest)))
        self.control_names = tuple(f"u{i}" for i in range(control_dim))
        self._coupling = np.zeros((state_dim, state_dim))
        self._coupling[:, 2:] = rng.normal(0, 0.05 / np.sqrt(max(rest, 1)), (state_dim, rest))
        self._coupling[2:, 2:] -= 0.3 * np.eye(rest)
        self._response = np.eye(state_dim, control_dim) + rng.normal(0, 0.15, (state_dim, control_dim))
        self._push = rng.normal(0, 0.6, state_dim)

    def mode(self, states: Floats) -> Ints:
        return inside(self._disc, states).astype(np.int64)

    def transition(self, states: Floats, controls: Floats, rng: np.random.Generator) -> Floats:
        gusty = self.mode(states)[:, None]
        change = states @ self._coupling.T + self.dt * controls @ self._response.T + gusty * self._push
        return rng.normal(states + change, np.where(gusty, 0.2, 0.01))
