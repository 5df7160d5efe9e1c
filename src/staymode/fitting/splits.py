"""Guesses at how one expert's rows fall into two modes, from mixtures of two linear regressions."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from staymode.data import Floats, Mask
from staymode.fitting.expert_fit import ExpertFit
from staymode.fitting.neighbours import Inputs, Neighbours
from staymode.mixture import NOISE_FLOOR, linear_fit

# Splits are only first guesses, so they are found on a sample.
_MOST_ROWS = 1024
# The shares of the rows in the first guesses at a patch: twice at the roughest row, at the calmest, and anywhere.
_PATCH_SIZES = (0.03, 0.15, 0.2, 0.1, 0.2, 0.4)
# The quantile of the errors' sizes that begins a rough mode.
_ROUGH = 0.85
# The overall share counts for this many neighbours, so that no vote is unanimous.
_OVERALL = 0.1


class Split(NamedTuple):
    """The share of each row that goes to the new mode, and the nats that this may gain."""

    promise: float
    shares: Floats


def propose_splits(
    fit: ExpertFit, y: Floats, neighbours: Neighbours, inputs: Inputs, rng: np.random.Generator
) -> list[Split]:
    """Two splits: of the outputs, which undoes a step that the GP smoothed over, and of its residuals."""
    own = np.flatnonzero(fit.weights > 0.5)
    design = np.column_stack([np.ones(len(y)), neighbours.x])
    if len(own) < 2 * design.shape[1] + 4:
        return []
    size = (fit.errors**2 / fit.variances).mean(axis=1)
    # Every surprising row is kept, or a small mode could be sampled away.
    chance = np.where(size[own] > 6, 1.0, min(1.0, _MOST_ROWS / len(own)))
    taken = rng.random(len(own)) < chance
    rows, weights = own[taken], 1 / chance[taken]
    places = neighbours.points(inputs or neighbours.candidates)[rows]
    local = Neighbours(places, np.zeros(places.shape[1], np.intp), [0], fixed=True)
    starts = _starts(places, fit.errors[rows] / np.sqrt(fit.variances[rows]), local, rng)
    penalty = (design.shape[1] + 1) * y.shape[1] * weights.mean()
    splits = []
    for target in (y, fit.errors):
        shares, score = _two_regressions(design[rows], target[rows], weights, starts, local if inputs else None)
        # Rows left out of the sample take the side of the regression that suits them.
        everywhere = np.zeros((2, len(y)))
        everywhere[:, rows] = np.array([1 - shares, shares]) * weights
        evidence = np.diff(log_densities(design, target, everywhere), axis=0)[0]
        prior = neighbours.vote(inputs, everywhere.T)
        full = expit(evidence + np.diff(np.log(prior), axis=1)[:, 0])
        full = full if full @ fit.weights < 0.5 * fit.weights.sum() else 1 - full
        splits.append(Split(score - penalty - weights @ fit.log_density[rows], full))
    return splits


def two_regimes(design: Floats, y: Floats) -> Floats:
    """Each row's share in the second of two linear regressions, wherever their rows lie."""
    errors = y - design @ np.linalg.lstsq(design, y)[0]
    starts = np.array(starts_from_errors(errors / (errors.std(axis=0) + 1e-12)), dtype=float)
    return _two_regressions(design, y, np.ones(len(y)), starts, None)[0]


def _starts(places: Floats, errors: Floats, local: Neighbours, rng: np.random.Generator) -> Floats:
    """First guesses (S, N): the largest residuals, either sign of them, and patches of several sizes."""
    rough = local.voters((0,)) @ np.log1p((errors**2).sum(axis=1))
    starts = [*starts_from_errors(errors), rough > np.median(rough)]
    centres = [rough.argmax(), rough.argmax(), rough.argmin(), *rng.integers(len(places), size=3)]
    for centre, share in zip(centres, _PATCH_SIZES):
        distance = ((places - places[centre]) ** 2).sum(axis=1)
        starts.append(distance <= np.quantile(distance, max(share, min(0.3, 10 / len(places)))))
    return np.array(starts, dtype=float)


def starts_from_errors(errors: Floats) -> list[Mask]:
    """First guesses at a second mode: the largest errors, and those of one sign."""
    size, signed = (errors**2).sum(axis=1), errors @ np.linalg.eigh(errors.T @ errors)[1][:, -1]
    return [size > np.quantile(size, _ROUGH), signed > 0]


def log_densities(design: Floats, y: Floats, weights: Floats) -> Floats:
    """Of each row under a linear regression for each of (S, N) weightings: (S, N)."""
    errors, variances = linear_fit(design, y, weights)
    variances = variances + NOISE_FLOOR
    return -0.5 * ((errors @ (1 / variances)[:, :, None])[:, :, 0] + np.log(2 * np.pi * variances).sum(1)[:, None])


def _two_regressions(
    design: Floats, y: Floats, weights: Floats, shares: Floats, local: Neighbours | None
) -> tuple[Floats, float]:
    """EM from every start at once, dropping the worse ones as it goes. The best shares and their score."""
    for sweep in range(14):
        rest, new = np.split(log_densities(design, y, np.vstack([1 - shares, shares]) * weights), 2)
        prior = (shares @ weights / weights.sum())[:, None]
        if local is not None:
            voters = local.voters((0,))
            prior = ((voters @ shares.T).T + _OVERALL * prior) / (voters.sum(axis=1) + _OVERALL)
        prior = np.clip(prior, 1e-6, 1 - 1e-6)
        rest, new = rest + np.log1p(-prior), new + np.log(prior)
        scores, shares = np.logaddexp(rest, new) @ weights, expit(new - rest)
        shares = shares[np.argsort(-scores)[: 3 if sweep >= 4 else None]]
    return shares[0], float(scores.max())
