"""Fitting logs of vehicles, against the simulator that made them."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from ground import vehicle_cases
from ground.points import World, disc
from ground.trial import map_scores
from ground.vehicles import Jet
from hypothesis import given
from hypothesis import strategies as st

import staymode as sm
from staymode.mixture import runs
from staymode.mixture.experts.gp import left_out
from staymode.mixture.student import Stretches


def mapped(model, vehicle, log):
    return min(map_scores(model, log.states, vehicle.strength(log.states))) >= 0.9


def test_the_jet_is_the_one_other_mode(drone, drone_log, drone_model):
    assert drone_model.modes == 2
    assert mapped(drone_model, drone, drone_log)


def test_the_summary_names_the_true_lag_delay_and_tracker_noise(drone, drone_model):
    summary = drone_model.summary()
    assert (summary.memory.lag, summary.memory.delay) == pytest.approx((drone.lag, drone.delay), abs=0.05)
    assert summary.memory.tracker_noise == pytest.approx([drone.tracker_noise] * 2, rel=0.2)
    assert summary.modes[1].drift == pytest.approx([-drone.jet.push * drone.dt, 0], abs=0.03)
    assert all(word in str(summary) for word in ("lag", "delay", "tracker noise", "stretches"))


def test_the_printed_score_is_that_of_a_fresh_log(drone, drone_model):
    fresh = drone.log(1)
    scored = drone_model.log_density(fresh)[runs.depths(fresh) >= drone_model.history]
    assert drone_model.summary().held_out_nlpp == pytest.approx(-scored.mean(), abs=0.15)


@pytest.mark.parametrize(
    "change",
    [{"jet": Jet(smooth=True, gusts=0.0)}, {"takes_off": True, "hover": 2.0}, {"jet": Jet(bearing=2.0, smooth=True)}],
    ids=["steady", "take-off and hovering", "smooth"],
)
def test_other_jets_and_ways_of_flying(drone, drone_model, change):
    vehicle = replace(drone, **change)
    log = vehicle.log(2)
    model = sm.fit(log, history=drone_model.history)
    assert model.modes == 2
    assert mapped(model, vehicle, log)


def test_without_a_jet_there_is_one_mode_and_the_verdict_says_so(drone, drone_model):
    model = sm.fit(replace(drone, jet=None, breeze=0.05, takes_off=True).log(3), history=drone_model.history)
    plan = sm.plan(model, *drone.task(), feedback=True)
    assert (model.modes, plan.certified) == (1, True)
    assert "nothing was found to avoid" in str(plan)


def test_a_jet_that_is_denied_a_mode_is_still_avoided(drone, drone_log, drone_model):
    model = sm.fit(drone_log, modes=1, history=drone_model.history)
    plan = sm.plan(model, *drone.task(), feedback=True)
    assert plan.certified and drone.fly(plan).stay_rate >= 0.95
    through = sm.certify(model, drone.task()[0], np.tile([0, 0.5], (28, 1)))
    assert through.reason == "disturbed"


def test_tracker_glitches_neither_make_a_mode_nor_block_a_plan(drone, drone_log, drone_model):
    rng, states, after = np.random.default_rng(0), drone_log.states.copy(), drone_log.next_states.copy()
    rows = rng.choice(np.flatnonzero(drone_log.continues), 20, replace=False)
    after[rows] = states[rows + 1] = states[rows + 1] + rng.normal(0, 0.4, (20, 2))
    model = sm.fit(sm.Transitions(states, drone_log.controls, after, dt=drone.dt), history=drone_model.history)
    assert model.modes == 2
    assert sm.plan(model, drone.task()[0], list(drone.task()[1].values()), feedback=True).certified


def test_millimetres_with_an_offset_give_the_same_plan(drone, drone_log, drone_plan):
    far = [
        1e3 * np.asarray(metres) + 1e8 for metres in (drone_log.states, drone_log.next_states, *drone_plan.states[[0]])
    ]
    model = sm.fit(sm.Transitions(far[0], 1e3 * drone_log.controls, far[1], dt=drone.dt))
    plan = sm.plan(model, far[2], 1e3 * drone_plan.target + 1e8, feedback=True)
    assert (plan.states - 1e8) / 1e3 == pytest.approx(drone_plan.states, abs=0.01)


def test_a_log_that_needs_no_memory_gets_none():
    rng = np.random.default_rng(0)
    log = World(disc()).logged_flights(lambda x: rng.uniform(-3, 3, x.shape) - 0.4 * x, [2, 2], 100, 20, 0)
    model = sm.fit(log)
    assert (model.history, model.modes) == (0, 2)


def test_nor_does_a_smooth_system_that_no_line_fits():
    env, rows = gym.make("Pendulum-v1"), []
    env.action_space.seed(0)
    for episode in range(20):
        state = env.reset(seed=episode)[0]
        for _ in range(100):
            rows.append((state, control := env.action_space.sample(), state := env.step(control)[0]))
    model = sm.fit(sm.Transitions(*map(np.array, zip(*rows))))
    assert (model.history, model.modes) == (0, 1)


@pytest.mark.parametrize("case", [vehicle_cases.resampled_to_longer_steps, vehicle_cases.last_command_as_a_state])
def test_what_users_do_by_hand(case):
    assert case(0)


def test_a_prediction_without_the_past_is_wide_enough(drone, drone_model):
    fresh = replace(drone, jet=None).log(4)[np.random.default_rng(0).permutation(4000)[:500]]
    prediction = drone_model.predict(fresh.states, fresh.controls)
    errors = (fresh.next_states - prediction.expert_means[:, 0]) ** 2
    assert np.mean(errors / (prediction.expert_variances[:, 0] + prediction.noise_variances[0])) == pytest.approx(
        1, abs=0.3
    )


def test_an_update_finds_a_jet_that_has_been_switched_on(drone, drone_log, drone_model):
    model = sm.fit(replace(drone, jet=None).log(3), history=drone_model.history).update(drone_log)
    assert model.modes == 2
    assert mapped(model, drone, drone_log)


@pytest.mark.parametrize("dt", [None, 0.1, 0.25, 0.5])
def test_the_fan_in_the_raw_tello_logs(outside_data, dt):
    log = sm.read_logs(outside_data / "tello" / "vicon-*.csv", state="vicon_x,vicon_y", time="time", dt=dt)
    model, (x, y) = sm.fit(log), log.states.T
    modes = model.mode_probabilities(log.states).argmax(axis=1)
    assert model.modes <= 3
    assert (modes[(np.abs(y) > 1.3) & (np.abs(y) < 2.2)] == 0).mean() >= 0.95
    assert (modes[(x > 0.5) & (np.abs(y) < 0.5)] > 0).mean() >= 0.9


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 4))
def test_memories_and_longer_steps_never_reach_across_a_break(lengths, count):
    rng = np.random.default_rng(0)
    paths = [(rng.normal(size=(length + 1, 1)), rng.normal(size=(length, 1))) for length in lengths]
    parts = [sm.Transitions(x[:-1], u, x[1:], dt=0.01) for x, u in paths]
    data = sum(parts[1:], parts[0])
    expected = [
        [
            [x[t - lag + 1, 0] - x[t - lag, 0], u[t - lag, 0]] if t >= lag else [np.nan] * 2
            for lag in range(1, count + 1)
        ]
        for x, u in paths
        for t in range(len(u))
    ]
    np.testing.assert_allclose(runs.memories(data, count), np.reshape(expected, (len(data), -1)))
    steps = [
        (x[t, 0], u[t : t + count].mean(), x[t + count, 0])
        for x, u in paths
        for t in range(0, len(u) - count + 1, count)
    ]
    longer = runs.lengthened(data, count)[0]
    np.testing.assert_allclose(np.hstack([longer.inputs, longer.next_states]), np.reshape(steps, (-1, 3)))


def test_held_out_stretches_agree_with_fitting_without_them(room_model):
    rng, gp, noise = np.random.default_rng(0), room_model.mixture.experts[0].gp, np.array([0.3, 0.5])
    x, y, stretches = rng.uniform(-1, 1, (200, 4)), rng.normal(size=(200, 2)), Stretches(np.arange(200) // 10)
    features = gp.basis.features(x)[0]

    def posterior(rows, output):
        covariance = np.linalg.inv(np.eye(len(features)) + features[:, rows] @ features[:, rows].T / noise[output])
        return covariance @ features[:, rows] @ y[rows, output] / noise[output], covariance

    means, covariances = map(np.array, zip(*(posterior(np.arange(200), output) for output in range(2))))
    whole = replace(gp, mean=means, root=np.linalg.cholesky(covariances))
    errors, variances, _ = left_out(whole, noise, x, y, np.ones(200), stretches)
    fold = stretches.folds[2]
    mean, covariance = posterior(np.setdiff1d(np.arange(200), fold), 1)
    assert errors[fold, 1] == pytest.approx(y[fold, 1] - mean @ features[:, fold])
    assert variances[fold, 1] == pytest.approx(np.diag(features[:, fold].T @ covariance @ features[:, fold]))


@pytest.mark.parametrize(("history", "cause"), [(-1, "whole number"), ("long", "whole number"), (3, "follow")])
def test_a_bad_history_names_the_cause(history, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.fit(World().log(0, 100), history=history)
