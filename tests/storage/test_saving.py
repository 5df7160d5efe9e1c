import dataclasses
import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import staymode as sm
from staymode.certificate import Failure
from staymode.envs import room1
from staymode.exploration import BeliefMap, Episode, Exploration


def assert_identical(a, b):
    if dataclasses.is_dataclass(a) or isinstance(a, sm.Transitions):
        assert type(a) is type(b)
        for name in [f.name for f in dataclasses.fields(a)] if dataclasses.is_dataclass(a) else vars(a):
            assert_identical(getattr(a, name), getattr(b, name))
    elif isinstance(a, tuple):
        assert isinstance(b, tuple)
        for pair in zip(a, b, strict=True):
            assert_identical(*pair)
    else:
        assert_array_equal(a, b, strict=True)


def test_version_1_files_open_and_predict_what_they_did(version1, old_model, old_plan):
    recorded = json.loads((version1 / "recorded.json").read_text())
    data = sm.Transitions(recorded["states"], recorded["controls"], recorded["next_states"])
    prediction = old_model.predict(data.states, data.controls)
    for name in ("mode_probabilities", "mean", "variance"):
        assert_allclose(getattr(prediction, name), recorded[name], rtol=1e-6, atol=1e-9)
    assert_allclose(old_model.log_density(data), recorded["log_density"], rtol=1e-6)
    assert_array_equal(old_plan.controls, recorded["plan_controls"])
    assert_array_equal(old_plan.gains, recorded["plan_gains"])


def test_a_version_1_exploration_opens_and_its_journal_resumes(version1, old_model, tmp_path):
    old, room = sm.load(version1 / "exploration.npz"), room1(exploring=True)
    assert_identical(old.model, old_model)
    assert (old.status, len(old.initial_data), len(old.data)) == ("budget", 120, 123)
    journal = shutil.copy(version1 / "journal.jsonl", tmp_path)
    resumed = sm.explore(room, old.initial_data, room.target, max_episodes=1, episode_steps=3, journal=journal)
    assert_identical(old.episodes, resumed.episodes)


def test_a_loaded_model_predicts_and_plans_bit_for_bit(tmp_path):
    model = sm.fit(sm.Transitions(*room1().sample(4000)), 2)
    sm.save(model, tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    loaded, rows = sm.load(tmp_path / "model"), model.sample
    assert_identical(model, loaded)
    assert_identical(*(m.predict(rows.states, rows.controls) for m in (model, loaded)))
    assert_identical(*(sm.plan(m, [0.5, -2], [1.7, 2.8]) for m in (model, loaded)))


def test_a_failed_plan_with_a_free_target_comes_back_whole(old_plan, tmp_path):
    plan = dataclasses.replace(old_plan, failure=Failure("out_of_reach", 20, old_plan.states[-1]))
    sm.save(plan, tmp_path / "plan.npz")
    loaded = sm.load(tmp_path / "plan.npz")
    assert_identical(plan, loaded)
    assert np.isnan(loaded.target[0]) and loaded.reason == "out_of_reach"


def test_an_exploration_comes_back_whole(old_model, old_plan, tmp_path):
    belief = BeliefMap((0, 1), (-3.0, 3.0, -3.0, 3.0), np.eye(4), np.eye(4, dtype=bool))
    episode = Episode(old_model.sample[:3], np.arange(3) > 1, 0.5, False, old_plan.states, belief, 1.5)
    result = Exploration(old_plan, old_model, (episode, episode), old_model.sample[3:], "budget")
    sm.save(result, tmp_path / "run.npz")
    assert_identical(result, sm.load(tmp_path / "run.npz"))


def test_the_file_is_plain_npz_without_module_paths(old_model, tmp_path):
    sm.save(old_model, tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz", allow_pickle=False) as file:
        assert file["staymode_version"] == 2
        assert b"staymode." not in file["manifest"].tobytes()
        assert_array_equal(file["model.mixture.span"], old_model.mixture.span)


def test_a_nominal_function_must_be_given_again_and_be_the_same(old_model, version1, tmp_path):
    def nominal(state, control):
        return state + 0.1 * control

    model, path = dataclasses.replace(old_model, nominal=nominal), tmp_path / "model.npz"
    sm.save(model, path)
    assert_identical(model.predict([0, 0], [1, 1]), sm.load(path, nominal=nominal).predict([0, 0], [1, 1]))
    with pytest.raises(sm.InputError, match="nominal function, which a file can't hold"):
        sm.load(path)
    with pytest.raises(sm.InputError, match="isn't the one"):
        sm.load(path, nominal=lambda state, control: state + 0.2 * control)
    with pytest.raises(sm.InputError, match="without a nominal"):
        sm.load(version1 / "model.npz", nominal=nominal)


def test_a_failed_save_leaves_the_old_file(old_plan, tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    path = tmp_path / "plan.npz"
    path.write_text("old")
    with pytest.raises(sm.InputError, match="but it got a Schema"):
        sm.save(old_plan.schema, path)
    with pytest.raises(sm.InputError, match=r"can't be saved: Plan\.states has shape"):
        sm.save(dataclasses.replace(old_plan, states=old_plan.states[1:]), path)
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(sm.InputError, match="No space left"):
        sm.save(old_plan, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
