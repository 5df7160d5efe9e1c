"""The contract that every kernel keeps."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process.kernels import RBF, Matern

from staymode.gp import kernels

pytestmark = pytest.mark.parametrize("name", kernels.KERNELS)
correlation = jax.jit(kernels.correlation, static_argnums=0)
REFERENCES = {"se": RBF, "matern32": lambda s: Matern(s, nu=1.5), "matern52": lambda s: Matern(s, nu=2.5)}


@given(seed=st.integers(0, 2**32), reach=st.floats(0.05, 20), shift=st.floats(-3, 3))
def test_is_a_stationary_correlation(name, seed, reach, shift):
    rng = np.random.default_rng(seed)
    x, lengthscales = rng.uniform(-1, 1, (16, 2)), reach * rng.uniform(0.5, 2, 2)
    x[1] = x[0]
    gram = np.array(correlation(name, lengthscales, x, x))
    np.testing.assert_allclose(gram, gram.T, atol=1e-11)
    np.testing.assert_allclose(np.diag(gram), 1, atol=1e-11)
    np.testing.assert_allclose(correlation(name, lengthscales, x + shift, x + shift), gram, atol=1e-10)
    assert np.linalg.eigvalsh(gram).min() > -1e-10


def test_matches_scikit_learn(name, problem):
    expected = REFERENCES[name](problem.lengthscales)(problem.z, problem.test)
    np.testing.assert_allclose(correlation(name, problem.lengthscales, problem.z, problem.test), expected)


def test_slope_is_the_derivative_even_at_zero(name):
    kernel, s, step = kernels.KERNELS[name], np.array([0, 1e-4, 0.3, 2, 9]), 1e-9
    value, slope = jax.jit(kernel.value), jax.jit(kernel.slope)
    np.testing.assert_allclose(slope(s, value(s)), (value(s + step) - value(s)) / step, rtol=1e-4)


def test_gradient_is_finite_where_points_coincide(name, problem):
    gradient = jax.jit(jax.grad(lambda s, z: kernels.correlation(name, s, z, z).sum(), (0, 1)))
    by_lengthscale, by_point = gradient(problem.lengthscales, problem.z)
    assert (np.array(by_lengthscale) > 0).all()
    assert np.isfinite(by_point).all()
