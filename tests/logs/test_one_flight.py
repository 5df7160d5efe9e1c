"""One simulated flight, recorded as a CSV file, a bag and a PX4 log, gives the same modes from each."""

import numpy as np
import pytest
from logs.recorders import EPOCH, write_bag, write_ulog

import staymode as sm
from staymode.logs import describe_log, suggest_reading, write_table

STEPS, DT = 1000, 0.25


@pytest.fixture(scope="module")
def flight():
    """Waypoints in a 6 m room, with a gusty disc of radius 1.2 in the middle. Times, places and commands."""
    random = np.random.default_rng(0)
    places, commands = [np.array([-2.5, -2.5])], []
    for step in range(STEPS + 1):
        if step % 20 == 0:
            waypoint = random.uniform(-3, 3, 2)
        commands.append(np.clip(waypoint - places[-1] + random.normal(0, 0.3, 2), -1, 1))
        gusty = np.linalg.norm(places[-1]) < 1.2
        places.append(places[-1] + DT * commands[-1] + random.normal(0.1 * gusty, 0.1 if gusty else 0.01, 2))
    return np.arange(STEPS + 1) * DT, np.array(places[:-1]), np.array(commands)


def as_csv(folder, times, places, commands):
    write_table(folder / "flight.csv", dict(zip(("t", "x", "y", "ux", "uy"), [times, *places.T, *commands.T])))
    return folder / "flight.csv"


def as_bag(folder, times, places, commands):
    """From a simulator at half speed. The vehicle keeps turning, and takes its commands in its own frame."""
    entries, random = [], np.random.default_rng(1)
    for time, (x, y), command in zip(times, places, commands):
        stamp, arrived = 10**9 + round(time * 1e9), EPOCH + round(2e9 * time)
        place, rotation = {"x": x, "y": y}, {"z": np.sin(0.1 * time), "w": np.cos(0.1 * time)}
        frames = {"header": {"stamp": stamp, "frame_id": "odom"}, "child_frame_id": "base_link"}
        drift = {"header": {"stamp": stamp, "frame_id": "map"}, "child_frame_id": "odom"}
        transforms = [
            frames | {"transform": {"translation": place, "rotation": rotation}},
            drift | {"transform": {"translation": {"x": 12}, "rotation": {"w": 1}}},
        ]
        body = command @ [1, 1j] * np.exp(-0.2j * (time + DT / 2))
        odometry = frames | {"pose": {"pose": {"position": place, "orientation": rotation}}}
        late = arrived + random.integers(0, 10**6, 4) * (0 < time < times[-1])
        entries += [("/tf", "tf2_msgs/TFMessage", at, {"transforms": [own]}) for at, own in zip(late, transforms)]
        entries.append(("/odom", "nav_msgs/Odometry", late[2], odometry))
        entries.append(("/cmd_vel", "geometry_msgs/Twist", late[3], {"linear": {"x": body.real, "y": body.imag}}))
    return write_bag(folder / "bag", entries, mcap=True)


def as_ulog(folder, times, places, commands):
    """The estimate is 3 m off until it is reset, and is published a varying time after its sample."""
    sampled, is_reset = 10**7 + np.rint(times * 1e6).astype(int), times >= 2
    position = {
        "timestamp": sampled + np.random.default_rng(1).integers(2000, 30_000, len(times)),
        "timestamp_sample": sampled,
        "x": np.float32(places[:, 0] - 3 * ~is_reset),
        "y": np.float32(places[:, 1]),
        "xy_valid": np.ones(len(times), bool),
        "xy_reset_counter": np.uint8(is_reset),
    }
    setpoint = {"timestamp": sampled, "velocity": np.float32(np.c_[commands, np.full(len(times), np.nan)])}
    return write_ulog(folder / "flight.ulg", {"vehicle_local_position": position, "trajectory_setpoint": setpoint})


def test_every_format_gives_the_same_modes(flight, tmp_path):
    paths = [write(tmp_path, *flight) for write in (as_csv, as_bag, as_ulog)]
    csv, bag, ulog = (sm.read_logs(path, **suggest_reading(describe_log(path))) for path in paths)
    assert (len(csv), len(bag), len(ulog), ulog.dropped) == (STEPS, STEPS, STEPS - 1, {"steps across a reset": 1})
    np.testing.assert_allclose(bag.inputs, csv.inputs, atol=0.01)
    np.testing.assert_array_equal(sm.read_logs(paths[1], state="base_link.translation.x").states, csv.states[:, :1])
    models = [sm.fit(data) for data in (csv, bag, ulog)]
    chances = [model.mode_probabilities(csv.states, csv.controls) for model in models]
    assert [own.shape[1] for own in chances] == [2, 2, 2]
    modes = np.argmax(chances, axis=2)
    assert np.mean(modes[0] == (np.linalg.norm(csv.states, axis=1) < 1.2)) > 0.95
    assert (np.mean(modes == modes[0], axis=1) > 0.99).all()
