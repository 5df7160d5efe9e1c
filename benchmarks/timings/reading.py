"""How reading grows with a log's rows, by its kind. Memory is the process's peak, less what it held before."""

import tempfile
from pathlib import Path

from common import in_new_process, peak_megabytes, table, timed

_VALUES = "sin(i / 90) AS x, cos(i / 70) AS y, sin(i) AS vx, cos(i) AS vy"
_STAMPS = "1700000000000000000 + i * 20000000 + (hash(i) % 8000000)::BIGINT AS t"
LOGS = {
    "ready-made transitions": (f"{_VALUES}, sin((i + 1) / 90) AS x_next, cos((i + 1) / 70) AS y_next", {}),
    "uneven nanosecond stamps": (f"{_STAMPS}, {_VALUES}", {"time": "t"}),
    "dates": (f"make_timestamp(1700000000000000 + i * 20000) AS t, {_VALUES}", {"time": "t"}),
    "episodes of 100 rows": (
        f"i // 100 AS run, i % 100 / 10 AS t, {_VALUES}",
        {"time": "t", "episode": "run"},
    ),
}


def measure(path, options):
    from staymode.logs import read_logs

    before = peak_megabytes()
    return timed(read_logs, path, state="x,y", control="vx,vy", **options)[1], peak_megabytes() - before


def write(path, columns, first, rows):
    import duckdb

    duckdb.sql(f"SELECT {columns} FROM range({first}, {first + rows}) AS rows(i)").write_csv(str(path))


def reading(seed):
    def measured(path, columns, options, rows):
        in_new_process("timings.reading:write", path, columns, seed, rows)
        return in_new_process("timings.reading:measure", path, options)

    def rows(path):
        for name, log in LOGS.items():
            small, large = (measured(path, *log, count) for count in (10**5, 10**6))
            yield name, *large, *(b / a for a, b in zip(small, large))

    with tempfile.TemporaryDirectory() as folder:
        header = "Log", "Seconds", "MB", "Time over 100,000 rows'", "Memory over theirs"
        table("Reading a CSV of a million rows", header, rows(Path(folder, "log.csv")))
