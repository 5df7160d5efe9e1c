"""Sparse GP regression on weighted rows: the closed-form posterior and Titsias's collapsed bound.

It is plain NumPy, with its gradients written out, so that a fit has nothing to compile.
"""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from staymode.data import Floats, Indices
from staymode.gp.kernels import correlation_and_slope
from staymode.gp.sparse import Basis, SparseGP
from staymode.numerics import CACHED_ROWS, inverse_cholesky

# Stands in for a prior variance of zero.
_TINY = 1e-300


class Statistics(NamedTuple):
    """All that the posterior needs to know of the rows: sums under their weights r, which add across blocks."""

    gram: Floats  # Σ r ψ ψᵀ
    cross: Floats  # Σ r y ψᵀ
    square: Floats  # Σ r y²
    missed: float  # Σ r (1 − |L⁻¹ k|²)
    weight: float  # Σ r


class Bound(NamedTuple):
    """The collapsed bound, and its slopes in the logarithms of the lengthscales, prior variances and noises."""

    value: float
    by_lengthscales: Floats
    by_prior_variance: Floats
    by_noise: Floats


def _centred(basis: Basis, prior_mean: Floats, features: Floats, y: Floats) -> Floats:
    return y.T - prior_mean[:, basis.size :] @ features[basis.size :]


def _sums(features: Floats, missed: Floats, centred: Floats, weights: Floats) -> Statistics:
    roots = np.sqrt(weights)
    rooted = features * roots
    return Statistics(
        rooted @ rooted.T, (centred * roots) @ rooted.T, centred**2 @ weights, float(missed @ weights), weights.sum()
    )


