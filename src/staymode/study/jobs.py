"""One run: what each job does in a true simulator, and what it measures."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any, ParamSpec, TypedDict, TypeVar, Unpack

import numpy as np

from staymode.cache import enable_cache
from staymode.catalogue import make_env, schema_of
from staymode.data import Floats, Schema, Transitions, as_vector
from staymode.envs import ModalEnv
from staymode.errors import InputError
from staymode.exploration.environment import explore
from staymode.exploration.stock import Stock
from staymode.model import fit
from staymode.planning import Plan, plan
from staymode.study import outside

Metrics = dict[str, float]
Simulator = ModalEnv | outside.Counted
_HELD_OUT_ROWS = 2000

# What each figure can be, which bounds its interval.
METRICS = {
    "certified": (0, 1),
    "promised": (0, 1),
    "stay_rate": (0, 1),
    "miss": (0, np.inf),
    "episodes": (0, np.inf),
    "steps": (0, np.inf),
    "off_mode_steps": (0, np.inf),
    "nlpp": (-np.inf, np.inf),
    "modes_found": (1, np.inf),
    "seconds": (0, np.inf),
}


@dataclass(frozen=True)
class Run:
    """A job with every one of its settings, defaults included."""

    job: str
    env: str
    seed: int
    settings: Mapping[str, Any]


P = ParamSpec("P")
T = TypeVar("T")


class _Flying(TypedDict):
    horizon: int | None
    delta: float
    step_risk: float | None


class _Planning(_Flying):
    method: str
    feedback: bool


class _Exploring(_Flying):
    resolution: float | None
    strategy: str
    criterion: str
    max_episodes: int
    episode_steps: int | None
    max_noise: float | None
    feedback: bool | None


def simulator(name: str, *, exploring: bool = False, layout: int = 0) -> Simulator:
    """One of ours, which knows its true modes, or else any environment with its steps counted."""
    env = make_env(name, flat=False, exploring=exploring, layout=layout)
    return env.unwrapped if isinstance(env.unwrapped, ModalEnv) else outside.Counted(env)


def perform(run: Run) -> Metrics:
    """What a worker does."""
    _enable_cache_once()
    with closing(simulator(run.env, exploring=run.job == "explore", layout=run.seed)) as env:
        return JOBS[run.job].measure(env, run.seed, **run.settings)


_enable_cache_once = cache(enable_cache)


def _other_seed(seed: int) -> int:
    """For tests and flights, whose noise must not be that of any run's training data."""
    return int(np.random.default_rng([seed, 1]).integers(2**62))


def _timed(function: Callable[P, T], *args: P.args, **options: P.kwargs) -> tuple[T, float]:
    began = time.perf_counter()
    return function(*args, **options), time.perf_counter() - began


def _sample(env: Simulator, rows: int, seed: int) -> Transitions:
    if isinstance(env, ModalEnv):
        return Transitions(*env.sample(rows, seed), schema=schema_of(env))
    return outside.sample(env, rows, seed)


def _ends(env: Simulator, seed: int, target: str | None) -> tuple[Floats, Floats]:
    """The start, and the target that was given or that the environment has."""
    stock = None if isinstance(env, ModalEnv) else Stock(env, seed)
    start, own = (stock.first, stock.goal) if stock else (env.start, env.target)  # type: ignore[union-attr]
    if target is None and own is None:
        raise InputError('This environment has no target of its own, so give one, such as target = "1,0,_".')
    return start, own if target is None else as_vector("target", parsed_target(target), len(start), free=True)  # type: ignore[return-value]


def parsed_target(text: str) -> list[float]:
    """Numbers between commas, with _ for a state that is free."""
    return [np.nan if cell.strip() == "_" else float(cell) for cell in text.split(",")]


def _flown(env: Simulator, made: Plan, flights: int, seed: int) -> Metrics:
    steps = len(made.controls)
    if isinstance(env, ModalEnv):
        controller = made.controller()
        flown = env.fly(
            env.start, lambda _, x: controller.act(x).control, steps=steps, flights=flights, seed=_other_seed(seed)
        )
        stay_rate, ends = flown.stay_rate, flown.states[:, -1]
    else:
        # A plan is for one start. Where resets vary only its own seed gives that, and every flight is then the same.
        seeds, stock = [_other_seed(seed) % 2**30 + flight for flight in range(flights)], Stock(env, seed)
        seeds = seeds if stock.is_first(stock.reset(seeds[0]).state) else [seed]
        stay_rate, ends = outside.fly(env, made.controller, steps, made.target, seeds)
    return {
        "certified": int(made.certified),
        "promised": float(made.certificate.lower_bound),
        "stay_rate": stay_rate,
        "miss": float(np.linalg.norm(np.nan_to_num(made.schema.difference(ends, made.target)).mean(axis=0))),
    }


def _fit(env: Simulator, seed: int, *, rows: int, modes: int | str, resolution: float | None) -> Metrics:
    model, seconds = _timed(fit, _sample(env, rows, seed), modes, resolution=resolution, seed=seed)
    held_out = _sample(env, _HELD_OUT_ROWS, _other_seed(seed))
    return {"nlpp": float(-model.log_density(held_out).mean()), "modes_found": model.modes, "seconds": seconds}


def _plan(
    env: Simulator,
    seed: int,
    *,
    rows: int,
    flights: int,
    target: str | None,
    modes: int | str,
    resolution: float | None,
    **planning: Unpack[_Planning],
) -> Metrics:
    ends = _ends(env, seed, target)
    model = fit(_sample(env, rows, seed), modes, resolution=resolution, seed=seed)
    made, seconds = _timed(plan, model, *ends, seed=seed, **planning)
    return {**_flown(env, made, flights, seed), "seconds": seconds}


def _explore(
    env: Simulator, seed: int, *, rows: int, flights: int, target: str | None, **exploring: Unpack[_Exploring]
) -> Metrics:
    data: Transitions | Schema | None = None
    if isinstance(env, ModalEnv):
        data = Transitions(*env.sample_near_start(rows, seed), schema=schema_of(env)) if rows else schema_of(env)
    result, seconds = _timed(explore, env, data, _ends(env, seed, target)[1], seed=seed, **exploring)
    states = result.data.states[len(result.initial_data) :]
    cost = {"episodes": len(result.episodes), "steps": len(states), "seconds": seconds}
    if isinstance(env, ModalEnv):
        cost["off_mode_steps"] = int((~np.isin(env.mode(states), env.allowed)).sum())
    elif any(mode is not None for mode in env.modes):
        cost["off_mode_steps"] = env.off_mode_steps()
    return _flown(env, result.plan, flights, seed) | cost


@dataclass(frozen=True)
class Job:
    measure: Callable[..., Metrics]
    defaults: Mapping[str, Any]


_FITTING = {"rows": 4000, "modes": "auto", "resolution": None}
_FLYING = {"target": None, "horizon": 20, "feedback": False, "flights": 1000}
_EXPLORING = {"strategy": "adaptive", "criterion": "joint", "max_episodes": 30, "episode_steps": None}
_AS_NEEDED = {"horizon": None, "feedback": None}

JOBS = {
    "fit": Job(_fit, _FITTING),
    "plan": Job(_plan, {**_FITTING, "method": "inference", "delta": 0.05, "step_risk": None, **_FLYING}),
    "explore": Job(
        _explore,
        {"rows": 120, "resolution": None, **_EXPLORING, "max_noise": None, "delta": 0.2, "step_risk": 0.2}
        | _FLYING
        | _AS_NEEDED,
    ),
}
