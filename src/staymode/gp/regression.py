"""Sparse GP regression on weighted rows: the closed-form posterior and Titsias's collapsed bound."""

import jax
import jax.numpy as jnp
import numpy as np

from staymode.gp.sparse import Basis, SparseGP, inverse_cholesky
from staymode.numerics.blocking import block_size, blocks
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array, pytree

# Stands in for a prior variance of zero.
_TINY = 1e-300


@pytree
class Statistics:
    """All that the posterior needs to know of the rows: weighted sums, which add across blocks."""

    gram: Array  # Σ r ψ ψᵀ
    cross: Array  # Σ r y ψᵀ
    square: Array  # Σ r y²
    missed: Array  # Σ r (1 − |L⁻¹ k|²)
    count: Array  # Σ r


def _centred(basis: Basis, prior_mean: Array, features: Array, y: Array) -> Array:
    return y.T - prior_mean[:, basis.size :] @ features[basis.size :]


def statistics(basis: Basis, prior_mean: Array, x: Array, y: Array, weights: Array) -> Statistics:
    """The sums for one block, with y measured from the prior mean."""
    features, missed = basis.features(x)
    y = _centred(basis, prior_mean, features, y)
    weighted = features * weights
    return Statistics(weighted @ features.T, y @ weighted.T, y**2 @ weights, missed @ weights, weights.sum())


@compiled
def _added(sums: Statistics, basis: Basis, prior_mean: Array, x: Array, y: Array, weights: Array) -> Statistics:
    return jax.tree.map(jnp.add, sums, statistics(basis, prior_mean, x, y, weights))


def accumulate(basis: Basis, prior_mean: Array, x: Array, y: Array, weights: Array) -> Statistics:
    """`statistics` for any number of rows, a block at a time."""
    outputs, features = prior_mean.shape
    sums = Statistics(*map(np.zeros, [(features, features), (outputs, features), outputs, (), ()]))
    (used,) = weights.nonzero()
    for rows, own in blocks(used, weights[used], size=block_size(len(x))):
        sums = _added(sums, basis, prior_mean, x[rows], y[rows], own)
    return sums


def _solve(sums: Statistics, prior_root: Array, noise: Array) -> tuple[Array, Array, Array]:
    """For a zero-mean Gaussian prior with this root: the posterior's mean and root, and log evidence."""
    transposed = jnp.swapaxes(prior_root, 1, 2)
    precision = transposed @ sums.gram @ prior_root / noise[:, None, None]
    # With next to no noise, rounding in the largest entries would outweigh the prior, and the factorisation would fail.
    whitener = inverse_cholesky(
        precision + jnp.eye(len(sums.gram)) * (1 + 1e-14 * precision.max(axis=(1, 2), keepdims=True))
    )
    root = prior_root @ jnp.swapaxes(whitener, 1, 2)
    projected = jnp.einsum("pfg,pf->pg", root, sums.cross) / noise[:, None]
    evidence = jnp.log(jnp.diagonal(whitener, axis1=1, axis2=2)).sum(axis=1) - 0.5 * (
        sums.count * jnp.log(2 * jnp.pi * noise) + sums.square / noise - (projected**2).sum(axis=1)
    )
    return jnp.einsum("pfg,pg->pf", root, projected), root, evidence


def _collapse(
    basis: Basis, prior_mean: Array, variance: Array, sums: Statistics, noise: Array
) -> tuple[SparseGP, Array]:
    """The best q(w), and its bound: log N(y | 0, Q + σ²/r) − tr r (K − Q) / 2σ², summed over outputs."""
    shift, root, evidence = _solve(sums, jnp.sqrt(variance + _TINY)[:, :, None] * jnp.eye(variance.shape[1]), noise)
    bound = (evidence - 0.5 * variance[:, 0] * sums.missed / noise).sum()
    return SparseGP(basis, prior_mean, variance, prior_mean + shift, root), bound


def collapsed_bound(
    basis: Basis, prior_mean: Array, prior_variance: Array, noise: Array, x: Array, y: Array, weights: Array
) -> Array:
    """The bound on one block, with a quick gradient in the lengthscales and the variances.

    The best q(w) can be held still, since the bound is flat in it. The whitener can move by −½ W dK Wᵀ W,
    since any root of K serves. So nothing is differentiated through a factorisation.
    """
    hold, size = jax.lax.stop_gradient, basis.size
    held = Basis.at(basis.kernel, hold(basis.lengthscales), basis.inducing, basis.active)
    sums, variance = statistics(held, prior_mean, x, y, weights), hold(prior_variance)
    gp, bound = _collapse(held, prior_mean, variance, sums, hold(noise))
    shift, precision = gp.mean - prior_mean, 1 / hold(noise)
    second = gp.root @ jnp.swapaxes(gp.root, 1, 2) + shift[:, :, None] * shift[:, None]

    # The slope in the whitened features is (by_features · ψ + by_outputs · y) for each row, times its weight.
    by_features = (precision @ variance[:, 0] * jnp.eye(len(sums.gram)) - jnp.tensordot(precision, second, 1))[:size]
    by_outputs, features, back = shift.T[:size] * precision, held.features(x)[0], held.whitener.T
    by_cross = (back @ by_features @ features + back @ by_outputs @ _centred(held, prior_mean, features, y)) * weights
    by_gram = -0.5 * back @ (by_features @ sums.gram + by_outputs @ sums.cross)[:, :size] @ back.T
    moved = (by_cross * basis.cross(x)).sum() + (by_gram * basis.cross(basis.inducing)).sum()

    error = _squared_error(gp, sums) + (prior_variance - variance)[:, 0] * sums.missed
    moved -= 0.5 * (sums.count * jnp.log(noise) + error / noise).sum()
    unexplained = 1 - jnp.diagonal(second, axis1=1, axis2=2) / (variance + _TINY)
    moved -= 0.5 * (unexplained * jnp.log(prior_variance + _TINY)).sum()
    return bound + (moved - hold(moved))


@compiled
def posterior(basis: Basis, prior_mean: Array, prior_variance: Array, sums: Statistics, noise: Array) -> SparseGP:
    """The q(w) that attains the collapsed bound."""
    return _collapse(basis, prior_mean, prior_variance, sums, noise)[0]


@compiled
def refine(gp: SparseGP, sums: Statistics, noise: Array) -> SparseGP:
    """The posterior after further rows, with today's posterior as their prior."""
    cross = sums.cross - (gp.mean - gp.prior_mean) @ sums.gram
    shift, root, _ = _solve(Statistics(sums.gram, cross, sums.square, sums.missed, sums.count), gp.root, noise)
    return SparseGP(gp.basis, gp.prior_mean, gp.prior_variance, gp.mean + shift, root)


def _squared_error(gp: SparseGP, sums: Statistics) -> Array:
    """Σ r E[(y − f)²] under the posterior. Over Σ r, it is the noise variance that maximises the bound."""
    shift = gp.mean - gp.prior_mean
    error = sums.square + ((shift @ sums.gram - 2 * sums.cross) * shift).sum(axis=1)
    spread = ((sums.gram @ gp.root) * gp.root).sum(axis=(1, 2))
    return jnp.maximum(error, 0) + spread + gp.signal_variance * sums.missed


expected_squared_error = compiled(_squared_error)
