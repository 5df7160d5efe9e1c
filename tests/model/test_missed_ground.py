"""Patches that are rare, faint, in the controls or new, against the worlds that hold them."""

import numpy as np
import pytest
from ground import certificate_cases, refusal_cases
from ground.points import START, World, disc, straight
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import staymode as sm
from staymode.fitting.gathering import Surprises, find_gathering
from staymode.mixture.softmax import accurate_log_probabilities
from staymode.numerics.runtime import numerical

CASES = [
    certificate_cases.rare_gusts,
    certificate_cases.rare_gusts_in_a_large_log,
    certificate_cases.faint_push,
    certificate_cases.faint_roughness,
    certificate_cases.slip_at_full_throttle,
    certificate_cases.gusts_are_not_forgotten,
    refusal_cases.slip_that_the_trip_avoids,
    refusal_cases.update_finds_a_new_fan,
    refusal_cases.update_follows_a_moved_fan,
    refusal_cases.noise_free_calm_ground,
    refusal_cases.mountain_car,
]


@pytest.mark.parametrize("case", CASES)
def test_a_case_of_the_proving_ground(case):
    assert case(0)


@pytest.mark.parametrize("modes", ["auto", 1])
def test_no_expert_absorbs_a_smooth_steady_jet(modes):
    def pushed(states, controls, rng):
        return World().step(states, controls, rng) + np.outer(np.exp(-(states**2).sum(axis=1) / 0.5), [0, 0.1])

    assert not sm.certify(sm.fit(World(calm=pushed).log(0), modes), START, straight()).certified


def test_an_update_with_no_news_changes_no_mode():
    world = World(disc(), strikes=0.1)
    model, points = sm.fit(world.log(0)), world.log(2).states
    updated = model.update(world.log(1))
    assert updated.modes == model.modes == 2
    assert updated.mode_probabilities(points[disc(0.7)(points)])[:, 1].mean() > 0.9


@given(st.integers(0, 1000), st.sampled_from([3, 5, 1000]), st.integers(1, 3))
def test_noise_that_is_the_same_everywhere_gathers_nowhere(seed, freedom, size):
    rng = np.random.default_rng(seed)
    errors = 0.03 * rng.standard_t(freedom, (2000, 2))
    surprises = Surprises.of(errors, np.full_like(errors, 1e-3), np.zeros(2000, bool))
    assert find_gathering(rng.uniform(0, 10, (2000, size)), surprises, faint=True) is None


@pytest.mark.parametrize("modes", [3, 5, 10])
def test_mode_probabilities_agree_with_sampling_however_unequal_the_variances(modes):
    rng = np.random.default_rng(modes)
    deviations = np.exp(rng.uniform(-3, 3.4, (200, modes)))
    means = rng.normal(size=(200, modes)) * np.exp(rng.uniform(-1, 3, (200, 1)))
    sampled = [
        softmax(rng.normal(mean, sd, (20_000, modes)), axis=1).mean(axis=0) for mean, sd in zip(means, deviations)
    ]
    ours = numerical(lambda: np.exp(accurate_log_probabilities(means, deviations**2)))()
    assert np.abs(ours - sampled).max() < 0.02


def test_two_surprises_at_one_spot_in_a_short_update_make_a_hazard():
    rng, states = np.random.default_rng(0), np.column_stack([np.linspace(-2, 2, 20), np.zeros(20)])
    controls = np.zeros_like(states)
    after = World().step(states, controls, rng)
    after[9:11] += [[0.5, 0.4], [-0.4, 0.6]]
    model = sm.fit(World().log(0)).update(sm.Transitions(states, controls, after))
    assert not sm.certify(model, START, straight()).certified
