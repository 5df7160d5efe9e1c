"""The posterior of a sparse GP's gradient (4.25)."""

import numpy as np
from jaxtyping import Float

from staymode.gp.kernels import KERNELS, correlation_and_slope
from staymode.gp.sparse import SparseGP
from staymode.numerics import Array, jnp, namespace


def prior_slope_variance(gp: SparseGP) -> Float[Array, " I"]:
    """∂²k/∂x∂x′ at x = x′ for unit signal variance, for each input: (I,)."""
    return -2 * KERNELS[gp.basis.kernel].slope(np.zeros(()), np.ones(())) / gp.basis.lengthscales**2


def mean_jacobian(gp: SparseGP, x: Float[Array, "N I"]) -> Float[Array, "N P I"]:
    """The mean of ∂f/∂x alone, (N, P, I), in time linear in M."""
    basis, size = gp.basis, gp.basis.size
    scaled, inducing = x / basis.lengthscales, basis.inducing / basis.lengthscales
    slope = correlation_and_slope(basis.kernel, basis.lengthscales, basis.inducing, x)[1].T
    smooth = (gp.mean[:, :size] @ basis.whitener).T
    towards = namespace(slope).tensordot(slope, smooth[:, :, None] * inducing[:, None], axes=1)
    return 2 * ((slope @ smooth)[:, :, None] * scaled[:, None] - towards) / basis.lengthscales + gp.mean[:, size + 1 :]


def jacobian_posterior(gp: SparseGP, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P I"], Float[Array, "N P I I"]]:
    """The mean (N, P, I) and covariance (N, P, I, I) of ∂f/∂x at (N, I) inputs."""
    basis = gp.basis
    rows, inputs = x.shape
    scaled, inducing = x / basis.lengthscales, basis.inducing / basis.lengthscales
    slope = correlation_and_slope(basis.kernel, basis.lengthscales, basis.inducing, x)[1]
    offsets = (scaled.T[None] - inducing[:, :, None]) / basis.lengthscales[:, None]
    whitened = jnp.tensordot(basis.whitener, 2 * slope[:, None] * offsets, axes=1)
    linear = jnp.broadcast_to(jnp.eye(inputs + 1, inputs, -1)[:, :, None], (inputs + 1, inputs, rows))
    features = jnp.concatenate([whitened, linear])
    spread = jnp.tensordot(jnp.swapaxes(gp.root, 1, 2), features, axes=1)
    missed = jnp.diag(prior_slope_variance(gp))[:, :, None] - (whitened[:, :, None] * whitened[:, None]).sum(0)
    covariance = (spread[:, :, :, None] * spread[:, :, None]).sum(1) + gp.signal_variance[:, None, None, None] * missed
    return jnp.moveaxis(jnp.tensordot(gp.mean, features, axes=1), -1, 0), jnp.moveaxis(covariance, -1, 0)
