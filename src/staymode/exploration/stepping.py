"""Calls of a Gymnasium environment, checked against its API."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from staymode.data import Floats
from staymode.errors import InputError

_OLD_STEP = (
    "The environment's step must return (observation, reward, terminated, truncated, info); "
    "four values are the old Gym API, which the shimmy package can wrap."
)
_OLD_RESET = "The environment's reset must take a seed and options and return (observation, info), as in Gymnasium."


class Outcome(NamedTuple):
    """The state that a call led to, whether the episode is over, and what the environment said of it."""

    state: Floats
    ended: bool
    info: dict[str, Any]
    terminated: bool = False


def reset(env: gym.Env, seed: int | None = None, options: dict[str, object] | None = None) -> Outcome:
    try:
        result = env.reset(seed=seed, options=options) if options else env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise InputError(_OLD_RESET) from None
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise InputError(_OLD_RESET)
    return Outcome(_observed(env, result[0]), False, result[1])


def step(env: gym.Env, action: Any) -> Outcome:
    try:
        result = env.step(action)
    except ValueError as error:  # A wrapper, such as the time limit, unpacks the result before we see it.
        if "expected 5, got 4" not in str(error):
            raise
        raise InputError(_OLD_STEP) from None
    if not isinstance(result, tuple) or len(result) != 5:
        raise InputError(_OLD_STEP)
    observation, _, terminated, truncated, info = result
    ended, info = bool(terminated or truncated), info or {}
    # An environment that resets itself in the same step returns the new start, and keeps the true end here.
    for key in ("final_obs", "final_observation", "terminal_observation"):
        if ended and key in info:
            return Outcome(_observed(env, info[key]), True, info.get("final_info", info), bool(terminated))
    return Outcome(_observed(env, observation), ended, info, bool(terminated))


def step_seconds(env: gym.Env) -> float | None:
    """The length of a step, if the environment tells it as `dt`."""
    dt = getattr(getattr(env, "unwrapped", env), "dt", None)
    return float(dt) if isinstance(dt, int | float | np.number) and dt > 0 else None


def _observed(env: gym.Env, observation: Any) -> Floats:
    # A copy, since some environments hand out one array and then change it.
    state = np.array(observation, dtype=float).ravel()
    if state.size != np.prod(env.observation_space.shape or ()):
        raise InputError(f"The environment gave {state.size} numbers, but it observes {env.observation_space}.")
    return state
