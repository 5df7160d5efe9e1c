"""The gate: GP gating functions that say which mode holds where (3.13 to 3.16)."""

from functools import cached_property

import jax
import jax.numpy as jnp
from jax.nn import logsumexp
from jax.scipy.special import erfc

from staymode.gp.sparse import Compact, SparseGP
from staymode.numerics.runtime import Array, pytree

# A softmax is near enough a contest in which each pair's difference has this much Gaussian noise.
_SOFTMAX_NOISE = 8 / jnp.pi


@pytree
class Gate:
    """Gating functions of the features in `columns`: one for a probit, or K for a softmax.

    A probit's function is positive where mode 0 holds. With one mode, its second class is "unknown".
    """

    gp: SparseGP
    columns: Array

    @property
    def classes(self) -> int:
        return max(2, len(self.gp.mean))

    @cached_property
    def compact(self) -> Compact:
        return Compact.of(self.gp)


def log_normal_cdf(z: Array) -> Array:
    """log Φ(z), with a finite gradient everywhere. It compiles and runs sooner than JAX's own."""
    near, far = jnp.maximum(z, -30), jnp.minimum(z, -30)
    return jnp.log(0.5 * erfc(-near / jnp.sqrt(2))) - 0.5 * (far**2 - 900) - jnp.log(far / -30)


def scores(values: Array) -> Array:
    """One score a class, from the gating functions' values. The favoured class has the highest."""
    return jnp.concatenate([values, jnp.zeros_like(values)], axis=-1) if values.shape[-1] == 1 else values


def log_probabilities(values: Array) -> Array:
    """log Pr(mode | h): the probit (3.14) or softmax (3.16) of the last axis."""
    if values.shape[-1] == 1:
        return expected_log_probabilities(values, jnp.zeros_like(values))
    return jax.nn.log_softmax(values)


def expected_log_probabilities(mean: Array, variance: Array) -> Array:
    """log E[Pr(mode | h)] (3.40) for independent Gaussian h, with a class axis last.

    Exact for the probit. For the softmax, each pair's odds are a probit's, and the pairs are coupled as
    Pr(k) ∝ 1 / Σⱼ odds(j over k), which is how a softmax couples them.
    """
    if mean.shape[-1] == 1:
        return log_normal_cdf(mean / jnp.sqrt(1 + variance) * jnp.array([1.0, -1.0]))
    spread = jnp.sqrt(_SOFTMAX_NOISE + variance[..., :, None] + variance[..., None, :])
    wins = log_normal_cdf((mean[..., :, None] - mean[..., None, :]) / spread)
    return jax.nn.log_softmax(-logsumexp(jnp.swapaxes(wins, -1, -2) - wins, axis=-1))
