"""MPC under a wrong drift, and its speed beside CasADi with IPOPT: `python benchmarks/control.py [drift] [peer]`."""

import dataclasses

import jax
import numpy as np
from common import run_parts, table, timed
from worlds import transitions

import staymode as sm
from staymode import envs
from staymode.control import mpc


def _fly(room, controller, seed):
    """One flight, and each call's seconds."""
    seconds = []

    def policy(step, states):
        action, took = timed(controller.act, states[0])
        seconds.append(took)
        return action.control

    controller.reset()
    return room.fly(room.start, policy, steps=20, flights=1, seed=seed), seconds


def _controller(room):
    model = sm.fit(transitions(room, 4000))
    return sm.MPC(model, sm.plan(model, room.start, room.target))


def _blown(room, heading):
    """The room with its calm drift 0.04 a step off."""
    calm = room.airs[0]
    drift = np.add(calm.drift, 0.04 * np.array([np.cos(heading), np.sin(heading)]))
    return envs.Room([dataclasses.replace(calm, drift=drift), *room.airs[1:]], room.start, room.target)


def drift():
    compiles = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compiles.append("compile" in event))

    def rows():
        for number, room in enumerate((envs.room1(), envs.room2()), 1):
            controller = _controller(room)
            rooms = [_blown(room, heading) for heading in np.linspace(0, 2 * np.pi, 100, endpoint=False)]
            compiles.clear()
            flights, seconds = zip(*(_fly(true, controller, seed) for seed, true in enumerate(rooms)))
            blind = np.mean([true.fly(room.start, controller.plan.controls, flights=10).stay_rate for true in rooms])
            stay = np.mean([flight.stay_rate for flight in flights])
            miss = max(np.linalg.norm(flight.mean_end - room.target) for flight in flights)
            yield (
                number,
                f"{blind:.0%}",
                f"{stay:.0%}",
                miss,
                *1e3 * np.quantile(seconds, [0.5, 0.99]),
                sum(compiles),
            )

    header = (
        "Room",
        "Stay, open loop",
        "Stay, MPC",
        "Worst miss",
        "Median ms",
        "99th percentile",
        "Compiles in flight",
    )
    table(
        "True drift 0.04 a step off the learned one, 100 flights in 100 directions, horizon 20",
        header,
        rows(),
    )


