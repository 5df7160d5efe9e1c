"""Exploring a Gymnasium environment, through `reset` and `step` alone."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from staymode.data import Transitions, as_count
from staymode.errors import InputError
from staymode.exploration import stepping
from staymode.exploration.explorer import Explorer
from staymode.exploration.records import Exploration
from staymode.planning.problem import Target


def explore(
    env: gym.Env,
    initial_data: Transitions,
    target: Target,
    delta: float = 0.2,
    seed: int = 0,
    *,
    on_step: Callable[[], object] | None = None,
    **options: Any,
) -> Exploration:
    """Explore `env` until a plan from its start to `target` is certified, or it is plain that none will be.

    `initial_data` are a few dozen transitions from around the start, in the desired mode. The observation is
    the state. Limits default to the environment's spaces. `options` are `Explorer`'s, and `on_step` is called
    after every step.
    """
    states, controls = (_box(env, name) for name in ("observation_space", "action_space"))
    if isinstance(initial_data, Transitions):
        widths = len(initial_data.schema.state), len(initial_data.schema.control)
        if widths != (states.low.size, controls.low.size):
            raise InputError(
                f"The environment has {states.low.size} states and {controls.low.size} controls, "
                f"but initial_data has {widths[0]} and {widths[1]}."
            )
        logged, stepped = initial_data.schema.dt, stepping.step_seconds(env)
        if logged and stepped and abs(logged / stepped - 1) > 0.02:
            raise InputError(f"The initial data's step is {logged:g} s, but the environment's is {stepped:g} s.")
    for name, space in (("state_limits", states), ("control_limits", controls)):
        if options.get(name) is None:
            options[name] = space.low.ravel(), space.high.ravel()
    state = stepping.reset(env, seed=as_count("seed", seed, 2**63, least=0)).state
    explorer = Explorer(initial_data, state, target, delta=delta, seed=seed, **options)
    while not explorer.done:
        if explorer.episodes:
            # A seed for each episode, so that a resumed run meets fresh noise.
            own_seed = int(np.random.default_rng([seed, len(explorer.episodes)]).integers(2**31))
            state = stepping.reset(env, seed=own_seed).state
        ended = False
        while not (ended or explorer.episode_over):
            control = np.clip(
                explorer.ask(state).reshape(controls.shape).astype(controls.dtype),
                controls.low,
                controls.high,
            )
            after, ended, _ = stepping.step(env, control.copy())
            explorer.tell(state, control.ravel(), after)
            state = after
            if on_step:
                on_step()
        explorer.finish_episode()
    return explorer.result()


def _box(env: gym.Env, name: str) -> gym.spaces.Box:
    space = getattr(env, name, None)
    if not isinstance(space, gym.spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        hint = "; gymnasium.wrappers.FlattenObservation may help" * isinstance(
            space, gym.spaces.Dict | gym.spaces.Tuple
        )
        raise InputError(f"The environment's {name} must be a Box of floats, but it is {space}{hint}.")
    return space
