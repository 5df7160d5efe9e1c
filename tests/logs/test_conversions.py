"""Headings, latitudes and longitudes, commands in the body's frame, and filters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs.recorders import RAMP, assert_ramp, write_ulog
from scipy.integrate import quad

from staymode.cli import values
from staymode.data import frames, logged_terms
from staymode.errors import InputError
from staymode.logs import read_like, read_logs

ZURICH = 47.3769, 8.5417


def quaternion(yaw, pitch=0.0, roll=0.0):
    """(w, x, y, z) by the textbook's formula."""
    (cy, cp, cr), (sy, sp, sr) = ([f(np.asarray(a) / 2) for a in (yaw, pitch, roll)] for f in (np.cos, np.sin))
    w, x = cr * cp * cy + sr * sp * sy, sr * cp * cy - cr * sp * sy
    return np.array([w, x, cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy])


def metres_per_degree(latitude):
    """East and north, from WGS 84's radii of curvature."""
    flattened = 1 - 0.00669437999014 * np.sin(np.radians(latitude)) ** 2
    east = 6378137 / flattened**0.5 * np.cos(np.radians(latitude))
    return np.radians([east, 6378137 * (1 - 0.00669437999014) / flattened**1.5])


def walk(start=ZURICH):
    """A log that goes 0.1 m east and 0.2 m north in each step."""
    east, north = metres_per_degree(start[0])
    return {"t": RAMP, "lat": start[0] + 2 * RAMP / north, "lon": (start[1] + RAMP / east + 180) % 360 - 180}


