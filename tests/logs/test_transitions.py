"""From rows to transitions: order, steps, gaps, episodes and limits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs.recorders import held_means

from staymode import limits
from staymode.data import Schema
from staymode.errors import InputError
from staymode.logs import read_columns, read_like, read_logs


def steps(data):
    return list(zip(data.states[:, 0].tolist(), data.next_states[:, 0].tolist()))


@given(st.integers(0, 2**32), st.sampled_from([0.03, 0.1, 0.25]))
def test_resampling_agrees_with_numpy_and_pandas(seed, dt):
    random = np.random.default_rng(seed)
    t = np.r_[0, np.cumsum(random.uniform(0.03, 0.07, 80))].round(5) + 1e-7
    x, u, c = random.normal(size=(3, len(t)))
    data = read_logs({"t": t, "x": x, "u": u, "c": c}, state="x", control="u", context="c", time="t", dt=dt)
    grid = t[0] + np.arange(0, t[-1] - t[0] + 1e-9, dt)
    np.testing.assert_allclose(data.states[:, 0], np.interp(grid[:-1], t, x), atol=1e-6)
    np.testing.assert_allclose(data.context[:, 0], np.interp(grid[:-1], t, c), atol=1e-6)
    np.testing.assert_allclose(data.controls[:, 0], held_means(t, u, grid), atol=1e-6)
    np.testing.assert_array_equal(data.next_states[:-1], data.states[1:])


@given(
    st.lists(st.integers(2, 12), min_size=1, max_size=5),
    st.sets(st.integers(0, 59), max_size=4),
    st.booleans(),
)
def test_no_transition_spans_episodes_or_missing_values(lengths, holes, timed):
    run = np.repeat([f"run{i + 8}" for i in range(len(lengths) + 1)], [*lengths, 70])
    x = np.arange(len(run), dtype=float)
    x[list(holes)] = np.nan
    log = {"t": np.concatenate([np.arange(n) / 10 for n in [*lengths, 70]]), "x": x, "run": run}
    data = read_logs(log, state="x", episode="run", time="t" if timed else None)
    assert steps(data) == [(i, i + 1) for i in range(len(x) - 1) if run[i] == run[i + 1] and not {i, i + 1} & holes]
    used = len(np.union1d(data.states, data.next_states))
    assert data.dropped.get("rows with a missing value", 0) == len(holes)
    assert used + sum(data.dropped.values()) == len(x)


def test_files_are_read_in_natural_order_and_never_joined(tmp_path):
    for number in (10, 2):
        (tmp_path / f"f{number}.csv").write_text(f"x\n{number}\n{number + 1}\n")
    (tmp_path / "README").write_text("Flights")
    for source in (tmp_path, str(tmp_path / "*.csv"), [tmp_path / "f2.csv", tmp_path]):
        assert steps(read_logs(source, state="x")) == [(2, 3), (10, 11)]


def test_gaps_and_repeated_stamps_are_counted():
    t = np.r_[0:30, 29, 31:60, 100:130]
    data = read_logs({"t": t / 10, "x": t}, state="x", time="t")
    assert steps(data) == [(i, i + 1) for i in np.r_[0:29, 31:59, 100:129]]
    assert data.dropped == {"rows that repeat a time": 1, "steps across a gap in time": 43}
    assert len(read_logs({"t": t / 10, "x": t}, state="x", time="t", max_gap=0.5)) == 88


def test_rounded_stamps_keep_rows_as_logged():
    x, u = np.random.default_rng(0).normal(size=(2, 3000))
    u[-1] = np.nan
    data = read_logs({"t": (np.arange(3000) / 30).round(3), "x": x, "u": u}, state="x", control="u", time="t")
    np.testing.assert_array_equal(data.inputs, np.c_[x, u][:-1])
    assert data.schema.dt == 0.0333


def test_angles_go_the_short_way():
    log = {"t": [0, 1], "Yaw": [3.13, -3.13]}
    data = read_logs(log, state="yaw", angles="YAW", time="t", dt=0.25)
    np.testing.assert_allclose(data.increments[:, 0], (2 * np.pi - 6.26) / 4)
    assert np.abs(data.states).max() <= np.pi
    assert read_logs(log, state="yaw", angles="yaw").increments[0, 0] == pytest.approx(0.023, abs=5e-4)


def test_streams_in_separate_files_or_one_sparse_table():
    fast, slow = np.arange(101) / 100, 0.105 + np.arange(8) / 10
    streams = [pd.DataFrame({"t": fast, "x": 2 * fast}), pd.DataFrame({"t": slow, "u": np.arange(8.0)})]
    for source in (streams, pd.concat(streams).sort_values("t")):
        data = read_logs(source, state="x", control="u", time="t", dt=0.1)
        np.testing.assert_allclose(data.inputs, np.c_[2 * slow, np.arange(8)])
    streams[1]["t"] += 50
    with pytest.raises(InputError, match=r"'x' runs from 0.000 to 1.000 s and 'u' runs from 50.105 to 50.805 s"):
        read_logs(streams, state="x", control="u", time="t")


def test_ready_made_rows_and_a_later_log():
    data = read_logs({"x": [1, 5], "y": [2, 6], "X_next": [3, 7], "y_next": [4, 8]}, state="x,y")
    assert data.schema == Schema(("x", "y"), next_state=("x_next", "y_next"))
    later = read_like({"Y_NEXT": [4], "Y": [2], "x_next": [3], "X": [1]}, data.schema)
    assert (later.states.tolist(), later.next_states.tolist(), later.schema) == (
        [[1, 2]],
        [[3, 4]],
        data.schema,
    )
    timed = read_logs({"t": [1.0, 0.5], "a": [2, 1], "b": [3, 2]}, state="a", next_state="b", time="t")
    assert (steps(timed), timed.schema.dt) == ([(1, 2), (2, 3)], 0.5)


RAMP = {"t": np.arange(20.0), "x": np.arange(20.0)}


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ({"x": [1, 2], "x_next": [2, np.nan]}, {}, "Column 'x_next' of the data, in data row 2"),
        ({"x": ["1", "oops"], "x_next": [2, 3]}, {}, "in data row 2, holds 'oops'"),
        ({**RAMP, "t": np.arange(20) % 10}, {"time": "t"}, "Time starts again in data row 11"),
        ({**RAMP, "t": np.arange(20) // 5}, {"time": "t"}, "share a time but differ"),
        ({"x": [170, 179, -178]}, {"angles": "x"}, "in degrees"),
        ({"x": [1]}, {}, "no transitions"),
        ({"x": [[1], [2, 3]]}, {}, "regular array"),
        (RAMP, {"time": "t", "dt": 100}, "whole step of 100 s"),
        (RAMP, {"time": "t", "dt": 1e-6}, "choose a longer dt"),
        (RAMP, {"dt": -1}, "dt must be a positive"),
        (RAMP, {"time_unit": "hours"}, "time_unit must be one of"),
        (RAMP, {"angles": "t"}, "angles must be among the states"),
        (RAMP, {"control": "x"}, "named 2 times"),
        (RAMP, {"next_state": "a,b"}, "one column for each"),
        ("nowhere/*.csv", {}, "No file matches"),
        (np.zeros((3, 2)), {}, "path or a data frame"),
    ],
)
def test_bad_input(log, options, message):
    with pytest.raises(InputError, match=message):
        read_logs(log, state="x", **options)


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="65 state, control and context columns"):
        read_logs(RAMP, state=[f"x{i}" for i in range(65)])
    monkeypatch.setattr(limits, "ROWS", 30)
    monkeypatch.setattr(limits, "LOG_BYTES", 2000)
    np.savez_compressed(tmp_path / "packed.npz", x=np.zeros(10_000))
    (tmp_path / "large.csv").write_text("x\n" + "1\n" * 1000)
    (tmp_path / "long.csv").write_text("x\n" + "1\n" * 31)
    for source, message in [
        (tmp_path / "packed.npz", "once unpacked"),
        (tmp_path / "large.csv", "2,002 bytes"),
        (tmp_path / "long.csv", "31 rows"),
        ([RAMP, RAMP], "40 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            read_logs(source, state="x")
    with pytest.raises(InputError, match="38 steps after resampling"):
        read_logs(RAMP, state="x", time="t", dt=0.5)


def test_read_columns():
    plan = {"X": [2, 1], "u": [5, np.nan]}
    columns = read_columns(plan, "x", optional="u,wind", allow_empty="u")
    np.testing.assert_equal(columns, {"x": np.array([2, 1]), "u": np.array([5, np.nan])})
    with pytest.raises(InputError, match="'u' of the data, in data row 2"):
        read_columns(plan, "x,u")


def test_room_matches_numpy(outside_data):
    data = read_logs(outside_data / "room1.csv", state="x,y", control="vx,vy")
    expected = np.loadtxt(outside_data / "room1.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(np.c_[data.inputs, data.next_states], expected)


def test_tello_logs_keep_nearly_all_their_time(outside_data):
    paths = sorted(outside_data.glob("tello/vicon-*.csv"))
    data = read_logs(paths, state="vicon_x,vicon_y", time="time")
    seconds = sum(np.ptp(pd.read_csv(path)["time"]) / 1e9 for path in paths)
    assert data.schema.dt == 0.05
    assert 0.99 < len(data) * 0.05 / seconds <= 1
