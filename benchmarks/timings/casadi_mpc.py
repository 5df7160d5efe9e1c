"""Our MPC problem in CasADi, by multiple shooting, with C code generated and compiled for its functions.

It has the same GP, the same memory and the same table of the gate's log odds, there as a cubic spline.
"""

import casadi as ca
import numpy as np

from staymode.mixture.state_map import factors_in
from staymode.planning.tracking import STIFFNESS

COMPILING = {"jit": True, "compiler": "shell", "jit_options": {"flags": ["-O2", "-march=native"]}, "print_time": False}
QUIET = dict.fromkeys(("print_header", "print_iteration", "print_status"), False)
QP = {"print_iter": False, "print_header": False, "print_info": False, "error_on_fail": False}
SOLVERS = {
    "Fatrop": ("fatrop", {"structure_detection": "auto", "fatrop": {"print_level": 0, "tol": 1e-2, "mu_init": 1e-3}}),
    "SQP, one iteration": ("sqpmethod", {"qpsol": "qrqp", "qpsol_options": QP, "max_iter": 1, **QUIET}),
}


def _step(dynamics, size, width):
    """(full state, control, offset) to the next full state."""
    state_map, gp, logged = dynamics.state_map, dynamics.experts[0].gp, dynamics.state_dim
    full, control, offset = ca.SX.sym("x", size), ca.SX.sym("u", width), ca.SX.sym("d", logged)
    features = ca.vertcat(full[:logged], control, full[logged:])
    factors = ca.vertcat(ca.fmin(ca.fmax(features, -1.2), 1.2), 1)
    for product, own in zip(state_map.products, factors_in(state_map.products).tolist()):
        first, second, third = (factors[index] for index in own)
        features = ca.vertcat(
            features, (first / ca.sqrt(first**2 + 0.04**2) if product[0] < -1 else first) * second * third
        )
    basis, seen = gp.basis, slice(logged + width)
    kernel = [
        ca.exp(-0.5 * ca.sumsqr((features[seen] - own[seen]) / basis.lengthscales[seen])) for own in basis.inducing
    ]
    smooth, linear = gp.mean[:, : basis.size] @ basis.whitener, gp.mean[:, basis.size :]
    outputs = ca.sparsify(ca.DM(smooth)) @ ca.vertcat(*kernel) + ca.DM(linear) @ ca.vertcat(1, features)
    scale = state_map.input_scale
    move = (outputs * state_map.output_scale + state_map.output_centre) / scale[:logged] + offset
    remembered = ca.vertcat(move * scale[:logged] / scale[-state_map.remembered :][:logged], control, full[logged:])
    return ca.Function("step", [full, control, offset], [ca.vertcat(full[:logged] + move, remembered[: size - logged])])


def solver_for(dynamics, objective, steps, name):
    """A function from (full state, guess, horizon) to a call that solves that problem for its controls."""
    logged, width, table = dynamics.state_dim, len(objective.effort), objective.odds
    size, columns = logged + dynamics.remembered, dynamics.gate.columns.tolist()
    step = _step(dynamics, size, width)
    ticks = [(low + spacing * np.arange(len(table.values))).tolist() for low, spacing in zip(table.low, table.spacing)]
    odds = ca.interpolant("odds", "bspline", ticks, table.values.ravel(order="F"), {"linear_solver": "csparse"})

    # Each stage's state holds the last place too, so that the gate's cost needs no derivative of the GP.
    x, u, own = ca.MX.sym("x", size + logged), ca.MX.sym("u", width), ca.MX.sym("p", 3 * logged + width + 2)
    reference, weights, rest, offset, _, gated = ca.vertsplit(
        own, np.cumsum([0, logged, logged, width, logged, 1, 1]).tolist()
    )
    here, last = x[:logged], x[size:]
    exposure = ca.sqrt(0.1 + ca.sumsqr((here - last)[columns] / dynamics.gate.gp.basis.lengthscales))
    risks = [ca.log1p(ca.exp(-odds((last + along * (here - last))[columns]))) for along in (0.25, 0.5, 0.75, 1)]
    arriving = STIFFNESS * ca.dot(weights, (here - reference) ** 2) + gated * objective.risk * exposure * sum(risks) / 4
    change = u - x[2 * logged : 2 * logged + width] if dynamics.remembered else 0
    leaving = ca.sumsqr(u - rest) + objective.steadiness * ca.sumsqr(change)
    arrive = ca.Function("arrive", [x, own], [arriving])
    leave = ca.Function("leave", [x, u, own], [ca.vertcat(step(x[:size], u, offset), here), leaving])

    states = [ca.MX.sym(f"x{t}", size + logged) for t in range(steps + 1)]
    controls = [ca.MX.sym(f"u{t}", width) for t in range(steps)]
    start, stages = ca.MX.sym("start", size + logged), ca.MX.sym("stages", own.numel(), steps)
    cost, gaps, path, flown = 0, [], [start], []
    for t in range(steps):
        after, effort = leave(states[t], controls[t], stages[:, t])
        cost += effort + arrive(states[t + 1], stages[:, t])
        gaps += [states[t + 1] - after, *[states[0] - start] * (t == 0)]
        path.append(leave(path[-1], controls[t], stages[:, t])[0])
        flown += [path[t], controls[t]]
    unknowns = ca.vertcat(*(part for pair in zip(states, controls) for part in pair), states[-1])
    problem = {"x": unknowns, "p": ca.vertcat(start, ca.vec(stages)), "f": cost, "g": ca.vertcat(*gaps)}
    plugin, options = SOLVERS[name]
    solver = ca.nlpsol("mpc", plugin, problem, {**COMPILING, **options, "equality": [True] * problem["g"].numel()})
    roll_out = ca.Function("roll_out", [problem["p"], ca.horzcat(*controls)], [ca.vertcat(*flown, path[-1])])
    low, high = (
        ca.DM(np.tile(np.append(np.full(size + logged, far), limit), steps + 1)[:-width])
        for far, limit in zip((-np.inf, np.inf), objective.control_limits)
    )

    def prepare(full, guess, ahead):
        given = ca.DM(np.concatenate([full, full[:logged], np.hstack(ahead).ravel()]))
        first = roll_out(given, guess.T)

        def solve():
            found = solver(x0=first, p=given, lbx=low, ubx=high, lbg=0, ubg=0)["x"]
            return found.full()[: -size - logged].reshape(steps, -1)[:, -width:]

        return solve

    return prepare
