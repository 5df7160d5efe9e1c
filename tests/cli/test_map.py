"""A model learned from latitudes and longitudes takes its places, and writes its plans, in those terms."""

import numpy as np
from numpy.testing import assert_allclose

import staymode as sm
from staymode.envs import room1
from staymode.logs import read_columns, write_table

ORIGIN = np.array([47.0, 8.0])
METRES_PER_DEGREE = np.array([111_170.84, 76_056.0])  # North and east, at that latitude.


def on_map(places):
    return ORIGIN + np.asarray(places)[..., ::-1] / METRES_PER_DEGREE


def test_from_a_log_to_a_plan_in_degrees(run):
    room = room1()
    states, controls, after = room.sample(4000)
    names = "lat", "lon", "vx", "vy", "lat_next", "lon_next"
    write_table("log.csv", dict(zip(names, np.c_[on_map(states), controls, on_map(after)].T)))
    assert run("fit log.csv --state east,north --control vx,vy --latlon lat,lon --modes 2 -o map.npz").status == 0
    start, target = ("lat={},lon={}".format(*on_map(place)) for place in (room.start, room.target))
    assert run(f"plan map.npz --start {start} --target {target} -o plan.csv").status == 0
    path = np.column_stack(list(read_columns("plan.csv", "lat,lon").values()))
    assert_allclose((path[[0, -1]] - on_map([room.start, room.target])) * METRES_PER_DEGREE, 0, atol=0.08)
    assert run("certify map.npz plan.csv").status == 0

    model, (latitude, longitude) = sm.load("map.npz"), on_map(room.target)
    plan = sm.plan(model, model.schema.to_local(on_map(room.start)), {"lat": latitude, "lon": longitude})
    assert_allclose(model.schema.to_latlon(plan.target), [latitude, longitude], rtol=0, atol=1e-9)
