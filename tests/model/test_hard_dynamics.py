"""The fit mends a poor expert with a better one, and never with a mode. Each case is judged by its simulator."""

import re
from pathlib import Path

import numpy as np
import pytest
from ground.mission_cases import lagging_vehicle
from hard.machines import MACHINES, lagging_log
from hard.systems import drag_room, walker_log
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from worlds import transitions

import staymode as sm
from staymode.fitting.discriminant import discriminant
from staymode.fitting.learned_pushes import learned_push
from staymode.fitting.regimes import two_laws
from staymode.fitting.structure import Structure
from staymode.mixture.experts import gp_tuning
from staymode.mixture.state_map import multiplied, sign_of


@pytest.fixture(scope="module")
def neural_model(room):
    return sm.fit(transitions(room, 2000), experts="neural")


def test_neural_experts_plan_a_path_that_flies(room, neural_model):
    assert [mode.expert for mode in neural_model.summary().modes] == ["neural", "neural"]
    plan = sm.plan(neural_model, room.start, room.target)
    flights = room.fly(room.start, plan.controls, flights=500)
    assert plan.certified and flights.stayed.mean() > 0.95
    assert_allclose(flights.states[:, -1].mean(axis=0), room.target, atol=0.1)


def test_neural_experts_are_updated_saved_and_checked(room, neural_model, room_model, tmp_path):
    test, path = transitions(room, 1000, 7), tmp_path / "model.npz"
    updated = neural_model.update(transitions(room, 1000, 8))
    assert updated.log_density(test).mean() > room_model.log_density(test).mean() - 0.1
    sm.save(updated, path)
    assert_allclose(sm.load(path).log_density(test), updated.log_density(test), rtol=0, atol=1e-12)
    with np.load(path) as archive:
        arrays = {name: archive[name] for name in archive}
    name = next(name for name in arrays if name.endswith("experts.0.layers.1"))
    np.savez(path, **arrays | {name: arrays[name][:, 1:]})
    with pytest.raises(sm.InputError, match="layers don't fit"):
        sm.load(path)


def test_the_manuals_own_expert_learns_drag_and_a_breeze():
    page = (Path(__file__).parents[2] / "docs" / "experts.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)), names)
    model, (test, best) = names["model"], drag_room(1, 2000)
    assert isinstance(model.mixture.experts[0], sm.BasisExpert)
    assert model.log_density(test).mean() > best - 0.05


def test_a_walker_gets_one_neural_expert_and_no_memory():
    pytest.importorskip("mujoco")
    data, test = walker_log("Hopper", 1500, 0), walker_log("Hopper", 1000, 1)
    model = sm.fit(data)
    assert (model.modes, model.history, model.summary().modes[0].expert) == (1, 0, "neural")
    prediction, line = model.predict(test.states, test.controls), LinearRegression().fit(data.inputs, data.next_states)
    ours, theirs = ((mean - test.next_states).std(axis=0) for mean in (prediction.mean, line.predict(test.inputs)))
    assert (ours / theirs).mean() < 0.5
    assert 0.85 < (np.abs(prediction.cdf(test.next_states) - 0.5) < 0.45).mean() < 0.97


def test_a_steady_push_that_a_network_learns_is_a_mode():
    data, felt = MACHINES["A drone that yaws"].log(0, 2000)
    model = sm.fit(data)
    modes = model.mode_probabilities(data.states, data.controls).argmax(axis=1)
    assert (model.summary().modes[0].expert, model.mixture.gate_inputs) == ("neural", (0, 1))
    assert (modes[felt == 0] == 0).mean() > 0.9 and (modes[felt == 1] > 0).mean() > 0.95


@pytest.mark.parametrize("places", [2, 5])
def test_a_wide_push_through_a_lag_is_mapped_whole_in_its_own_places(places):
    """A regression on past moves can cancel such a push, and leave only its rim to be seen."""
    data, felt = lagging_log(3, places)
    model = sm.fit(data)
    assert model.mixture.gate_inputs == (places - 2, places - 1)
    assert (model.mode_probabilities(data.states).argmax(axis=1) == felt).mean() > 0.97


@pytest.mark.parametrize("name", MACHINES)
def test_a_push_is_told_from_a_machines_own_law(name):
    machine = MACHINES[name]
    x, size = machine.log(0, 2000)[0].inputs, len(machine.reach)

    def law(rows):
        return machine.accelerations(*np.split(rows, [size, 2 * size], axis=1))

    def inside(rows):
        return np.linalg.norm((rows[:, :size] / machine.reach)[:, machine.ground] - 0.2, axis=1) < 0.45

    def pushed(rows):
        return law(rows) / spread + 0.5 * inside(rows)[:, None]

    spread = law(x).std(axis=0)
    assert learned_push(lambda rows: law(rows) / spread, x, law(x) / spread, range(size)) is None
    assert learned_push(pushed, x, -pushed(x), range(size)) is None  # The logged rows contradict it.
    found = learned_push(pushed, x, pushed(x), range(size))
    assert set(machine.ground) <= set(found.places) and (found.rows == inside(x)).mean() > 0.9


@given(st.integers(0, 2**32 - 1))
def test_noise_has_no_structure_but_a_missed_wave_has(seed):
    rng, nowhere, rows = np.random.default_rng(seed), np.zeros(3, bool), np.arange(1000)
    x, noise = rng.uniform(-1, 1, (1000, 3)), rng.standard_t(5, (1000, 2))
    found = Structure(x, noise + np.outer(np.sin(3 * x[:, 0]), [0, 1.5]), rows, nowhere).anywhere
    assert found[0] < 0.2 and found[1] > 0.3
    in_place = Structure(x, noise + np.outer(np.sin(9 * x[:, 0]), [0, 1.5]), rows, np.arange(3) == 0)
    assert in_place.anywhere[1] > 0 and in_place.beyond_place[1] == 0


@pytest.mark.parametrize("shape", ["plane", "ball"])
def test_the_eight_inputs_that_set_a_mode_are_found_among_twenty(shape):
    rng = np.random.default_rng(0)
    x, chosen = rng.uniform(-1, 1, (3000, 20)), np.sort(rng.permutation(20)[:8])
    inside = x[:, chosen].sum(axis=1) > 0.8 if shape == "plane" else (x[:, chosen] ** 2).sum(axis=1) < 2.2
    found = discriminant(x, np.eye(2)[1 * inside])
    assert found.columns == chosen.tolist() and (found.log_odds.argmax(axis=1) == inside).mean() > 0.98


def test_two_planes_are_two_laws_and_one_noisy_curve_is_not():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2))
    noise, inside = rng.normal(0, 0.1, 600), (x**2).sum(axis=1) < 1
    side = two_laws(x, (np.where(inside, 2 + x[:, 0], -x[:, 1]) + noise)[:, None]) > 0
    assert max((side == inside).mean(), (side != inside).mean()) > 0.95
    assert two_laws(x, (x[:, 0] + np.exp(x[:, 1]) * noise)[:, None]) is None


