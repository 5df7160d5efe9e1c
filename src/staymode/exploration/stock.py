"""A Gymnasium environment as it comes, seen as vectors of states and controls."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from staymode.data import Floats, Schema, Transitions
from staymode.errors import InputError
from staymode.exploration import stepping
from staymode.exploration.stepping import Outcome

_GOAL_KEYS = {"observation", "achieved_goal", "desired_goal"}
# As a share of each state's range. Resets that differ by less are one start, measured with noise.
_SAME_START = 0.025
# An episode that terminates with under this share of the way to the target left has arrived, and not crashed.
_ARRIVED = 0.15
# Steps within this share of each other are the same, as a logged clock's jitter leaves them.
_SAME_STEP = 0.02


class Stock:
    """`first` is the state after the first reset, and `goal` the target that came with it, if one did.

    A Dict observation with a goal gives its `observation`, followed by its `achieved_goal` unless that is a part of
    it. Any other Dict or Tuple is flattened as Gymnasium flattens it.
    """

    def __init__(self, env: gym.Env, seed: int) -> None:
        space: Any = getattr(env, "observation_space", None)
        self.goal: Floats | None = None
        if isinstance(space, gym.spaces.Dict) and set(space) >= _GOAL_KEYS:
            env, self.goal = _without_goal(env, seed)
        elif isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
            env = gym.wrappers.FlattenObservation(env)
        self._env, self._actions, states = env, _box(env, "action_space"), _box(env, "observation_space")
        self.state_limits, self.control_limits = (
            np.array([box.low.ravel(), box.high.ravel()], float) for box in (states, self._actions)
        )
        self.first = self.reset(seed).state

    def is_first(self, state: Floats) -> bool:
        """Whether a reset's state is the first one's, to within a sensor's noise. With no limits, it must be equal."""
        ranges = np.ptp(self.state_limits, axis=0)
        return bool((np.abs(state - self.first) <= _SAME_START * np.where(ranges < 1e30, ranges, 0)).all())

    def reset(self, seed: int) -> Outcome:
        return stepping.reset(self._env, seed=seed)

    def action(self, control: Floats) -> Any:
        """A control in the shape and the precision of the action space."""
        box = self._actions
        return np.clip(control.reshape(box.shape).astype(box.dtype), box.low, box.high)

    def step(self, action: Any) -> Outcome:
        return stepping.step(self._env, action.copy())

    def is_unsafe(self, outcome: Outcome, target: Floats) -> bool:
        """Whether a step had a cost, or terminated with no word of success while short of the target."""
        with suppress(TypeError, ValueError):
            if float(np.sum(outcome.info.get("cost", 0))) > 0:
                return True
        if not outcome.terminated or np.any(outcome.info.get("is_success", outcome.info.get("success", False))):
            return False
        left, whole = (np.linalg.norm(np.nan_to_num(state - target)) for state in (outcome.state, self.first))
        return bool(left > _ARRIVED * whole)

    def checked(self, data: Transitions | Schema | None) -> Transitions | Schema:
        """Initial data that fit the environment. For none, columns that are angles where the limits are ±π."""
        widths, stepped = (self.state_limits.shape[1], self.control_limits.shape[1]), stepping.step_seconds(self._env)
        if data is None:
            states, controls = (
                tuple(f"{letter}{index}" for index in range(width)) for letter, width in zip("xu", widths)
            )
            wraps = np.isclose(self.state_limits.T, [-np.pi, np.pi]).all(axis=1)
            return Schema(states, controls, angles=tuple(np.array(states)[wraps].tolist()), dt=stepped)
        schema = data.schema if isinstance(data, Transitions) else data
        if isinstance(schema, Schema):
            if (len(schema.state), len(schema.control)) != widths:
                raise InputError(
                    f"The environment has {widths[0]} states and {widths[1]} controls, "
                    f"but initial_data has {len(schema.state)} and {len(schema.control)}."
                )
            if schema.dt and stepped and abs(schema.dt / stepped - 1) > _SAME_STEP:
                raise InputError(f"The initial data's step is {schema.dt:g} s, but the environment's is {stepped:g} s.")
        return data


def _without_goal(env: Any, seed: int) -> tuple[gym.Env, Floats]:
    """The environment with vectors for observations, and the first reset's goal as a target among those."""
    first = env.reset(seed=seed)[0]
    own, achieved = np.ravel(first["observation"]), np.ravel(first["achieved_goal"])
    windows = range(len(own) - len(achieved) + 1)
    at = next((at for at in windows if np.array_equal(own[at : at + len(achieved)], achieved)), len(own))
    keys = ["observation", "achieved_goal"][: 1 + (at == len(own))]

    def joined(parts: Mapping[str, Any]) -> Floats:
        return np.concatenate([np.ravel(parts[key]) for key in keys]).astype(float)

    low, high = (joined({key: getattr(env.observation_space[key], side) for key in keys}) for side in ("low", "high"))
    goal = np.full(len(low), np.nan)
    goal[at : at + len(achieved)] = np.ravel(first["desired_goal"])
    return gym.wrappers.TransformObservation(env, joined, gym.spaces.Box(low, high, dtype=np.float64)), goal


def _box(env: gym.Env, name: str) -> gym.spaces.Box:
    space = getattr(env, name, None)
    if not isinstance(space, gym.spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise InputError(f"The environment's {name} must be a Box of floats, but it is {space}.")
    return space
