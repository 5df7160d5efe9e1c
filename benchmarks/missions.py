"""Whole missions on the proving ground, each judged on true flights.

python benchmarks/missions.py [missions] [slalom] [manoeuvres] [alarms] [flags] [policies] [--first-seed N]
"""

import argparse
import tempfile
import time
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
from common import table
from ground import manoeuvre_cases, points
from ground.mission_cases import fly, lagging_vehicle, maze, random_mission, try_mission
from ground.trial import breaks_promise
from ground.vehicles import CALM, IN_JET, Fleet, Vehicle

import staymode as sm

DRONE = Vehicle(lag=0.3, delay=0.25, tracker_noise=0.005)


def _outcome(vehicle, mission, seed):
    about = seed, "wheeled" if vehicle.wheeled else f"{vehicle.dimensions}-D", len(mission.avoid)
    try:
        plan, safe, miss, kept = try_mission(vehicle, mission, sm.fit(vehicle.log(seed)), seed)
    except sm.InputError as error:
        return *about, str(error), "", "", ""
    return *about, plan.reason or "certified", f"{safe:.1%}", f"{miss:.3f}", bool(kept)


_OUTCOME = "Seed", "Vehicle", "Obstacles", "Verdict", "Safe flights", "Worst miss, m", "As promised"


def missions(seeds):
    vehicles = {seed: lagging_vehicle(seed) for seed in seeds}
    table("Missions", _OUTCOME, (_outcome(own, random_mission(own, seed), seed) for seed, own in vehicles.items()))


def slalom(seeds):
    with tempfile.TemporaryDirectory() as folder:
        table("A maze from a ROS map", _OUTCOME, [_outcome(DRONE, maze(Path(folder)), seeds[0])])


