"""The indirect planner (4.2.2): find the gate's geodesic, then infer the controls that fly it."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from staymode.data import Floats
from staymode.numerics import Array, Scalar, jnp, pytree
from staymode.planning.collocation import geodesic
from staymode.planning.direct import Draft, Energy, Method, mode_weight, policy_for, quadratic_objective, risk_aversion
from staymode.planning.metric import checked_weight, metric
from staymode.planning.problem import Problem
from staymode.planning.tracking import follow, improve
from staymode.problem import Objective, gate_spreads, route_axes
from staymode.rollout import Dynamics, moments

_CURVE = np.linspace(0, 1, 257)


@pytree
class Manifold:
    """The metric over the states in `axes`, with the others held at `state`, for flights with this `spread`."""

    dynamics: Dynamics
    axes: Int[Array, " A"]
    state: Float[Array, " D"]
    control: Float[Array, " U"]
    spread: Float[Array, "G G"]
    weight: Scalar
    risk_aversion: Scalar

    def metric(self, x: Float[Array, "N A"]) -> Float[Array, "N A A"]:
        states = self.state + (x - self.state[self.axes]) @ (self.axes[:, None] == np.arange(len(self.state)))
        controls = jnp.tile(self.control, (len(x), 1))
        points = self.dynamics.gate_points(states, controls)
        log_odds = self.dynamics.log_odds(points, jnp.tile(self.spread, (len(x), 1, 1)))
        lift = self.dynamics.gate_slopes(states)[:, :, self.axes]
        return metric(self.dynamics, points, lift, self.weight, log_odds, self.risk_aversion)


@dataclass(frozen=True)
class Geodesic(Method):
    """Indirect optimal control via latent geodesics (IG). `metric_weight` is λ in 4.20.

    With obstacles, constraints, waypoints or first controls, which its equation can't take, the energy is minimised
    directly.

    Otherwise it finds the shortest curve under the gate's metric by collocation, and then the controls that follow it.
    Your costs bear only on those controls.

    >>> sm.plan(model, room.start, room.target, method=sm.Geodesic()).curve.shape
    (257, 2)
    """

    metric_weight: float = 1.0
    name = "geodesic"

    def draft(self, problem: Problem, first: Floats) -> Draft:
        setting, axes = problem.setting, route_axes(problem.setting)
        if setting.hazard_axes or setting.constraints or len(problem.via) or not problem.on_route:
            return Energy(self.metric_weight).draft(problem, first)
        route = problem.route
        curve, converged = route, True
        gated = set(axes) <= set(setting.model.mixture.gate_inputs)  # Or else the metric has nothing to say of them.
        if gated and len(axes) and np.ptp(route[:, axes], axis=0).max() > 1e-6:
            plain = replace(quadratic_objective(problem), epistemic=0.0)
            policy = policy_for(problem, improve(setting, plain, first, 0))
            means, covariances = moments(setting, policy, problem.propagation, problem.seed)
            spread = gate_spreads(setting, means[1:], covariances[1:]).mean(axis=0)
            manifold = Manifold(
                setting.dynamics,
                axes,
                setting.origin,
                setting.at_rest,
                spread,
                checked_weight(self.metric_weight),
                risk_aversion(problem),
            )
            path, converged = geodesic(Manifold.metric, manifold, route[:, axes])
            curve = np.tile(setting.origin, (len(_CURVE), 1))
            curve[:, axes] = path(_CURVE)
        solution, objective = follow(problem, curve, firmly=True)
        if problem.has_own_costs:
            objective = _with_own_costs(problem, objective)
            solution = improve(setting, objective, solution.controls, 40)
        return Draft(solution, objective, curve=curve, converged=converged)


def _with_own_costs(problem: Problem, tracking: Objective) -> Objective:
    """The geodesic depends on the gate alone, so the user's costs bear on how it is flown."""
    own, held = quadratic_objective(problem), mode_weight(problem) * tracking.stages.tracking
    held[-1] = 0
    # Two quadratic pulls on a state are one pull towards their weighted mean.
    weights, reference = held + own.stages.tracking, tracking.stages.reference
    towards = problem.setting.state_map.difference(own.stages.reference, reference)[..., None]
    reference = reference + (np.linalg.pinv(weights) @ own.stages.tracking @ towards)[..., 0]
    return replace(own, stages=replace(own.stages, tracking=weights, reference=reference))
