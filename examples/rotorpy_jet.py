"""Let RotorPy's Crazyflie explore a room with a fan's jet in it, and fly the plan that it certifies round the jet.

    pip install ".[rotorpy]"
    python examples/rotorpy_jet.py [--seed 0] [--flights 100] [--survey | --log flights.csv] [--out .]

staymode sees only the commands and the measured position, with 1 cm of tracker noise. It works out the drone's
momentum for itself. The simulator, not the model, says whether a flight met the jet. In place of exploring, `--survey`
logs flights all over the room, jet and all, and `--log` reads such flights from a table.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from rotorpy.vehicles.crazyflie_params import quad_params
from rotorpy.vehicles.multirotor import Multirotor
from scipy.special import expit

import staymode as sm

START, TARGET = np.array([1.5, -2.0]), np.array([1.5, 2.0])
STEP, TICKS = 0.25, 25
TRACKER_NOISE = 0.01
SCHEMA = sm.Schema(("x", "y"), ("ux", "uy"), dt=STEP)


def jet_strength(position):
    """A fan on the east wall blows along y = 0, and fades out just past the middle of the room."""
    return np.exp(-(position[1] ** 2) / 0.5) * expit((position[0] + 0.5) / 0.4)


class Crazyflie:
    """Velocity commands at 4 Hz in a 6 m room, with the height held. `strongest` is the most of the jet it has met."""

    def __init__(self, start, rng):
        integrator = {"method": "RK23", "first_step": STEP / TICKS}
        self.drone = Multirotor(quad_params, control_abstraction="cmd_vel", integrator_kwargs=integrator)
        self.body = {**self.drone.initial_state, "x": np.append(start, 0.0)}
        self.rng, self.strongest = rng, 0.0

    def measure(self):
        return self.rng.normal(self.body["x"][:2], TRACKER_NOISE)

    def step(self, velocity):
        draught, jet = self.rng.normal(0, (0.3, 0.3, 0)), self.rng.normal((-8, 0, 0), (2.5, 2.5, 0))
        for _ in range(TICKS):
            strength = jet_strength(self.body["x"])
            self.body["wind"], self.strongest = draught + strength * jet, max(self.strongest, strength)
            command = {"cmd_v": np.append(velocity, -2 * self.body["x"][2])}
            self.body = self.drone.step(self.body, command, STEP / TICKS)
        return self.measure()


def log_flights(rng, flights=15, steps=200):
    """Fly from one random waypoint to the next."""
    rows = []
    for _ in range(flights):
        drone, waypoint = Crazyflie(rng.uniform(-2.8, 2.8, 2), rng), rng.uniform(-2.8, 2.8, 2)
        position = drone.measure()
        for _ in range(steps):
            if np.linalg.norm(waypoint - position) < 0.3:
                waypoint = rng.uniform(-2.8, 2.8, 2)
            command = np.clip(2 * (waypoint - position), -1, 1)
            rows.append((position, command, position := drone.step(command)))
    return sm.Transitions(*map(np.array, zip(*rows)), schema=SCHEMA)


def explore(rng, seed):
    """From no data at all. Each episode begins with the drone at rest at the start."""
    explorer = sm.Explorer(SCHEMA, START, TARGET, state_limits=(-3, 3), control_limits=(-1, 1), seed=seed)
    in_jet = []
    while not explorer.done:
        drone = Crazyflie(START, rng)
        position = drone.measure()
        while not explorer.episode_over:
            command, drone.strongest = explorer.ask(position), 0.0
            explorer.tell(position, command, position := drone.step(command))
            in_jet.append(drone.strongest >= 0.5)
        print(explorer.finish_episode())
    result = explorer.result()
    print(f"{result.verdict} Exploring took {len(in_jet)} steps, {sum(in_jet)} of them in the jet.")
    return result.model, result.plan


def fly(plan, rng):
    """Whether one flight never met half the jet's strength, and where it truly ended."""
    drone, controller = Crazyflie(START, rng), plan.controller()
    position = drone.measure()
    for _ in plan.controls:
        position = drone.step(controller.act(position).control)
    return drone.strongest < 0.5, drone.body["x"][:2]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--flights", type=int, default=100, help="how many times to fly the plan")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--survey", action="store_true", help="log flights all over the room, and fit those")
    source.add_argument("--log", type=Path, help="a table with ep, t, x, y, ux and uy, to fit")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the picture")
    args = parser.parse_args()
    sm.enable_cache()
    rng = np.random.default_rng(args.seed)
    if args.log or args.survey:
        columns = {"state": "x,y", "control": "ux,uy", "time": "t", "episode": "ep"}
        model = sm.fit(sm.read_logs(args.log, **columns) if args.log else log_flights(rng))
        plan = sm.plan(model, START, TARGET, feedback=True)
    else:
        model, plan = explore(rng, args.seed)
    print(model, plan, sep="\n")
    sm.plot_plan(plan, model).savefig(args.out / "rotorpy-jet.png")
    if not plan:
        sys.exit(3)

    stayed, ends = map(np.array, zip(*(fly(plan, rng) for _ in range(args.flights))))
    promised = plan.certificate
    print(f"\n{'':14}{'promised':20}observed in {args.flights} RotorPy flights")
    for what, said, seen in [
        ("stays", f"at least {promised.lower_bound:.1%}", f"{stayed.mean():.1%}"),
        ("mean end", promised.states[-1].round(3), ends.mean(axis=0).round(3)),
        ("sd of the end", promised.deviations[-1].round(3), ends.std(axis=0).round(3)),
    ]:
        print(f"{what:14}{said!s:20}{seen}")


if __name__ == "__main__":
    main()
