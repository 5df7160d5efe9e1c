"""The default fit, against the simulators that made the data."""

import numpy as np
import pytest
from ground import mode_cases
from ground.mode_cases import CALM
from worlds import generator_nlpp, room_with_modes, straight_controls, thesis_room, transitions

import staymode as sm
from staymode import envs


def assert_like_room_1(model, unit=1.0):
    modes = model.summary().modes
    assert len(modes) == 2
    for mode, air in zip(modes, envs.room1().airs):
        noise = np.sqrt(air.noise_variance)
        assert np.array(mode.noise_std[:2]) / unit == pytest.approx(noise, rel=0.15)
        assert np.array(mode.drift[:2]) / unit == pytest.approx(air.drift, abs=0.4 * noise.max())


def test_room_1_is_fitted_as_well_as_its_generator(room, room_model):
    assert_like_room_1(room_model)
    test = transitions(room, 4000, 1)
    best = room.log_density(test.states, test.controls, test.next_states).mean()
    assert room_model.log_density(test).mean() > best - 0.05
    assert room_model.summary().held_out_nlpp == pytest.approx(-best, abs=0.15)
    assert (room_model.mode_probabilities(test.states).argmax(axis=1) == room.mode(test.states)).mean() > 0.99
    assert (room_model.responsibilities(test).argmax(axis=1) == room.mode(test.states)).mean() > 0.999


@pytest.mark.parametrize("number", [1, 2])
def test_the_thesis_rooms(outside_data, number):
    room, data = thesis_room(outside_data, number)
    train, test = data[: int(0.8 * len(data))], data[int(0.8 * len(data)) :]
    model, (best, truth) = sm.fit(train), generator_nlpp(room, test)
    assert -model.log_density(test).mean() < best + 0.05
    assert (model.mode_probabilities(test.states).argmax(axis=1) == truth).mean() >= 0.99


@pytest.mark.parametrize(("modes", "differ"), [(1, "all"), (2, "noise"), (2, "response"), (3, "drift")])
def test_auto_finds_the_number_of_modes(modes, differ):
    model = sm.fit(transitions(room_with_modes(modes, 7, differ), 2000))
    assert model.modes == modes
    assert {modes, modes + 1} <= {trial["modes"] for trial in model.summary().evidence}


def test_the_same_seed_gives_the_same_model(room, room_model):
    data = transitions(room, 2000)
    assert np.array_equal(sm.fit(data).log_density(data), room_model.log_density(data))


def test_integer_millimetres_with_an_offset_give_the_same_modes_and_plan(room, room_model, room_plan):
    states, controls, after = room.sample(2000)
    far = [np.rint(1e3 * np.array(metres) + 1e9).astype(int) for metres in (states, after, room.start, room.target)]
    model = sm.fit(sm.Transitions(far[0], 1e3 * controls, far[1]))
    assert_like_room_1(model, unit=1e3)
    assert np.abs(model.mode_probabilities(far[0]) - room_model.mode_probabilities(states)).mean() < 1e-3
    assert (sm.plan(model, far[2], far[3]).states - 1e9) / 1e3 == pytest.approx(room_plan.states, abs=0.05)


def test_hovering_is_no_mode(room):
    rng = np.random.default_rng(0)
    heap = (np.array(spot) + rng.normal(0, 1e-5, (600, 2)) for spot in [(1, -2), (-0.8, 1.6), (1, -2)])
    assert_like_room_1(sm.fit(transitions(room, 2000) + sm.Transitions(*heap)))


def test_a_constant_column(room):
    states, controls, after = room.sample(2000)
    model = sm.fit(
        sm.Transitions(states, np.column_stack([controls[:, 0], np.full(2000, 7.0)]), after - [0, 0.25] * controls)
    )
    assert_like_room_1(model)


@pytest.mark.parametrize("make", [envs.room1, lambda: CALM])
def test_tracker_jumps_are_no_mode_and_swell_no_noise(make):
    room = make()
    states, controls, after = room.sample(2000)
    jumps = np.random.default_rng(0).normal(0, 3, (6, 2))
    after[:6] += jumps
    states[6:12] += jumps
    model = sm.fit(sm.Transitions(states, controls, after))
    assert model.modes == len(room.airs)
    assert model.summary().modes[0].noise_std == pytest.approx(np.sqrt([2e-4, 1e-4]), rel=0.1)
    assert np.abs(model.state_limits).max() < 3.5


def test_an_output_that_is_zero_half_the_time():
    states, controls, after = CALM.sample(2000)
    stuck = states[:, 0] > 0
    after[stuck, 1] = states[stuck, 1]
    model = sm.fit(sm.Transitions(states, controls, after))
    prediction = model.predict([[2, 1], [-2, 1]], [[0, 4]])
    assert prediction.mean[:, 1] == pytest.approx([1, 1.6], abs=0.005)
    assert np.sqrt(prediction.variance[0, 1]) < 0.002


