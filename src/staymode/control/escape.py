"""The safest single control, found by trying many: for when the system is out of its mode, or a solver fails."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from staymode.data import Floats
from staymode.numerics import scatter
from staymode.problem import log_odds
from staymode.rollout import Setting

# The controls that are tried for a way out. They are judged in one call.
_CANDIDATES = 128
# A mode less likely than this isn't worth a prediction.
_UNLIKELY = 0.1
# Beside a risk of 1, the costs of a resolution from known ground, and of a scaled unit from the path. They break ties.
_ASTRAY, _OFF_PATH = 0.05, 0.1


class Escape:
    """Looks one step ahead under whichever modes may hold where the system is."""

    def __init__(self, setting: Setting) -> None:
        self.setting, coverage = setting, setting.coverage
        low, high = setting.controls.scaled(setting.control_limits)
        # Stretching the spread past the limits and clipping it puts some candidates at full throttle.
        spread = np.clip(1.3 * scatter(_CANDIDATES - 1, len(low)) - 0.15, 0, 1)
        self._controls = np.vstack([setting.at_rest, low + (high - low) * spread])
        self._havens = KDTree(coverage.rows.points[np.isin(coverage.modes, setting.desired)] / coverage.resolution)

    def control(self, state: Floats, towards: Floats) -> Floats:
        """The scaled control most likely to land in a desired mode; of equals, the one that lands nearest `towards`."""
        setting, controls = self.setting, self._controls
        units, dynamics = setting.states, setting.host
        here = np.tile(units.user(state), (len(controls), 1))
        prediction = setting.model.predict(here, setting.controls.user(controls), setting.context[None])
        cost = np.zeros(len(controls))
        for mode, chance in enumerate(prediction.mode_probabilities.T):
            if chance.max() < _UNLIKELY:
                continue
            after = units.scaled(prediction.expert_means[:, mode])
            points = dynamics.gate_points(after, controls)
            jitter = (
                dynamics.gate_points(after + np.sqrt(prediction.noise_variances[mode]) / units.scale, controls) - points
            )
            risk = expit(-log_odds(setting, after, controls, jitter[:, :, None] ** 2 * np.eye(points.shape[1])))
            risk += 10 * setting.obstructed(np.tile(state, (len(after), 1)), after)
            # Deep in a patch every landing is as bad as the next, and the way out is towards known ground.
            astray = np.minimum(self._havens.query(points / setting.coverage.resolution)[0], 1e3)
            cost += chance * (
                risk
                + _ASTRAY * astray
                + _OFF_PATH * np.linalg.norm(dynamics.state_map.difference(after, towards), axis=1)
            )
        return controls[np.nan_to_num(cost, nan=np.inf).argmin()]
