"""Plans flown in the true simulators: `python benchmarks/planning.py [table_5_2] [problems] [hidden] [vehicles]`."""

import numpy as np
from common import data_folder, run_parts, table, timed
from worlds import hidden_patch, straight_controls, thesis_room, transitions

import staymode as sm
from staymode import envs

METHODS = {
    "IG, λ = 1": "geodesic",
    "IG, λ = 20": sm.Geodesic(metric_weight=20),
    "DRE, λ = 1": "energy",
    "DRE, λ = 20": sm.Energy(metric_weight=20),
    "MRCaI, Gaussian": sm.Inference(gaussian=True),
    "MRCaI, Dirac": "inference",
}
DEFAULTS = ("inference", "energy", "geodesic")


def _flown(env, plan):
    """The verdict, the share of true flights that stay, and their mean end's distance from the target."""
    flights = env.fly(plan.states[0], plan.controls)
    miss = np.linalg.norm((flights.mean_end - plan.target)[:2])
    return plan.reason or "certified", f"{flights.stay_rate:.1%}", f"{miss:.3f}"


def _warm(model, env, **options):
    sm.plan(model, env.start, env.target, **options)
    return timed(sm.plan, model, env.start, env.target, **options)


def table_5_2():
    def rows():
        for number in (1, 2):
            room, data = thesis_room(data_folder(), number)
            model = sm.fit(data)
            runs = [(name, model, method) for name, method in METHODS.items()]
            runs.append(("One GP, all data", sm.fit(data, modes=1), "inference"))
            runs.append(("One GP, calm data", sm.fit(data[room.mode(data.states) == 0], modes=1), "inference"))
            runs.append(
                (
                    "MRCaI, box observed",
                    sm.fit(thesis_room(data_folder(), number, box_removed=False)[1]),
                    "inference",
                )
            )
            for name, fitted, method in runs:
                plan, seconds = _warm(fitted, room, method=method)
                figures = (f"{value:,.2f}" for value in plan.indicators.values())
                yield number, name, *figures, *_flown(room, plan), f"{seconds:.2f}"

    header = "Room", "Method", "5.3", "5.6", "5.4", "5.5", "Verdict", "Flights that stay", "Miss", "Seconds"
    table("Table 5.2, with the unobserved box removed unless it says otherwise", header, rows())


def problems():
    results = {method: [] for method in DEFAULTS}
    for seed in range(100, 120):
        room = envs.random_room(seed)
        model = sm.fit(transitions(room, 3000, seed))
        for number in range(5):
            start, target = envs.random_problem(room, number)
            for method, found in results.items():
                plan, seconds = timed(sm.plan, model, start, target, method=method)
                found.append((plan.certified, room.fly(start, plan.controls, flights=500).stay_rate, seconds))

    def rows():
        for method, found in results.items():
            certified, stay, seconds = np.array(found).T
            stay = stay[certified > 0]
            yield (
                method,
                int(certified.sum()),
                f"{stay.mean():.2%}",
                f"{stay.min():.1%}",
                *np.quantile(seconds, [0.5, 0.95]),
            )

    header = (
        "Method",
        "Certified",
        "Their flights that stay",
        "Worst plan",
        "Median seconds",
        "95th percentile",
    )
    table("100 problems on 20 random rooms, 3,000 rows each, delta 0.05", header, rows())


def hidden():
    through = wrongly = detours = 0
    stay = []
    for seed in range(12):
        room, data = hidden_patch(seed)
        model = sm.fit(data, modes=2 if seed % 4 == 2 else "auto")
        way = room.target - room.start
        for aside in np.linspace(-0.6, 0.6, 7)[:, None] * np.array([-way[1], way[0]]) / np.linalg.norm(way):
            controls = straight_controls(room, room.start + aside, room.target + aside)
            wrongly += sm.certify(model, room.start + aside, controls, delta=0.2).certified
            through += 1
        plan = sm.plan(model, room.start, room.target)
        detours += plan.certified
        stay.append(room.fly(room.start, plan.controls).stay_rate)
    header = (
        "Paths through it certified at delta 0.2",
        "Detours certified at 0.05",
        "Worst detour's flights that stay",
    )
    table(
        "A 1.4 m patch in a 2 m hole in the data",
        header,
        [(f"{wrongly} of {through}", f"{detours} of 12", f"{min(stay):.1%}")],
    )


def vehicles():
    systems = {
        "Quadcopter": (envs.Quadcopter(), 4000),
        "Car": (envs.Car(), 4000),
        "Three-mode room": (envs.three_mode_room(), 4000),
        "12 states, 4 controls": (envs.LinearSystem(12, 4), 20_000),
    }

    def rows():
        for name, (env, count) in systems.items():
            model, fitting = timed(sm.fit, transitions(env, count))
            for method in DEFAULTS:
                plan, seconds = _warm(model, env, method=method, desired=env.allowed)
                yield name, model.modes, fitting, method, *_flown(env, plan), f"{seconds:.2f}"

    header = "System", "Modes", "First fit, s", "Method", "Verdict", "Flights that stay", "Miss", "Plan, s"
    table("Other systems, with the same defaults", header, rows())


if __name__ == "__main__":
    run_parts(table_5_2, problems, hidden, vehicles)
