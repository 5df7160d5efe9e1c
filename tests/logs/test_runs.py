"""Runs that are spread over several files."""

import numpy as np
import pandas as pd
import pytest
from logs.recorders import RAMP, assert_ramp

from staymode.errors import InputError
from staymode.logs import read_logs

NAMES = {"state": "x", "control": "u", "time": "t"}


@pytest.fixture
def save(tmp_path):
    def write(name, **columns):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pd.DataFrame({"t": RAMP} | columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


def assert_paired(data, runs, dropped=None):
    """Each run's state starts at 100 times its control."""
    assert_ramp(data, 99 * len(runs), dropped)
    assert data.controls[::99, 0].tolist() == (data.states[::99, 0] / 100).tolist() == runs


@pytest.mark.parametrize(
    ("pose", "drive", "runs"),
    [
        ("pose_{}.csv", "drive_{:02}.csv", [2, 10, 11]),
        ("run{}_pose.csv", "run{}_wheels_v2.csv", [1, 2]),
        ("2024-05-{}/pose.csv", "2024-05-{}/drive.csv", [1, 2]),
        ("pose/{}.csv", "drive/{}.csv", [1, 2]),
    ],
)
def test_pairs_in_a_folder_or_in_inner_lists(save, tmp_path, pose, drive, runs):
    pairs = [[save(pose.format(n), x=RAMP + 100 * n), save(drive.format(n), u=n)] for n in runs]
    for source in (tmp_path, pairs, [f"{a}+{b}" for a, b in pairs], [list(map(pd.read_csv, pair)) for pair in pairs]):
        assert_paired(read_logs(source, **NAMES), runs)


def test_other_files_in_the_folder_are_counted_and_a_lone_one_is_refused(save, tmp_path):
    for n in (1, 2):
        save(f"pose_{n}.csv", x=RAMP + 100 * n), save(f"drive_{n}.csv", u=n), save(f"battery_{n}.csv", volts=12)
    assert_paired(read_logs(tmp_path, **NAMES), [1, 2], {"rows of files without the named columns": 200})
    assert_ramp(read_logs(tmp_path, state="x", time="t"), 198, {"rows of files without the named columns": 400})
    save("pose_3.csv", x=RAMP)
    with pytest.raises(InputError, match=r"pose_3\.csv' can't be matched"):
        read_logs(tmp_path, **NAMES)


def test_a_flight_whose_columns_have_other_names_is_not_passed_over(save, tmp_path):
    save("flight_1.csv", x=RAMP, u=1), save("flight_2.csv", pos=RAMP, cmd=1)
    with pytest.raises(InputError, match=r"flight_2\.csv has no column 'x'"):
        read_logs(tmp_path, **NAMES)


def test_files_that_share_names_are_not_taken_for_two_runs(save, tmp_path):
    for n in (1, 2):
        save(f"position_{n}.csv", x=RAMP + 100 * n, u=0), save(f"position_setpoint_{n}.csv", x=0, u=n)
    with pytest.raises(InputError, match=r"'position\.x' or 'position_setpoint\.x'"):
        read_logs(tmp_path, **NAMES)
    assert_paired(read_logs(tmp_path, state="position.x", control="setpoint.u", time="t"), [1, 2])


def test_runs_with_names_of_their_own_stay_apart(save, tmp_path):
    save("calm.csv", t=RAMP + 1000, x=RAMP + 100, u=1), save("windy.csv", t=RAMP + 1000, x=RAMP + 200, u=2)
    assert_paired(read_logs(tmp_path, **NAMES), [1, 2])


def test_the_parts_of_a_split_recording_are_joined(save):
    parts = [save(f"pose_{i}.csv", t=half, x=half) for i, half in enumerate(np.split(RAMP, 2))]
    assert_ramp(read_logs([[*parts, save("drive.csv", u=1)]], **NAMES))
    assert_ramp(read_logs([parts], state="x", dt=0.1))
    assert len(read_logs(parts, state="x", time="t")) == 98


def test_each_file_may_name_its_time_and_one_may_hold_the_filter(save, tmp_path):
    save("pose.csv", x=RAMP, u=1)
    (tmp_path / "status.csv").write_text("stamp,armed\n0,false\n2,true\n")
    data = read_logs(tmp_path, **NAMES | {"time": "t,stamp"}, where="armed")
    assert_ramp(data, 79, {"rows that the filter leaves out": 20})


def test_the_rovers_folder_gives_each_run_its_own_wheels(outside_data):
    folder = outside_data / "rover"
    data, expected = read_logs(folder, state="wz", control="velL", time="time"), []
    for run in ("07", "11"):
        imu, wheels = (pd.read_csv(folder / f"{stream}_{run}.csv") for stream in ("imu", "pro"))
        expected.append(pd.merge_asof(imu, wheels, on="time")[["wz", "velL"]][:-1])
    expected = pd.concat(expected).to_numpy()
    np.testing.assert_allclose(data.states[:, 0], expected[:, 0], atol=1e-9)
    assert np.mean(np.isclose(data.controls[:, 0], expected[:, 1])) > 0.93  # The rest span a change of speed.
