"""Roll-outs that keep the state Gaussian (4.40, 4.60): by moment matching, or by linearising."""

from functools import partial

import jax
import jax.numpy as jnp

from staymode.gp import expectations
from staymode.gp.runtime import Array
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.policy import Policy


@partial(jax.jit, static_argnames="exact")
def propagate(dynamics: Dynamics, start: Array, policy: Policy, exact: bool) -> tuple[Array, Array]:
    """The means (T + 1, D) and covariances (T + 1, D, D) of the state.

    The next state is the state plus an increment that is correlated with it, and that covariance is kept.
    """
    size = len(start)
    through = expectations.moment_matched if exact else expectations.linearised

    def step(state: tuple[Array, Array], planned: tuple[Array, ...]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        (mean, covariance), (control, gain, reference, variance) = state, planned
        lift = jnp.vstack([jnp.eye(size), gain])
        joint = jnp.concatenate([mean, jnp.clip(control + gain @ (mean - reference), *policy.limits)])
        spread = lift @ covariance @ lift.T + jnp.diag(jnp.concatenate([jnp.zeros(size), variance]))

        def known(z: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
            rows = z[None, :size], z[None, size:]
            return 2 * ((dynamics.features(*rows)[0], dynamics.baseline(*rows)[0]),)

        (embedding, carried), (features, baseline) = jax.jacfwd(known, has_aux=True)(joint)
        weights, gain = dynamics.weights(features[None])[0], dynamics.gain
        means, covariances = [], []
        for expert in dynamics.experts:
            change, scatter, jacobian = through(expert.gp, features, embedding @ spread @ embedding.T)
            cross = carried @ spread @ (gain[:, None] * jacobian @ embedding).T
            own = jnp.outer(gain, gain) * (scatter + expert.noise_covariance)
            means.append(baseline + gain * change)
            covariances.append(carried @ spread @ carried.T + cross + cross.T + own)
        mean = weights @ jnp.stack(means)
        apart = jnp.stack(means) - mean
        covariance = jnp.tensordot(weights, jnp.stack(covariances), axes=1) + (apart.T * weights) @ apart
        # Under feedback, any asymmetry from rounding would double at every step.
        after = mean, (covariance + covariance.T) / 2
        return after, after

    first = start, jnp.zeros((size, size))
    means, covariances = jax.lax.scan(step, first, policy.steps)[1]
    return jnp.vstack([start, means]), jnp.concatenate([first[1][None], covariances])
