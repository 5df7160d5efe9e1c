"""How the time and memory of reading a log grow with its rows.

    python benchmarks/reading.py [--rows 1000000]

Each log is read in a fresh process. Memory is that process's peak, less what it held before reading.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import duckdb

from staymode.logs import read_logs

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


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(path: Path, options: dict) -> tuple[float, float, int]:
    memory, start = peak_megabytes(), time.perf_counter()
    data = read_logs(path, state="x,y", control="vx,vy", **options)
    return time.perf_counter() - start, peak_megabytes() - memory, len(data)


def write(path: Path, columns: str, rows: int) -> None:
    duckdb.sql(f"SELECT {columns} FROM range({rows}) AS rows(i)").write_csv(str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        path = Path(folder) / "log.csv"
        for name, (columns, options) in LOGS.items():
            results = []
            for size in (rows // 10, rows):
                pool.submit(write, path, columns, size).result()
                seconds, megabytes, kept = pool.submit(measure, path, options).result()
                results.append((seconds, megabytes))
                print(f"{name:<26}{size:>11,} rows {seconds:6.2f} s {megabytes:6.0f} MB {kept:>11,} steps")
            times, memory = (large / small for small, large in zip(*results))
            print(f"{'':<26}ten times the rows: {times:.1f} times the time, {memory:.1f} times the memory")


if __name__ == "__main__":
    main()
