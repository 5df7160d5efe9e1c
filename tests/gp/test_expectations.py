"""Closed-form expectations and derivatives, against sampling."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr, softmax

from staymode.gp import expectations
from staymode.gp.derivatives import jacobian_posterior
from staymode.gp.kernels import KERNELS
from staymode.mixture import gate
from staymode.mixture.experts.gp import GPExpert


def as_expert(gp):
    return GPExpert(gp, noise=np.ones(2), correlation=np.eye(2), count=0.0, noise_floor=np.zeros(2))


moment_matched = jax.jit(expectations.moment_matched)
CENTRE, SPREAD = np.array([0.3, -0.4]), np.array([[0.2, 0.08], [0.08, 0.1]])


@pytest.mark.parametrize("spread", [SPREAD, np.outer([0.5, -0.2], [0.5, -0.2])], ids=["full", "rank one"])
def test_moment_matching_agrees_with_sampling(problem, spread):
    gp, count = problem.fit(), 200_000
    x = np.random.default_rng(0).multivariate_normal(CENTRE, spread, count)
    values, variances = map(np.array, problem.predict(gp, x))
    sampled = np.cov(np.hstack([x, values]).T)
    mean, covariance, jacobian = moment_matched(gp, CENTRE, spread)
    assert_allclose(mean, values.mean(axis=0), atol=4 * np.sqrt(sampled.max() / count))
    # A sampled covariance is off by about √(2 / count) of its size.
    assert_allclose(covariance, sampled[2:, 2:] + np.diag(variances.mean(axis=0)), rtol=0.013)
    assert_allclose(spread @ jacobian.T, sampled[:2, 2:], rtol=0.013, atol=1e-3)


@pytest.mark.parametrize("scale", [0, 1e-12])
def test_moment_matching_tends_to_linearisation(problem, scale):
    arguments = problem.fit(), CENTRE, scale * SPREAD
    for exact, linear in zip(
        moment_matched(*arguments), jax.jit(GPExpert.linearised)(as_expert(arguments[0]), *arguments[1:])
    ):
        assert_allclose(exact, linear, atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("where", ["between", "inducing"])
def test_jacobian_agrees_with_differences_of_posterior_samples(problem, kernel, where):
    gp, step, count = problem.fit(kernel), 1e-3, 100_000
    point = CENTRE if where == "between" else problem.z[3]
    stencil = np.resize(point + step / 2 * np.vstack([np.eye(2), -np.eye(2)]), problem.test.shape)
    means, covariances = problem.predict(gp, stencil)[0], problem.covariance(gp, stencil)
    mean, covariance = jax.jit(jacobian_posterior)(gp, point[None])
    for output in range(2):
        draws = np.random.default_rng(0).multivariate_normal(
            np.array(means)[:4, output], np.array(covariances)[output, :4, :4], count
        )
        slopes = (draws[:, :2] - draws[:, 2:]) / step
        deviations = slopes.std(axis=0)
        assert (np.abs(mean[0, output] - slopes.mean(axis=0)) < 0.02 * deviations).all()
        assert (np.abs(covariance[0, output] - np.cov(slopes.T)) < 0.02 * np.outer(deviations, deviations)).all()


def _gating_functions(count, *, alike=False):
    """Means, variances and draws at 60 places, from flat to sharp. If `alike`, one variance a place."""
    rng = np.random.default_rng(count)
    mean, deviation = rng.normal(0, 1, (2, 60, count)) * rng.choice([0.3, 1, 3, 10], (2, 60, 1))
    deviation = deviation[:, [0] * count] if alike else deviation
    return mean, deviation**2, mean + deviation * rng.standard_normal((20_000, 60, count))


def test_expected_probit_is_exact():
    mean, variance, draws = _gating_functions(1)
    probabilities = np.exp(jax.jit(gate.expected_log_probabilities)(mean, variance))
    assert_allclose(probabilities, ndtr(draws * [1, -1]).mean(axis=0), atol=0.012)


# The closed form couples pairs of modes, which is roughest when one function is far less sure than the rest.
@pytest.mark.parametrize("modes", [3, 5])
@pytest.mark.parametrize(("alike", "typical", "worst"), [(True, 0.01, 0.06), (False, 0.03, 0.2)])
def test_expected_softmax_is_close_to_sampling(modes, alike, typical, worst):
    mean, variance, draws = _gating_functions(modes, alike=alike)
    probabilities = np.exp(jax.jit(gate.expected_log_probabilities)(mean, variance))
    errors = np.abs(probabilities - softmax(draws, axis=-1).mean(axis=0))
    assert_allclose(probabilities.sum(axis=1), 1)
    assert errors.mean() < typical
    assert errors.max() < worst
