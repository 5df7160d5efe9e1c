"""Seeded systems with a known truth, each taken from its log to a fit, a plan and true flights.

    python benchmarks/proving_ground.py [vehicles] [cases] [promises] [--first-seed 4000] [--count 100] [--only NAME]

Seeds under 2,000 are for tuning. Figures are reported from the others.
"""

import argparse

import numpy as np
from common import table
from ground import certificate_cases, mode_cases, refusal_cases, vehicle_cases
from ground.promises import DELTAS, try_problems
from ground.trial import try_vehicle
from ground.vehicles import random_vehicle
from tqdm import tqdm

import staymode as sm


def family(vehicle):
    if vehicle.jet is None:
        return "No jet"
    return "Wheeled robots" if vehicle.wheeled else f"Drones in {vehicle.dimensions}-D"


def summarised(name, outcomes):
    certified = [outcome for outcome in outcomes if outcome.certified]
    misses = [outcome.miss for outcome in certified] or [np.nan]
    return (
        name,
        len(outcomes),
        sum(outcome.modes == 1 if name == "No jet" else outcome.mapped for outcome in outcomes),
        len(certified),
        sum(outcome.false_certificate for outcome in outcomes),
        f"{min((outcome.stayed for outcome in certified), default=np.nan):.1%}",
        f"{np.median(misses):.3f}, {np.max(misses):.3f}",
    )


def vehicles(args):
    seeds = range(args.first_seed, args.first_seed + args.count * 13 // 10)
    fleet = {seed: random_vehicle(seed, jet=seed < args.first_seed + args.count) for seed in seeds}
    tried = [(vehicle, try_vehicle(vehicle, seed)) for seed, vehicle in tqdm(fleet.items(), disable=None)]
    groups = {"All with a jet": [outcome for vehicle, outcome in tried if vehicle.jet]}
    groups["Logged at 20 to 100 Hz"] = [outcome for vehicle, outcome in tried if vehicle.jet and vehicle.dt < 0.1]
    for vehicle, outcome in sorted(tried, key=lambda pair: family(pair[0])):
        groups.setdefault(family(vehicle), []).append(outcome)
    header = (
        "Family",
        "Vehicles",
        "Modes right",
        "Certified",
        "False certificates",
        "Fewest that stay",
        "Miss, m: median, worst",
    )
    table(f"Seeds {seeds[0]} to {seeds[-1]}", header, (summarised(*group) for group in groups.items()))


def cases(args):
    seeds = range(args.first_seed, args.first_seed + max(1, args.count // 10))
    every = *mode_cases.CASES, *vehicle_cases.CASES, *certificate_cases.CASES, *refusal_cases.CASES
    chosen = [case for case in every if not args.only or case.__name__ in args.only]
    rows = ((case.__name__, f"{sum(map(case, seeds))} of {len(seeds)}") for case in chosen)
    table(f"Seeds {seeds[0]} to {seeds[-1]}", ("Case", "Right"), rows)


def promises(args):
    seeds = range(args.first_seed, args.first_seed + args.count // 2)
    results = [result for seed in tqdm(seeds, disable=None) for result in try_problems(seed)]
    groups = {"All": results} | {f"Delta {delta}": [r for r in results if r.delta == delta] for delta in DELTAS}
    groups |= {name: [r for r in results if r.family == name] for name in sorted({r.family for r in results})}

    def rows():
        for name, own in groups.items():
            certified, roomy = [r for r in own if r.certified], [r.certified for r in own if r.roomy]
            broken, astray = sum(r.broken for r in certified), sum(r.tolerances > 2 for r in certified)
            yield name, len(own), len(certified), broken, astray, f"{sum(roomy)} of {len(roomy)}"

    header = (
        "Problems",
        "Count",
        "Certified",
        "Fly worse than promised",
        "End over two tolerances away",
        "Roomy ones certified",
    )
    table(f"Seeds {seeds[0]} to {seeds[-1]}", header, rows())


def main():
    parts = {part.__name__: part for part in (vehicles, cases, promises)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{' or '.join(parts)}; by default all")
    parser.add_argument("--first-seed", type=int, default=4000)
    parser.add_argument(
        "--count",
        type=int,
        default=100,
        help="of vehicles with a jet; the other parts scale with it",
    )
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the cases to run")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}")
    sm.enable_cache()
    for name in args.parts or parts:
        parts[name](args)


if __name__ == "__main__":
    main()
