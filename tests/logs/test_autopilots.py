"""PX4's and ArduPilot's logs, and their exports."""

import numpy as np
import pandas as pd
import pytest
from logs.recorders import RAMP, assert_ramp, write_dataflash, write_ulog
from pyulog.ulog2csv import convert_ulog2csv

from staymode.errors import InputError
from staymode.logs import read_like, read_logs

BOOT = 10_000_000 + 100_000 * np.arange(100)
LATE = BOOT + np.random.default_rng(0).integers(5000, 30_000, 100)
AFTER = (RAMP >= 5).astype(np.uint8)


@pytest.fixture
def ulog(tmp_path):
    def write(others=None, **fields):
        position = {"timestamp": BOOT, "x": RAMP.astype(np.float32)} | fields
        return write_ulog(tmp_path / "f.ulg", {"vehicle_local_position": position, **(others or {})})

    return write


def test_a_reset_of_the_estimator_is_no_step(ulog):
    path = ulog(x=RAMP + 3 * AFTER, xy_reset_counter=AFTER + np.uint8(255), z=RAMP, z_reset_counter=0 * AFTER)
    assert_ramp(read_logs(path, state="x"), 98, {"steps across a reset": 1})
    assert_ramp(read_logs(path, state="z"))
    coarse = read_logs(path, state="x", dt=0.35)
    np.testing.assert_allclose(coarse.increments, 0.35)


def test_rows_that_the_estimator_disowns_are_counted(ulog):
    path = ulog(x=RAMP * (RAMP < 6), xy_valid=RAMP < 6, vx=RAMP, v_xy_valid=RAMP < 0)
    assert_ramp(read_logs(path, state="x"), 59, {"rows that the log marks as invalid": 40})
    with pytest.raises(InputError, match=r"never valid, according to 'vehicle_local_position\.v_xy_valid'"):
        read_logs(path, state="vx")


@pytest.mark.parametrize("time", [None, "t"])
def test_flags_and_resets_count_in_any_format(time):
    frame = pd.DataFrame(
        {"t": RAMP, "pos/x": RAMP + 3 * AFTER, "pos/xy_reset_counter": AFTER, "pos/xy_valid": RAMP > 0}
    )
    data = read_logs(frame, state="pos/x", time=time, dt=0.1)
    assert_ramp(data, 97, {"steps across a reset": 1, "rows that the log marks as invalid": 1})


def test_a_state_holds_for_the_time_of_its_sample(ulog):
    setpoints = {"trajectory_setpoint": {"timestamp": BOOT, "u": RAMP}}
    path = ulog(setpoints, timestamp=LATE, timestamp_sample=BOOT)
    for time in (None, "timestamp_sample"):
        assert_ramp(read_logs(path, state="x", control="u", time=time))
    published = read_logs(path, state="x", time="timestamp")
    assert published.increments.std() > 0.001
    with pytest.raises(InputError, match="no column 'timestamp_smple'"):
        read_logs(path, state="x", time="timestamp_smple")
    assert_ramp(read_like(path, read_logs({"t": RAMP, "x": RAMP}, state="x", time="t").schema))


@pytest.mark.parametrize("bad", [0, 1_017_050_000, 1_012_000_000, 4 * 10**12, 4 * 10**18])
@pytest.mark.parametrize("as_table", [False, True])
def test_one_garbled_stamp_costs_two_steps(ulog, bad, as_table):
    stamps = np.where(RAMP == 4, bad, BOOT + 10**9)
    source = {"t_us": stamps, "x": RAMP} if as_table else ulog(timestamp=stamps)
    data = read_logs(source, state="x", time="t_us" if as_table else None)
    assert (len(data), data.dropped.pop("steps across a gap in time"), sum(data.dropped.values())) == (97, 2, 1)


