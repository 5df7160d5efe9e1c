"""What every family of expert must do. Each is checked against the true function, or against sampling."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import staymode as sm
from staymode.gp.linear import LinearPosterior, most_likely_variances
from staymode.mixture.expert import predict_rows
from staymode.mixture.experts.blend import BlendedExpert
from staymode.mixture.experts.gp import GPExpert, SeparateGPExpert
from staymode.mixture.experts.neural import NeuralExpert
from staymode.mixture.student import Stretches
from staymode.numerics.runtime import numerical

ROWS, NOISE, DRAWS = 600, np.array([0.05, 0.1]), 4000
STRETCHES = Stretches(np.arange(ROWS) // 10)


class Waves(sm.BasisExpert):
    def features(self, x):
        angles = jnp.hstack([x, 2 * x, 3 * x])
        return jnp.hstack([jnp.ones((len(x), 1)), x, jnp.sin(angles), jnp.cos(angles)])


def truth(x):
    return np.column_stack([np.sin(3 * x[:, 0]) + 0.5 * x[:, 2], np.cos(2 * x[:, 1]) - x[:, 3]])


def rows(seed, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (ROWS, 4)) + np.array([shift, 0, 0, 0])
    return x, truth(x) + NOISE * rng.standard_normal((ROWS, 2))


@pytest.fixture(scope="module", params=[GPExpert, SeparateGPExpert, NeuralExpert, BlendedExpert, Waves])
@numerical
def expert(request):
    return request.param.fit(*rows(0), np.ones(ROWS), STRETCHES, np.random.default_rng(0))


@numerical
def test_it_learns_the_function_and_the_noise(expert):
    x, y = rows(1)
    mean, variance = predict_rows(expert, x)
    assert (np.sqrt(((mean - truth(x)) ** 2).mean(axis=0)) < 0.7 * NOISE).all()
    assert_allclose(np.sqrt(expert.noise), NOISE, rtol=0.2)
    assert 0.85 < (np.abs(y - mean) < 1.645 * np.sqrt(variance + expert.noise)).mean() < 0.95
    assert_allclose(expert.mean(x), mean, atol=1e-8)
    assert expert.count == ROWS


@numerical
def test_its_uncertainty_grows_away_from_the_rows(expert):
    near, far = (predict_rows(expert, rows(1, shift)[0])[1][:, 0].mean() for shift in (0, 3))
    assert far > 10 * near


@numerical
def test_draws_have_the_predicted_moments(expert):
    normals, point = np.random.default_rng(0).standard_normal((DRAWS, *expert.draw_shape)), np.full((1, 4), 0.9)
    values = jax.jit(lambda e, z: e.evaluate(e.draw(z), np.tile(point, (DRAWS, 1))))(expert, normals)
    mean, variance = (part[0] for part in expert.predict(point))
    assert (np.abs(values.mean(axis=0) - mean) < 4 * np.sqrt(variance / DRAWS)).all()
    assert_allclose(values.var(axis=0), variance, rtol=0.1)


@numerical
def test_moments_of_a_gaussian_input_match_sampling(expert):
    centre, covariance = np.full(4, 0.3), 0.01 * (np.eye(4) + 0.5)
    x = np.random.default_rng(0).multivariate_normal(centre, covariance, 5 * DRAWS)
    means, variances = expert.predict(x)
    mean, spread, jacobian = jax.jit(type(expert).moments)(expert, centre, covariance)
    assert_allclose(mean, means.mean(axis=0), atol=0.01)
    joint = np.cov(np.hstack([means, x]).T)
    assert_allclose(spread, joint[:2, :2] + np.diag(variances.mean(axis=0)), rtol=0.15, atol=2e-3)
    assert_allclose(jacobian @ covariance, joint[:2, 2:], atol=2e-3)


@numerical
def test_an_update_learns_new_ground_and_keeps_the_old(expert):
    updated = expert.update(*rows(2, 0.7), np.ones(ROWS))
    assert jax.tree.map(np.shape, jax.tree.leaves(updated)) == jax.tree.map(np.shape, jax.tree.leaves(expert))
    assert updated.count == 2 * ROWS and expert.count == ROWS
    for shift in (0, 0.7):
        x = rows(3, shift)[0]
        assert (np.sqrt(((predict_rows(updated, x)[0] - truth(x)) ** 2).mean(axis=0)) < NOISE).all()
    assert (predict_rows(updated, x)[1].mean(axis=0) < predict_rows(expert, x)[1].mean(axis=0)).all()


@numerical
def test_held_out_errors_are_as_large_as_those_on_new_rows(expert):
    errors = expert.held_out(*rows(0), np.ones(ROWS), STRETCHES)[0]
    x, y = rows(1)
    assert_allclose(errors.std(axis=0), (y - predict_rows(expert, x)[0]).std(axis=0), rtol=0.2)


@numerical
def test_rows_of_no_weight_teach_nothing(expert):
    (x, y), weights = rows(0), 1.0 * (np.arange(ROWS) % 2)
    clean, spoiled = (expert.condition(x, y + wrong * (1 - weights[:, None]), weights) for wrong in (0, 5))
    assert_allclose(predict_rows(spoiled, x), predict_rows(clean, x), atol=1e-9)
    assert clean.count == ROWS / 2 and expert.reset().count == 0


@pytest.mark.parametrize("stretches", [STRETCHES, None])
@numerical
def test_a_basis_experts_closed_forms_match_fitting_without_the_rows(stretches):
    (x, y), weights = rows(0), np.ones(ROWS)
    expert = Waves.fit(x, y, weights, STRETCHES, np.random.default_rng(0))
    left, features = stretches.folds[1] if stretches else [7], np.asarray(expert.features(x))
    kept = np.delete(features, left, axis=0)
    covariance = np.linalg.inv(
        kept.T @ kept / expert.noise[0] + np.eye(kept.shape[1]) / expert.weights.prior_variance[0]
    )
    mean = features[left] @ covariance @ kept.T @ np.delete(y[:, 0], left) / expert.noise[0]
    errors, variances = expert.held_out(x, y, weights, stretches)
    assert_allclose(errors[left, 0], y[left, 0] - mean, atol=1e-7)
    assert_allclose(variances[left, 0], np.diag(features[left] @ covariance @ features[left].T), rtol=1e-5)


def test_the_most_likely_variances_are_scikit_learns():
    from sklearn.linear_model import BayesianRidge

    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 20))
    y = features @ rng.normal(0, 0.3, 20) + rng.normal(0, 0.5, 300)
    sums, peer = (features.T @ features, (y @ features)[None]), BayesianRidge(fit_intercept=False).fit(features, y)
    variances = most_likely_variances(*sums, np.array([y @ y]), 300, np.zeros(1))
    assert_allclose(np.ravel(variances), [1 / peer.lambda_, 1 / peer.alpha_], rtol=1e-3)
    assert_allclose(LinearPosterior.of(*sums, *variances).mean[0], peer.coef_, atol=1e-4)
