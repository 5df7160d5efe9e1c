"""Which states say where a system is, and how finely its ground is mapped."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from staymode.data import Floats, Indices

# An expert's shortest lengthscale in a place is half of that place's range. Quicker change is another mode.
SLOWEST_CHANGE = 1.0
# A state decays if its own value accounts for this share of its increment's spread, against it.
_DECAY = 0.3


def place_states(features: Floats, owners: Indices, increments: Floats, among: Sequence[int]) -> list[int]:
    """Those of the inputs `among` that are no rate or heading.

    A rate accounts for much of another state's increment: more than the controls do, unless it also decays, as a
    speed under a velocity command does. A place may drive another state too, through a current, but it does neither.
    """
    states = increments.shape[1]
    features, owners = features[:, : (owners >= 0).sum()], owners[owners >= 0]  # Memory and products are left out.
    standardised = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-12)
    slopes = np.linalg.lstsq(standardised, increments - increments.mean(axis=0), rcond=1e-3)[0].T
    # The share of each increment's spread that each feature accounts for.
    slopes /= increments.std(axis=0)[:, None] + 1e-3
    by_controls = np.linalg.norm(slopes[:, owners >= states], axis=1)

    def is_rate(index: int) -> bool:
        drives = np.abs(slopes[:, owners == index]).max(axis=1) * (np.arange(states) != index)
        if index < states:  # Gravity makes a pendulum's angle drive its speed, but less than its speed drives it.
            drives *= drives > np.abs(slopes[index, :states])
        decays = index < states and slopes[index, index] < -_DECAY
        return bool(((drives > 0.5) & (decays | (drives > by_controls))).any())

    return [index for index in among if not is_rate(index)]


def circle_pairs(states: Floats) -> tuple[tuple[int, int], ...]:
    """The pairs of columns that vary, and whose squares sum to 1 in every row, to single precision."""
    found: list[tuple[int, int]] = []
    for pair in combinations(np.flatnonzero(np.ptp(states, axis=0) > 0).tolist(), 2):
        if np.abs((states[:, pair] ** 2).sum(axis=1) - 1).max() < 1e-5 and not np.isin(pair, found).any():
            found.append(pair)
    return tuple(found)