@pytest.mark.parametrize("dt", [0.15, None])
@pytest.mark.parametrize(
    ("names", "state"), [("qw qx qy qz", "qz,qw"), ("q[0] q[1] q[2] q[3]", "q"), ("qw a b qz", "qz,qw")]
)
def test_a_quaternion_that_flips_its_sign_is_one_rotation(dt, names, state):
    parts = quaternion(0.6 * RAMP) * np.where(np.arange(100) // 7 % 2, -1, 1)
    data = read_logs({"t": RAMP, **dict(zip(names.split(), parts))}, state=state, time="t" if dt else None, dt=dt)
    np.testing.assert_allclose(np.linalg.norm(data.states, axis=1), 1)
    np.testing.assert_allclose(np.linalg.norm(data.increments, axis=1), 0.3 * (dt or 0.1), rtol=1e-3)
    assert data.continues.all()


def test_joint_angles_called_q_are_left_alone():
    joints = np.random.default_rng(0).normal(size=(50, 4))
    np.testing.assert_array_equal(read_logs({"q": joints}, state="q").states, joints[:-1])


@given(st.floats(-1.4, 1.4), st.floats(-3, 3), st.permutations("wxyz"))
def test_the_heading_of_a_tilted_body(pitch, roll, order):
    parts = dict(zip(("q.w", "q.x", "q.y", "q.z"), quaternion(RAMP, pitch, roll)))
    for heading in ("q", [f"q.{part}" for part in order]):
        data = read_logs(parts, state="heading", heading=heading, dt=0.1)
        assert_ramp(data)
        np.testing.assert_allclose(np.exp(1j * data.states[:, 0]), np.exp(1j * RAMP[:-1]), atol=1e-9)


def test_the_place_of_w_is_never_guessed(tmp_path):
    parts = quaternion(RAMP, 0.2, 0.1).T
    with pytest.raises(InputError, match="with w first"):
        read_logs({"q": parts}, state="heading", heading="q")
    scalar_last = {"q": np.roll(parts, -1, axis=1)}
    assert_ramp(read_logs(scalar_last, state="heading", heading="q[3],q[0],q[1],q[2]", dt=0.1))
    path = write_ulog(tmp_path / "f.ulg", {"vehicle_attitude": {"timestamp": np.arange(100) * 10**5, "q": parts}})
    assert_ramp(read_logs(path, state="heading", heading="vehicle_attitude.q"))


@pytest.mark.parametrize("start", [ZURICH, (-78.0, 166.7), (-16.8, 179.99995)])
def test_latitude_and_longitude_become_metres(start):
    log = walk(start)
    data = read_logs(log, state="east,north", latlon="lat,lon", time="t", origin=start)
    np.testing.assert_allclose(data.states, np.c_[RAMP, 2 * RAMP][:-1], atol=1e-3)
    whole = {"t": RAMP} | {name: np.rint(log[name] * 1e7) * (RAMP > 0) for name in ("lat", "lon")}
    data = read_logs(whole, state="east,north", latlon="lat,lon", time="t")
    assert (len(data), data.dropped) == (98, {"rows with a missing value": 1})
    np.testing.assert_allclose(data.schema.to_latlon(data.states)[:, 0], log["lat"][1:-1], rtol=0, atol=1e-7)


@given(st.floats(-85, 85), st.floats(-180, 180), st.floats(-2e4, 2e4), st.floats(-2e4, 2e4))
def test_metres_come_back_from_degrees(latitude, longitude, east, north):
    there = frames.to_latlon([east, north], (latitude, longitude))
    np.testing.assert_allclose(frames.to_local(there, (latitude, longitude)), [east, north], rtol=0, atol=2e-3)


def test_later_logs_share_the_first_ones_origin():
    reading = {"state": "east,north", "latlon": "lat,lon", "time": "t"}
    first, later = read_logs(walk(), **reading, origin=ZURICH), walk((ZURICH[0] + 1e-3, ZURICH[1]))
    expected = first.states + np.array([0, 1e-3 * metres_per_degree(ZURICH[0])[1]])
    np.testing.assert_allclose(read_like(later, first.schema).states, expected, atol=1e-3)
    np.testing.assert_allclose((first + read_logs(later, **reading)).states[99:], expected, atol=1e-3)
    assert_ramp(read_like({"t": RAMP, "east": RAMP, "north": RAMP}, first.schema))


def test_places_are_given_and_paths_written_in_the_logs_terms():
    log = walk() | {"yaw": np.full(100, np.pi / 2), "forward": RAMP, "left": 0 * RAMP}
    reading = {"latlon": "lat,lon", "origin": ZURICH, "heading": "yaw", "body_frame": "forward,left", "time": "t"}
    data = read_logs(log, state="east,north,heading", control="world_x,world_y", **reading)
    typed = f"Longitude={log['lon'][50]}, lat={log['lat'][50]}"
    np.testing.assert_allclose(values.place("--target", typed, data.schema, free=True), [5, 10, np.nan], atol=1e-3)
    with pytest.raises(InputError, match="one latitude and one longitude"):
        values.place("--target", "lat=47", data.schema, free=True)
    columns = logged_terms.in_logged_terms(data.states, data.controls[:-1], data.schema)
    assert list(columns) == ["lat", "lon", "forward", "left"]
    for name, column in columns.items():
        np.testing.assert_allclose(column, log[name][: len(column)], rtol=0, atol=1e-9)


def test_a_command_in_the_bodys_frame_turns_with_the_body():
    times = np.arange(201) / 50
    attitude = dict(zip(("t", "qw", "qx", "qy", "qz"), [times, *quaternion(2 * times)]))
    commands = {"t": np.arange(8) / 2, "forward": np.arange(8.0), "left": np.ones(8)}
    reading = {"control": "world_x,world_y", "body_frame": "forward,left", "heading": "q"}
    data = read_logs([[attitude | {"x": times}, commands]], state="x", time="t", dt=0.4, **reading)
    means = [
        quad(lambda t: (t // 0.5 + 1j) * np.exp(2j * t), start, start + 0.4, complex_func=True, limit=200)[0] / 0.4
        for start in np.arange(10) * 0.4
    ]
    np.testing.assert_allclose(data.controls @ [1, 1j], means, atol=2e-3)
    untimed = read_logs(attitude | {"forward": 0 * times + 2, "left": 0 * times}, state="t", **reading)
    np.testing.assert_allclose(untimed.controls @ [1, 1j], 2 * np.exp(2j * times[:-1]), atol=1e-9)


def test_a_commanded_direction_is_averaged_the_short_way():
    log = {"t": RAMP, "x": RAMP, "yaw_sp": np.tile([3.1, -3.1], 50), "yaw_rate": np.tile([3.1, -3.1], 50)}
    data = read_logs(log, state="x", control="yaw_sp,yaw_rate", time="t", dt=0.2)
    np.testing.assert_allclose(data.controls, np.tile([np.pi, 0], (49, 1)), atol=1e-9)


STATUS = {"x": RAMP, "armed": RAMP >= 1, "z": -RAMP.astype(np.float32), "mode": np.repeat(["Take off", "AUTO"], 50)}


@pytest.mark.parametrize("kind", [{"time": "t"}, {}, {"next_state": "after"}])
@pytest.mark.parametrize(
    ("where", "first", "last"),
    [
        ("armed", 10, 99),
        ("not armed", 0, 9),
        ("armed == true and z>=-7.3", 10, 73),
        (["z < -2", "mode != auto"], 21, 49),
        ("mode in ('take off', land) && x != 0", 1, 49),
        ("x not in (0, 0.1)", 2, 99),
    ],
)
def test_filters(kind, where, first, last):
    data = read_logs(STATUS | {"t": RAMP, "after": RAMP + 0.1}, state="x", where=where, dt=0.1, **kind)
    assert data.states[:, 0].tolist() == RAMP[first : last + ("next_state" in kind)].tolist()
    assert data.dropped == {"rows that the filter leaves out": 99 - last + first}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "armd"}, "nearest names are 'armed'"),
        ({"where": "armed or z < 1"}, "where must be conditions"),
        ({"where": "0 < z < 1"}, "where must be conditions"),
        ({"where": "z < high"}, "not a number"),
        ({"where": "mode"}, "holds 'Take off'"),
        ({"where": "z > 5"}, "the filter leaves out: 100"),
        ({"latlon": "lat,lon"}, "latlon gives 'east', 'north'"),
        ({"latlon": "lon,lat", "context": "east"}, "latitude first"),
        ({"origin": ZURICH}, "origin needs it"),
        ({"latlon": "lat,lon", "context": "east", "origin": (100, 0)}, "origin must be a latitude"),
        ({"body_frame": "z,t", "control": "world_x"}, "needs heading"),
        ({"body_frame": "z", "heading": "t", "control": "world_x"}, "forward and a sideways"),
        ({"heading": "t,z,lat,lon", "context": "heading"}, "no quaternion"),
        ({"heading": "yaw", "context": "heading"}, "no column 'yaw'"),
    ],
)
def test_conversions_that_cant_be_meant_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        read_logs(STATUS | walk() | {"heading": RAMP}, state="x", time="t", **options)
