"""Exploring, with the simulator counting: `python benchmarks/exploration.py [rooms] [strategies] [bounded]`.

Every run has 120 first transitions, episodes of 15 steps, a step risk of 0.2 and delta 0.2. Finished runs are
kept in `build/exploration`, so remove that folder after changing the code.
"""

import jax
import numpy as np
from common import peak_megabytes, run_parts, table

import staymode as sm
from staymode import envs

# The explorer was tuned on lower seeds, and the random rooms that they give.
FIRST_SEED = 2000
HEADER = (
    "Certified",
    "Episodes",
    "Off-mode steps",
    "Seconds",
    "Seconds an episode",
    "Flights that stay: mean, worst",
)


def _spread(values):
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return f"{middle:.3g} ({low:.3g} to {high:.3g})"


def _row(env, seeds, **settings):
    spec = {"env": env, "seeds": list(range(FIRST_SEED, FIRST_SEED + seeds)), "explore": settings}
    runs = sm.run_study(spec, "build/exploration", workers=2).runs
    column = {
        name: np.array([run[name] for run in runs], dtype=float)
        for name in ("certified", "episodes", "off_mode_steps", "seconds", "stay_rate")
    }
    stay = column["stay_rate"][column["certified"] > 0]
    return (
        f"{len(stay)} of {seeds}",
        *(_spread(column[name]) for name in ("episodes", "off_mode_steps", "seconds")),
        np.median(column["seconds"] / column["episodes"]),
        f"{stay.mean():.1%}, {stay.min():.1%}" if len(stay) else "",
    )


def rooms():
    worlds = {"room1": 20, "room2": 20, "randomroom": 20, "threemoderoom": 5}
    rows = ((env, *_row(env, seeds)) for env, seeds in worlds.items())
    table("The default strategy: medians and quartiles, two runs at a time", ("Room", *HEADER), rows)


def strategies():
    variants = {
        "adaptive, joint entropy": (20, {}),
        "ModeOpt, joint entropy": (20, {"strategy": "modeopt"}),
        "ModeOpt, factorised entropy": (5, {"strategy": "modeopt", "criterion": "factorised"}),
        "ModeOpt, indicator's entropy": (5, {"strategy": "modeopt", "criterion": "indicator"}),
        "ModeOpt, BALD": (5, {"strategy": "modeopt", "criterion": "bald"}),
        "greedy, constrained": (5, {"strategy": "modeopt", "criterion": "none"}),
        "greedy, unconstrained": (5, {"strategy": "modeopt", "criterion": "none", "step_risk": "none"}),
    }
    rows = ((name, *_row("room1", seeds, **settings)) for name, (seeds, settings) in variants.items())
    table("Strategies in Room 1: medians and quartiles, two runs at a time", ("Strategy", *HEADER), rows)


def bounded():
    """A delta so small that exploring goes on for all 30 episodes."""
    room, compiles, marks = envs.room2(), [], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiles.append("backend_compile" in event)
    )

    def mark(_):
        marks.append((len(marks) + 1, sum(compiles), peak_megabytes()))

    sm.explore(room, sm.Transitions(*room.sample_near_start()), room.target, delta=1e-4, on_episode=mark)
    table("Room 2 for 30 episodes", ("Episode", "Compilations so far", "Peak MB"), [marks[0], *marks[4::5]])


if __name__ == "__main__":
    run_parts(rooms, strategies, bounded)
