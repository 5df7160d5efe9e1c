"""Certificates and roll-outs, against flights in the true simulator."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from worlds import hidden_patch, straight_controls, thesis_room

import staymode as sm
from staymode import envs


@pytest.mark.parametrize("propagation", ["linearised", "moment", "sampled"])
def test_roll_outs_match_true_flights(room, room_model, room_plan, propagation):
    rollout = sm.roll_out(room_model, room.start, room_plan.controls, propagation=propagation)
    flown = room.fly(room.start, room_plan.controls, flights=4000).states
    assert rollout.states == pytest.approx(flown.mean(axis=0), abs=0.04)
    assert rollout.deviations == pytest.approx(flown.std(axis=0), rel=0.15, abs=1e-6)


def test_a_state_that_pulls_itself_back_has_the_closed_form_variance():
    """Dropping the covariance between a state and its increment would give a variance that grows without end."""
    rng = np.random.default_rng(0)
    states, controls = rng.uniform(-1, 1, (2, 2000, 2))
    model = sm.fit(
        sm.Transitions(states, controls, 0.5 * states + 0.1 * controls + rng.normal(0, 0.02, (2000, 2))),
        modes=2,
    )
    for propagation in ("linearised", "moment", "sampled"):
        end = sm.roll_out(model, [0, 0], np.zeros((20, 2)), propagation=propagation).deviations[-1]
        assert end == pytest.approx(np.full(2, 0.02 / np.sqrt(1 - 0.25)), rel=0.08)


@given(st.lists(st.floats(-2.6, 2.6), min_size=4, max_size=4), st.sampled_from([0.05, 0.2]))
def test_a_certified_straight_line_keeps_its_promise(room, room_model, ends, delta):
    start, controls = np.array(ends[:2]), straight_controls(room, ends[:2], ends[2:])
    certificate = sm.certify(room_model, start, controls, delta, desired=0)
    stayed = room.fly(start, controls).stay_rate
    assert certificate.certified == (certificate.lower_bound >= 1 - delta)
    assert stayed >= 1 - delta or not certificate.certified
    assert (np.diff(certificate.survival) <= 0).all()
    assert certificate.lower_bound <= certificate.probability <= certificate.step_probabilities.min()


def test_a_hop_over_the_patch_is_caught_between_the_steps(room, room_model):
    start = np.array([1.5, -0.7])
    controls = np.vstack([straight_controls(room, start, [1.5, 1.8], 1), straight_controls(room, start, start, 19)])
    certificate = sm.certify(room_model, start, controls, control_limits=(-20, 20))
    assert certificate.step_probabilities.min() > 0.95
    assert (certificate.reason, certificate.failure.step) == ("other_mode", 0)


@pytest.mark.parametrize(("seed", "modes"), [(0, 2), (1, "auto"), (2, "auto")])
def test_a_patch_hidden_in_a_hole_is_never_certified_and_the_detour_is(seed, modes):
    room, data = hidden_patch(seed, rows=2000)
    model = sm.fit(data, modes=modes)
    through = sm.certify(model, room.start, straight_controls(room, room.start, room.target), delta=0.5)
    assert through.reason == "unseen"
    assert np.linalg.norm(through.failure.state - (room.start + room.target) / 2) < 1
    detour = sm.plan(model, room.start, room.target)
    assert detour.certified
    assert room.fly(room.start, detour.controls).stay_rate >= 0.95


def test_room_1_with_its_box_unobserved_gets_a_good_plan_and_no_certificate(outside_data):
    room, data = thesis_room(outside_data, 1)
    plan = sm.plan(sm.fit(data), room.start, room.target)
    assert plan.reason == "unseen"
    assert envs.inside(room.unobserved, plan.failure.state)
    assert room.fly(room.start, plan.controls).stay_rate >= 0.99


def test_limits_are_part_of_the_certificate(room, room_model, room_plan):
    def reason(**limits):
        return sm.certify(room_model, room.start, room_plan.controls, **limits).reason

    assert reason() is None
    assert reason(control_limits=(-1, 1)) == "control_limits"
    assert reason(state_limits=(-3, [3, 2.8])) == "state_limits"


def test_noise_that_persists_is_measured_and_widens_the_flights(room, room_model, room_plan):
    rng = np.random.default_rng(0)
    path, controls, gust = [np.zeros(2)], [], np.zeros(2)
    for _ in range(2000):
        controls.append(rng.uniform(-4, 4, 2) - 0.8 * path[-1])
        gust = 0.8 * gust + 0.6 * rng.normal(0, 0.01, 2)
        path.append(path[-1] + 0.25 * controls[-1] + gust)
    forgetful = sm.fit(sm.Transitions(path[:-1], controls, path[1:]), history=0)
    assert forgetful.persistence == pytest.approx([0.8, 0.8], abs=0.12)
    assert sm.certify(forgetful, [0, 0], np.zeros((5, 2))).reason == "unreliable"
    windy = dataclasses.replace(room_model, persistence=np.array([0.8, 0.0]))
    lags = np.abs(np.subtract.outer(np.arange(20), np.arange(20)))
    expected = np.sqrt([2e-4 * (0.8**lags).sum(), 1e-4 * 20])
    assert sm.certify(windy, room.start, room_plan.controls).deviations[-1] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"delta": 0}, "between 0 and 1"),
        ({"delta": 1e-9}, "at least"),
        ({"start": [0, 0, 0]}, "2 numbers"),
        ({"controls": [[np.nan, 0]]}, "NaN"),
        ({"controls": np.zeros((5000, 2))}, "steps"),
        ({"desired": 2}, "desired mode"),
        ({"gains": np.zeros((3, 2, 2))}, "gains"),
        ({"control_limits": (1, -1)}, "above"),
    ],
)
def test_bad_input_names_the_cause(room_model, change, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.certify(room_model, **{"start": [0, -2], "controls": np.zeros((20, 2)), **change})