def test_times_since_boot_are_not_taken_for_seconds():
    assert_ramp(read_logs({"timestamp": BOOT, "timestamp_sample": BOOT, "x": RAMP}, state="x", time="timestamp"))
    for times, unit in ((BOOT, "us"), (BOOT + 10**9, "us"), (BOOT // 1000, "ms")):
        with pytest.raises(InputError, match="time_unit"):
            read_logs({"t": times, "x": RAMP}, state="x", time="t")
        assert_ramp(read_logs({"t": times, "x": RAMP}, state="x", time="t", time_unit=unit))
    for name, options in (("seconds", {}), ("t", {"dt": 60}), ("t", {"time_unit": "s"})):
        assert read_logs({name: np.arange(100) * 60, "x": RAMP}, state="x", time=name, **options).schema.dt == 60


def test_an_export_reads_as_the_log_itself(ulog, tmp_path):
    others = {"vehicle_local_position_setpoint": {"timestamp": BOOT, "x": RAMP + 10, "vx": 2 * RAMP}}
    path = ulog(others | {"cpuload": {"timestamp": BOOT[::10], "load": RAMP[::10]}}, vx=RAMP, xy_reset_counter=AFTER)
    folder = tmp_path / "export"
    folder.mkdir()
    convert_ulog2csv(str(path), None, str(folder), ",", None, None)
    with pytest.raises(InputError, match=r"'vehicle_local_position\.x', 'vehicle_local_position_setpoint\.x'"):
        read_logs(folder, state="x", control="vx", time="timestamp", time_unit="us")
    names = {"state": "vehicle_local_position.x", "control": "vehicle_local_position_setpoint.vx"}
    for source in (folder, list(folder.iterdir())):
        assert_ramp(data := read_logs(source, **names), 98, {"steps across a reset": 1})
        np.testing.assert_allclose(data.inputs, read_logs(path, **names).inputs, atol=1e-6)


def test_armed_and_airborne_from_topics_that_are_logged_on_change(ulog):
    armed = {"timestamp": BOOT[[0, 10, 90]], "armed": np.array([False, True, False])}
    landed = {"timestamp": BOOT[[0, 20, 50, 50]] + [0, 0, 20_000, 40_000], "landed": np.array([True, False] * 2)}
    path = ulog({"actuator_armed": armed, "vehicle_land_detected": landed})
    data = read_logs(path, state="x", where="armed and not landed")
    np.testing.assert_allclose(data.states[:, 0], np.r_[RAMP[20:50], RAMP[51:89]], atol=1e-6)
    assert data.dropped == {"rows that the filter leaves out": 30}


@pytest.mark.parametrize("name", ["00000001.BIN", "flight.log"])
def test_ardupilot(tmp_path, name):
    layouts = {
        "XKF1": ("QBCf", "TimeUS,C,Yaw,PN", "s#hm"),
        "XKF4": ("QBff", "TimeUS,C,OFN,OFE", "s#mm"),
        "GPS": ("QBBIHLL", "TimeUS,I,Status,GMS,GWk,Lat,Lng", "s#---DU"),
        "PSCN": ("Qf", "TimeUS,TVN", "sn"),
    }
    rows = []
    for time, x, jump in zip(BOOT.tolist(), RAMP.tolist(), (3 * AFTER).tolist()):
        rows += [("XKF1", time, 0, (350 + 10 * x) % 360, x + jump), ("XKF1", time, 1, 0, x - 7)]
        rows += [("XKF4", time, 0, jump, 0), ("XKF4", time, 1, 0, 0), ("PSCN", time, 2 * x)]
        rows.append(("GPS", time, 0, 1 if x < 1 else 3, time // 1000, 2300, 40 + x, 8))
    path = write_dataflash(tmp_path / name, layouts, rows)
    data = read_logs(tmp_path, state="XKF1.PN,XKF1.Yaw_rad", control="TVN", angles="XKF1.Yaw_rad")
    assert_ramp(data, 98, {"steps across a reset": 1})
    np.testing.assert_allclose(data.increments[:, 1], np.radians(1))
    np.testing.assert_allclose(data.controls[:49, 0], 2 * RAMP[:49], atol=1e-6)
    assert_ramp(read_logs(path, state="XKF1_1.PN"))
    assert_ramp(read_logs(path, state="GPS.Lat"), 89, {"rows that the log marks as invalid": 10})
    with pytest.raises(InputError, match=r"in degrees; use 'XKF1\.Yaw_rad'"):
        read_logs(path, state="XKF1.Yaw", angles="XKF1.Yaw")
    with pytest.raises(InputError, match=r"nearest names are 'PSCN\.TVN'"):
        read_logs(path, state="PSCN.TVM")


@pytest.mark.parametrize("fast_index", ["0", "1"])
def test_damage_in_an_ardupilot_log_doesnt_hide_the_rest(tmp_path, monkeypatch, fast_index):
    monkeypatch.setenv("PYMAVLINK_FAST_INDEX", fast_index)
    rows = [("POS", time, x) for time, x in zip(BOOT.tolist(), RAMP)]
    path = write_dataflash(tmp_path / "1.bin", {"POS": ("Qf", "TimeUS,Alt", "sm")}, rows)
    damaged = bytearray(path.read_bytes())
    damaged[-80 * 15 + 2] = 7  # A type of message that the log never defined.
    path.write_bytes(damaged)
    data = read_logs(path, state="Alt")
    assert (len(data), data.dropped["steps across a gap in time"]) == (97, 2)
