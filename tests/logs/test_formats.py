"""Binary formats and frames, checked against the libraries that write them; and written tables."""

import csv
import json
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs.recorders import held_means
from pyulog import ULog
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from staymode.errors import InputError
from staymode.logs import describe_log, read_columns, read_logs, write_table

X = np.random.default_rng(0).normal(size=10)
FRAME = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=10, freq="100ms"), "x": X})
START = 1_700_000_000 * 10**9


def test_frames_parquet_and_npz(tmp_path):
    FRAME.to_parquet(tmp_path / "log.parquet")
    np.savez(tmp_path / "log.npz", t=FRAME["t"].to_numpy(), x=X, rate=10)
    sources = [
        FRAME,
        FRAME.set_index("t").tz_localize("Europe/Zurich"),
        FRAME.assign(t=FRAME["t"] - FRAME["t"][0], note=["ok"] * 10),
        pa.Table.from_pandas(FRAME),
        *tmp_path.iterdir(),
    ]
    for source in sources:
        data = read_logs(source, state="X", time="t")
        assert (data.next_states[:, 0].tolist(), data.schema.dt) == (X[1:].tolist(), 0.1)


def test_npz_matrices_and_pickles(tmp_path):
    np.savez(tmp_path / "log.npz", q=np.c_[X, 2 * X])
    np.testing.assert_array_equal(read_columns(tmp_path / "log.npz", "q[1]")["q[1]"], 2 * X)
    np.savez(tmp_path / "log.npz", q=np.array([{}, {}]))
    with pytest.raises(InputError, match="plain arrays"):
        read_logs(tmp_path / "log.npz", state="q")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz", "ulg", "bag", "mcap", "db3", "xlsx", "mat", "bin"])
def test_damaged_files(tmp_path, suffix):
    path = tmp_path / f"log.{suffix}"
    path.write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(InputError, match=path.name):
        read_logs(path, state="x")


def write_bag(path, storage):
    """A stamped position at 50 Hz that arrives 3 ms late, and a bare command at 10 Hz."""
    store = get_typestore(Stores.LATEST if storage else Stores.ROS1_NOETIC)
    serialize = store.serialize_cdr if storage else store.serialize_ros1
    types = {name.replace("/msg/", "."): kind for name, kind in store.types.items()}
    writer = rosbag2.Writer(path, version=9, storage_plugin=storage) if storage else rosbag1.Writer(path)
    with writer:
        pose = writer.add_connection("/pose", "geometry_msgs/msg/PointStamped", typestore=store)
        command = writer.add_connection("/cmd", "geometry_msgs/msg/Vector3", typestore=store)
        for i in range(51):
            now = START + i * 20_000_000
            stamp = types["builtin_interfaces.Time"](*divmod(now, 10**9))
            header = types["std_msgs.Header"](*([] if storage else [i]), stamp, "map")
            point = types["geometry_msgs.PointStamped"](header, types["geometry_msgs.Point"](i / 50, 0, 0))
            writer.write(pose, now + 3_000_000 + i % 2 * 9_000_000, serialize(point, pose.msgtype))
            if i % 5 == 0:
                writer.write(command, now, serialize(types["geometry_msgs.Vector3"](i, 0, 0), command.msgtype))


@pytest.mark.parametrize("storage", [None, *rosbag2.StoragePlugin])
def test_ros_bags(tmp_path, storage):
    path = tmp_path / ("flight" if storage else "flight.bag")
    write_bag(path, storage)
    for source in (path, tmp_path, *path.glob("*.mcap"), *path.glob("*.db3")):
        np.testing.assert_array_equal(read_logs(source, state="point.x").states[:, 0], np.arange(50) / 50)
    data = read_logs(path, state="/pose/point/x", control="/cmd.x", dt=0.2)
    np.testing.assert_allclose(data.inputs, np.c_[np.arange(5) / 5, np.arange(5) * 10 + 2.5])
    assert {table["table"]: table["rows"] for table in describe_log(path)} == {"/pose": 51, "/cmd": 11}
    with pytest.raises(InputError, match=r"nearest names are '/pose\.point\.x'"):
        read_logs(path, state="/pos.point.x")
    with pytest.raises(InputError, match="could be any of 2"):
        read_logs(path, state="x")


