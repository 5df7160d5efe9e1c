"""What the exploring strategies share: what they are told, and how they fly up to the frontier."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtri

from staymode.data import Floats
from staymode.exploration.criteria import Criterion
from staymode.exploration.scout import Scout
from staymode.numerics.points import scatter
from staymode.numerics.runtime import Array
from staymode.planning.tracking import STIFFNESS, improve
from staymode.problem import gate_spreads, keeping_clear, log_odds, route_axes, tracking_objective
from staymode.rollout.policy import Policy
from staymode.rollout.propagation import moments
from staymode.rollout.setting import Setting

# Solvers aim this far inside the log odds allowed, so that their answers pass the check in `risks`.
SLACK = 0.1
_SAMPLES = 64


@dataclass(frozen=True)
class Brief:
    """The belief as of now, in a setting that starts at the present state, and the rules.

    `stride` is the longest usual step along a route, and `horizon` is the plans'.
    `step_risk` is 1 if there is no constraint.
    """

    setting: Setting
    scout: Scout
    criterion: Criterion
    step_risk: float
    delta: float
    stride: float
    horizon: int

    def spreads(self, controls: Floats, method: str = "linearised") -> tuple[Floats, Floats]:
        """Under open-loop `controls`: the expected states after each, and their gate features' covariance."""
        means, covariances = moments(self.setting, Policy.open_loop(self.setting, controls), method)
        return means[1:], gate_spreads(self.setting, means[1:], controls, covariances[1:], blur=0)

    def risks(self, controls: Floats, steps: int | None = None) -> Floats:
        """The chance of being in an undesired mode after each of the first `steps` controls (4.42).

        The solver's linearised figure runs low at the frontier, so this one averages over the state's spread.
        """
        # Over many steps the dynamics' errors add up, which only sampling whole functions shows.
        method = "linearised" if steps == 1 else "sampled"
        means, covariances = moments(self.setting, Policy.open_loop(self.setting, controls), method)
        values, axes = np.linalg.eigh(covariances[1:][:steps])
        normals = ndtri(scatter(_SAMPLES // 2, means.shape[1]))
        normals = np.vstack([normals, -normals]) / np.sqrt((normals**2).mean(axis=0))
        states = means[1:][:steps, None] + (normals * np.sqrt(values.clip(0))[:, None]) @ np.swapaxes(axes, 1, 2)
        odds = log_odds(self.setting, np.concatenate(states), controls[:steps].repeat(_SAMPLES, axis=0))
        before = means[: len(states)].repeat(_SAMPLES, axis=0)
        touched = self.setting.obstructed(before, np.concatenate(states)).reshape(-1, _SAMPLES).any(axis=1)
        # A gust is survived and learned from, but a collision is not, so any sign of one rules the step out.
        return np.maximum(expit(-odds).reshape(-1, _SAMPLES).mean(axis=1), touched)

    def track(self, waypoints: Floats) -> Floats:
        """Controls for the whole horizon that pass through `waypoints`, a step each, as far as the risk allows."""
        setting, steps = self.setting, max(self.horizon, len(waypoints))
        live = np.arange(steps) < len(waypoints)
        reference = waypoints[np.minimum(np.arange(steps), len(waypoints) - 1)]
        weights: Array = STIFFNESS * np.outer(live, np.isin(np.arange(len(setting.start)), route_axes(setting)))
        objective = tracking_objective(setting, reference, weights)
        bounds = np.where(live[:, None, None], objective.stages.state_limits, [[-np.inf], [np.inf]])
        objective = replace(
            objective,
            stages=replace(objective.stages, care=live * 1.0, state_limits=bounds),
            effort=0.1 * objective.effort,
        )
        noise = setting.host.gain * np.sqrt(setting.host.experts[-1].noise)
        objective = keeping_clear(setting, objective, reference, 2 * noise, setting.origin[None])
        middle = np.tile(setting.controls.scaled(setting.control_limits.mean(axis=0)), (steps, 1))
        controls = improve(setting, objective, middle, 10, 1e-2).controls
        if self.step_risk < 1:
            stages = replace(objective.stages, spreads=self.spreads(controls)[1])
            objective = replace(objective, stages=stages, chance=300.0, least_odds=SLACK - float(logit(self.step_risk)))
            controls = improve(setting, objective, controls, 8, 1e-2).controls
        return np.nan_to_num(controls)
