"""One run: what each job does in a true simulator, and what it measures."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from staymode.cache import enable_cache
from staymode.catalogue import make_env, schema_of
from staymode.data import Transitions
from staymode.envs import ModalEnv
from staymode.errors import InputError
from staymode.exploration.environment import explore
from staymode.model import Model, fit
from staymode.planning import Plan, plan

Metrics = dict[str, float]
_HELD_OUT_ROWS = 2000

# What each figure can be, which bounds its interval.
METRICS = {
    "certified": (0, 1),
    "promised": (0, 1),
    "stay_rate": (0, 1),
    "miss": (0, np.inf),
    "episodes": (0, np.inf),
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


def simulator(name: str, **options: Any) -> ModalEnv:
    env = make_env(name, **options).unwrapped
    if not isinstance(env, ModalEnv):
        raise InputError(f"A study needs the true modes, so {name} must be a staymode.envs.ModalEnv.")
    return env


def perform(run: Run) -> Metrics:
    """What a worker does."""
    _enable_cache_once()
    with closing(simulator(run.env, exploring=run.job == "explore", layout=run.seed)) as env:
        return JOBS[run.job].measure(env, run.seed, **run.settings)


_enable_cache_once = cache(enable_cache)


def _other_seed(seed: int) -> int:
    """For tests and flights, whose noise must not be that of any run's training data."""
    return int(np.random.default_rng([seed, 1]).integers(2**62))


def _timed(function: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(*args, **options), time.perf_counter() - began


def _fitted(env: ModalEnv, seed: int, rows: int, **options: Any) -> tuple[Model, float]:
    return _timed(fit, Transitions(*env.sample(rows, seed), schema=schema_of(env)), seed=seed, **options)


def _flown(env: ModalEnv, made: Plan, flights: int, seed: int) -> Metrics:
    flown = env.fly(env.start, made.control, steps=len(made.controls), flights=flights, seed=_other_seed(seed))
    misses = np.nan_to_num(made.schema.difference(flown.states[:, -1], env.target))
    return {
        "certified": int(made.certified),
        "promised": float(made.certificate.lower_bound),
        "stay_rate": flown.stay_rate,
        "miss": float(np.linalg.norm(misses.mean(axis=0))),
    }


def _fit(env: ModalEnv, seed: int, **settings: Any) -> Metrics:
    model, seconds = _fitted(env, seed, **settings)
    held_out = Transitions(*env.sample(_HELD_OUT_ROWS, _other_seed(seed)), schema=model.schema)
    return {
        "nlpp": float(-model.log_density(held_out).mean()),
        "modes_found": model.modes,
        "seconds": seconds,
    }


def _plan(env: ModalEnv, seed: int, flights: int, **settings: Any) -> Metrics:
    model, _ = _fitted(env, seed, **{name: settings.pop(name) for name in _FITTING})
    made, seconds = _timed(plan, model, env.start, env.target, seed=seed, **settings)
    return {**_flown(env, made, flights, seed), "seconds": seconds}


def _explore(env: ModalEnv, seed: int, rows: int, flights: int, **settings: Any) -> Metrics:
    data = Transitions(*env.sample_near_start(rows, seed), schema=schema_of(env))
    result, seconds = _timed(explore, env, data, env.target, seed=seed, **settings)
    off_mode = ~np.isin(env.mode(result.data.states[rows:]), env.allowed)
    cost = {"episodes": len(result.episodes), "off_mode_steps": int(off_mode.sum()), "seconds": seconds}
    return _flown(env, result.plan, flights, seed) | cost


@dataclass(frozen=True)
class Job:
    measure: Callable[..., Metrics]
    defaults: Mapping[str, Any]


_FITTING = {"rows": 4000, "modes": "auto", "resolution": None}
_FLYING = {"horizon": 20, "feedback": False, "flights": 1000}
_EXPLORING = {"strategy": "adaptive", "criterion": "joint", "max_episodes": 30, "episode_steps": 15}

JOBS = {
    "fit": Job(_fit, _FITTING),
    "plan": Job(_plan, {**_FITTING, "method": "inference", "delta": 0.05, "step_risk": None, **_FLYING}),
    "explore": Job(
        _explore,
        {"rows": 120, "resolution": None, **_EXPLORING, "max_noise": None, "delta": 0.2, "step_risk": 0.2} | _FLYING,
    ),
}
