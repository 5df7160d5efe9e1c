"""A TOML file, checked and expanded into runs before any of them starts."""

import math
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from staymode import limits
from staymode.certificate import checked_delta
from staymode.data import as_count, as_probability
from staymode.errors import InputError, require_choice
from staymode.exploration import CRITERIA, STRATEGIES
from staymode.planning import METHODS
from staymode.study.jobs import JOBS, Run, parsed_target, simulator

Spec = str | os.PathLike[str] | Mapping[str, Any]
Check = Callable[[str, Any], Any]

MOST_RUNS = 100_000
_SHARED = ("env", "seeds")


def read_spec(spec: Spec) -> list[Run]:
    """Every run that a file, or a mapping of the same shape, asks for. Repeats are left in."""
    tables = spec if isinstance(spec, Mapping) else _load(Path(spec))
    _require_known(tables, [*_SHARED, *JOBS], "the top of the study")
    shared = {name: tables[name] for name in _SHARED if name in tables}
    runs: list[Run] = []
    for job in (name for name in tables if name in JOBS):
        for table in _listed(job, tables[job]):
            if not isinstance(table, Mapping):
                raise InputError(f"{job} must be a table, written [{job}] or [[{job}]].")
            runs += _grid(job, {**shared, **table}, len(runs))
    if not runs:
        raise InputError(f"The study has no job; add one of {', '.join(f'[{job}]' for job in JOBS)}.")
    return runs


def _load(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _grid(job: str, table: dict[str, Any], so_far: int) -> list[Run]:
    defaults = JOBS[job].defaults
    _require_known(table, [*_SHARED, *defaults], f"[{job}]")
    if "env" not in table:
        raise InputError(f'[{job}] needs an env, such as env = "room1".')
    seeds = table.pop("seeds", 1)
    if not isinstance(seeds, list):
        seeds = list(range(as_count(f"seeds in [{job}]", seeds, MOST_RUNS)))
    axes = {name: [value] for name, value in defaults.items()}
    for name, given in {**table, "seeds": seeds}.items():
        axes[name] = [_CHECKS[name](f"{name} in [{job}]", value) for value in _listed(name, given)]
    limits.require_within("runs in the study", so_far + math.prod(map(len, axes.values())), MOST_RUNS)
    envs, seeds = axes.pop("env"), axes.pop("seeds")
    grid = product(envs, product(*axes.values()), seeds)
    return [Run(job, env, seed, dict(zip(axes, values))) for env, values, seed in grid]


def _listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, list) and not given:
        raise InputError(f"{name} is an empty list, which leaves nothing to run.")
    return given if isinstance(given, list) else [given]


def _require_known(names: Iterable[str], known: list[str], place: str) -> None:
    for name in names:
        if name not in known:
            near = get_close_matches(str(name), known, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(known)}."
            raise InputError(f"There is no key {name!r} for {place}; {hint}")


def _choice(allowed: Iterable[Any]) -> Check:
    def check(name: str, value: Any) -> Any:
        require_choice(name, value, allowed)
        return next(option for option in allowed if option == value)

    return check


def _or_none(check: Check) -> Check:
    """TOML has no null."""
    return lambda name, value: None if value in ("none", None) else check(name, value)


def _positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e300:
        raise InputError(f"{name} must be a positive number, but it is {value!r}.")
    return float(value)


def _target(name: str, value: Any) -> str:
    try:
        parsed_target(value)
    except (AttributeError, ValueError):
        raise InputError(
            f'{name} must be text such as "1,0,_", with _ for a free state, but it is {value!r}.'
        ) from None
    return str(value)


def _env(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a simulator's name, but it is {value!r}.")
    simulator(value).close()
    return value


_CHECKS: dict[str, Check] = {
    "env": _env,
    "seeds": partial(as_count, limit=2**63, least=0),
    "target": _or_none(_target),
    "rows": partial(as_count, limit=limits.ROWS, least=0),
    "modes": _choice(["auto", *range(1, limits.MODES + 1)]),
    "resolution": _or_none(_positive),
    "method": _choice(METHODS),
    "delta": lambda name, value: checked_delta(as_probability(name, value)),
    "step_risk": _or_none(as_probability),
    "horizon": _or_none(partial(as_count, limit=limits.HORIZON)),
    "feedback": _or_none(_choice([False, True])),
    "flights": partial(as_count, limit=100_000),
    "strategy": _choice(STRATEGIES),
    "criterion": _choice(CRITERIA),
    "max_episodes": partial(as_count, limit=10_000, least=0),
    "episode_steps": _or_none(partial(as_count, limit=limits.HORIZON)),
    "max_noise": _or_none(_positive),
}
