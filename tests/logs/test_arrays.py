"""Typed columns, masks, episodes of observations and actions, and MATLAB's files."""

import json

import gymnasium as gym
import minari
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs.recorders import RAMP, assert_ramp
from scipy.io import savemat

from staymode.errors import InputError
from staymode.logs import read_logs

PAIRS = np.c_[RAMP, -RAMP]


def test_parquet_names_that_differ_only_in_case(tmp_path):
    table = pa.table({"p": [{"a": 1, "b": [2]}] * 100, "t": RAMP, "X": 7 * RAMP, "x": RAMP})
    pq.write_table(table, tmp_path / "log.parquet")
    for source in (tmp_path, table, table.to_pandas()):
        assert_ramp(read_logs(source, state="x", time="t"))
        np.testing.assert_allclose(read_logs(source, state="X", time="t").increments, 0.7)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_durations_keep_their_unit(tmp_path, unit):
    times = (np.timedelta64(86_395, "s") + np.arange(100) * np.timedelta64(100, "ms")).astype(f"m8[{unit}]")
    frame = pd.DataFrame({"s": list(PAIRS), "t": times, "x": RAMP})
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_csv(tmp_path / "log.csv")
    for source in (frame, *tmp_path.iterdir()):
        assert_ramp(read_logs(source, state="x", time="t"))


def test_lists_and_structs_give_a_column_for_each_number(tmp_path):
    table = pa.table({"t": RAMP, "s": PAIRS.tolist(), "pose": [{"at": {"x": x}, "v": [0, x]} for x in RAMP]})
    pq.write_table(table, tmp_path / "log.parquet")
    for source in (tmp_path, table, table.to_pandas()):
        for state in ("s[0]", "s", "pose.at.x", "v[1]"):
            assert_ramp(read_logs(source, state=state, time="t"))


def test_masked_values_are_missing():
    masked = np.ma.masked_equal(np.where(RAMP == 9.9, -9999, RAMP), -9999)
    for log, state in (({"x": masked}, "x"), ({"x": np.ma.column_stack([masked, masked])}, "x[0]")):
        assert_ramp(read_logs(log | {"t": RAMP}, state=state, time="t"), 98, {"rows with a missing value": 1})


def test_episodes_with_one_more_observation_than_actions(tmp_path):
    random = np.random.default_rng(0)
    observations, actions = random.normal(size=(3, 8, 2)), random.normal(size=(3, 7, 1))
    np.savez(tmp_path / "batch.npz", obs=observations, act=actions)
    episodes = [{"obs": own, "act": act} for own, act in zip(observations, actions)]
    for source in (episodes, tmp_path, {"obs": list(observations), "act": list(actions)}):
        data = read_logs(source, state="obs", control="act")
        np.testing.assert_array_equal(data.inputs, np.dstack([observations[:, :-1], actions]).reshape(-1, 3))
        np.testing.assert_array_equal(data.next_states, observations[:, 1:].reshape(-1, 2))
        assert not data.dropped
    ragged = {"obs": [observations[0], observations[1, :4]], "act": [actions[0, :, 0], actions[1, :3, 0]]}
    assert len(read_logs(ragged, state="obs", control="act")) == 10
    assert_ramp(read_logs({"t": RAMP, "x": RAMP, "u": RAMP[1:]}, state="x", control="u", time="t"))
    with pytest.raises(InputError, match="don't share their rows"):
        read_logs({"x": RAMP, "u": RAMP[2:]}, state="x", control="u")


@pytest.mark.parametrize("time", [None, "t"])
def test_no_step_follows_the_end_of_an_episode(time):
    log = {"t": RAMP, "x": RAMP % 5, "terminals": RAMP == 4.9, "timeouts": RAMP == 9.9}
    assert_ramp(read_logs(log, state="x", time=time, dt=0.1), 98)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_minari(tmp_path, monkeypatch, storage):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, flown = minari.DataCollector(gym.make("Pendulum-v1", max_episode_steps=6), data_format=storage), []
    for seed in range(3):
        state = env.reset(seed=seed)[0]
        for action in np.linspace(-1, seed, 6, dtype=np.float32)[:, None]:
            flown.append(np.r_[state, action, state := env.step(action)[0]])
    dataset = env.create_dataset("swing-v0")
    env.close()
    for source in (dataset, tmp_path / "swing-v0", tmp_path):
        data = read_logs(source, state="observations", control="actions")
        np.testing.assert_array_equal(np.c_[data.inputs, data.next_states], flown)
        assert not data.dropped
    metadata = tmp_path / "swing-v0" / "data" / "metadata.json"
    metadata.write_text(json.dumps({k: v for k, v in json.loads(metadata.read_text()).items() if k != "action_space"}))
    with pytest.raises(InputError, match="doesn't record its spaces"):
        read_logs(tmp_path, state="observations")


def structs(*items):
    return np.array([tuple(item.values()) for item in items], [(name, object) for name in items[0]])


@pytest.mark.parametrize(
    ("variables", "state", "steps"),
    [
        ({"t": RAMP, "x": RAMP[:, None], "name": "trial", "gain": 2.0}, "x", 99),
        ({"t": RAMP, "x": PAIRS}, "x", 99),
        ({"t": RAMP, "x": PAIRS.T}, "x", 99),
        ({"t": RAMP[:9], "x": np.tile(RAMP[:9], (12, 1))}, "x", 8),
        ({"out": {"t": RAMP, "signals": {"values": PAIRS, "label": "x"}}}, "signals.values", 99),
        ({"log": structs(*({"t": x, "p": [x, 0.0]} for x in RAMP))}, "log.p", 99),
        ({"runs": structs({"t": RAMP, "x": RAMP}, {"t": RAMP[:50], "x": RAMP[:50] + 20})}, "x", 148),
    ],
)
def test_matlab(tmp_path, variables, state, steps):
    savemat(tmp_path / "log.mat", variables, do_compression=True)
    assert_ramp(read_logs(tmp_path, state=state, time="t"), steps)


def test_matlabs_hdf5_format_is_named(tmp_path):
    (tmp_path / "log.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(512))
    with pytest.raises(InputError, match="-v7"):
        read_logs(tmp_path / "log.mat", state="x")
