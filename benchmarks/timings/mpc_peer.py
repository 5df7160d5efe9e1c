"""An MPC step beside CasADi with IPOPT, on the same model, cost and first guess."""

import casadi as ca
import numpy as np
from common import table, timed
from control import blown, controller_for, fly

from staymode import envs
from staymode.control import mpc


def _casadi_solver(dynamics, objective, steps):
    """The same model and cost by multiple shooting, with IPOPT warm-started as its documentation advises.

    It uses exact Hessians: with its limited-memory ones it is far slower here.
    """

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
    shift = dynamics.state_map.output_centre / dynamics.state_map.input_scale[:2]
    defects = (
        before
        + ca.diag(dynamics.state_map.increment_scale) @ change
        + ca.repmat(shift, 1, steps)
        + given[6:8, :]
        - states
    )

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


def mpc_peer(seed):
    """Every problem that our MPC solves in two flights is handed to IPOPT too, with the same first guess."""
    room, seeds = envs.room1(), (seed, seed + 1)
    controller, calls, solve = controller_for(room, seed), [], mpc.solve

    def recording(dynamics, objective, here, guess, *rest):
        solution = solve(dynamics, objective, here, guess, *rest)
        calls.append((objective, here, guess, solution.cost))
        return solution

    ours = [took for each in seeds for took in fly(blown(room, each), controller, each)[1]]
    mpc.solve = recording
    for each in seeds:
        fly(blown(room, each), controller, each)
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
