"""The gate's hand-written slopes, against automatic differentiation."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from staymode.mixture.gate import expected_log_probabilities, likelihood_slopes
from staymode.numerics.runtime import numerical


@pytest.mark.parametrize("functions", [1, 3, 5])
@numerical
def test_the_likelihoods_slopes_match_jax(functions):
    rng = np.random.default_rng(functions)
    mean, variance = rng.normal(0, 6, (40, functions)), rng.lognormal(0, 2, (40, functions))
    evidence = -rng.exponential(8, (40, max(functions, 2)))

    def likelihood(mean, variance):
        return jax.nn.logsumexp(expected_log_probabilities(mean, variance) + evidence, axis=1).sum()

    logs, *slopes = likelihood_slopes(mean, variance, evidence)
    assert_allclose(logs, expected_log_probabilities(mean, variance))
    assert_allclose(slopes, jax.jit(jax.grad(likelihood, (0, 1)))(mean, variance), atol=1e-9)
