"""Promised against observed, over 200 problems with sparse data and narrow gaps among them.

`python benchmarks/calibration.py [PICTURE]`
"""

import sys

import numpy as np
from common import table
from matplotlib.figure import Figure
from worlds import transitions

import staymode as sm
from staymode import envs

DELTAS = (0.01, 0.05, 0.2)
ROWS = (500, 800, 1200, 2000, 3000)


def gap_room(seed):
    """A wall of gusts across the room, with one gap from 0.2 to 0.8 m wide."""
    rng = np.random.default_rng(seed)
    left, width, half = rng.uniform(-1.5, 1), rng.uniform(0.2, 0.8), rng.uniform(0.35, 0.7)
    wall = [envs.box(-4, left, -half, half), envs.box(left + width, 4, -half, half)]
    airs = [
        envs.Air(rng.uniform(-0.3, 0.3, 2), rng.uniform(0.008, 0.02, 2) ** 2),
        envs.Air((1, -1), (0.1, 0.1), wall),
    ]
    return envs.Room(airs, (0, 0), (0, 0))


def flights():
    """(delta, certified, promised risk, observed risk) for every plan."""
    for seed in range(200, 240):
        rng, narrow = np.random.default_rng(seed), seed % 2
        room = gap_room(seed) if narrow else envs.random_room(seed)
        model = sm.fit(transitions(room, ROWS[seed // 2 % len(ROWS)], seed))
        for number in range(5):
            across = np.column_stack([rng.uniform(-2.3, 2.3, 2), rng.uniform(1.4, 2.4, 2) * [-1, 1]])
            start, target = across if narrow else envs.random_problem(room, number, clearance=0.15)
            for delta in DELTAS:
                plan = sm.plan(model, start, target, delta=delta, desired=0)
                left = 1 - room.fly(start, plan.controls).stay_rate
                yield delta, plan.certified, 1 - plan.certificate.probability, left


def main(picture="calibration.png"):
    results = np.array(list(flights()))
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    rows = []
    for axes, delta in zip(figure.subplots(1, 3, sharey=True), DELTAS):
        _, certified, promised, observed = results[results[:, 0] == delta].T
        left = observed[certified > 0]
        rows.append((delta, len(left), f"{left.mean():.2%}", int((left > delta).sum()), f"{left.max():.1%}"))
        for shown, label, colour in (
            (certified > 0, "certified", "tab:blue"),
            (certified == 0, "not certified", "0.6"),
        ):
            axes.scatter(promised[shown], observed[shown], s=14, alpha=0.6, color=colour, label=label, linewidths=0)
        axes.plot([0, 1], [0, 1], "k--", linewidth=0.8, label="as promised")
        axes.axhline(delta, color="tab:red", linewidth=0.8, label="delta")
        for scale in (axes.set_xscale, axes.set_yscale):
            scale("symlog", linthresh=1e-3, linscale=0.5)
        axes.set(title=f"delta = {delta}", xlabel="promised risk", xlim=(-2e-4, 1.3), ylim=(-2e-4, 1.3))
    figure.axes[0].set_ylabel("share of 1,000 true flights that leave")
    figure.axes[0].legend(loc="upper left", fontsize=8)
    figure.savefig(picture, dpi=110)
    table(
        "200 problems",
        ("Delta", "Certified", "Their flights that leave", "Plans over delta", "Worst plan"),
        rows,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
