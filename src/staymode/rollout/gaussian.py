"""Roll-outs that keep the state Gaussian (4.40, 4.60): by moment matching, or by linearising."""

import jax
import numpy as np

from staymode.data import Floats
from staymode.numerics import Array, jnp, joined, quickly_compiled, windows
from staymode.rollout.controller import feedback
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.policy import WINDOW, Policy

# A mean and a covariance.
Gaussian = tuple[Array, Array]


def propagate(dynamics: Dynamics, start: Floats, policy: Policy, *, exact: bool) -> tuple[Floats, Floats]:
    """The means (T + 1, D) and covariances (T + 1, D, D) of the logged state, from the full `start`."""
    state = start, np.zeros((len(start), len(start)))
    parts = [(state[0][None], state[1][None])]
    for steps, _ in windows(policy.steps, WINDOW):
        state, part = _propagate(dynamics, state, steps, policy.limits, exact=exact)
        parts.append(part)
    means, covariances = joined(parts, len(policy.controls) + 1)
    return means[:, : dynamics.state_dim], covariances[:, : dynamics.state_dim, : dynamics.state_dim]


@quickly_compiled
def _propagate(
    dynamics: Dynamics, first: Gaussian, steps: tuple[Array, ...], limits: Array, *, exact: bool
) -> tuple[Gaussian, Gaussian]:
    """The next state is the state plus an increment that is correlated with it, and that covariance is kept."""
    size = len(first[0])

    # The change in the full state for one unit of each of an expert's outputs.
    still = jnp.zeros((dynamics.state_dim, size)), jnp.zeros((dynamics.state_dim, limits.shape[1]))
    response = dynamics.moved(*still, jnp.diag(dynamics.state_map.increment_scale)).T

    def step(state: Gaussian, planned: tuple[Array, ...]) -> tuple[Gaussian, Gaussian]:
        (mean, covariance), (control, gain, reference, variance) = state, planned
        lift = jnp.vstack([jnp.eye(size), gain])
        joint = jnp.concatenate([mean, feedback(control, gain, mean - reference, limits)])
        spread = lift @ covariance @ lift.T + jnp.diag(jnp.concatenate([jnp.zeros(size), variance]))

        def known(z: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
            rows = z[None, :size], z[None, size:]
            return 2 * ((dynamics.features(*rows)[0], dynamics.moved(*rows, dynamics.baseline(*rows))[0]),)

        (embedding, carried), (features, baseline) = jax.jacfwd(known, has_aux=True)(joint)
        weights = dynamics.weights(features[None])[0]
        means, covariances = [], []
        for expert in dynamics.experts:
            through = expert.moments if exact else expert.linearised
            change, scatter, jacobian = through(features, embedding @ spread @ embedding.T)
            cross = carried @ spread @ (response @ jacobian @ embedding).T
            own = response @ (scatter + expert.noise_covariance) @ response.T
            means.append(baseline + response @ change)
            covariances.append(carried @ spread @ carried.T + cross + cross.T + own)
        mean = weights @ jnp.stack(means)
        apart = jnp.stack(means) - mean
        covariance = jnp.tensordot(weights, jnp.stack(covariances), axes=1) + (apart.T * weights) @ apart
        # Under feedback, any asymmetry from rounding would double at every step.
        after = mean, (covariance + covariance.T) / 2
        return after, after

    return jax.lax.scan(step, first, steps)
