"""Exploring, with the simulator counting: `python benchmarks/exploration.py [PART...]`.

The parts are rooms, drones, stock, costly, strategies and speed. Every run has a step risk of 0.2 and delta 0.2.
Finished runs are kept in `build/exploration`, so remove that folder after changing the code.
"""

import json
import time
from pathlib import Path

import exploration_worlds as worlds
import jax
import numpy as np
from common import run_parts, table

import staymode as sm

# The explorer was tuned on seeds under 2000, and the worlds that they give.
FIRST_SEED, SEEDS = 4000, 20
FOLDER = Path("build/exploration")
HEADER = ("Certified", "Episodes", "Steps", "Off-mode steps", "CPU seconds", "Flights that stay: mean, worst", "Broken")


def _measured(world, seed, options):
    case = world(seed)
    env, began = worlds.Counted(case.env), time.process_time()
    result = sm.explore(env, case.initial_data, case.target, seed=seed, **options)
    run = {"status": result.status, "episodes": len(result.episodes), "steps": env.steps, "off_mode": env.off_mode}
    run["seconds"] = time.process_time() - began
    if result.certified:
        run["stay_rate"], end = case.stay_rate(result.plan, seed)
        run["miss"] = float(np.nanmax(np.abs(result.plan.target[: len(end)] - end)))
    return run


def _runs(world, seeds=SEEDS, **options):
    FOLDER.mkdir(parents=True, exist_ok=True)
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        path = FOLDER / "-".join(map(str, [world.__name__, *options.values(), f"{seed}.json"]))
        if not path.exists():
            path.write_text(json.dumps(_measured(world, seed, options)))
        yield json.loads(path.read_text())


def _spread(values):
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return f"{middle:.3g} ({low:.3g} to {high:.3g})"


def _row(world, seeds=SEEDS, **options):
    """A promise is broken if under 80% of a certified plan's true flights stay."""
    runs = list(_runs(world, seeds, **options))
    stay = np.array([run["stay_rate"] for run in runs if "stay_rate" in run])
    return (
        f"{len(stay)} of {seeds}",
        *(_spread([run[name] for run in runs]) for name in ("episodes", "steps", "off_mode", "seconds")),
        f"{stay.mean():.1%}, {stay.min():.1%}" if len(stay) else "",
        int((stay < 0.8).sum()),
    )


def _worlds(title, chosen, **options):
    rows = ((world.__name__, *_row(world, **options)) for world in chosen)
    table(f"{title}: medians and quartiles", ("World", *HEADER), rows)


def rooms():
    _worlds("Rooms, from 120 transitions", (worlds.room1, worlds.room2, worlds.drag_room))


def drones():
    _worlds("Position-only drones, from no data", (worlds.drone,))


def stock():
    chosen = worlds.unicycle, worlds.pendulum, worlds.mountain_car, worlds.reacher
    _worlds("Each with a patch, from no data, in 15 episodes", chosen, max_episodes=15)


def costly():
    variants = {"default": {}, "greedy, unconstrained": {"criterion": "none", "step_risk": None}}
    rows = ((name, *_row(worlds.marsh, **options)) for name, options in variants.items())
    table("A marsh on the straight way", ("Explorer", *HEADER), rows)


def strategies():
    variants = [("adaptive", name) for name in ("joint", "bald", "none")] + [("modeopt", "joint")]
    rows = ((*pair, *_row(worlds.room1, 3, strategy=pair[0], criterion=pair[1])) for pair in variants)
    table("Room 1", ("Strategy", "Criterion", *HEADER), rows)


def _step_times(case, seed, compiles):
    """The wall time of `ask` and `tell` at each step of a first episode, and the compilations within it."""
    env, times = case.env, []
    state, spaces = env.reset(seed=seed)[0], (env.observation_space, env.action_space)
    limits = {name: (space.low, space.high) for name, space in zip(("state_limits", "control_limits"), spaces)}
    explorer, before = sm.Explorer(case.initial_data, state, case.target, seed=seed, **limits), sum(compiles)
    while not explorer.episode_over and len(times) < 200:
        began = time.perf_counter()
        control = explorer.ask(state)
        asking, after = time.perf_counter() - began, np.array(env.step(control)[0])
        began = time.perf_counter()
        explorer.tell(state, control, after)
        state = after
        # The first steps of a run without data choose nothing, and would flatter the median.
        times += [asking + time.perf_counter() - began] * (explorer.episode_bound is not None)
    return 1e3 * np.array(times), sum(compiles) - before


def speed():
    compiles = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compiles.append("compile" in event))

    def row(world):
        times, counts = zip(*(_step_times(world(seed), seed, compiles) for seed in range(FIRST_SEED, FIRST_SEED + 3)))
        return world.__name__, *np.quantile(np.concatenate(times), [0.5, 0.99]), sum(counts)

    chosen = worlds.room1, worlds.drone, worlds.unicycle, worlds.pendulum, worlds.mountain_car, worlds.reacher
    table("`ask` and `tell` together", ("World", "Median ms", "99th percentile", "Compilations"), map(row, chosen))


if __name__ == "__main__":
    sm.enable_cache()
    run_parts(rooms, drones, stock, costly, strategies, speed)
