"""Any Gymnasium environment as a study's simulator. It tells modes only if it gives `info["mode"]`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from staymode.data import Floats, Schema, Transitions
from staymode.exploration.stock import Stock
from staymode.rollout import Controller

# Random controls soon lead nowhere new, so a log is made of episodes this short.
_EPISODE_STEPS = 50


class Counted(gym.Wrapper):
    """Keeps the mode that each step reported, or None."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.modes: list[Any] = []

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        mode = (outcome[-1] or {}).get("mode")
        self.modes.append(None if mode is None else tuple(np.ravel(mode).tolist()))
        return outcome

    def off_mode_steps(self, first: int = 0) -> int:
        """From step `first` on, those whose mode wasn't that of the very first step."""
        return sum(mode != self.modes[0] for mode in self.modes[first:])


def sample(env: gym.Env, rows: int, seed: int) -> Transitions:
    """Short episodes of uniformly random controls."""
    stock, rng, logged = Stock(env, seed), np.random.default_rng(seed), list[tuple[Floats, Floats, Floats]]()
    while len(logged) < rows:
        outcome = stock.reset(int(rng.integers(2**31)))
        for _ in range(min(_EPISODE_STEPS, rows - len(logged))):
            state, action = outcome.state, stock.action(rng.uniform(stock.control_limits[0], stock.control_limits[1]))
            logged.append((state, action.ravel(), (outcome := stock.step(action)).state))
            if outcome.ended:
                break
    schema = stock.checked(None)
    assert isinstance(schema, Schema)
    return Transitions(*map(np.array, zip(*logged)), schema=schema)


def fly(
    env: Counted, controller: Callable[[], Controller], steps: int, target: Floats, seeds: list[int]
) -> tuple[float, Floats]:
    """The share of flights from these resets that met no other mode and nothing unsafe, and where each ended."""
    stock, stayed, ends = Stock(env, seeds[0]), 0, []
    for seed in seeds:
        outcome, own, first, safe = stock.reset(seed), controller(), len(env.modes), True
        for _ in range(steps):
            outcome = stock.step(stock.action(own.act(outcome.state).control))
            safe &= not stock.is_unsafe(outcome, target)
            if outcome.ended:
                break
        stayed += safe and not env.off_mode_steps(first)
        ends.append(outcome.state)
    return stayed / len(seeds), np.array(ends)
