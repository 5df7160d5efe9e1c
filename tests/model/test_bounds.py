"""The three bounds, and training on them. Few inducing inputs keep the bounds apart and the tests quick."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, ndtr
from scipy.stats import multivariate_normal

import staymode as sm
from staymode.gp import regression
from staymode.model.adam import _by_noise

EXPERT = sm.ExpertPrior(inducing=8, lengthscales=1.0, signal_variance=1e-3, frozen=["lengthscales"])
SETTINGS = {"experts": EXPERT, "gate": sm.GatePrior(inputs=[0], inducing=12)}
COLD = sm.Adam(start="cold", steps=1520, learning_rate=0.03, learn_inducing=True, batch_size=32)


def flights(seed, rows=128):
    """Calm where x < 0.2, and gusty beyond, with noise that is correlated between the two states."""
    rng = np.random.default_rng(seed)
    states = rng.uniform(-1, 1, (rows, 2))
    gusty = states[:, :1] > 0.2
    noise = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], rows)
    steps = np.where(gusty, 0.2 * noise - 0.6, 0.02 * noise + 0.1 * np.sin(2 * states))
    return sm.Transitions(states, None, states + steps)


DATA, FRESH = flights(0), flights(1, 256)


def nlpp(model):
    return -model.log_density(FRESH).mean()


@pytest.fixture(scope="module")
def fast():
    return sm.fit(DATA, 2, **SETTINGS)


@pytest.fixture(scope="module")
def cold():
    return sm.fit(DATA, 2, objective=COLD, **SETTINGS)


@pytest.fixture(scope="module")
def curve():
    """Three regimes along one input."""
    rng = np.random.default_rng(0)
    x = np.linspace(-3, 3, 120)
    regime = np.digitize(x, [-1, 1])
    y = np.choose(regime, [0 * x, 3 + np.sin(3 * x), -2 - x]) + rng.normal(0, np.array([0.02, 0.1, 0.5])[regime])
    return x[:, None], y, regime


def assert_ordered(bounds):
    tight, further, further2 = bounds.values()
    for upper, lower in ((tight, further), (further, further2)):
        assert upper.value >= lower.value - 3 * np.hypot(upper.standard_error, lower.standard_error)


def blurred(model):
    """The model with half its inducing inputs switched off, so that they miss a great deal."""

    def halved(part):
        basis = part.gp.basis
        whitener = basis.whitener * (np.arange(basis.size) < basis.size // 2)[:, None]
        return replace(part, gp=replace(part.gp, basis=replace(basis, whitener=whitener)))

    mixture = model.mixture
    experts, gate = tuple(map(halved, mixture.experts)), halved(mixture.gate)
    return replace(model, mixture=replace(mixture, experts=experts, gate=gate, outlier_share=0.0))


def by_definition(mixture, x, y, count):
    """(3, count) draws of the bounds as the thesis writes them, by drawing all the inducing variables."""
    rng, penalty = np.random.default_rng(0), 0
    x, y, units = mixture.state_map.features(x), mixture.state_map.outputs(y), mixture.state_map.output_scale

    def conditional(gp, x):
        nonlocal penalty
        with jax.enable_x64(True):
            features, missed = map(np.array, jax.jit(gp.basis.features)(x))
        draws = []
        for mean, root, centre, variance in zip(gp.mean, gp.root, gp.prior_mean, gp.prior_variance):
            free = variance > 0
            ratio = (root @ root.T)[np.ix_(free, free)] / variance[free]
            distance = ((mean - centre)[free] ** 2 / variance[free]).sum()
            penalty += (np.trace(ratio) + distance - free.sum() - np.linalg.slogdet(ratio)[1]) / 2
            draws.append((mean + rng.standard_normal((count, len(mean))) @ root.T) @ features)
        given, variance = np.stack(draws, axis=-1), missed[:, None] * gp.signal_variance
        return given, variance, given + np.sqrt(variance) * rng.standard_normal(given.shape)

    averaged, sampled = [], []
    for expert in mixture.experts:
        given, variance, drawn = conditional(expert.gp, x)
        rows = [multivariate_normal(at, expert.noise_covariance + np.diag(v)) for at, v in zip(y, variance)]
        averaged.append(np.column_stack([row.logpdf(given[:, n]) for n, row in enumerate(rows)]))
        sampled.append(multivariate_normal(cov=expert.noise_covariance).logpdf(y - drawn))
    given, variance, drawn = conditional(mixture.gate.gp, x[:, mixture.gate.columns])
    pairs = (given / np.sqrt(1 + variance), averaged), (drawn, averaged), (drawn, sampled)
    terms = [logsumexp(np.stack(p, axis=-1), b=ndtr(h * [1, -1]), axis=-1) for h, p in pairs]
    return np.sum(terms, axis=-1) - penalty - len(x) * np.log(units).sum()


def test_bounds_match_their_definitions(cold, fast):
    experts = tuple(replace(expert, correlation=np.array([[1, 0.6], [0.6, 1]])) for expert in cold.mixture.experts)
    model = blurred(replace(cold, mixture=replace(cold.mixture, experts=experts)))
    bounds = sm.evaluate_bounds(model, DATA, samples=512)
    draws = by_definition(model.mixture, DATA.inputs, DATA.increments, 3000)
    for (value, error), drawn in zip(bounds.values(), draws):
        assert abs(value - drawn.mean()) < 4 * np.hypot(error, drawn.std() / np.sqrt(len(drawn)))
    tight, further, further2 = bounds.values()
    assert tight.value > further.value + 5 * further.standard_error
    assert further.value > further2.value + 5 * further2.standard_error
    assert_ordered(sm.evaluate_bounds(fast, DATA))


def test_standard_error_is_the_spread_over_seeds(cold):
    values, errors = np.transpose([sm.evaluate_bounds(cold, DATA, seed=s)["further"] for s in range(40)])
    assert 0.7 < values.std(ddof=1) / errors.mean() < 1.4


def test_one_mode_gives_the_collapsed_bound(curve):
    x, y, _ = curve
    regressor = sm.MixtureRegressor(1).fit(x, y)
    state_map, (expert,) = regressor.mixture_.state_map, regressor.mixture_.experts
    rows = state_map.features(x), state_map.outputs(y[:, None]), np.ones(len(x))
    prior = expert.gp.basis, expert.gp.prior_mean, expert.gp.prior_variance
    collapsed = regression.collapsed_bound(*prior, expert.noise, *rows).value
    value, error = regressor.evaluate_bounds(x, y, samples=1024)["further2"]
    assert abs(value - collapsed + len(x) * np.log(state_map.output_scale[0])) < 4 * error < 1


def test_training_raises_the_bound_and_keeps_the_fit(fast):
    trained = sm.fit(DATA, 2, objective=sm.Adam(batch_size=32), **SETTINGS)
    before, after = (sm.evaluate_bounds(m, DATA, samples=512)["further"] for m in (fast, trained))
    assert after.value > before.value + 3 * before.standard_error
    assert nlpp(trained) < nlpp(fast) + 0.1
    assert trained.mixture.record.score != fast.mixture.record.score
    assert abs(trained.summary().held_out_nlpp - nlpp(trained)) < 0.35
    assert_array_equal(trained.mixture.gate.gp.basis.inducing, fast.mixture.gate.gp.basis.inducing)


def test_a_cold_start_finds_the_modes(cold, fast):
    assert (cold.responsibilities(FRESH).argmax(axis=1) == (FRESH.states[:, 0] > 0.2)).mean() > 0.97
    assert nlpp(cold) < nlpp(fast) + 0.6
    again = sm.fit(DATA, 2, objective=COLD, **SETTINGS)
    assert_array_equal(again.log_density(FRESH), cold.log_density(FRESH))


def test_training_keeps_what_is_frozen_and_the_resolution(cold):
    mixture = cold.mixture
    for expert in mixture.experts:
        assert_allclose(expert.gp.basis.lengthscales * mixture.state_map.feature_scale, 1.0)
        assert not np.allclose(expert.gp.signal_variance * mixture.state_map.output_scale**2, 1e-3)
    assert (mixture.gate.gp.basis.lengthscales <= mixture.coverage.resolution * (1 + 1e-12)).all()


def test_modes_are_renumbered_when_training_swaps_them():
    swapped = [replace(EXPERT, noise_variance=0.01), replace(EXPERT, noise_variance=0.1)]
    for priors in (swapped, swapped[::-1]):
        model = sm.fit(DATA, 2, objective=COLD, experts=priors, gate=SETTINGS["gate"])
        calm, gusty = model.mixture.experts
        assert (calm.noise < gusty.noise).all()
        assert abs(gusty.count - (DATA.states[:, 0] > 0.2).sum()) < 3
        assert model.mixture.centroids[0, 0] < 0.2 < model.mixture.centroids[1, 0]
        places = np.array([[-0.5, 0], [0.7, 0]])
        assert_array_equal(model.mixture.coverage.mode_seen(model.mixture.state_map.features(places)[:, :1]), [0, 1])
        assert_array_equal(model.mode_probabilities(places).argmax(axis=1), [0, 1])


def test_a_trained_model_updates(cold):
    updated = cold.update(flights(2))
    assert nlpp(updated) < nlpp(cold) + 0.02
    assert (updated.responsibilities(FRESH).argmax(axis=1) == (FRESH.states[:, 0] > 0.2)).mean() > 0.97


def test_tracker_jumps_do_not_swell_the_noise():
    ends = DATA.next_states.copy()
    ends[np.flatnonzero(DATA.states[:, 0] < 0)[:2]] += [[40, -30], [-25, 60]]
    jumpy = sm.Transitions(DATA.states, None, ends)
    model = sm.fit(jumpy, 2, objective=sm.Adam(batch_size=32), **SETTINGS)
    assert_allclose([mode.noise_std for mode in model.summary().modes], [[0.02] * 2, [0.2] * 2], rtol=0.3)
    assert sm.evaluate_bounds(model, jumpy)["further2"].value > 0


def test_three_modes_train_on_the_tight_bound(curve):
    x, y, regime = curve
    regressor = sm.MixtureRegressor(3, objective=sm.Adam("tight", steps=200, batch_size=32)).fit(x, y)
    assert (regressor.mode_probabilities(x).argmax(axis=1) == regime).mean() > 0.95
    assert_ordered(regressor.evaluate_bounds(x, y))

    mixture, order = regressor.mixture_, [2, 0, 1]
    gp = replace(mixture.gate.gp, mean=mixture.gate.gp.mean[order], root=mixture.gate.gp.root[order])
    shuffled = replace(mixture, experts=[mixture.experts[k] for k in order], gate=replace(mixture.gate, gp=gp))
    assert_allclose(_by_noise(shuffled).responsibilities(x, y[:, None]), regressor.responsibilities(x, y))


@pytest.mark.parametrize(
    "setting",
    [{"bound": "loose"}, {"steps": 0}, {"batch_size": 2.5}, {"learning_rate": np.nan}, {"start": "warm"}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(sm.InputError, match=next(iter(setting))):
        sm.Adam(**setting)


def test_bad_arguments_to_the_evaluator_are_named(fast):
    with pytest.raises(sm.InputError, match="samples"):
        sm.evaluate_bounds(fast, DATA, samples=1)
    with pytest.raises(sm.InputError, match="model must be"):
        sm.evaluate_bounds(DATA, DATA)