def test_noiseless_float32_dynamics_get_a_certified_plan(room):
    states, controls, _ = room.sample(2000)
    after = states + 0.25 * controls + np.where(room.mode(states)[:, None], -1, 0.1)
    model = sm.fit(sm.Transitions(*(array.astype(np.float32) for array in (states, controls, after))))
    prediction = model.predict(states, controls)
    assert model.modes == 2
    assert np.abs(prediction.expert_means[np.arange(2000), room.mode(states)] - after).max() < 1e-4
    assert prediction.expert_variances.min() >= 0
    assert sm.plan(model, room.start, room.target).certified


def test_exact_whole_number_dynamics_have_no_noise(room):
    states, controls, _ = (np.rint(array).astype(int) for array in room.sample(2000))
    assert max(sm.fit(sm.Transitions(states, controls, states + controls)).summary().modes[0].noise_std) < 1e-3


def test_a_mode_with_two_percent_of_the_rows():
    patch = envs.Air((0.3, -0.4), (0.003, 0.003), [envs.ellipse((1, 1), (0.48, 0.48))])
    model = sm.fit(transitions(envs.Room([CALM.airs[0], patch], (0, 0), (0, 0)), 2000))
    assert model.mode_probabilities([[1, 1], [-1, 1]]).argmax(axis=1).tolist() == [1, 0]


def test_a_mode_too_rare_for_the_search_sample_survives():
    patch = envs.Air((0.6, 0.4), (0.003, 0.003), [envs.ellipse((-2, -1), (0.07, 0.07))])
    room = envs.Room([CALM.airs[0], patch], (0, 0), (0, 0))
    model = sm.fit(transitions(room, 60_000))
    calm, rare = model.summary().modes
    assert calm.noise_std == pytest.approx(np.sqrt([2e-4, 1e-4]), rel=0.02)
    assert rare.centre == pytest.approx([-2, -1], abs=0.05)
    # The patch is far under the gate's resolution, and still no path through it is certified.
    assert not sm.certify(model, [-2, -1.6], straight_controls(room, [-2, -1.6], [-2, 0])).certified


@pytest.mark.parametrize(
    ("case", "seed"),
    [
        (mode_cases.rare_mode_beside_a_noisy_one, 0),
        (mode_cases.rare_mode_beside_a_noisy_one, 1),
        (mode_cases.heavy_tails_in_a_large_log, 1),
        (mode_cases.jumps_that_fall_together_by_chance, 0),
        (mode_cases.jumps_in_a_small_log, 0),
    ],
)
def test_a_case_of_the_proving_ground(case, seed):
    assert case(seed)


def test_walls_and_heavy_tails_are_no_modes():
    states, controls, after = CALM.sample(2000)
    assert sm.fit(sm.Transitions(states, controls, after.clip(-3, 3))).modes == 1
    noise = 0.01 * np.random.default_rng(0).standard_t(3, states.shape)
    assert sm.fit(sm.Transitions(states, controls, states + 0.25 * controls + noise)).modes == 1


def test_an_expert_asked_for_in_vain_stays_empty():
    model = sm.fit(transitions(CALM, 2000), modes=2)
    assert [mode.share for mode in model.summary().modes] == [1, 0]


def test_an_update_learns_new_ground_and_keeps_the_mode_numbers(room):
    old = sm.fit(transitions(room, 1500, where=lambda x: x[:, 1] < 0.6))
    new = old.update(transitions(room, 500, 1, where=lambda x: x[:, 1] >= 0.6))
    test = transitions(room, 1000, 2, where=lambda x: x[:, 1] >= 1)
    assert old.seen(test.states).mean() < 0.05 < 0.95 < new.seen(test.states).mean()
    assert new.mixture.gate.gp.basis.inducing[:, 1].max() > 1.5 * old.mixture.gate.gp.basis.inducing[:, 1].max()
    assert new.log_density(test).mean() > room.log_density(test.states, test.controls, test.next_states).mean() - 0.1
    assert_like_room_1(new)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"modes": 0}, "modes"),
        ({"modes": "many"}, "modes"),
        ({"modes": 10}, "at least 50 rows"),
        ({"objective": "loose"}, "objective"),
        ({"gate": sm.GatePrior(inputs=["z"])}, "gate's inputs"),
        ({"modes": 3, "experts": [sm.ExpertPrior()]}, "one prior for each"),
        ({"nominal": lambda x, u: np.sin(x)}, "jax.numpy"),
    ],
)
def test_bad_settings_name_the_cause(room, options, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.fit(transitions(room, 30), **options)
