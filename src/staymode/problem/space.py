"""The states in which routes are drawn, and the box that plans keep within."""

import numpy as np
from jaxtyping import Float

from staymode.data import Floats, Indices
from staymode.rollout import Setting


def route_axes(setting: Setting) -> Indices:
    """The states in which routes are drawn. The rest follow the dynamics."""
    return np.array(sorted({*setting.model.mixture.places, *setting.hazard_axes}), dtype=int)


def state_box(setting: Setting) -> Float[np.ndarray, "2 D"]:
    """The scaled limits to plan within: the data's range, narrowed by the user's."""
    given = setting.state_limits
    box = setting.states.scaled(np.clip(setting.model.state_limits, *given))
    return np.where(setting.model.schema.is_angle & ~np.isfinite(given), [[-1], [1]], box)


def limits_around(setting: Setting, ends: Floats, margin: Floats | float = 0.0) -> Floats:
    """The state limits drawn in by `margin`, but never past `ends`, which a path has to visit: (…, 2, D)."""
    low, high = state_box(setting)
    margin = np.minimum(margin, (high - low) / 4) * ((low > -1) | (high < 1) | ~np.array(setting.model.schema.is_angle))
    ends = setting.state_map.difference(ends, np.zeros(1))
    return np.stack(
        [np.minimum(low + margin, np.nanmin(ends, axis=0)), np.maximum(high - margin, np.nanmax(ends, axis=0))], axis=-2
    )
