"""Special functions and linear algebra that take NumPy's arrays and JAX's alike."""

import jax
import numpy as np
import scipy.special
from jaxtyping import Float
from scipy.linalg.lapack import dpotrf, dtrtri

from staymode.numerics.runtime import Array, namespace


def held(array: Array) -> Array:
    """The same values, with no gradient."""
    return jax.lax.stop_gradient(array) if isinstance(array, jax.Array) else array


def erfc(x: Array) -> Array:
    return jax.lax.erfc(x) if isinstance(x, jax.Array) else scipy.special.erfc(x)


def log_normal_cdf(z: Array) -> Array:
    """log Φ(z), with a finite gradient everywhere. It compiles and runs sooner than JAX's own."""
    xp = namespace(z)
    near, far = xp.maximum(z, -30), xp.minimum(z, -30)
    return xp.log(0.5 * erfc(-near / np.sqrt(2))) - 0.5 * (far**2 - 900) - xp.log(far / -30)


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return namespace(x).logaddexp(0, x)


def log_sum_exp(x: Float[Array, "*N K"]) -> Float[Array, "*N"]:
    """log Σ exp(x) over the last axis."""
    xp, peak = namespace(x), held(x).max(axis=-1)
    return peak + xp.log(xp.exp(x - peak[..., None]).sum(axis=-1))


def log_softmax(x: Array) -> Array:
    """Over the last axis."""
    return x - log_sum_exp(x)[..., None]


def inverse_cholesky(matrix: Float[Array, "*N M M"]) -> Float[Array, "*N M M"]:
    """L⁻¹, where L Lᵀ = matrix, or NaN if it has no such factor. Works on stacks."""
    if isinstance(matrix, jax.Array):
        if matrix.ndim > 2:
            # JAX 0.10's LAPACK calls share a stack out among XLA's threads and wait for it on one of those threads.
            # As many such calls at once as there are cores never return, so matrices go one at a time.
            return jax.lax.map(inverse_cholesky, matrix)
        return jax.scipy.linalg.solve_triangular(jax.numpy.linalg.cholesky(matrix), np.eye(len(matrix)), lower=True)
    if matrix.ndim > 2:
        return np.stack([inverse_cholesky(each) for each in matrix])
    factor, failed = dpotrf(matrix, lower=1)
    return np.full(matrix.shape, np.nan) if failed else dtrtri(factor, lower=1, overwrite_c=1)[0]