def test_a_sign_is_a_term_like_any_product():
    features = np.array([[0.5, -0.9], [-0.7, 0.0]])
    terms = np.array([[sign_of(1), -1, -1], [sign_of(0), -1, -1], [0, 0, 1]])
    assert_allclose(multiplied(features, terms), [[-1, 1, -0.225], [0, -1, 0]], atol=0.01)


def test_a_drive_with_dry_friction_is_forecast_half_a_second_ahead(outside_data):
    columns = {"state": "q_meas", "control": "u_in", "time": "time_exp", "dt": 0.02}
    data, test = (sm.read_logs(outside_data / "emps" / f"{name}.csv", **columns) for name in ("train", "test"))
    model, firsts = sm.fit(data), np.arange(20, len(test) - 25, 40)
    ends = [sm.roll_out(model, test.states[i], test.controls[i : i + 25], past=test[:i]).states[-1] for i in firsts]
    assert np.sqrt(np.mean((ends - test.states[firsts + 25]) ** 2)) < 0.014


def test_a_noise_free_log_of_speeds_gives_worlds_that_rest():
    vehicle = lagging_vehicle(1006)
    model, start = sm.fit(vehicle.log(1006)), vehicle.task()[0]
    assert sm.roll_out(model, start, np.zeros((60, 2)), propagation="sampled").deviations.max() < 0.2


def test_multi_step_training_mends_a_model_that_would_run_away(monkeypatch):
    monkeypatch.setattr(gp_tuning, "_ALL_BUT_EXACT", 0.0)  # So that the expert uses the past increments too.
    vehicle = lagging_vehicle(1006)
    model, start = sm.fit(vehicle.log(1006)), vehicle.task()[0]
    assert model.summary().horizon > 1
    assert np.abs(sm.roll_out(model, start, np.zeros((30, 2))).states - start).max() < 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"experts": "forest"}, "family"),
        ({"experts": sm.BasisExpert}, "must define features"),
        ({"experts": [1, 2]}, "list of priors"),
        ({"experts": "neural", "objective": "tight"}, "needs GP experts"),
    ],
)
def test_a_bad_family_names_the_cause(room, options, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.fit(transitions(room, 100), **options)
