"""Whatever `simulate` can fly in, behind the `fly` and `sample` of our own simulators."""

from typing import Any

import numpy as np

from staymode.catalogue import make_env
from staymode.data import Floats
from staymode.envs import Flights, ModalEnv
from staymode.envs.base import Ints, Policy
from staymode.model.survey import UNSEEN
from staymode.rollout.setting import Setting

_EPISODE_STEPS = 50


def simulator(name: str) -> "ModalEnv | Stepped":
    env = make_env(name)
    return env.unwrapped if isinstance(env.unwrapped, ModalEnv) else Stepped(env)


class Learned(ModalEnv):
    """A model as a simulator, with no walls. Its mode is the likeliest one, and unseen ground is none."""

    def __init__(self, setting: Setting) -> None:
        schema = setting.model.schema
        states, controls = (np.outer([-np.inf, np.inf], np.ones(len(n))) for n in (schema.state, schema.control))
        super().__init__(states, controls, setting.start, np.full(len(schema.state), np.nan))
        self.state_names, self.control_names, self.allowed = schema.state, schema.control, setting.desired
        self._model, self._context = setting.model, setting.context[None]

    def transition(self, states: Floats, controls: Floats, rng: np.random.Generator) -> Floats:
        self._controls = controls  # A gate may depend on them.
        return self._model.predict(states, controls, self._context).sample(1, rng)[0]

    def mode(self, states: Floats) -> Ints:
        rows = states.reshape(-1, states.shape[-1])
        inputs = rows, np.tile(self._controls, (len(rows) // len(self._controls), 1)), self._context
        likeliest = self._model.mode_probabilities(*inputs).argmax(axis=1)
        return np.where(self._model.seen(*inputs), likeliest, UNSEEN).reshape(states.shape[:-1])


class Stepped:
    """Any Gymnasium environment, one step at a time. Its modes are known only if it gives `info["mode"]`."""

    angles: tuple[int, ...] = ()

    def __init__(self, env: Any) -> None:
        self._env, self.dt, self.tells_mode = env, getattr(env.unwrapped, "dt", None), False
        self.state_names = tuple(f"x{index}" for index in range(env.observation_space.shape[0]))
        self.control_names = tuple(f"u{index}" for index in range(env.action_space.shape[0]))

    def _step(self, control: Floats) -> tuple[Floats, bool, Any]:
        box = self._env.action_space
        state, _, terminated, truncated, info = self._env.step(np.clip(control, box.low, box.high).astype(box.dtype))
        return np.array(state, float), terminated or truncated, info.get("mode")

    def sample(self, rows: int, seed: int = 0) -> tuple[Floats, Floats, Floats]:
        """Short episodes of random controls."""
        self._env.action_space.seed(seed)
        logged, over = [], True
        for row in range(rows):
            if over or row % _EPISODE_STEPS == 0:
                state = np.array(self._env.reset(seed=None if row else seed)[0], float)
            control = self._env.action_space.sample()
            after, over, _ = self._step(control)
            logged.append((state, control, after))
            state = after
        states, controls, next_states = (np.array(part, float) for part in zip(*logged))
        return states, controls, next_states

    def fly(self, start: Floats, controls: Policy, *, steps: int, flights: int, seed: int) -> Flights:
        """From wherever `reset` puts it, asked for `start`. A flight that ends early stays where it ended."""
        states, stayed = np.empty((flights, steps + 1, len(start))), np.empty(flights, bool)
        for flight, path in enumerate(states):
            path[:] = self._env.reset(seed=None if flight else seed, options={"start": start})[0]
            modes = set()
            for step in range(steps):
                path[step + 1 :], over, mode = self._step(np.ravel(controls(step, path[step][None])))
                modes.add(None if mode is None else int(mode))
                if over:
                    break
            stayed[flight] = len(modes) == 1
            self.tells_mode |= modes != {None}
        return Flights(states, stayed)
