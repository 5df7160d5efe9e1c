"""Which states say where a system is, and how finely its ground is mapped."""

from collections.abc import Sequence

import numpy as np

from staymode.data import Floats
from staymode.gp.runtime import Array

# An expert's shortest lengthscale in a place is half of that place's range. Quicker change is another mode.
SLOWEST_CHANGE = 1.0


def place_states(features: Floats, owners: Array, increments: Floats, among: Sequence[int]) -> list[int]:
    """Those of the inputs `among` that drive no other state, as rates and headings do."""
    # How much of each increment's spread each feature accounts for.
    standardised = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-12)
    slopes = np.linalg.lstsq(standardised, increments - increments.mean(axis=0), rcond=1e-3)[0].T
    others = owners != np.arange(increments.shape[1])[:, None]
    drives = np.abs(slopes) / (increments.std(axis=0)[:, None] + 1e-3) * others
    return [index for index in among if drives[:, owners == index].max() < 0.5]
