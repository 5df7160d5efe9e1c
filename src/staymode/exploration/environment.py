"""Exploring a Gymnasium environment, through `reset` and `step` alone."""

import os
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from staymode.data import Floats, Schema, Transitions, as_count
from staymode.errors import InputError
from staymode.exploration.criteria import Criterion
from staymode.exploration.explorer import Explorer
from staymode.exploration.records import Episode, Exploration
from staymode.exploration.stepping import Outcome
from staymode.exploration.stock import Stock
from staymode.exploration.strategies import Strategy
from staymode.mixture import Experts, GatePrior
from staymode.model import Nominal
from staymode.obstacles import Avoid, Constraints
from staymode.planning import Target
from staymode.problem import UserCost
from staymode.rollout import Limits

# The resets that stand for a start that varies. No episode begins at any but the first, so they test the policy fairly.
_STARTS = 10


def explore(
    env: gym.Env,
    initial_data: Transitions | Schema | None = None,
    target: Target | None = None,
    delta: float = 0.2,
    seed: int = 0,
    *,
    state_limits: Limits = None,
    control_limits: Limits = None,
    step_risk: float | None = 0.2,
    episode_steps: int | None = None,
    max_episodes: int = 30,
    strategy: str | Strategy = "adaptive",
    criterion: str | Criterion = "joint",
    max_noise: ArrayLike | None = None,
    journal: str | os.PathLike[str] | None = None,
    horizon: int | None = None,
    feedback: bool | None = None,
    tolerance: ArrayLike | None = None,
    cost: UserCost | None = None,
    avoid: Avoid = None,
    vehicle_radius: float = 0.0,
    constraints: Constraints = None,
    context: ArrayLike | None = None,
    resolution: ArrayLike | None = None,
    history: int | str = "auto",
    experts: Experts = None,
    gate: GatePrior | None = None,
    nominal: Nominal | None = None,
    on_episode: Callable[[Episode], None] | None = None,
    on_step: Callable[[], object] | None = None,
) -> Exploration:
    """Explore `env` until a plan from its start to `target` is certified, or it is plain that none will be.

    The observation is the state. Limits default to the environment's spaces, and `target` to the goal in a Dict
    observation. A step is unsafe if `info["cost"]` is positive, or if it terminates short of the target. If resets
    vary, the result holds a policy too. `on_step` is called after every step, and the other options are `Explorer`'s.

    >>> room = envs.room1(exploring=True)
    >>> result = sm.explore(room, sm.Transitions(*room.sample_near_start(120)), target=[1.2, 2.8])
    >>> result.status == "certified", room.fly(room.start, result.plan.controls).stay_rate > 0.8
    (True, True)
    """
    stock = Stock(env, as_count("seed", seed, 2**63, least=0))
    if target is None and stock.goal is None:
        raise InputError("Give a target (--target), since the environment's observations hold no desired_goal.")
    explorer = Explorer(
        stock.checked(initial_data),
        _starts(stock, seed),
        stock.goal if target is None else target,  # type: ignore[arg-type]
        delta=delta,
        seed=seed,
        state_limits=stock.state_limits if state_limits is None else state_limits,
        control_limits=stock.control_limits if control_limits is None else control_limits,
        step_risk=step_risk,
        episode_steps=episode_steps,
        max_episodes=max_episodes,
        strategy=strategy,
        criterion=criterion,
        max_noise=max_noise,
        journal=journal,
        horizon=horizon,
        feedback=feedback,
        tolerance=tolerance,
        cost=cost,
        avoid=avoid,
        vehicle_radius=vehicle_radius,
        constraints=constraints,
        context=context,
        resolution=resolution,
        history=history,
        experts=experts,
        gate=gate,
        nominal=nominal,
        on_episode=on_episode,
    )
    outcome = _taken_up(stock, explorer, seed)
    while outcome or not explorer.done:
        outcome = outcome or stock.reset(_seed_for(explorer, seed, len(explorer.episodes)))
        while not (outcome.ended or explorer.episode_over):
            state = outcome.state
            control = stock.action(explorer.ask(state))
            outcome = stock.step(control)
            explorer.tell(state, control.ravel(), outcome.state, unsafe=stock.is_unsafe(outcome, explorer.target))
            if on_step:
                on_step()
        explorer.finish_episode()
        outcome = None
    return explorer.result()


def _own_seed(seed: int, *key: int) -> int:
    return int(np.random.default_rng([seed, *key]).integers(2**31))


def _starts(stock: Stock, seed: int) -> Floats:
    """The first reset's state, and others if a second reset gives another."""
    starts = [stock.first]
    for number in range(1, _STARTS):
        starts.append(stock.reset(_own_seed(seed, 0, number)).state)
        if np.array_equal(starts[1], starts[0]):
            break
    return np.array(starts)


def _seed_for(explorer: Explorer, seed: int, episode: int) -> int:
    """A seed for each episode, so that a resumed run meets the same noise. Only the first one gives the first start."""
    return seed if explorer.wants_first_start or not episode else _own_seed(seed, episode)


def _taken_up(stock: Stock, explorer: Explorer, seed: int) -> Outcome | None:
    """Bring a simulator back to where an interrupted episode broke off, if its seed and its controls do that."""
    if (steps := explorer.interrupted) is None:
        return None
    assert steps.controls is not None
    outcome = stock.reset(_seed_for(explorer, seed, len(explorer.episodes) - 1))
    for state, control in zip(steps.states, steps.controls):
        if outcome.ended or not np.array_equal(outcome.state, state):
            return None
        outcome = stock.step(stock.action(control))
    if not np.array_equal(outcome.state, steps.next_states[-1]):
        return None
    explorer.go_on()
    return outcome
