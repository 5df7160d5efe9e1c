"""MixtureRegressor, as a scikit-learn user meets it."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import staymode as sm


def sample(seed, rows=120):
    """Flat and quiet before time 4, then wavy and noisy. The second column doesn't matter."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, (rows, 2))
    late = x[:, 0] > 4
    return x, np.where(late, 3 + 2 * np.sin(x[:, 0]), 0) + rng.normal(0, np.where(late, 0.5, 0.05))


X, Y = sample(0)
NEW_X, NEW_Y = sample(1, 256)


@pytest.fixture(scope="module")
def fitted():
    return sm.MixtureRegressor().fit(X, Y)


# The checks stay in one test, so that parallel workers don't each compile the same shapes.
def test_passes_scikit_learn_s_estimator_checks():
    results = check_estimator(sm.MixtureRegressor(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_finds_the_regimes_and_shows_the_evidence(fitted):
    assert fitted.n_modes_ == 2
    assert_allclose(fitted.noise_variances_[:, 0] ** 0.5, [0.05, 0.5], rtol=0.3)
    nlpp = {trial["modes"]: trial["nlpp"] for trial in fitted.evidence_}
    assert nlpp[2] < nlpp[1] - 0.5
    assert abs(fitted.held_out_nlpp_ + fitted.log_density(NEW_X, NEW_Y).mean()) < 0.3
    for probabilities in (fitted.mode_probabilities(NEW_X), fitted.responsibilities(NEW_X, NEW_Y)):
        assert_allclose(probabilities.sum(axis=1), 1)
        assert (probabilities.argmax(axis=1) == (NEW_X[:, 0] > 4)).mean() > 0.96


def test_mean_and_deviation_are_those_of_the_density():
    regressor = sm.MixtureRegressor(2, robust=False).fit(X, Y)
    grid, point = np.linspace(-2.5, 6, 256), np.array([[6.0, 5.0]])
    density = np.exp(regressor.log_density(point.repeat(len(grid), axis=0), grid))
    (mean,), (deviation,) = regressor.predict(point, return_std=True)
    moments = [trapezoid(density * (grid - mean) ** power, grid) for power in range(3)]
    assert_allclose(moments, [1, 0, deviation**2], atol=1e-3)


def test_predictions_take_the_shape_of_y(fitted):
    column = sm.MixtureRegressor().fit(X, Y[:, None])
    for flat, upright in zip(fitted.predict(X, return_std=True), column.predict(X, return_std=True)):
        assert_array_equal(flat[:, None], upright, strict=True)
    assert_array_equal(fitted.log_density(X, Y[:, None]), column.log_density(X, Y))
    assert fitted.predict_distribution(X).expert_means.shape == (len(X), 2, 1)


def test_works_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(StandardScaler(), sm.MixtureRegressor(2))
    assert cross_val_score(pipeline, X, Y, cv=3).mean() > 0.8


def test_a_grid_search_on_log_density_prefers_two_modes():
    search = GridSearchCV(
        sm.MixtureRegressor(), {"modes": [1, 2]}, scoring=lambda r, x, y: r.log_density(x, y).mean(), cv=3
    )
    assert search.fit(X, Y).best_params_ == {"modes": 2}


def test_takes_data_frames_and_their_names():
    frame = pd.DataFrame(X, columns=["time", "load"])
    regressor = sm.MixtureRegressor(gate=sm.GatePrior(inputs=["time"])).fit(frame, pd.Series(Y))
    assert regressor.mixture_.gate_inputs == (0,)
    assert regressor.score(pd.DataFrame(NEW_X, columns=frame.columns), NEW_Y) > 0.85
    with pytest.raises(sm.InputError, match="feature names"):
        regressor.log_density(frame[["load", "time"]], Y)


def test_partial_fit_learns_and_keeps_the_mode_numbers():
    regressor = sm.MixtureRegressor(2).partial_fit(X[:40], Y[:40])
    before = regressor.predict_distribution(NEW_X)
    after = regressor.partial_fit(X[40:], Y[40:]).predict_distribution(NEW_X)
    assert after.epistemic_variance.mean() < 0.6 * before.epistemic_variance.mean()
    assert (after.mode_probabilities.argmax(axis=1) == (NEW_X[:, 0] > 4)).mean() > 0.96


@pytest.mark.parametrize("setting", [{"modes": 0}, {"objective": "elbo"}, {"objective": 3}, {"random_state": -1}])
def test_bad_settings_are_named(setting):
    with pytest.raises(sm.InputError, match=next(iter(setting))):
        sm.MixtureRegressor(**setting).fit(X, Y)


def test_bad_rows_are_refused(fitted):
    with pytest.raises(sm.InputError, match="NaN"):
        fitted.predict([[np.nan, 1]])
    with pytest.raises(sm.InputError, match="y must have shape"):
        fitted.log_density(X, X)
    with pytest.raises(NotFittedError):
        sm.MixtureRegressor().mode_probabilities(X)


def test_a_failed_refit_leaves_the_old_fit_whole(fitted):
    model, frame = copy(fitted), pd.DataFrame(NEW_X, columns=["time", "other"])
    model.feature_names_in_ = frame.columns.to_numpy(object)
    before, swapped = model.predict(frame), frame[["other", "time"]]
    with pytest.raises(sm.InputError, match="modes"):
        model.set_params(modes=-1).fit(swapped, NEW_Y)
    assert_array_equal(model.predict(frame), before)
    with pytest.raises(sm.InputError, match="same order"):
        model.predict(swapped)


def test_masked_values_are_refused():
    with pytest.raises(sm.InputError, match="NaN"):
        sm.MixtureRegressor().fit(np.ma.masked_greater(X, 9), Y)
