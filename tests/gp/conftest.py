"""One small regression problem. Every test shares its shapes, and so its compiled functions."""

from functools import cache
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from staymode.gp import regression
from staymode.gp.sparse import Basis

INDUCING = 16


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def problem():
    """Two inputs and two outputs. `fit(kernel)` is the posterior with a linear mean."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (60, 2))
    y = np.column_stack([np.sin(3 * x[:, 0]) * x[:, 1], np.cos(2 * x.sum(axis=1)) + x[:, 0]])
    y += 0.1 * rng.standard_normal(y.shape)
    p = SimpleNamespace(x=x, y=y, z=x[:INDUCING], test=rng.uniform(-1.3, 1.3, (INDUCING, 2)))
    p.lengthscales, p.signal, p.noise = np.array([0.5, 0.8]), np.array([0.7, 1.3]), np.array([0.01, 0.04])
    p.prior_mean = np.zeros((2, INDUCING + 3))

    def prior_variance(linear):
        return np.column_stack([np.tile(p.signal[:, None], INDUCING), np.full((2, 3), linear)])

    def basis(kernel, active=INDUCING):
        return Basis.at(kernel, p.lengthscales, p.z, 1.0 * (np.arange(INDUCING) < active))

    @cache
    def fit(kernel="se", *, linear=0.5, rows=60, active=INDUCING):
        made = basis(kernel, active)
        sums = regression.statistics(made, p.prior_mean, x[:rows], y[:rows], np.ones(rows))
        return regression.posterior(made, p.prior_mean, prior_variance(linear), sums, p.noise)

    def sums(gp, rows=slice(None), weights=None):
        weights = np.ones(len(x[rows])) if weights is None else weights
        return regression.statistics(gp.basis, gp.prior_mean, x[rows], y[rows], weights)

    p.fit, p.sums = fit, sums
    p.predict = jax.jit(lambda gp, points: gp.predict(points))
    p.covariance = jax.jit(lambda gp, points: gp.covariance(points))
    return p
