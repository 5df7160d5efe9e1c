"""An MPC step beside CasADi's solvers and MPPI, on the same model, cost and first guess.

Every problem that our MPC meets in true flights is handed to each peer, and all answers are costed by one function. A
peer is charged only for its solve, with its first guess already rolled out. Our whole step also runs the alarm,
estimates the disturbance and poses the problem.
"""

import tempfile
from contextlib import chdir
from functools import partial
from unittest.mock import patch

import jax
import numpy as np
from common import table, timed
from control import blown, fly
from ground.vehicles import Fleet, Vehicle
from worlds import five_mode_room, transitions

import staymode as sm
from staymode import envs
from staymode.control.replanning import Replanner
from staymode.numerics import numerical
from staymode.planning.costs import model_costs, plain_costs
from timings import casadi_mpc


def _in_room(room, seed):
    model = sm.fit(transitions(room, 4000, seed))
    controller = sm.MPC(model, sm.plan(model, room.start, room.target))
    return controller, lambda: [took for own in (seed, seed + 1) for took in fly(blown(room, own), controller, own)[1]]


def _drone(seed):
    drone = Vehicle(dimensions=3, lag=0.3, delay=0.25, tracker_noise=0.005)
    model, (start, target) = sm.fit(drone.log(seed)), drone.task()
    controller = sm.MPC(model, sm.plan(model, start, target, feedback=True))

    def flight():
        fleet, seconds = Fleet(drone, start[None], np.random.default_rng(seed)), []
        state = fleet.measure()[0]
        controller.reset()
        for _ in range(controller.steps):
            action, took = timed(controller.act, state)
            state = fleet.advance(action.control, drone.dt)[0]
            seconds.append(took)
        return seconds

    return controller, flight


def path_costs(dynamics, objective, full, controls):
    """Of (T, S, U) controls."""

    def step(states, now):
        after = dynamics.step(states, now[0]) + now[1]
        seen = jax.numpy.hstack([states[:, : dynamics.state_dim], now[0], after]), states[:, dynamics.state_dim :]
        return dynamics.moved(states, now[0], after), seen

    seen = jax.lax.scan(step, jax.numpy.tile(full, (controls.shape[1], 1)), (controls, objective.stages.offsets))[1]
    costs = (jax.vmap(part, (None, None, 1, 1))(dynamics, objective, *seen) for part in (plain_costs, model_costs))
    return sum(costs).sum(axis=1)


def _mppi(costs, limits, samples, spread):
    """One compiled round (Williams et al., 2017), with the temperature set by the spread of the costs."""

    @jax.jit
    def improve(full, guess, ahead, noise):
        tried = (guess[:, None] + noise).clip(*limits)
        own = costs(full, tried, ahead)
        return jax.nn.softmax((own.min() - own) / (0.05 * own.std() + 1e-12)) @ tried

    def prepare(full, guess, ahead):
        noise = spread * np.random.default_rng(0).standard_normal((len(guess), samples, guess.shape[1]))
        noise[:, 0] = 0
        return partial(lambda *given: np.array(improve(*given)), *jax.device_put((full, guess, ahead, noise)))

    return prepare


@numerical
def _rows(controller, flights, solvers):
    problems, solving, solve = [], [], Replanner.solve

    def recording(replanner, *problem):
        answer, took = timed(solve, replanner, *problem)
        solving.append(took)
        problems.append((problem[:3], answer[0]))
        return answer

    flights()
    with patch.object(Replanner, "solve", recording):
        flights()
    dynamics, objective = controller._setting.host, controller._replanner.lean

    @jax.jit
    def costs(full, controls, ahead):
        return path_costs(jax.device_put(dynamics), ahead.posed(jax.device_put(objective)), full, controls)

    def row(name, prepare):
        calls = [prepare(*problem) for problem, _ in problems]
        calls[0]()
        answers, seconds = zip(*map(timed, calls))
        both = [
            costs(full, np.stack([theirs, ours], 1), ahead)
            for ((full, _, ahead), ours), theirs in zip(problems, answers)
        ]
        ratios = np.nan_to_num(np.divide(*np.transpose(both)), nan=np.inf)
        return name, 1e3 * np.median(seconds), np.median(seconds) / our_seconds, *np.quantile(ratios, [0.5, 0.9])

    our_seconds, whole = np.median(solving), np.median(flights())
    yield "staymode, the solve", 1e3 * our_seconds, 1.0, 1.0, 1.0
    yield "staymode, the whole step", 1e3 * whole, whole / our_seconds, 1.0, 1.0
    for name in solvers:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            yield row(f"CasADi, {name}", casadi_mpc.solver_for(dynamics, objective, controller.horizon, name))
    for samples in (64, 1024) if solvers else ():
        tried = (
            row(f"MPPI, {samples} samples", _mppi(costs, objective.control_limits, samples, own))
            for own in (0.01, 0.05)
        )
        yield min(tried, key=lambda cells: cells[3])


def mpc_peer(seed):
    header = "Solver", "Median ms", "Times our solve", "Cost over ours: median", "90th percentile"
    table("One MPC step in Room 1, horizon 20", header, _rows(*_in_room(envs.room1(), seed), casadi_mpc.SOLVERS))
    table("In a room of five modes", header, _rows(*_in_room(five_mode_room(), seed), ()))
    # With the drone's 800 unknowns, the SQP method takes minutes.
    table("For a 3-D drone with memory", header, _rows(*_drone(seed), ["Fatrop"]))
