"""Two laws that one GP has joined: a regression's rows as two planes, with a sharp boundary between them.

Where the rows leave a gap between two kinds of ground, a GP bends across it at no cost. A search by score alone then
sorts the rows by their noise, and every mode holds both grounds.
"""

import numpy as np
from scipy.special import expit

from staymode.data import Floats
from staymode.fitting.candidate import Candidate
from staymode.fitting.discriminant import logistic_weights
from staymode.fitting.search import Search
from staymode.fitting.splits import log_densities, starts_from_errors
from staymode.mixture import linear_fit, polynomials

# The rows that the search uses, and the fewest that it needs on each side for each term of the boundary.
_MOST_ROWS, _ROWS_A_TERM = 1024, 5
_SWEEPS = 12
# The share of the rows whose law the boundary must tell.
_SHARP = 0.85
# The planes must differ by this many of their joint variances, on most of the rows.
_APART = 4.0
# Log odds. One row from the wrong side would teach a GP the other law, so those by the boundary teach neither.
_CLEAR = 1.5
# The share of the rows that may lie across the boundary from most of their mode.
_STRADDLING = 0.05


def by_law(search: Search, found: Candidate, most: int) -> Candidate:
    """If the modes `found` straddle two laws, they are cut along the boundary, into at most so many."""
    if (odds := two_laws(search.fitter.x, search.fitter.y, search.trials[1].score)) is None:
        return found
    side, clear = odds > 0, np.abs(odds) > _CLEAR
    counts = np.array([~side, side]) @ found.shares
    if counts.min(axis=0).sum() < _STRADDLING * counts.sum():
        return found
    noises = np.array([np.log(fit.expert.noise).sum() for fit in found.fits])
    pieces = {(law, k): own * clear * (side == law) for law in (0, 1) for k, own in enumerate(found.shares.T)}
    while True:
        # The smallest piece joins the one on its own side whose noise is most like its own.
        spare = [key for key in pieces if sum(law == key[0] for law, _ in pieces) > 1]
        law, k = min(spare, key=lambda key: pieces[key].sum(), default=(0, -1))
        if not spare or (len(pieces) <= most and pieces[law, k].sum() >= _ROWS_A_TERM * search.fitter.x.shape[1]):
            break
        rows = pieces.pop((law, k))
        pieces[min((key for key in pieces if key[0] == law), key=lambda key: abs(noises[key[1]] - noises[k]))] += rows
    shares = np.column_stack(list(pieces.values()))
    # Further sweeps would let each GP creep back across the boundary.
    return search.settle(shares, [None] * len(pieces), search.neighbours.relevant(shares), sweeps=1)


def two_laws(x: Floats, y: Floats, to_beat: float = -np.inf) -> Floats | None:
    """Each row's log odds of following the second law, or None if no quadratic boundary parts two distinct planes.

    They must beat the mean log density `to_beat`, which is one GP's, or they are only pieces of one curve.
    """
    if len(x) < _ROWS_A_TERM * (x.shape[1] + 1) * (x.shape[1] + 2):
        return None
    x, rows = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12), slice(None, None, 1 + len(x) // _MOST_ROWS)
    boundary, design, y = polynomials(x, 2), polynomials(x[rows], 1), y[rows]
    starts = [*starts_from_errors(y - design @ np.linalg.lstsq(design, y)[0]), *(x[rows] > np.median(x, axis=0)).T]
    score, weights = max(
        (_fitted(design, boundary[rows], y, start.astype(float)) for start in starts), key=lambda pair: pair[0]
    )
    return boundary @ weights if score > to_beat * len(y) else None


def _fitted(design: Floats, boundary: Floats, y: Floats, shares: Floats) -> tuple[float, Floats]:
    """By EM: the log likelihood, or −∞ if the result isn't two laws, and the boundary's weights."""
    weights = np.zeros(boundary.shape[1])
    for _ in range(_SWEEPS):
        weights = logistic_weights(boundary, shares, weights, steps=2)
        odds, (first, second) = boundary @ weights, log_densities(design, y, np.array([1 - shares, shares]))
        shares = expit(second - first + odds)
    sides = np.array([1 - shares, shares])
    variances = linear_fit(design, y, sides)[1]
    planes = [design @ np.linalg.lstsq(design * side[:, None] ** 0.5, y * side[:, None] ** 0.5)[0] for side in sides]
    apart = np.median(((planes[0] - planes[1]) ** 2 / variances.sum(axis=0)).max(axis=1)) > _APART
    sharp = ((odds > 0) == (shares > 0.5)).mean() > _SHARP
    sound = apart and sharp and min((odds > 0).sum(), (odds <= 0).sum()) > _ROWS_A_TERM * len(weights)
    score = (np.logaddexp(first, second + odds) - np.logaddexp(0, odds)).sum()
    return float(score) if sound else -np.inf, weights
