"""What visiting some places would teach about the gate. Each criterion maps (T, G) gate points to nats."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr

from staymode.model.gate import expected_log_probabilities
from staymode.numerics.runtime import Array
from staymode.rollout.dynamics import Dynamics

Criterion = Callable[[Dynamics, Array], Array]

# As a share of the prior variance. Without it, two visits to one spot would have infinitely low entropy.
_NUGGET = 0.01


def joint_entropy(dynamics: Dynamics, points: Array) -> Array:
    """The entropy of the desired mode's gating function at all the points together (6.2a), up to a constant."""
    gp = dynamics.gate.gp
    covariance = gp.covariance(points)[jnp.minimum(dynamics.modes[0], len(gp.mean) - 1)] / gp.signal_variance[0]
    return jnp.log(jnp.diag(jnp.linalg.cholesky(covariance + _NUGGET * jnp.eye(len(points))))).sum()


def factorised_entropy(dynamics: Dynamics, points: Array) -> Array:
    """The same for each point alone, summed. It doesn't notice when the points repeat each other."""
    return jax.vmap(lambda point: joint_entropy(dynamics, point[None]))(points).sum()


def _entropy(mean: Array, variance: Array) -> Array:
    return entr(jnp.exp(expected_log_probabilities(mean, variance)) + 1e-12).sum()


def indicator_entropy(dynamics: Dynamics, points: Array) -> Array:
    """The entropy of the mode indicator, which stays high on a boundary however well it is known."""
    return _entropy(*dynamics.gate.gp.predict(points))


def bald(dynamics: Dynamics, points: Array) -> Array:
    """The mutual information between the mode indicator and the gating functions (6.13).

    The expected entropy is Houlsby's closed form, for the contest between the two likeliest modes.
    """
    mean, variance = dynamics.gate.gp.predict(points)
    lead, spread = mean[:, 0], variance[:, 0]
    if mean.shape[1] > 1:
        best, which = jax.lax.top_k(mean, 2)
        lead = (best[:, 0] - best[:, 1]) * np.sqrt(np.pi / 8)
        spread = jnp.take_along_axis(variance, which, axis=1).sum(axis=1) * np.pi / 8
    width = np.pi * np.log(2) / 2
    expected = np.log(2) * jnp.sqrt(width / (spread + width)) * jnp.exp(-0.5 * lead**2 / (spread + width))
    return _entropy(mean, variance) - expected.sum()


def nothing(dynamics: Dynamics, points: Array) -> Array:
    """Greedy exploration: head for the target."""
    return jnp.zeros(())


CRITERIA: dict[str, Criterion] = {
    "joint": joint_entropy,
    "factorised": factorised_entropy,
    "indicator": indicator_entropy,
    "bald": bald,
    "none": nothing,
}