def manoeuvres(seeds):
    tried = (
        (case.__name__, seed, *case(seed)) for case in manoeuvre_cases.CASES for seed in seeds[: 1 + len(seeds) // 10]
    )
    rows = (
        (name, seed, len(plan.controls), plan.reason or "certified", bool(flies)) for name, seed, plan, flies in tried
    )
    table("Manoeuvres", ("Case", "Seed", "Steps", "Verdict", "Flies"), rows)


def _alarm_delays(vehicle, model, plan, flights, seed):
    """For each flight, the steps from meeting half the jet's strength to the alarm; and whether it sounded at all."""
    fleet, controller = (
        Fleet(vehicle, np.tile(plan.states[0], (flights, 1)), np.random.default_rng(seed)),
        plan.controller(),
    )
    states, controls, met = [fleet.measure()], [], []
    for _ in plan.controls:
        controls.append(controller.act(states[-1]).control)
        states.append(fleet.advance(controls[-1], plan.schema.dt))
        met.append(fleet.strongest >= IN_JET)
    rows = (np.concatenate(np.swapaxes(own, 0, 1)) for own in (states[:-1], controls, states[1:]))
    sounding = sm.Alarm(model).scan(sm.Transitions(*rows, schema=model.schema)).reshape(flights, -1)
    return np.where(sounding.any(axis=1), sounding.argmax(axis=1), np.inf) - np.argmax(met, axis=0), sounding.any(
        axis=1
    )


def _arrives(vehicle, mpc, seed):
    fleet, goal = Fleet(vehicle, mpc.plan.states[:1], np.random.default_rng(seed)), mpc.plan.target[:2]
    mpc.reset()
    measured = fleet.measure()
    for _ in range(10 * mpc.steps):
        measured = fleet.advance(mpc.act(measured[0]).control, mpc.plan.schema.dt)
        if np.linalg.norm(fleet.position[0, :2] - goal) < 0.15:
            return True
    return False


def _alarm_row(seed):
    """The log shows the jet along the far wall, and then it blows across the route."""
    windy = lagging_vehicle(seed)
    calm = replace(windy, jet=replace(windy.jet, bearing=windy.jet.bearing + np.pi / 2, offset=2.4))
    model = sm.fit(calm.log(seed))
    plan = sm.plan(model, *windy.task(), feedback=True)
    soon, false = (_alarm_delays(windy, model, plan, 400, seed)[0] <= 3), _alarm_delays(calm, model, plan, 400, seed)[1]
    mpc = sm.MPC(model, plan)
    arrived = sum(_arrives(windy, mpc, flight) for flight in range(3))
    return seed, "wheeled" if windy.wheeled else "drone", f"{soon.mean():.1%}", f"{false.mean():.2%}", f"{arrived} of 3"


def alarms(seeds):
    header = "Seed", "Vehicle", "Within 3 steps", "Calm flights that sound", "MPC arrives"
    table("A jet that has moved", header, map(_alarm_row, seeds[: 1 + len(seeds) // 5]))


def _flag_row(seed):
    """A disc of calm ground across the way, in which a flag is raised at every step or at one in three."""
    rng, world = np.random.default_rng(seed), points.World()
    log, inside, share = (
        world.log(seed),
        points.disc(rng.uniform(0.4, 1.2), rng.normal(0, 0.2, 2)),
        1 / (1 + seed % 2 * 2),
    )
    flags = inside(log.states) & (rng.random(len(log)) < share)
    model = sm.fit(sm.Transitions(log.states, log.controls, log.next_states, unsafe=flags))
    plan, across = sm.plan(model, points.START, points.TARGET), sm.certify(model, points.START, points.straight())
    outside = points.World(inside, strikes=0).fly(plan)[0]
    return seed, f"{share:.0%}", across.reason or "certified", plan.reason or "certified", f"{outside:.1%}"


def flags(seeds):
    header = "Seed", "Steps flagged", "Straight across", "Plan", "Flights that keep out"
    table("Flags on calm ground", header, map(_flag_row, seeds[: 1 + len(seeds) // 5]))


def _exported(result, start):
    """The greatest difference from the library's controls, and the µs that a step takes."""
    with tempfile.TemporaryDirectory() as folder:
        sm.export(result, Path(folder) / "controller.onnx")
        session = onnxruntime.InferenceSession(Path(folder) / "controller.onnx")
    controller, worst = result.controller(), 0.0
    feed = {"memory": np.zeros((1, controller.law.memory_size))}
    for feed["state"] in np.random.default_rng(0).normal(start, 0.3, (200, 1, len(start))):
        control, feed["memory"] = session.run(None, feed)
        worst = max(worst, np.abs(control - controller.act(feed["state"]).control).max())
    return f"{worst:.0e}, {1e3 * min(timeit.repeat(lambda: session.run(None, feed), number=1000, repeat=5)):.0f}"


def _policy_row(seed, vehicle=DRONE, experts=None, count=50, flights=100):
    data = vehicle.log(seed)
    model, (start, target), began = sm.fit(data, experts=experts), vehicle.task(), time.perf_counter()
    policy = sm.learn_policy(model, target)
    seconds = time.perf_counter() - began
    starts = np.random.default_rng(seed).choice(data.states[vehicle.strength(data.states) < CALM], count)
    good = starts[policy.certified(starts)]
    path, _, safe = fly(
        vehicle, policy.controller(), good.repeat(flights, axis=0), policy.horizon, vehicle.dt, seed=seed
    )
    broken = sum(breaks_promise(own.mean(), flights, policy.delta) for own in safe.reshape(-1, flights))
    miss = np.linalg.norm(path[-1].reshape(-1, flights, 2).mean(axis=1) - policy.target[:2], axis=1).max()
    exports = (_exported(own, start) for own in (policy, sm.plan(model, start, target, feedback=True, rate_limits=0.3)))
    kind = ("wheeled" if vehicle.wheeled else "drone") + ", neural experts" * bool(experts)
    return seed, kind, f"{seconds:.1f}", f"{len(good)} of {count}", broken, f"{miss:.3f}", *exports


def policies(seeds):
    header = (
        "Seed",
        "Vehicle",
        "Seconds",
        "Certified starts",
        "False",
        "Worst miss, m",
        "Policy in ONNX: error, µs",
        "Plan in ONNX",
    )
    drones = [(seed, DRONE) for seed in seeds[: 1 + len(seeds) // 25]]
    others = (seeds[0], DRONE, "neural"), (seeds[0], replace(DRONE, wheeled=True))
    table("Policies", header, (_policy_row(*given) for given in (*drones, *others)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (missions, slalom, manoeuvres, alarms, flags, policies)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[[], *parts], metavar="PART")
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--count", type=int, default=50, help="missions; the other parts get fewer seeds")
    args = parser.parse_args()
    sm.enable_cache()
    for name in args.parts or parts:
        parts[name](range(args.first_seed, args.first_seed + args.count))
