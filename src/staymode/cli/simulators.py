"""Whatever `simulate` can fly in, behind the `fly` and `sample` of our own simulators."""

from collections import Counter
from typing import Any

import numpy as np

from staymode.catalogue import make_env
from staymode.data import Floats
from staymode.envs import Flights, Ints, ModalEnv, Policy
from staymode.exploration import stepping
from staymode.mixture import UNSEEN
from staymode.rollout import Setting, remember

_EPISODE_STEPS = 50
_PROBES = 5


def simulator(name: str) -> "ModalEnv | Stepped":
    env = make_env(name)
    return env.unwrapped if isinstance(env.unwrapped, ModalEnv) else Stepped(env)


class Learned(ModalEnv):
    """A model as a simulator, with no walls. Its mode is the likeliest one, and unseen ground is none.

    It remembers each flight's past, so it serves one call of `fly`.
    """

    def __init__(self, setting: Setting) -> None:
        schema = setting.model.schema
        states, controls = (np.outer([-np.inf, np.inf], np.ones(len(n))) for n in (schema.state, schema.control))
        super().__init__(states, controls, setting.start, np.full(len(schema.state), np.nan))
        self.state_names, self.control_names, self.allowed = schema.state, schema.control, setting.desired
        self._model, self._context, self._setting = setting.model, setting.context[None], setting
        self._memory = np.empty((0, 0))

    def transition(self, states: Floats, controls: Floats, rng: np.random.Generator) -> Floats:
        self._controls = controls  # A gate may depend on them.
        if len(self._memory) != len(states):
            remembered = self._setting.memory.user(self._setting.initial[states.shape[1] :])
            self._memory = np.tile(remembered, (len(states), 1))
        rows = np.hstack([self._model.inputs(states, controls, self._context), self._memory])
        after = self._model.predict_rows(rows).sample(1, rng)[0]
        self._memory = remember(self._memory, after - states, controls)
        return after

    def mode(self, states: Floats) -> Ints:
        rows = states.reshape(-1, states.shape[-1])
        inputs = rows, np.tile(self._controls, (len(rows) // len(self._controls), 1)), self._context
        likeliest = self._model.mode_probabilities(*inputs).argmax(axis=1)
        return np.where(self._model.seen(*inputs), likeliest, UNSEEN).reshape(states.shape[:-1])


class Stepped:
    """Any Gymnasium environment, one step at a time. Its modes are known only if it gives `info["mode"]`.

    `cut_short` counts the latest flights that it ended before their last step.
    """

    angles: tuple[int, ...] = ()

    def __init__(self, env: Any) -> None:
        self._env, self.dt, self.tells_mode, self.cut_short = env, stepping.step_seconds(env), False, 0
        self.state_names = tuple(f"x{index}" for index in range(env.observation_space.shape[0]))
        self.control_names = tuple(f"u{index}" for index in range(env.action_space.shape[0]))

    def _step(self, control: Floats) -> stepping.Outcome:
        box = self._env.action_space
        return stepping.step(self._env, np.clip(control, box.low, box.high).astype(box.dtype))

    def sample(self, rows: int, seed: int = 0) -> tuple[Floats, Floats, Floats]:
        """Short episodes of random controls."""
        self._env.action_space.seed(seed)
        logged, over = [], True
        for row in range(rows):
            if over or row % _EPISODE_STEPS == 0:
                state = stepping.reset(self._env, seed=None if row else seed).state
            control = self._env.action_space.sample()
            after, over = self._step(control)[:2]
            logged.append((state, control, after))
            state = after
        states, controls, next_states = (np.array(part, float) for part in zip(*logged))
        return states, controls, next_states

    def fly(self, start: Floats, controls: Policy, *, steps: int, flights: int, seed: int) -> Flights:
        """From wherever `reset` puts it, asked for `start`. A flight that ends early lies there, and hasn't stayed."""
        states, stayed = np.empty((flights, steps + 1, len(start))), np.empty(flights, bool)
        at_start, self.cut_short = self._mode_at(start, seed), 0
        for flight, path in enumerate(states):
            path[:], over, info, _ = stepping.reset(self._env, seed=None if flight else seed, options={"start": start})
            modes, flown = {_mode(info) or (at_start if np.allclose(path[0], start, 1e-5, 1e-6) else None)}, 0
            while flown < steps and not over:
                path[flown + 1 :], over, info, _ = self._step(np.ravel(controls(flown, path[flown][None])))
                modes.add(_mode(info))
                flown += 1
            modes.discard(None)
            stayed[flight] = len(modes) == 1 and flown == steps
            self.tells_mode |= bool(modes)
            self.cut_short += flown < steps
        return Flights(states, stayed)

    def _mode_at(self, start: Floats, seed: int) -> str | None:
        """The mode that standing still at `start` reports, for an environment whose `reset` doesn't tell it."""
        found: Counter[str | None] = Counter()
        for probe in range(_PROBES):
            stepping.reset(self._env, seed=None if probe else seed, options={"start": start})
            found[_mode(self._step(np.zeros(len(self.control_names))).info)] += 1
        return found.most_common(1)[0][0]


def _mode(info: dict[str, Any]) -> str | None:
    """A mode may be a number, a name or an array. 1, 1.0 and [1] are the same one."""
    if info.get("mode") is None:
        return None
    mode = np.ravel(info["mode"])
    return str((mode.astype(float) if mode.dtype.kind in "biuf" else mode).tolist())
