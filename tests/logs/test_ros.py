"""Bags as robots and simulators record them."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from logs.recorders import EPOCH, RAMP, TENTH, assert_ramp, store_of, write_bag
from rosbags.rosbag2 import CompressionMode
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from staymode.errors import InputError
from staymode.logs import describe_log, read_logs

TIMES = EPOCH + np.arange(100) * TENTH
SIMULATED = np.arange(100) * TENTH
HALF_SPEED = EPOCH + 2 * SIMULATED


def points(arrived=TIMES, stamps=TIMES, topic="/pos", frame="", values=RAMP):
    fields = ({"header": {"stamp": s, "frame_id": frame}, "point": {"x": x}} for s, x in zip(stamps, values))
    return [(topic, "geometry_msgs/PointStamped", time, own) for time, own in zip(arrived, fields)]


def commands(arrived=TIMES, stamps=None):
    if stamps is None:
        return [("/cmd_vel", "geometry_msgs/Twist", t, {"linear": {"x": i}}) for i, t in enumerate(arrived)]
    fields = ({"header": {"stamp": stamp}, "twist": {"linear": {"x": i}}} for i, stamp in enumerate(stamps))
    return [("/cmd", "geometry_msgs/TwistStamped", time, own) for time, own in zip(arrived, fields)]


def transform(parent, child, stamp, x):
    header = {"stamp": stamp, "frame_id": parent}
    return {"header": header, "child_frame_id": child, "transform": {"translation": {"x": x}, "rotation": {"w": 1}}}


def joints(time, **fields):
    return "/joint_states", "sensor_msgs/JointState", time, {"header": {"stamp": time}, **fields}


@pytest.mark.parametrize("together", [False, True])
def test_each_frame_of_tf_has_its_own_columns(tmp_path, together):
    entries = []
    for i, (time, x) in enumerate(zip(TIMES, RAMP)):
        both = [transform("odom", "base", time, x), transform("map", "odom", time + TENTH // 2, 50)]
        lists = [both[:: (-1) ** i]] if together else [[own] for own in both]
        entries += [("/tf", "tf2_msgs/TFMessage", time + k, {"transforms": own}) for k, own in enumerate(lists)]
    bag = write_bag(tmp_path / "bag", entries)
    for name in ("translation.x", "/tf.transforms[0].transform.translation.x"):
        with pytest.raises(InputError, match=r"'/tf.odom.base.translation.x', '/tf.map.odom.translation.x'"):
            read_logs(bag, state=name)
    for name in ("base.translation.x", "/tf.odom.base.transform.translation.x"):
        assert_ramp(read_logs(bag, state=name))


def test_a_frame_that_appears_late_is_found(tmp_path):
    frames = [(time - 10**10, transform("map", "odom", time, 50)) for time in TIMES[:9]]
    frames += [(time, transform("odom", "base", time, x)) for time, x in zip(TIMES, RAMP)]
    bag = write_bag(tmp_path / "bag", [("/tf", "tf2_msgs/TFMessage", t, {"transforms": [own]}) for t, own in frames])
    assert_ramp(read_logs(bag, state="base.translation.x"))
    with pytest.raises(InputError, match="any of 2"):
        read_logs(bag, state="translation.x")


def test_joints_go_by_name_whoever_publishes_them_and_in_any_order(tmp_path):
    entries = [joints(time + 1, name=["finger"], position=[-2]) for time in TIMES]
    for i, (time, x) in enumerate(zip(TIMES, RAMP)):
        entries.append(joints(time, name=["shoulder", "elbow"][:: (-1) ** i], position=[x, 1][:: (-1) ** i]))
    bag = write_bag(tmp_path / "bag", entries)
    with pytest.raises(InputError, match=r"/joint_states\.finger\.position"):
        read_logs(bag, state="position[0]")
    data = read_logs(bag, state="shoulder.position,elbow.position")
    assert_ramp(data)
    assert set(data.states[:, 1]) == {1}


def test_a_field_that_the_first_message_leaves_empty(tmp_path):
    entries = [joints(t, name=["a"], position=[x], velocity=[1] * bool(x > 0.45)) for t, x in zip(TIMES, RAMP)]
    data = read_logs(write_bag(tmp_path / "bag", entries), state="position[0],velocity[0]")
    assert_ramp(data, 94, {"rows with a missing value": 5})


def test_one_topic_in_two_frames(tmp_path):
    bag = write_bag(tmp_path / "bag", points(frame="odom") + points(TIMES + 5, TIMES + 5, frame="map", values=RAMP + 9))
    with pytest.raises(InputError, match=r"'/pos.odom.point.x', '/pos.map.point.x'"):
        read_logs(bag, state="/pos.point.x")
    assert_ramp(read_logs(bag, state="map.point.x"))


CLOCKS = {
    "a simulator at half speed": points(HALF_SPEED, SIMULATED + 5 * 10**9) + commands(HALF_SPEED),
    "a first stamp of zero": points(HALF_SPEED, SIMULATED) + commands(HALF_SPEED),
    "a stamp that is never updated": points() + commands(TIMES, [EPOCH] * 100),
    "no stamps at all": points(stamps=[0] * 100) + commands(TIMES, [0] * 100),
    "one stamp left out": points(stamps=np.where(RAMP == 5, 0, TIMES)) + commands(),
    "commands stamped by another machine": points() + commands(TIMES, TIMES - 37 * 10**9),
    "a robot whose clock is ahead": points(stamps=TIMES + 3 * TENTH) + commands(),
    "states that arrive late and unevenly": points(TIMES + np.arange(100) % 3 * TENTH // 4) + commands(),
    "a simulator whose clock ticks slowly": points(HALF_SPEED, SIMULATED // (3 * TENTH) * 3 * TENTH + 10**9)
    + commands(HALF_SPEED),
    "a simulator that was paused": points(TIMES + (RAMP > 5) * 10**11, SIMULATED + 10**9)
    + commands(TIMES + (RAMP > 5) * 10**11),
    "only /clock has the simulator's time": points(HALF_SPEED, [0] * 100)
    + commands(HALF_SPEED)
    + [("/clock", "rosgraph_msgs/Clock", time, {"clock": own}) for time, own in zip(HALF_SPEED, SIMULATED)],
}


@pytest.mark.parametrize("case", CLOCKS)
def test_topics_are_put_on_one_clock(tmp_path, case):
    data = read_logs(write_bag(tmp_path / "bag", CLOCKS[case]), state="point.x", control="linear.x")
    assert_ramp(data)
    np.testing.assert_allclose(data.controls[:, 0], np.arange(99), atol=1e-6)


def test_a_simulator_that_is_reset_starts_a_new_run(tmp_path):
    entries = points(stamps=SIMULATED % (50 * TENTH) + TENTH, values=RAMP % 5) + commands()
    data = read_logs(write_bag(tmp_path / "bag", entries), state="point.x", control="linear.x")
    np.testing.assert_allclose(data.increments, 0.1)
    assert data.controls[:, 0].tolist() == [*range(49), *range(50, 99)]


@pytest.mark.parametrize("mode", [CompressionMode.FILE, CompressionMode.MESSAGE])
def test_compressed_bags(tmp_path, mode):
    write_bag(tmp_path / "bag", points(), compression=mode)
    for source in (tmp_path, tmp_path / "bag"):
        assert_ramp(read_logs(source, state="point.x"))


def test_a_humble_bag_is_read_with_humbles_definitions(tmp_path):
    ranges = [("/sonar", "sensor_msgs/Range", time, {"header": {"stamp": time}, "range": 2}) for time in TIMES]
    bag = write_bag(tmp_path / "bag", points() + ranges, store=store_of(Stores.ROS2_HUMBLE), definitions=False)
    assert_ramp(read_logs(bag, state="point.x"))
    assert set(read_logs(bag, state="point.x", context="/sonar.range").context[:, 0]) == {2}


def test_a_type_without_a_definition_is_named_and_can_be_supplied(tmp_path):
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg("float64 x", "lab_msgs/msg/State"))
    entries = [("/state", "lab_msgs/State", time, {"x": x}) for time, x in zip(TIMES, RAMP)]
    bag = write_bag(tmp_path / "bag", entries, store=store, definitions=False)
    for name in ("/state.x", "x"):
        with pytest.raises(InputError, match="lab_msgs/msg/State has no definition"):
            read_logs(bag, state=name)
    assert "no definition" in describe_log(bag)[0]["problem"]
    (bag / "lab_msgs" / "msg").mkdir(parents=True)
    (bag / "lab_msgs" / "msg" / "State.msg").write_text("float64 x  # metres\n")
    assert_ramp(read_logs(bag, state="/state.x"))


def test_a_damaged_message_is_counted(tmp_path):
    entries = points()
    entries[-1] = (*entries[-1][:3], b"\x00\x01\x00\x00\x07")
    data = read_logs(write_bag(tmp_path / "bag", entries), state="point.x")
    assert_ramp(data, 98, {"messages that couldn't be read": 1})


@pytest.mark.parametrize(("name", "repair"), [("bag", "mcap recover"), ("old.bag", "rosbag reindex")])
def test_a_bag_that_was_cut_short_says_how_to_recover_it(tmp_path, name, repair):
    bag = write_bag(tmp_path / name, points(), mcap=True)
    file = next(bag.glob("*.mcap")) if bag.is_dir() else bag
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    for source in (bag, file):
        with pytest.raises(InputError, match=f"cut short.*{repair}"):
            read_logs(source, state="point.x")


def test_messages_left_in_sqlites_side_file_are_not_passed_over(tmp_path):
    bag = write_bag(tmp_path / "bag", points())
    with closing(sqlite3.connect(bag / "bag.db3", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages SELECT id + 100, topic_id, timestamp + 1e10, data FROM messages")
        shutil.copytree(bag, tmp_path / "crashed")
    with pytest.raises(InputError, match=r"cut short.*wal_checkpoint"):
        read_logs(tmp_path / "crashed", state="point.x")


def test_a_fix_that_the_receiver_disowns_and_a_filter_on_text(tmp_path):
    fixes = [
        ("/fix", "sensor_msgs/NavSatFix", time, {"status": {"status": -int(x < 1)}, "latitude": x})
        for time, x in zip(TIMES, RAMP)
    ]
    modes = [("/mode", "std_msgs/String", TIMES[i], {"data": mode}) for i, mode in ((0, "AUTO"), (80, "LAND"))]
    data = read_logs(write_bag(tmp_path / "a.bag", fixes + modes), state="latitude", where="/mode.data == auto")
    assert_ramp(data, 69, {"rows that the log marks as invalid": 10, "rows that the filter leaves out": 20})
