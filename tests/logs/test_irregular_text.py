"""Text files that were interrupted, appended to, annotated by hand or exported by a tracker."""

import csv
import gzip
import io
import tempfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs.recorders import RAMP, assert_ramp

from staymode.data import Schema
from staymode.errors import InputError
from staymode.logs import read_columns, read_logs
from staymode.storage import read_plan_table

LINES = [f"{x:.1f},{x:.3f},1,ok" for x in RAMP]


def text(changes=None, header="t,x,u,note"):
    return "".join(f"{(changes or {}).get(row, line)}\n" for row, line in enumerate([header, *LINES], -1))


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(gzip.compress(content.encode()) if name.endswith("gz") else content.encode())
        return read_logs(tmp_path / name, **{"state": "x", "control": "u", "time": "t"} | options)

    return save_and_read


HARMLESS = {
    "a stray quote": text({30: '3.0,3.0,1,"gust'}),
    "two stray quotes": text({30: '3.0,3.0,1,"gust', 60: '6.0,6.0,1,prop 5"'}),
    "a stray quote in the last row": text({99: '9.9,9.9,1,"gust'}),
    "a stray quote before a number": text({30: '3.0,"3.0,1,ok'}),
    "a quote in a comment": text({50: f'# note,"windy\n{LINES[50]}'}),
    "a quote in the title": '"Hall B\n' + text(),
    "a note of several lines": text({30: '3.0,3.0,1,"gust,\n\n2,then calm"'}),
    "a name of two lines": text(header='t,x,u,"the\nnote"'),
    "three kinds of line ending": text().replace("ok\n1.", "ok\r1.").replace("ok\n2.", "ok\r\n2."),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_no_row_is_lost(read, case):
    assert_ramp(read(HARMLESS[case]))


@given(st.lists(st.text(alphabet='a"\n ,#', max_size=4), min_size=3, max_size=8), st.booleans())
def test_whatever_the_csv_module_writes_is_read(tmp_path_factory, notes, note_first):
    rows = [["note", "x", "y", "z", "w"], *(["n" + note, i, 0, 0, 0] for i, note in enumerate(notes))]
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows(row[:: 1 if note_first else -1] for row in rows)
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    path.write_text(written.getvalue())
    assert read_columns(path, "x")["x"].tolist() == list(range(len(notes)))


def test_a_stray_quote_deep_in_a_file_leaves_no_copy_behind(read, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rows = [f"{i / 10},{i / 10},1,ok" for i in range(3000)]
    rows[2000] = '200,200,1,"gust'
    assert_ramp(read("\n".join(["t,x,u,note", *rows, ""])), 2999)
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
@pytest.mark.parametrize("head", ["", '"a title\n'])
def test_a_last_row_that_was_cut_short_is_counted(read, name, head):
    assert_ramp(read(head + text() + "10.0,1", name), 99, {"rows that were cut short": 1})
    last_cell = "".join(f"{x:.1f},1,{x:.3f}\n" for x in RAMP) + "10.0,1,1"
    assert_ramp(read(f"{head}t,u,x\n{last_cell}", name), 99, {"rows that were cut short": 1})


def test_a_cut_archive_or_plan_is_refused(tmp_path):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(text().encode())[:-40])
    with pytest.raises(InputError, match="cut short"):
        read_logs(tmp_path / "log.csv.gz", state="x")
    (tmp_path / "plan.csv").write_text("u,v\n1,2\n1,2\n1")
    with pytest.raises(InputError, match="cut short"):
        read_plan_table(tmp_path / "plan.csv", Schema(("x",), ("u",)))


@pytest.mark.parametrize("at", [50, 900])
@pytest.mark.parametrize(
    ("header", "row"),
    [("t,u,x", "{0},1,{0}"), ("# u,x,t", "1,{0},{0}"), ("T,battery,X,U,y", "{0},12,{0},1,0"), ("t,x,u", "{0},{0},1")],
)
def test_each_part_of_a_file_is_read_by_its_own_header(read, at, header, row):
    lines = [("{0},{0},1" if i < at else row).format(i / 10) for i in range(1000)]
    data = read("\n".join(["t,x,u", *lines[:at], header, *lines[at:], ""]))
    assert_ramp(data, 999, {"rows without a time": 1})
    assert set(data.controls[:, 0]) == {1}


@pytest.mark.parametrize("cut", ["", "\ufeff", "10", "10.0,", "10.0,1", "10.0,10.0,1"])
def test_a_logger_that_starts_again_within_a_row(read, cut):
    before, after = ("".join(row.format(x, x + 10) for x in RAMP) for row in ("{0},{0},1\n", "{1},1,{1}\n"))
    assert_ramp(read(f"t,x,u\n{before}{cut}t,u,x\n{after}"), 199, {"rows without a time": 1})


def test_another_table_below_the_log_is_not_read_as_more_of_it(read):
    data = read(text() + "\nmotor,volts,amps\n10.0,12,3\n10.1,12,3\n")
    assert_ramp(data, 99, {"rows without a time": 3})


@pytest.mark.parametrize("filled", [True, False])
def test_repeated_names_are_told_apart_by_the_rows_above(read, filled):
    kinds = "Rotation,Rotation,Position,Position,Position" if filled else "Rotation,,Position,,Position"
    head = f"Format,1.23,Take,trial\n\n,Name,cart,cart,cart,cart,ball\n,ID,1,1,1,1,2\n,,{kinds}\nFrame,t,X,W,X,Z,X\n"
    content = head + "".join(f"{i},{x},0,1,{x},0.2,7\n" for i, x in enumerate(RAMP))
    with pytest.raises(InputError, match=r"'cart.Rotation.X', 'cart.Position.X', 'ball.Position.X'"):
        read(content, state="X,Z", control=())
    assert_ramp(read(content, state="cart.Position.X,Z", control=()))


def test_repeated_names_with_nothing_above_go_by_number(read):
    with pytest.raises(InputError, match="'x#1', 'x#2'"):
        read(text(header="t,x,x,note"), control=())
    assert_ramp(read(text(header="t,x,x,note"), state="x#1", control="x#2"))


@pytest.mark.parametrize("units", ["s,m,-", "[s],[m],[-]", "s,m,1", "s,,", "sec,m,1/s", "-,-,-"])
def test_a_plans_row_of_units_is_skipped(tmp_path, units):
    (tmp_path / "plan.csv").write_text(f"time,x0,u0\n{units}\n0,0,1\n0.1,0.1,2\n0.2,0.2,\n")
    assert read_plan_table(tmp_path / "plan.csv", Schema(("x0",), ("u0",), dt=0.1)).controls.tolist() == [[1], [2]]


def test_a_garbled_first_row_is_no_row_of_units(tmp_path):
    (tmp_path / "plan.csv").write_text("u,v\nfast,slow\n1,2\n")
    with pytest.raises(InputError, match="data row 1, holds 'fast'"):
        read_columns(tmp_path / "plan.csv", "u,v")


def test_a_row_of_units_is_believed(read):
    content = "t,x,u,a\nms,m,m/s,deg\n" + "".join(f"{i * 100},{x},1,{x}\n" for i, x in enumerate(RAMP))
    assert_ramp(read(content))
    with pytest.raises(InputError, match="'a' is in degrees"):
        read(content, state="a", angles="a")


@pytest.mark.parametrize(
    "cell",
    [
        '"[{}, 2.5, -3e-1]"',
        "[{}, 2.5, -3e-1]",
        "[ {}  2.5 -0.3]",
        '"({}, 2.5, -0.3)"',
        "[{};2.5;-0.3]",
        '"array([{}, 2.5, -0.3], dtype=float32)"',
        '"[np.float64({}), np.float64(2.5), np.float64(-0.3)]"',
    ],
)
def test_vectors_in_one_cell(read, cell):
    rows = [f"{x},{cell.format(x)},1" for x in RAMP]
    for state in ("s", "s[0],s[1],s[2]"):
        assert_ramp(data := read("\n".join(["t,s,u", *rows]), state=state))
        assert data.schema.state == ("s[0]", "s[1]", "s[2]")
        np.testing.assert_array_equal(data.inputs[5], [0.5, 2.5, -0.3, 1])


def test_a_vector_that_lacks_an_item_is_counted(read):
    rows = [f'{x},"[{x}, 7]",1' for x in RAMP[:-1]]
    data = read("\n".join(["t,s,u", *rows, '9.9,"[7]",1']), state="s[0]")
    assert_ramp(data, 98, {"rows with text in place of a number": 1})


@pytest.mark.parametrize("head", ["", '"a title\n'])
@pytest.mark.parametrize(("row", "steps"), [(50, 97), (99, 98)])
def test_a_row_that_stops_within_a_number_is_counted_wherever_it_is(read, head, row, steps):
    assert_ramp(read(head + text({row: f"{row / 10},1"})), steps, {"rows with a missing value": 1})
    assert_ramp(read(head + text({row: LINES[row].removesuffix(",ok")})))


def test_a_plan_typed_without_its_last_commas(tmp_path):
    for header, row, last in (("time,u", "{0},1", "2.0"), ("time,x,u", "{0},{0},1", "2.0,2")):
        (tmp_path / "plan.csv").write_text("\n".join([header, *map(row.format, RAMP[:20]), last, ""]))
        assert read_plan_table(tmp_path / "plan.csv", Schema(("x",), ("u",), dt=0.1)).controls.tolist() == [[1]] * 20


def test_an_export_of_tf_is_read_one_frame_at_a_time(read):
    frame, state = "field.transforms0.child_frame_id", "field.transforms0.transform.translation.x"
    content = f"t,{frame},{state}\n" + "".join(f"{x},base,{x}\n{x + 0.05:.2f},odom,50\n" for x in RAMP)
    with pytest.raises(InputError, match="mixes several things"):
        read(content, state=state, control=())
    data = read(content, state=state, control=(), where=f"{frame} == base")
    assert_ramp(data, 99, {"rows that the filter leaves out": 100})
