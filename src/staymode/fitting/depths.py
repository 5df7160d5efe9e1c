"""How deep inside its own mode each of the gate's rows lies."""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from staymode.mixture import reach
from staymode.numerics import scatter

# The unseen ground is found at so many places.
_PROBES = 4096
# In prior deviations of the gating function, the depth of a row that is ringed by its own mode, and that of any row far
# from the others.
_RINGED, _APART = 1.2, 0.2
# In resolutions, how far a patch may run on past its last row. Farther off it is no likelier than an unknown patch.
_RUNS_ON = 2.5


def row_depths(
    points: Float[np.ndarray, "N G"], modes: Int[np.ndarray, " N"], resolution: Float[np.ndarray, " G"], classes: int
) -> Float[np.ndarray, "N _"]:
    """How firmly the gate must favour each row's mode, in prior deviations: (N, gating functions).

    A label says only that a gating function is positive, so a Gaussian posterior leaves some doubt even
    among hundreds of agreeing rows, and more there than next to a boundary. But a row that is ringed by its
    own mode is known to lie deep inside it. The firmness grows with that depth, up to one resolution.
    """
    scaled, limit = points / resolution, reach(resolution)
    probes = scaled.min(axis=0) - 1 + (np.ptp(scaled, axis=0) + 2) * scatter(_PROBES, len(resolution))
    unseen = probes[np.isinf(KDTree(scaled).query(probes, distance_upper_bound=limit)[0])]
    ringed = np.clip(KDTree(unseen).query(scaled)[0] - limit, 0, 1)
    apart = np.ones(len(points))
    for mode in np.unique(modes):
        own, others = modes == mode, KDTree(scaled[modes != mode])
        # A patch whose far side no row has seen may run on through unseen ground, right up to these rows.
        possible = KDTree(unseen[others.query(unseen, distance_upper_bound=_RUNS_ON)[0] < np.inf])
        apart[own] = np.minimum(others.query(scaled[own])[0], possible.query(scaled[own])[0]).clip(0, 1)
    depth = _RINGED * np.minimum(ringed, apart**2) + _APART * apart**2
    return depth[:, None] * (np.sqrt(2) * np.eye(classes) if classes > 2 else np.array([[1.0], [-1.0]]))[modes]