def test_ulog_written_from_its_specification(tmp_path):
    def message(kind, body):
        return struct.pack("<Hc", len(body), kind) + body

    parts = [b"ULog\x01\x12\x35\x01", bytes(8), message(b"F", b"pos:uint64_t timestamp;double[2] p;")]
    parts.append(message(b"A", struct.pack("<BH", 0, 0) + b"pos"))
    parts += [message(b"D", struct.pack("<HQdd", 0, 10**6 + 20_000 * i, 0, x)) for i, x in enumerate(X)]
    (tmp_path / "log.ulg").write_bytes(b"".join(parts))
    data = read_logs(tmp_path / "log.ulg", state="pos.p[1]")
    assert (data.next_states[:, 0].tolist(), data.schema.dt) == (X[1:].tolist(), 0.02)


def test_px4_matches_pyulog(outside_data):
    path = outside_data / "px4" / "sample_log_small.ulg"
    log = ULog(str(path))
    position, outputs = (
        log.get_dataset("vehicle_local_position").data,
        log.get_dataset("actuator_controls_0").data,
    )
    data = read_logs(
        path,
        state="vehicle_local_position.z,vehicle_local_position.vz",
        control="actuator_controls_0.control[0]",
        dt=0.2,
    )
    first, last = outputs["timestamp"][0], position["timestamp"][-1]
    grid = np.arange(int(first), int(last) + 1, 200_000)
    states = np.column_stack([np.interp(grid, position["timestamp"], position[name]) for name in ("z", "vz")])
    np.testing.assert_allclose(data.states, states[:-1], rtol=0, atol=1e-12)
    np.testing.assert_allclose(data.next_states, states[1:], rtol=0, atol=1e-12)
    means = held_means(outputs["timestamp"], outputs["control[0]"], grid)
    np.testing.assert_allclose(data.controls[:, 0], means, rtol=0, atol=1e-6)
    second = read_columns(path, "actuator_outputs_1.output[0]")["actuator_outputs_1.output[0]"]
    np.testing.assert_array_equal(second, log.get_dataset("actuator_outputs", 1).data["output[0]"])


def test_describe_log():
    log = FRAME.assign(slow=[1, None] * 5, note=["ok"] * 10)
    (table,) = json.loads(json.dumps(describe_log(log), allow_nan=False))
    _, x, slow, note = table["columns"]
    assert (table["rows"], table["time"], table["duration"], table["rate"]) == (10, "t", 0.9, 10)
    assert (x["min"], x["max"], slow["rate"], slow["missing"]) == (X.min(), X.max(), 5, 5)
    assert (note["text"], note["min"]) == (10, None)


NAMES = ["=1+1", "'=2", "-x", "@a", "<script>alert(1)</script>", 'a";=1,b', "x'); --"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_written_tables_read_back_under_their_names(tmp_path, suffix):
    columns = {name: np.r_[X * index, np.nan if index else 0] for index, name in enumerate(NAMES)}
    write_table(tmp_path / f"out.{suffix}", columns)
    np.testing.assert_equal(read_columns(tmp_path / f"out.{suffix}", NAMES, allow_empty=True), columns)
    assert len(list(tmp_path.iterdir())) == 1


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    write_table(None, {"=1+1": [-0.1, np.nan], "note": ["=A1", "ok"], "mode": [0, 1]})
    rows = list(csv.reader(capsys.readouterr().out.splitlines()))
    assert rows == [["'=1+1", "note", "mode"], ["-0.1", "'=A1", "0"], ["", "ok", "1"]]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_floats_survive_a_round_trip(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    write_table(path, {"x": values})
    assert read_columns(path, "x")["x"].tolist() == values


@given(st.lists(st.tuples(st.floats(), st.integers(-(2**63), 2**63 - 1)), min_size=1, max_size=20))
def test_numbers_are_spelt_as_python_spells_them(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "numbers.tsv"
    write_table(path, dict(zip("ab", zip(*rows))))
    assert path.read_text().splitlines() == ["a\tb", *(f"{a!r}\t{b}".replace("nan", "") for a, b in rows)]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(InputError, match="one length"):
        write_table(path, {"a": [1], "b": [1, 2]})
    with pytest.raises(InputError, match="can't be written"):
        write_table(tmp_path / "missing" / "out.parquet", {"a": [1]})
    assert path.read_text() == "old"
