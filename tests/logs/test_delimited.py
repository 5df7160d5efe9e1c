"""A text file as people save it gives the same transitions as a clean one."""

import gzip
from datetime import datetime, timedelta

import numpy as np
import pytest

from staymode.errors import InputError
from staymode.logs import read_columns, read_logs

VALUES = np.random.default_rng(0).normal(scale=[3000, 1, 1], size=(12, 3)).round(2)
HEADER = ["t", "x", "y", "u"]
ROWS = [[f"{i / 4:.2f}", *(f"{value:.2f}" for value in row)] for i, row in enumerate(VALUES)]


def text(header=HEADER, rows=ROWS, delimiter=",", mark="."):
    return "".join(delimiter.join(row).replace(".", mark) + "\n" for row in [header, *rows])


def timed(write, name="t"):
    return text([name, *HEADER[1:]], [[write(i), *row[1:]] for i, row in enumerate(ROWS)])


def dated(pattern):
    return timed(lambda i: (datetime(2024, 3, 14, 23, 59, 59) + timedelta(seconds=i / 4)).strftime(pattern))


def grouped(group):
    return [[row[0], f"{float(row[1]):,.2f}".replace(",", group), *row[2:]] for row in ROWS]


VARIANTS = {
    "clean": text(),
    "semicolons and decimal commas": text(delimiter=";", mark=","),
    "tabs": text(delimiter="\t"),
    "tabs and decimal commas": text(delimiter="\t", mark=","),
    "quoted decimal commas": text(rows=[[f'"{cell}"' for cell in row] for row in ROWS], mark=","),
    "aligned with spaces": text(delimiter="   "),
    "numpy.savetxt": "# " + text(delimiter=" "),
    "thousands commas": text(rows=grouped(","), delimiter="\t"),
    "thousands points": text(rows=grouped("_"), delimiter=";", mark=",").replace("_", "."),
    "thousands spaces": text(rows=grouped("\u202f"), delimiter=";", mark=","),
    "typeset minus": text().replace("-", "−"),
    "full-width digits": text().translate({ord(c): ord(c) + 0xFEE0 for c in "-.0123456789"}),
    "byte-order mark": "\ufeff" + text(),
    "CRLF": text().replace("\n", "\r\n"),
    "title": "Flight 7, hall B\nrate,4\n\n" + text(),
    "long preamble": "a note\n" * 30 + text(delimiter=";", mark=","),
    "Excel's separator line": "sep=;\n" + text(delimiter=";"),
    "units": text(rows=[["s", "mm", "m", "m/s"], *ROWS]),
    "case and spaces": text([" T", "X ", " Y ", "U"], delimiter=", "),
    "empty rows": text(rows=[[""], *ROWS[:5], [""] * 4, [" "], ["# battery low"], *ROWS[5:], [""]]),
    "trailing delimiters": text().replace("\n", ",\n"),
    "write.csv": text(['""', *HEADER], [[f'"{i + 1}"', *row] for i, row in enumerate(ROWS)]),
    "write.table": text(HEADER, [[f'"{i + 1}"', *row] for i, row in enumerate(ROWS)]),
    "other delimiters in a text": text([*HEADER, "flags"], [[*row, "armed|ok;gps"] for row in ROWS]),
    "footer": text() + "End of log\n",
    "cut off in a number": text() + "3.00,12",
    "no final newline": text().rstrip(),
    "newest first": text(rows=ROWS[::-1]),
    "shuffled": text(rows=[ROWS[i] for i in np.random.default_rng(1).permutation(12)]),
    "overlapping exports": text(rows=ROWS[:10] + ROWS[1:]),
    "epoch seconds": timed(lambda i: f"{1_700_000_000 + i / 4:.3f}"),
    "epoch milliseconds": timed(lambda i: str(1_700_000_000_000 + 250 * i)),
    "epoch microseconds": timed(lambda i: str(1_700_000_000_000_000 + 250_000 * i)),
    "epoch nanoseconds": timed(lambda i: str(1_700_000_000_000_000_001 + 250_000_000 * i)),
    "negative times": timed(lambda i: str(i / 4 - 1.6)),
    "ISO dates": dated("%Y-%m-%dT%H:%M:%S.%fZ"),
    "day first": dated("%d/%m/%Y %H:%M:%S.%f"),
    "month first": dated("%m/%d/%Y %I:%M:%S.%f %p"),
    "German dates": dated("%d.%m.%Y %H:%M:%S.%f"),
    "time of day": timed(lambda i: f"10:00:{i / 4:05.2f}"),
    "clocks go forward": timed(lambda i: f"2024-03-31 0{1 + i // 6}:00:{i / 4:05.2f}+0{1 + i // 6}:00"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def assert_reads_values(path, time="t", **options):
    data = read_logs(path, state="x, y", control="u", time=time, **options)
    np.testing.assert_array_equal(data.inputs, VALUES[:-1])
    np.testing.assert_array_equal(data.next_states, VALUES[1:, :2])
    assert data.schema.dt == 0.25


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_transitions(saved, variant):
    assert_reads_values(saved(VARIANTS[variant]))


def test_odd_file_names_and_compression(saved):
    saved("x\n1\n", "it's 1.csv")
    assert_reads_values(saved(text(), "it's [1].csv"))
    assert_reads_values(saved(gzip.compress(text().encode()), "log.csv.gz"))


def test_time_unit_from_the_name_or_the_caller(saved):
    assert_reads_values(saved(timed(lambda i: str(250 * i), "Time (ms)")), time="time (ms)")
    assert_reads_values(saved(timed(lambda i: str(250_000 * i))), time_unit="us")
    serial = saved(timed(lambda i: repr(45_000 + i / 4 / 86_400)))
    assert_reads_values(serial, time_unit="days")
    with pytest.raises(InputError, match="time_unit as 'days' or 's'"):
        read_logs(serial, state="x", time="t")


@pytest.mark.parametrize(
    "pattern", ["1700000000000000{:03}", "1700000000.000000{:03}", "2024-01-01 00:00:00.000000{:03}"]
)
def test_every_nanosecond_counts(saved, pattern):
    rows = "".join(f"{pattern.format(ns)},{ns}\n" for ns in (1, 4, 8, 11, 13))
    data = read_logs(saved("t,x\n" + rows), state="x", time="t", dt=2e-9)
    np.testing.assert_allclose(data.states[:, 0], [1, 3, 5, 7, 9, 11])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("t,x\n", "no rows of data"),
        ("t,x\ns,m\n", "no rows of data"),
        ("0,1\n1,2\n", "no header"),
        ("t,x,x\n0,1,2\n1,2,3\n", "could be any of 2 columns"),
        ("t,x_s,y\n0,1,2\n", "no column 'x'; the nearest names are 'x_s'"),
        ("t,x\n0,1\n1,2\n".encode("utf-16"), "UTF-8"),
        ("t,x\n0,1 m\n1,2 m\n", "data row 1, holds '1 m'"),
        ('t,x\n0,"1,234"\n1,"2,500"\n', "'1,234', which is not clearly a decimal"),
        ("t,x\n0,1,5\n0,2,5\n", "more cells than the header"),
        ("t,x\nsoon,1\nlater,2\n", "'soon', which is not a number or a date"),
        ("t,x\n01/02/2024,1\n02/02/2024,2\n", "day first or month first"),
    ],
)
def test_unusable_files_name_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_logs(saved(content), state="x", time="t")


def test_a_misspelt_column_gets_the_nearest_names(saved):
    with pytest.raises(InputError, match=r"nearest names are 'Altitude'\.$"):
        read_logs(saved("Altitude,speed\n1,2\n3,4\n"), state="altitde")


def test_names_that_differ_only_in_case_stay_apart(saved):
    columns = read_columns(saved("t,T\n1,2\n"), "T,t")
    assert (columns["t"][0], columns["T"][0]) == (1, 2)


def test_a_garbled_row_deep_in_a_file_is_counted(saved):
    rows = [f"{i},{i}" for i in range(5000)]
    rows[4000] = "4000,40,00"
    data = read_logs(saved("t,x\n" + "\n".join(rows)), state="x", time="t")
    assert set(range(4999)) - set(data.states[:, 0]) == {3999, 4000}
    assert data.dropped["rows without a time"] == 1


def test_a_number_that_was_cut_short_is_not_used(saved):
    data = read_logs(saved("x,y\n101,0\n102,0\n10"), state="x")
    assert (data.next_states.tolist(), sum(data.dropped.values())) == ([[102]], 1)
