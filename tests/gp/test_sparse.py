"""The sparse posterior and its bound, against other libraries and against itself."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

from staymode.gp import regression
from staymode.gp.inducing import choose_inducing
from staymode.gp.sparse import JITTER, Basis
from staymode.numerics import blocking


def collapsed_bound(p, gp, rows=None):
    x, y = p.x[:rows], p.y[:rows]
    return regression.collapsed_bound(gp.basis, gp.prior_mean, gp.prior_variance, p.noise, x, y, np.ones(len(x))).value


@pytest.mark.parametrize(("kernel", "theirs"), [("se", "RBF"), ("matern52", "Matern52")])
def test_matches_gpjax(problem, kernel, theirs):
    gpx = pytest.importorskip("gpjax")
    p, gp = problem, problem.fit(kernel, linear=0.0)

    def reference(y, signal, noise):
        prior = gpx.gps.Prior(
            mean_function=gpx.mean_functions.Zero(),
            kernel=getattr(gpx.kernels, theirs)(lengthscale=jax.numpy.array(p.lengthscales), variance=signal),
            jitter=JITTER * signal,
        )
        family = gpx.variational_families.CollapsedVariationalGaussian(
            model=prior * gpx.likelihoods.Gaussian(obs_stddev=noise**0.5),
            inducing_inputs=jax.numpy.array(p.z),
        )

        @jax.jit
        def answers(x, y, test):
            data = gpx.Dataset(X=x, y=y)
            predicted = family.predict(test, data)
            return predicted.mean, predicted.covariance(), gpx.objectives.collapsed_elbo(family, data)

        return answers(p.x, y[:, None], p.test)

    means, covariances, bounds = zip(*map(reference, p.y.T, p.signal.tolist(), p.noise.tolist()))
    assert_allclose(p.predict(gp, p.test)[0].T, means, atol=1e-8)
    assert_allclose(p.covariance(gp, p.test), covariances, atol=1e-7)
    assert_allclose(collapsed_bound(p, gp), sum(bounds), rtol=1e-9)


@pytest.mark.parametrize("kernel", ["se", "matern32"])
def test_is_the_exact_gp_when_every_row_is_inducing(problem, kernel):
    p, rows = problem, len(problem.z)
    gp, evidence = p.fit(kernel, rows=rows), 0
    mean, variance = p.predict(gp, p.test)
    shape = RBF(p.lengthscales) if kernel == "se" else Matern(p.lengthscales, nu=1.5)
    for output in range(2):
        exact = GaussianProcessRegressor(
            p.signal[output] * shape + 0.5 * DotProduct(1.0), alpha=p.noise[output], optimizer=None
        ).fit(p.z, p.y[:rows, output])
        their_mean, their_covariance = exact.predict(p.test, return_cov=True)
        assert_allclose(mean[:, output], their_mean, atol=2e-5)
        assert_allclose(variance[:, output], np.diag(their_covariance), atol=2e-5)
        assert_allclose(p.covariance(gp, p.test)[output], their_covariance, atol=2e-5)
        evidence += exact.log_marginal_likelihood_value_
    assert_allclose(collapsed_bound(p, gp, rows), evidence, atol=1e-4)


def test_refining_equals_fitting_at_once(problem):
    first, whole = problem.fit(rows=25), problem.fit()
    refined = regression.refine(first, problem.sums(first, slice(25, None)), problem.noise)
    assert_allclose(refined.mean, whole.mean, atol=1e-9)
    assert_allclose(problem.covariance(refined, problem.test), problem.covariance(whole, problem.test), atol=1e-10)


def test_a_weight_counts_a_row_that_many_times(problem):
    gp, times = problem.fit(), np.arange(60) % 3
    weighted = problem.sums(gp, weights=1.0 * times)
    repeated = problem.sums(gp, np.repeat(np.arange(60), times))
    for ours, theirs in zip(jax.tree.leaves(weighted), jax.tree.leaves(repeated)):
        assert_allclose(ours, theirs, atol=1e-10)


def test_more_inducing_inputs_raise_the_bound(problem):
    gps = [problem.fit(active=active) for active in (4, 8, 16)]
    bounds = [collapsed_bound(problem, gp) for gp in gps]
    assert bounds[0] < bounds[1] < bounds[2]
    assert not gps[0].mean[:, 4:16].any()


def test_expected_squared_error_sums_the_rows(problem):
    gp, rows = problem.fit(), slice(20, 36)
    mean, variance = problem.predict(gp, problem.x[rows])
    expected = ((problem.y[rows] - mean) ** 2 + variance).sum(axis=0)
    assert_allclose(regression.expected_squared_error(gp, problem.sums(gp, rows)), expected)


def test_draws_have_the_posterior_s_moments(problem):
    gp, count = problem.fit(), 40_000
    normals = np.random.default_rng(1).standard_normal((count, *gp.mean.shape))
    at = jax.jit(lambda point: gp.draw(normals)(jax.numpy.tile(point, (count, 1))))
    values = np.stack([at(point) for point in problem.test])
    mean, captured, _ = jax.jit(gp.predict_parts)(problem.test)
    assert (np.abs(values.mean(axis=1) - mean) < 4 * np.sqrt(captured / count)).all()
    assert_allclose(values.var(axis=1), captured, rtol=0.03)


@pytest.mark.parametrize(("kernel", "linear"), [("se", 1.0), ("matern32", 0.0)])
def test_the_bounds_slopes_match_finite_differences(problem, kernel, linear):
    p, rng = problem, np.random.default_rng(1)
    basis, weights = p.fit(kernel, active=12).basis, rng.random(len(p.x))
    prior_mean = np.hstack([np.zeros((2, basis.size)), rng.normal(size=(2, 3))])

    def bound(logs):
        values = np.exp(logs)
        variance = np.hstack([values[2:4, None].repeat(basis.size, 1), linear * values[4:6, None].repeat(3, 1)])
        moved = Basis.at(kernel, values[:2], basis.inducing, basis.active)
        return regression.collapsed_bound(moved, prior_mean, variance, values[6:], p.x, p.y, weights)

    logs = np.log(np.concatenate([p.lengthscales, p.signal, [0.3, 0.6], p.noise]))
    differences = [(bound(logs + step).value - bound(logs - step).value) / 2e-6 for step in 1e-6 * np.eye(len(logs))]
    _, by_lengthscales, by_variance, by_noise = bound(logs)
    by_signal, by_linear = (part.sum(axis=1) for part in np.hsplit(by_variance, [basis.size]))
    assert_allclose([*by_lengthscales, *by_signal, *by_linear, *by_noise], differences, rtol=1e-5, atol=1e-5)


def test_stacks_factorised_at_the_same_time_dont_deadlock():
    code = """
