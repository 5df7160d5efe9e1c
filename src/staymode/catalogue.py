"""Simulators by name, for the command line and for studies."""

from typing import Any

import gymnasium as gym

from staymode.data import Schema
from staymode.envs import ENTRY_POINTS
from staymode.errors import InputError


def make_env(name: str, *, exploring: bool = False, layout: int = 0, flat: bool = True) -> gym.Env:
    """One of ours, whatever its letter case, or any Gymnasium id. If `flat`, both its spaces must be vectors.

    `exploring` picks Room 1's start and target for exploring, and `layout` picks the random room.
    """
    ours = {own.lower(): f"staymode/{own}-v0" for own in ENTRY_POINTS}
    key = ours.get(name.lower().replace("_", "").replace("-", ""), name)
    options: dict[str, Any] = {ours["room1"]: {"exploring": exploring}, ours["randomroom"]: {"seed": layout}}
    try:
        env = gym.make(key, disable_env_checker=True, **options.get(key, {}))
    except (gym.error.Error, ImportError, ValueError) as error:
        cause = str(error).split(". ")[0].rstrip(".")
        raise InputError(f"env must be one of {', '.join(ours)} or a Gymnasium id ({cause}).") from None
    for space in (env.observation_space, env.action_space) if flat else ():
        if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
            raise InputError(f"{name} must have vectors as observations and actions, but it has {space}.")
    return env


def schema_of(env: Any) -> Schema:
    """The names, angles and step of a simulator that has them, as ours do."""
    angles = tuple(env.state_names[index] for index in env.angles)
    return Schema(env.state_names, env.control_names, angles=angles, dt=env.dt)
