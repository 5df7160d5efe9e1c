"""A sparse GP's output for a Gaussian input, exactly, under the squared-exponential kernel.

The result is the mean (P,), the covariance (P, P) and the expected Jacobian (P, I). By Stein's lemma the
input-output covariance is the input's covariance times that Jacobian.
"""

from jaxtyping import Float

from staymode.gp.kernels import squared_distances
from staymode.gp.sparse import SparseGP
from staymode.numerics import Array, jnp


def moment_matched(
    gp: SparseGP, mean: Float[Array, " I"], covariance: Float[Array, "I I"]
) -> tuple[Float[Array, " P"], Float[Array, "P P"], Float[Array, "P I"]]:
    """The exact first two moments (4.40), from the closed forms of E[k] and E[k kᵀ]."""
    basis, size = gp.basis, gp.basis.size
    offsets = (basis.inducing - mean) / basis.lengthscales
    spread = covariance / jnp.outer(basis.lengthscales, basis.lengthscales)
    values, axes = jnp.linalg.eigh(spread)
    values = jnp.maximum(values, 0)
    rotated = offsets @ axes

    log_first = -0.5 * (jnp.log1p(values).sum() + (rotated**2 / (1 + values)).sum(axis=1))
    first = jnp.exp(log_first)
    slope = basis.whitener @ (first[:, None] * (rotated / (1 + values)) @ axes.T / basis.lengthscales)
    # Cov[k] = E[k] E[k]ᵀ (exp(excess) − 1). In this form it keeps its precision as the spread vanishes.
    narrowed = rotated * jnp.sqrt(values / (1 + 2 * values))
    own = (narrowed**2 / (1 + values)).sum(axis=1)
    excess = 0.5 * (own[:, None] + own - squared_distances(narrowed, narrowed))
    excess += (jnp.log1p(values) - 0.5 * jnp.log1p(2 * values)).sum()
    both = log_first[:, None] + log_first
    centred = jnp.where(excess < 1, jnp.exp(both) * jnp.expm1(excess), jnp.exp(both + excess) - jnp.exp(both))

    smooth = basis.whitener @ centred @ basis.whitener.T
    lift = jnp.eye(len(mean) + 1, len(mean), -1)
    mixed = slope @ covariance @ lift.T
    feature_covariance = jnp.block([[smooth, mixed], [mixed.T, lift @ covariance @ lift.T]])
    features = jnp.concatenate([basis.whitener @ first, jnp.ones(1), mean])
    second = feature_covariance + jnp.outer(features, features)
    epistemic = ((second @ gp.root) * gp.root).sum(axis=(1, 2))
    epistemic += gp.signal_variance * jnp.maximum(1 - jnp.trace(second[:size, :size]), 0)
    jacobian = gp.mean @ jnp.concatenate([slope, lift])
    return gp.mean @ features, gp.mean @ feature_covariance @ gp.mean.T + jnp.diag(epistemic), jacobian
