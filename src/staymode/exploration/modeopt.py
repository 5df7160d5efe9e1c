"""ModeOpt as published (6.2): open-loop episodes that trade information against nearness to the target."""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from staymode.control.escape import Escape
from staymode.data import Floats
from staymode.exploration.criteria import Criterion
from staymode.exploration.scout import SEEN, Prospect
from staymode.exploration.strategy import SLACK, Brief
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array, to_numpy
from staymode.rollout.dynamics import Dynamics

# Q and R of 6.2b. Nearness is in resolutions, and to points along the route: the straight pull of the target
# itself would pin every episode against the first patch.
_NEARNESS = 1.0
_EFFORT = 0.02


@compiled
def _terms(
    dynamics: Dynamics, ends: tuple[Array, Array], spreads: Array, controls: Array, *, criterion: Criterion
) -> tuple[Array, Array]:
    """The negated objective, then each step's log odds and how far it is inside the data's box; and their Jacobian."""
    start, aims = ends

    def evaluate(controls: Array) -> tuple[Array, Array]:
        states = jax.lax.scan(lambda x, u: 2 * (dynamics.step(x, u[None]),), start[None], controls)[1][:, 0]
        points = dynamics.gate_points(states, controls)
        miss = (points - dynamics.gate_points(aims, controls)) / dynamics.gate.gp.basis.lengthscales
        loss = _NEARNESS * (miss**2).sum() + _EFFORT * (controls**2).sum() - criterion(dynamics, points)
        inside = 1 - jnp.abs(dynamics.difference(states, 0)).max(axis=1)
        return 2 * (jnp.concatenate([loss[None], dynamics.log_odds(points, spreads), inside]),)

    jacobian, values = jax.jacrev(evaluate, has_aux=True)(controls)
    return values, jacobian.reshape(len(values), -1)


def open_loop_episode(brief: Brief, steps: int, plan: Floats | None) -> Floats:
    """Scaled controls for `steps` steps, each of which meets the chance constraint (6.2d).

    SLSQP needs a first guess that is already safe: here, the way to the frontier of the most promising route.
    That is the scaled states of `plan`, if there is one that only lacks evidence.
    """
    setting = brief.setting
    if plan is None:
        prospect = brief.scout.prospect(setting, setting.origin)
    else:
        prospect = brief.scout.trace(setting, np.vstack([setting.origin, plan[1:]]))
    farthest = prospect.distances[prospect.frontier(0.9 * brief.step_risk)]
    pace, width = _pace(brief, prospect, farthest, steps), setting.survey.resolution.mean()
    for retreat in (0.0, 0.1, 0.3, 1.0, np.inf):
        guess = brief.track(prospect.at(np.minimum(pace, max(farthest - retreat * width, 0))))[:steps]
        if brief.risks(guess).max() <= brief.step_risk:
            best = _optimise(brief, guess, prospect.at(pace))
            safe = (guess + share * (best - guess) for share in (1.0, 0.9, 0.75, 0.5))
            return next((controls for controls in safe if brief.risks(controls).max() <= brief.step_risk), guess)
    # No whole episode is safe enough, so this one ends with its last safe step.
    safe_steps = int((brief.risks(guess) > brief.step_risk).argmax())
    return guess[:safe_steps] if safe_steps else Escape(setting).control(setting.origin, setting.origin)[None]


def _pace(brief: Brief, prospect: Prospect, farthest: float, steps: int) -> Floats:
    """How far along the route each step aims: briskly over known ground, and then past the frontier."""
    width = brief.setting.survey.resolution.mean()
    dawdle = 1 / brief.stride + (1.5 * (prospect.gaps > SEEN) + 10 * np.minimum(prospect.risks, 0.1)) / width
    clock = np.cumsum(np.diff(prospect.distances, prepend=0) * dawdle)
    beyond = np.interp(farthest + width, prospect.distances, clock)
    # Only a step from a place shows its mode, so the far end is reached with a third of the steps to spare.
    shares = np.minimum(np.arange(1, steps + 1) / (2 / 3 * steps), 1)
    return np.interp(beyond * shares, clock, prospect.distances)


def _optimise(brief: Brief, guess: Floats, aims: Floats) -> Floats:
    setting, steps = brief.setting, len(guess)
    spreads = brief.spreads(guess, "sampled")[1]
    least = np.repeat([SLACK - logit(min(brief.step_risk, 1 - 1e-9)), 0.02], steps)
    constrained = slice(0 if brief.step_risk < 1 else steps, None)

    @lru_cache(maxsize=1)
    def terms(flat: tuple[float, ...]) -> tuple[Floats, Floats]:
        ends, controls = (setting.origin, aims), np.reshape(flat, guess.shape)
        return to_numpy(_terms(setting.dynamics, ends, spreads, controls, criterion=brief.criterion))

    result = minimize(
        lambda flat: tuple(part[0] for part in terms(tuple(flat))),
        guess.ravel(),
        jac=True,
        method="SLSQP",
        bounds=np.tile(setting.controls.scaled(setting.control_limits), steps).T,
        constraints={
            "type": "ineq",
            "fun": lambda flat: (terms(tuple(flat))[0][1:] - least)[constrained],
            "jac": lambda flat: terms(tuple(flat))[1][1:][constrained],
        },
        options={"maxiter": 60, "ftol": 1e-3},
    )
    return result.x.reshape(guess.shape) if np.isfinite(result.x).all() else guess
