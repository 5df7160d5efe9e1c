from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import staymode as sm
from staymode.storage import read_plan_table, write_plan_table

SCHEMA = sm.Schema(("x", "y"), ("vx", "vy"), dt=0.25)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize("schema", [SCHEMA, sm.Schema(("time", "=1+1"), ("step risk", "<b>"), dt=1 / 30)])
def test_a_table_gives_back_every_digit(old_plan, tmp_path, suffix, schema):
    path = tmp_path / f"plan.{suffix}"
    write_plan_table(path, replace(old_plan, schema=schema))
    schedule = read_plan_table(path, schema)
    assert_array_equal(schedule.controls, old_plan.controls)
    assert_array_equal(schedule.gains, old_plan.gains)
    assert_array_equal(schedule.reference, old_plan.states[:-1])
    off_course = old_plan.states[3] + np.array([[0.01, -0.02]])
    assert_array_equal(schedule.control_limits, old_plan.control_limits)
    controller = schedule.controller(schedule.control_limits)
    for step in range(4):
        assert_array_equal(controller.act(off_course).control, old_plan.control(step, off_course))


@pytest.mark.parametrize(
    ("changes", "clock"),
    [
        ({"time": "t"}, "t"),
        ({"time": "time_ms"}, "time"),
        ({"time": "t", "time_unit": "us"}, "time"),
        ({"dt": None}, "step"),
    ],
)
def test_the_clock_has_the_users_name_unless_that_means_another_unit(old_plan, capsys, changes, clock):
    write_plan_table(None, replace(old_plan, schema=replace(SCHEMA, **changes), gains=None))
    header, *_, last = capsys.readouterr().out.splitlines()
    assert header == f"{clock},x,y,vx,vy,step_risk,path_risk,min_vx,min_vy,max_vx,max_vy,verdict"
    assert last.split(",")[3:5] == ["", ""]


def test_columns_and_rows_may_come_in_any_order(tmp_path):
    (tmp_path / "plan.csv").write_text("VY,y,t,vx,x\n,,0.5,,\n4,,0.25,3,\n2,-2,0,1,0.5\n")
    schedule = read_plan_table(tmp_path / "plan.csv", SCHEMA)
    assert schedule.controls.tolist() == [[1, 2], [3, 4]]
    assert schedule.start.tolist() == [0.5, -2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vx,vz\n1,2\n", "no column 'vy'"),
        ("vx,vy\n1,2\n1,\n1,2\n", "'vy' .* row 2, is empty"),
        ("vx,vy\n1,2\n1,\n", "'vy' .* row 2, is empty"),
        ("t,vx,vy\n0,,\n", "no controls"),
        ("x,vx,vy\n0,1,2\n", "lacks 'y'"),
        ("t,vx,vy\n0,1,2\n0.1,1,2\n", "0.1 s apart"),
        ("step,vx,vy\n0,1,2\n1,1,2\n2,1,2\n4,1,2\n", "even step at data row 4"),
        ("x,y,vx,vy,gain_vx_x\n0,0,1,2,3\n", "lacks 'gain_vx_y'"),
        ("vx,vy,gain_vx_x,gain_vx_y,gain_vy_x,gain_vy_y\n1,2,1,1,1,1\n", "lacks 'x', 'y'"),
        ("vx,vy,gain_vx_north\n1,2,3\n", "has the gains 'gain_vx_north'"),
        ("vx,vy\n" + "1,2\n" * 1001, "limit is 1,000"),
    ],
    ids=range(11),
)
def test_a_table_that_cant_be_flown_as_written_is_refused(tmp_path, text, expected):
    (tmp_path / "plan.csv").write_text(text)
    with pytest.raises(sm.InputError, match=expected):
        read_plan_table(tmp_path / "plan.csv", SCHEMA)
