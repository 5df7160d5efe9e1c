"""Explore round a fan's jet with RotorPy's Crazyflie, then fly the certified plan.

    pip install ".[rotorpy]"
    python examples/rotorpy_jet.py [--seed 0] [--flights 100] [--out .]

The explorer sees only `reset` and `step`. The simulator, not the model, counts what happens in the jet.
"""

import argparse
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from rotorpy.vehicles.crazyflie_params import quad_params
from rotorpy.vehicles.multirotor import Multirotor

import staymode as sm
from staymode.report import animate_exploration

START, TARGET = np.array([0.6, -1.1]), np.array([0.6, 1.1])
STEP, TICKS = 0.5, 50


def in_jet(position):
    """A fan on the east wall blows along y = 0, to just past the middle of the room."""
    return ((position[0] - 1.5) / 1.6) ** 2 + (position[1] / 0.4) ** 2 < 1


class CrazyflieRoom(gym.Env):
    """Velocity commands at 2 Hz in a 3 m room, with the height held. Leaving the room ends an episode.

    The state is where the drone would come to rest: its position plus its braking distance. That moves by the
    command alone, whatever the speed before, so velocity needn't be a state.
    """

    observation_space = gym.spaces.Box(-1.5, 1.5, (2,), np.float64)
    action_space = gym.spaces.Box(-0.6, 0.6, (2,), np.float64)

    def __init__(self):
        integrator = {"method": "RK23", "first_step": STEP / TICKS}
        self.drone = Multirotor(quad_params, control_abstraction="cmd_vel", integrator_kwargs=integrator)
        self.jet_steps = 0

    def observe(self):
        return self.body["x"][:2] + self.body["v"][:2] / self.drone.k_v

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.body = {**self.drone.initial_state, "x": np.append(START, 0.0)}
        return self.observe(), {}

    def step(self, action):
        draught = self.np_random.normal(0, (0.3, 0.3, 0))
        jet = self.np_random.normal((-8, 0, 0), (2.5, 2.5, 0))
        blown = False
        for _ in range(TICKS):
            inside = in_jet(self.body["x"])
            self.body["wind"], blown = jet if inside else draught, blown or inside
            command = {"cmd_v": np.append(action, -2 * self.body["x"][2])}
            self.body = self.drone.step(self.body, command, STEP / TICKS)
        self.jet_steps += int(blown)
        state = self.observe()
        return state, 0.0, not self.observation_space.contains(state), False, {}


def wander(env, rows, seed):
    """Random commands, of those that keep within 0.35 m of the start."""
    rng, state, log = np.random.default_rng(seed), env.reset(seed=seed)[0], []
    while len(log) < rows:
        control = rng.uniform(env.action_space.low, env.action_space.high)
        if np.linalg.norm(state + STEP * control - START) < 0.35:
            log.append((state, control, state := env.step(control)[0]))
    return sm.Transitions(*map(np.array, zip(*log)), schema=sm.Schema(("x", "y"), ("vx", "vy"), dt=STEP))


def fly(env, plan, seed):
    """Whether one flight kept out of the jet and inside the room, and where it ended."""
    state, before = env.reset(seed=seed)[0], env.jet_steps
    for step in range(len(plan.controls)):
        state, _, left, _, _ = env.step(plan.control(step, state))
        if left:
            break
    return env.jet_steps == before and not left, state


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--flights", type=int, default=100, help="how many times to fly the plan")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the animation")
    args = parser.parse_args()
    sm.enable_cache()
    env = CrazyflieRoom()
    data = wander(env, 120, args.seed)
    result = sm.explore(env, data, TARGET, seed=args.seed, on_episode=print)
    steps = sum(len(episode.data) for episode in result.episodes)
    print(f"{len(result.episodes)} episodes; {env.jet_steps} of their {steps} steps touched the jet.")
    print(result.model, result.verdict, result.plan, sep="\n")
    animate_exploration(result, args.out / "rotorpy-jet.gif")
    if not result.certified:
        sys.exit(3)

    stayed, ends = map(np.array, zip(*(fly(env, result.plan, seed) for seed in range(args.flights))))
    promised = result.plan.certificate
    print(f"\n{'':14}{'promised':20}observed in {args.flights} RotorPy flights")
    for what, said, seen in [
        ("stays", f"at least {promised.lower_bound:.1%}", f"{stayed.mean():.1%}"),
        ("mean end", promised.states[-1].round(3), ends.mean(axis=0).round(3)),
        ("sd of the end", promised.deviations[-1].round(3), ends.std(axis=0).round(3)),
    ]:
        print(f"{what:14}{said!s:20}{seen}")


if __name__ == "__main__":
    main()