def _casadi_solver(dynamics, objective, steps):
    """The same model and cost by multiple shooting, with IPOPT warm-started as its documentation advises.

    It uses exact Hessians: with its limited-memory ones it is far slower here.
    """
    import casadi as ca

    def basis(gp, x):
        b = gp.basis
        inducing, x_scaled = b.inducing / b.lengthscales, x / ca.repmat(b.lengthscales, 1, x.shape[1])
        squares = ca.repmat((inducing**2).sum(1), 1, x.shape[1]) + ca.repmat(ca.sum1(x_scaled**2), b.size, 1)
        return ca.exp(ca.DM(inducing) @ x_scaled - 0.5 * squares), inducing, x_scaled

    expert, gate, size = dynamics.experts[0].gp, dynamics.gate.gp, len(dynamics.gate.gp.basis.active)
    unknowns = ca.MX.sym("z", 4, steps)
    states, controls = unknowns[:2, :], unknowns[2:, :]
    given = ca.MX.sym("p", 9, steps)  # each step's start, reference, rest, offset and tracking weight
    care = given[8, :] > 0
    before = ca.horzcat(given[:2, 0], states[:, :-1])
    inputs, slots = ca.vertcat(before, controls), expert.basis.size
    smooth = ca.DM(expert.mean[:, :slots] @ expert.basis.whitener) @ basis(expert, inputs)[0]
    change = smooth + ca.DM(expert.mean[:, slots:]) @ ca.vertcat(ca.DM.ones(1, steps), inputs)
    shift = dynamics.scaling.output_centre / dynamics.scaling.input_scale[:2]
    defects = before + ca.diag(dynamics.gain) @ change + ca.repmat(shift, 1, steps) + given[6:8, :] - states

    whitener, lengthscales = gate.basis.whitener, gate.basis.lengthscales
    weights, root = gate.mean[0, :size] @ whitener, gate.root[0, :size, :size].T @ whitener
    curvature = ca.DM(root.T @ root - gate.signal_variance[0] * whitener.T @ whitener)
    exposure = ca.sqrt(0.1 + ca.sum1((ca.diag(1 / lengthscales) @ (states - before)) ** 2))
    cost = ca.sum2(given[8, :] * ca.sum1((states - given[2:4, :]) ** 2)) + ca.sumsqr(controls - given[4:6, :])
    for along in (0.25, 0.5, 0.75, 1.0):
        cross, inducing, scaled = basis(gate, before + along * (states - before))
        mean = ca.DM(weights).T @ cross
        slope = ca.diag(1 / lengthscales) @ (ca.DM(inducing.T * weights) @ cross - scaled * ca.repmat(mean, 2, 1))
        variance = gate.signal_variance[0] + ca.sum1(cross * (curvature @ cross))
        variance += ca.sum1(slope * (ca.DM(objective.stages.spreads[0]) @ slope))
        risk = -ca.log(0.5 + 0.5 * ca.erf(mean / ca.sqrt(2 * (1 + variance))) + 1e-300)
        cost += objective.risk * ca.sum2(care * exposure * risk) / 4
    problem = {"x": ca.vec(unknowns), "p": ca.vec(given), "f": cost, "g": ca.vec(defects)}
    ipopt = {"print_level": 0, "sb": "yes", "tol": 1e-2, "warm_start_init_point": "yes", "mu_init": 1e-4}
    ipopt |= {f"warm_start_{name}_push": 1e-6 for name in ("bound", "mult_bound", "slack_bound")}
    return ca.nlpsol("mpc", "ipopt", problem, {"print_time": False, "ipopt": ipopt})


def peer():
    """Every problem that our MPC solves in two flights is handed to IPOPT too, with the same first guess."""
    room = envs.room1()
    controller, calls, solve = _controller(room), [], mpc.solve

    def recording(dynamics, objective, here, guess, *rest):
        solution = solve(dynamics, objective, here, guess, *rest)
        calls.append((objective, here, guess, float(solution.cost)))
        return solution

    ours = [took for seed in range(2) for took in _fly(_blown(room, seed), controller, seed)[1]]
    mpc.solve = recording
    for seed in range(2):
        _fly(_blown(room, seed), controller, seed)
    mpc.solve = solve

    def rows():
        yield "staymode", 1e3 * np.median(ours), 1.0, 1.0
        solver = _casadi_solver(controller._setting.host, calls[0][0], 20)
        seconds, ratios, multipliers = [], [], {}
        for objective, here, guess, cost in calls:
            stages = objective.stages
            given = np.column_stack(
                [
                    np.tile(here, (20, 1)),
                    stages.reference,
                    stages.rest,
                    stages.offsets,
                    stages.tracking[:, 0, 0],
                ]
            )
            low, high = (
                np.hstack([stages.state_limits[:, side], np.tile(objective.control_limits[side], (20, 1))]).ravel()
                for side in (0, 1)
            )
            first = np.hstack([stages.reference, guess]).ravel()
            found, took = timed(solver, x0=first, p=given.ravel(), lbx=low, ubx=high, lbg=0, ubg=0, **multipliers)
            multipliers = {"lam_x0": found["lam_x"], "lam_g0": found["lam_g"]}
            seconds.append(took)
            ratios.append(float(found["f"]) / cost)
        yield (
            "CasADi with IPOPT",
            1e3 * np.median(seconds),
            np.median(seconds) / np.median(ours),
            np.median(ratios),
        )

    table(
        "One MPC step in Room 1, horizon 20",
        ("Solver", "Median ms", "Times ours", "Cost reached, over ours"),
        rows(),
    )


if __name__ == "__main__":
    run_parts(drift, peer)
