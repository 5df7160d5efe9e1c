"""Where a mode that is too rare for the search's sample can hide in a large log."""

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats, Indices, Mask
from staymode.mixture import Mixture
from staymode.numerics import Array, cells

# The sampled rows that a patch needs before the search can tell it from a like one.
_ENOUGH = 16
# At a corner of its ground, a mode's nearest rows are about twice as far off as any mode's.
_REMOTE = 3.0


def overlooked(mixture: Mixture, x: Floats, responsibilities: Floats, sample: Indices) -> Mask:
    """Marks the rows that no mode explains, or that an expert took over on an islet, far from its others."""
    labels = responsibilities.argmax(axis=1)
    # If the sample had many unexplained rows too, the search has already tried them as a mode.
    marked = (labels == mixture.modes) & (mixture.record.set_aside.get("outliers", 0) < 20)
    gate, coverage = mixture.gate, mixture.coverage
    if gate and coverage and coverage.spatial:

        def places(rows: Array) -> Floats:
            return mixture.state_map.features(x[rows])[:, gate.columns] / coverage.resolution

        sampled = places(sample)
        for mode in np.argsort([expert.count for expert in mixture.experts])[:-1]:
            own = np.flatnonzero(labels == mode)
            cell = cells(places(own), 0.5)
            probes = places(own[np.unique(cell, return_index=True)[1]])
            alike, nearest = (
                KDTree(rows).query(probes, [_ENOUGH])[0][:, 0] for rows in (sampled[labels[sample] == mode], sampled)
            )
            marked[own] = (alike > _REMOTE * nearest)[cell]
    return marked