from concurrent.futures import ThreadPoolExecutor
import jax, numpy as np
from staymode.numerics.functions import inverse_cholesky

several = jax.jit(lambda stack, g: [inverse_cholesky(stack * (g @ g + k).mean())[0, 0, 0] for k in range(3)])
stack, g = np.tile(np.eye(133), (2, 1, 1)), np.ones((400, 400))
print(round(sum(ThreadPoolExecutor(3).map(lambda _: float(several(stack, g)[0]), range(300)))))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120).stdout == "15\n"


def test_chosen_inducing_inputs_skip_repeats(problem):
    candidates = np.tile(problem.z[:5], (4, 1))
    inducing, active = choose_inducing("se", problem.lengthscales, candidates, 16, 1e-6, kept=2)
    chosen = inducing[active > 0]
    assert sorted(map(tuple, chosen)) == sorted(map(tuple, problem.z[:5]))
    assert_allclose(chosen[:2], candidates[:2])


@pytest.mark.parametrize("rows", [0, 1, 129, 2049, 140_001])
def test_blocks_cover_every_row_once(rows):
    x = np.arange(2.0 * rows).reshape(rows, 2)
    assert_allclose(blocking.map_rows(lambda shift, block: block + float(shift), 1.0, x), x + 1)
    assert_allclose(blocking.by_rows(lambda shift, block: block + shift, 1.0, x), x + 1)
    sums, doubled = blocking.by_chunks(lambda a, b: (a.sum(axis=1), a + b), x, x)
    assert_allclose(sums, x.sum(axis=1))
    assert_allclose(doubled, 2 * x)
