import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from worlds import transitions

import staymode as sm


def random_prediction(seed, rows=3, modes=3):
    rng = np.random.default_rng(seed)
    correlations = [[[1, r], [r, 1]] for r in rng.uniform(-0.9, 0.9, modes)]
    parts = (
        rng.normal(0, 2, (rows, modes, 2)),
        rng.uniform(0, 1, (rows, modes, 2)),
        rng.uniform(0.01, 1, (modes, 2)),
    )
    return sm.Prediction(
        rng.dirichlet(np.ones(modes), rows), *parts, np.array(correlations), *np.zeros((2, rows, modes))
    )


@given(st.integers(0, 10**6), st.floats(0.02, 0.98))
def test_moments_and_quantiles_agree_with_samples(seed, level):
    prediction = random_prediction(seed)
    draws = prediction.sample(20_000, seed)
    assert draws.mean(axis=0) == pytest.approx(prediction.mean, abs=0.1)
    assert draws.var(axis=0) == pytest.approx(prediction.variance, rel=0.12)
    assert (draws < prediction.quantile(level)).mean(axis=0) == pytest.approx(np.full((3, 2), level), abs=0.02)


def test_the_density_is_scipys_mixture(room, room_model):
    data = transitions(room, 30, 5)
    prediction = room_model.predict(data.states, data.controls)
    deviations = np.sqrt(prediction.expert_variances + prediction.noise_variances)
    for row, ours in enumerate(room_model.log_density(data)):
        parts = zip(prediction.expert_means[row], deviations[row], prediction.noise_correlations)
        each = [multivariate_normal(mean, c * np.outer(s, s)).pdf(data.next_states[row]) for mean, s, c in parts]
        assert ours == pytest.approx(np.log(prediction.mode_probabilities[row] @ each), abs=0.01)


def test_90_percent_intervals_cover(room, room_model):
    test = transitions(room, 4000, 3)
    low, high = room_model.predict(test.states, test.controls).quantile([0.05, 0.95])
    assert 0.88 < ((low < test.next_states) & (test.next_states < high)).mean() < 0.92


def test_away_from_the_data_only_the_epistemic_variance_grows(room_model):
    prediction = room_model.predict([[-2, -2], [-2, -2]], [[0, 0], [500, 500]])
    assert (prediction.epistemic_variance[1] > 100 * prediction.epistemic_variance[0]).all()
    assert prediction.process_variance[1] == pytest.approx(prediction.process_variance[0])
    assert room_model.mode_probabilities([[9, 9]])[0] == pytest.approx([0.5, 0.5], abs=0.01)