def statistics(
    basis: Basis,
    prior_mean: Float[np.ndarray, "P F"],
    x: Float[np.ndarray, "N I"],
    y: Float[np.ndarray, "N P"],
    weights: Float[np.ndarray, " N"],
) -> Statistics:
    """The sums for any number of rows, with y measured from the prior mean."""

    def own(rows: Indices) -> Statistics:
        features, missed = basis.features(x[rows])
        return _sums(features, missed, _centred(basis, prior_mean, features, y[rows]), weights[rows])

    used = np.flatnonzero(weights)
    blocks = map(own, np.array_split(used, 1 + len(used) // CACHED_ROWS))
    return reduce(lambda total, more: Statistics(*map(add, total, more)), blocks)


def _solve(precision: Floats) -> Floats:
    """The transposed roots of (I + precision)⁻¹, for each output."""
    # With next to no noise, rounding in the largest entries would outweigh the prior, and the factorisation would fail.
    prior = np.eye(precision.shape[-1]) * (1 + 1e-14 * precision.max(axis=(1, 2), keepdims=True))
    return inverse_cholesky(precision + prior)


def _collapse(
    basis: Basis, prior_mean: Floats, variance: Floats, sums: Statistics, noise: Floats
) -> tuple[SparseGP, float]:
    """The best q(w), and its bound: log N(y | 0, Q + σ²/r) − tr r (K − Q) / 2σ², summed over outputs."""
    deviations = np.sqrt(variance + _TINY)[:, :, None]
    whitener = _solve(deviations / noise[:, None, None] * sums.gram * deviations.mT)
    root = deviations * whitener.mT
    projected = (sums.cross[:, None] @ root)[:, 0] / noise[:, None]
    bound = np.log(np.diagonal(whitener, axis1=1, axis2=2)).sum(axis=1) - 0.5 * (
        sums.weight * np.log(2 * np.pi * noise)
        + (sums.square + variance[:, 0] * sums.missed) / noise
        - (projected**2).sum(axis=1)
    )
    mean = prior_mean + (root @ projected[:, :, None])[:, :, 0]
    return SparseGP(basis, prior_mean, variance, mean, root), float(bound.sum())


def collapsed_bound(
    basis: Basis,
    prior_mean: Float[np.ndarray, "P F"],
    prior_variance: Float[np.ndarray, "P F"],
    noise: Float[np.ndarray, " P"],
    x: Float[np.ndarray, "N I"],
    y: Float[np.ndarray, "N P"],
    weights: Float[np.ndarray, " N"],
) -> Bound:
    """The bound on these rows, and its slopes.

    The best q(w) can be held still, since the bound is flat in it. The whitener can move by −½ W dK Wᵀ W,
    since any root of K serves. So nothing is differentiated through a factorisation.
    """
    cross, cross_slopes = correlation_and_slope(basis.kernel, basis.lengthscales, basis.inducing, x)
    size, (features, missed) = basis.size, basis.features_from(cross, x)
    centred = _centred(basis, prior_mean, features, y)
    sums = _sums(features, missed, centred, weights)
    gp, value = _collapse(basis, prior_mean, prior_variance, sums, noise)
    shift, signal = gp.mean - prior_mean, prior_variance[:, 0]
    second = gp.root @ gp.root.mT + shift[:, :, None] * shift[:, None]

    # The slope in the whitened features is (by_features · ψ + by_outputs · y) for each row, times its weight.
    by_features = ((signal / noise).sum() * np.eye(len(sums.gram)) - np.tensordot(1 / noise, second, 1))[:size]
    by_outputs, back = shift.T[:size] / noise, basis.whitener.T
    by_cross = back @ np.hstack([by_features, by_outputs]) @ np.vstack([features, centred])
    by_cross *= cross_slopes
    by_cross *= weights
    by_gram = -0.5 * back @ (by_features @ sums.gram + by_outputs @ sums.cross)[:, :size] @ back.T
    by_gram *= correlation_and_slope(basis.kernel, basis.lengthscales, basis.inducing, basis.inducing)[1]
    by_lengthscales = _stretching(basis, x, by_cross) + _stretching(basis, basis.inducing, by_gram)

    by_variance = -0.5 * (1 - np.diagonal(second, axis1=1, axis2=2) / (prior_variance + _TINY)) * (prior_variance > 0)
    by_variance[:, 0] -= 0.5 * signal * sums.missed / noise
    return Bound(value, by_lengthscales, by_variance, 0.5 * (expected_squared_error(gp, sums) / noise - sums.weight))


def _stretching(basis: Basis, x: Floats, slopes: Floats) -> Floats:
    """A sum's slope in the log lengthscales, given its `slopes` in the squared scaled distances from Z to x."""
    inducing, x = basis.inducing / basis.lengthscales, x / basis.lengthscales
    return -2 * (
        slopes.sum(axis=1) @ inducing**2 + slopes.sum(axis=0) @ x**2 - 2 * (inducing * (slopes @ x)).sum(axis=0)
    )


def posterior(
    basis: Basis,
    prior_mean: Float[np.ndarray, "P F"],
    prior_variance: Float[np.ndarray, "P F"],
    sums: Statistics,
    noise: Float[np.ndarray, " P"],
) -> SparseGP:
    """The q(w) that attains the collapsed bound."""
    return _collapse(basis, prior_mean, prior_variance, sums, noise)[0]


def refine(gp: SparseGP, sums: Statistics, noise: Floats) -> SparseGP:
    """The posterior after further rows, with today's posterior as their prior."""
    cross = (sums.cross - (gp.mean - gp.prior_mean) @ sums.gram) / noise[:, None]
    root = gp.root @ _solve(gp.root.mT @ sums.gram @ gp.root / noise[:, None, None]).mT
    return SparseGP(gp.basis, gp.prior_mean, gp.prior_variance, gp.mean + (cross[:, None] @ root @ root.mT)[:, 0], root)


def expected_squared_error(gp: SparseGP, sums: Statistics) -> Floats:
    """Σ r E[(y − f)²] under the posterior. Over Σ r, it is the noise variance that maximises the bound."""
    shift = gp.mean - gp.prior_mean
    error = sums.square + ((shift @ sums.gram - 2 * sums.cross) * shift).sum(axis=1)
    spread = ((sums.gram @ gp.root) * gp.root).sum(axis=(1, 2))
    return np.maximum(error, 0) + spread + gp.signal_variance * sums.missed
