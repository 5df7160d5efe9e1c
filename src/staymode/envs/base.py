"""What every simulator shares: the Gymnasium protocol, logging transitions, and flying many times at once."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Policy = Callable[[int, Floats], Floats]

_CHECKS_PER_STEP = 16


@dataclass(frozen=True)
class Flights:
    """Flights in a true simulator: `states` is (flights, steps + 1, state_dim)."""

    states: Floats
    stayed: NDArray[np.bool_]

    @property
    def stay_rate(self) -> float:
        return float(self.stayed.mean())

    @property
    def mean_end(self) -> Floats:
        return self.states[:, -1].mean(axis=0)


class ModalEnv(gym.Env[Floats, Floats]):
    """A system whose dynamics switch with position, which is the first two states.

    Subclasses give `mode` and `transition`, each for many states at once. `step` stops the state at the
    walls, and reports the true mode that it stepped from as `info["mode"]`.
    """

    observation_space: Any  # Both are Boxes, whose type parameters differ between releases of Gymnasium.
    action_space: Any
    state_names: tuple[str, ...] = ("x", "y")
    control_names: tuple[str, ...] = ("vx", "vy")
    angles: tuple[int, ...] = ()
    allowed: tuple[int, ...] = (0,)
    dt = 0.25

    def __init__(self, states: ArrayLike, controls: ArrayLike, start: ArrayLike, target: ArrayLike) -> None:
        """`states` and `controls` are (low, high). NaN in `target` leaves that state free."""
        self.observation_space, self.action_space = (
            gym.spaces.Box(*np.array(bounds, dtype=float), dtype=np.float64) for bounds in (states, controls)
        )
        self.start, self.target = np.array(start, dtype=float), np.array(target, dtype=float)
        self.state = self.start

    @abstractmethod
    def mode(self, states: Floats) -> Ints:
        """The true mode at each of (..., state_dim) states."""

    @abstractmethod
    def transition(self, states: Floats, controls: Floats, rng: np.random.Generator) -> Floats:
        """One noisy step from each of (rows, state_dim) states, with no walls."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict]:
        super().reset(seed=seed)
        self.state = np.array((options or {}).get("start", self.start), dtype=float)
        return self.state.copy(), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict]:
        mode = int(self.mode(self.state))
        self.state = self._advance(self.state[None], np.asarray(action, dtype=float), self.np_random)[0]
        reward = -float(np.sqrt(np.nansum((self.state - self.target) ** 2)))
        return self.state.copy(), reward, False, False, {"mode": mode}

    def _advance(self, states: Floats, controls: Floats, rng: np.random.Generator) -> Floats:
        controls = np.clip(controls, self.action_space.low, self.action_space.high)
        controls = np.broadcast_to(controls, (len(states), controls.shape[-1]))
        walls = self.observation_space
        return np.clip(self.transition(states, controls, rng), walls.low, walls.high)

    def sample(
        self, rows: int, seed: int = 0, *, where: Callable[[Floats], NDArray[np.bool_]] | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """(states, controls, next states), drawn uniformly over the states that `where` accepts."""
        rng = np.random.default_rng(seed)
        walls, box = self.observation_space, self.action_space
        states = np.empty((0, len(walls.low)))
        while len(states) < rows:
            drawn = rng.uniform(walls.low, walls.high, (max(rows, 4096), len(walls.low)))
            states = np.vstack([states, drawn if where is None else drawn[where(drawn)]])[:rows]
            if not len(states):
                raise ValueError("`where` accepts no state of this environment.")
        controls = rng.uniform(box.low, box.high, (rows, len(box.low)))
        return states, controls, self.transition(states, controls, rng)

    def sample_near_start(self, rows: int = 120, seed: int = 0) -> tuple[Floats, Floats, Floats]:
        """Transitions from the start's own mode within 0.7 m of it: the data that exploring begins with."""

        def near(states: Floats) -> NDArray[np.bool_]:
            close = np.linalg.norm(states[:, :2] - self.start[:2], axis=1) < 0.7
            return close & (self.mode(states) == self.mode(self.start))

        return self.sample(rows, seed, where=near)

    def fly(
        self,
        start: ArrayLike,
        controls: Floats | Policy,
        *,
        steps: int | None = None,
        flights: int = 1000,
        seed: int = 0,
    ) -> Flights:
        """Fly (steps, control_dim) controls open loop, or a `policy(step, states)` for `steps` steps.

        A flight has stayed if it was in an allowed mode at every step and on the lines between them.
        """
        rng = np.random.default_rng(seed)
        path = [np.tile(np.asarray(start, dtype=float), (flights, 1))]
        stayed = np.ones(flights, dtype=bool)
        along = np.linspace(0, 1, _CHECKS_PER_STEP + 1)[:, None, None]
        for step in range((steps or 0) if callable(controls) else len(controls)):
            here = path[-1]
            path.append(self._advance(here, controls(step, here) if callable(controls) else controls[step], rng))
            stayed &= np.isin(self.mode(here + along * (path[-1] - here)), self.allowed).all(axis=0)
        return Flights(np.stack(path, axis=1), stayed)
