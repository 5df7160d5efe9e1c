"""Which of many inputs decide the mode, by a quadratic logistic regression.

Nearest rows can map a mode in a few inputs, but in eight no row is near. A smooth boundary can still be found there.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from staymode.data import Floats

# A term must have this squared t statistic, beyond the 2 log(terms) that the best of many reaches by chance.
_PROOF = 6.0
# Products of two different inputs are tried only if there are this many rows for each term.
_ROWS_A_TERM = 8
_NEWTON_STEPS = 8


class Discriminant(NamedTuple):
    """The `columns` that matter, and each row's log odds (N, K) of each mode against the others."""

    columns: list[int]
    log_odds: Floats


def discriminant(x: Floats, shares: Floats) -> Discriminant:
    """For rows whose `shares` (N, K) of the modes are known."""
    x, size = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12), x.shape[1]
    pairs = list(combinations_with_replacement(range(size), 2))
    pairs = pairs if _ROWS_A_TERM * len(pairs) < len(x) else [(a, b) for a, b in pairs if a == b]
    terms = [(a,) for a in range(size)] + pairs
    design = np.column_stack([x[:, term].prod(axis=1) for term in terms])
    design = (design - design.mean(axis=0)) / (design.std(axis=0) + 1e-12)
    chosen = _telling(design, shares)
    design = np.column_stack([np.ones(len(x)), design[:, chosen]])
    columns = sorted({column for index in chosen for column in terms[index]})
    weights = [logistic_weights(design, own, np.zeros(design.shape[1])) for own in shares.T]
    return Discriminant(columns, design @ np.transpose(weights))


def _telling(design: Floats, shares: Floats) -> list[int]:
    """Forward selection by least squares, whose tests stay sound where a logistic regression's would run away."""
    chosen: list[int] = []
    gram, left = design.T @ design, shares - shares.mean(axis=0)
    cross, errors = design.T @ left, (left**2).sum(axis=0) + 1e-9
    while True:
        gains = cross**2 / (np.diag(gram)[:, None] + 1e-3 * len(design))
        best = int((gains / errors).max(axis=1).argmax())
        if len(design) * (gains[best] / errors).max() < 2 * np.log(len(gram)) + _PROOF or best in chosen:
            return chosen
        chosen.append(best)
        # What the new term explains is taken out of the others, and of the shares.
        along = gram[best] / gram[best, best]
        errors, cross, gram = (
            errors - gains[best],
            cross - np.outer(along, cross[best]),
            gram - np.outer(along, gram[best]),
        )


def logistic_weights(design: Floats, share: Floats, weights: Floats, steps: int = _NEWTON_STEPS) -> Floats:
    """Newton's steps from `weights` for a logistic regression of `share`, under a standard normal prior."""
    for _ in range(steps):
        chance = expit(design @ weights)
        curvature = (design.T * (chance * (1 - chance))) @ design + np.eye(len(weights))
        weights = weights + np.linalg.solve(curvature, design.T @ (share - chance) - weights)
    return weights
