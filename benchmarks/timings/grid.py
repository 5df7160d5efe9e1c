"""Jobs by systems. Every figure comes from a new process, so that no job compiles or allocates for another."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from common import data_folder, in_new_process, peak_megabytes, table

HEADER = "Job", "First call, s", "Warm, s", "Peak MB", "Command, empty cache, s", "Warm cache, s", "Peak MB"
PLANS = "plan, inference", "plan, energy", "plan, geodesic"
RELEASE = "9d1aefe"
_COMMANDS_ONLY = "help", "demo"


def _command(line, cache, **variables):
    began, words = time.perf_counter(), [sys.executable, "-m", "staymode", *line.split()]
    environment = os.environ | {"STAYMODE_CACHE": cache, **variables}
    process = subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):
        sys.exit(f"`staymode {line}` ended with status {process.returncode}.")
    return time.perf_counter() - began, peak_megabytes(usage), process.returncode


def _row(job, case, line, jobs):
    in_python = ("",) * 3 if job in _COMMANDS_ONLY else in_new_process(f"timings.{jobs}:measure", job, case)
    if line is None:
        return job, *in_python, "", "", ""
    with tempfile.TemporaryDirectory() as cache:
        (cold, memory, status), (warm, *_) = (_command(line.format(run=run), cache) for run in (1, 2))
    return job + " (not certified)" * bool(status), *in_python, cold, warm, memory


def _grid(title, names, jobs="jobs", **case):
    """Print one system's table, and return its rows by job."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        commands, found = in_new_process(f"timings.{jobs}:prepare", case)
        rows = (_row(job, case, commands.get(job), jobs) for job in names)
        return dict(zip(names, table(f"{title}: {found}", HEADER, rows)))


def _growth(title, small, large):
    rows = ((job, *(b / a if a else "" for a, b in zip(small[job][1:], large[job][1:]))) for job in large)
    table(title, [name.removesuffix(", s").replace("MB", "memory") for name in HEADER], rows)


def features(seed):
    fitting = "read", "fit, auto", "fit, K given", "update", "predict"
    rest = "certify", "MPC, built", "MPC step", "save", "load", "report", "explore", *_COMMANDS_ONLY
    _grid("Room 1, 4,000 rows", (*fitting, *PLANS, *rest), world="Room 1", rows=4000, seed=seed)


def scale(seed):
    jobs = "read", "fit, auto", "update", "predict", "plan, inference", "save", "load", "report"
    sizes = [_grid(f"Room 1, {rows:,} rows", jobs, world="Room 1", rows=rows, seed=seed) for rows in (10**5, 10**6)]
    _growth("Ten times the rows cost this many times as much", *sizes)


def horizons(seed):
    case = {"world": "Room 1", "rows": 4000, "seed": seed, "feedback": True}
    jobs = *PLANS, "certify", "MPC step"
    found = [_grid(f"Room 1 with feedback, horizon {steps}", jobs, horizon=steps, **case) for steps in (20, 200)]
    _growth("Ten times the horizon costs this many times as much", *found)


def systems(seed):
    jobs = "fit, auto", "update", "predict", *PLANS, "certify", "MPC step", "report"
    for world, rows in (("five modes", 4000), ("12 states", 20_000)):
        _grid(f"{world.capitalize()}, {rows:,} rows", jobs, world=world, rows=rows, seed=seed)


def vehicles(seed):
    jobs = (
        "fit, memory",
        "fit, neural",
        "plan",
        "10 obstacles",
        "100 obstacles",
        "MPC step",
        "alarm",
        "policy",
        "export",
    )
    found = _grid("A drone with lag and delay, 4,000 rows", jobs, "vehicle_jobs", seed=seed, seconds=1000, dt=0.25)
    _growth("Ten times the obstacles cost this many times as much", *({"plan": found[job]} for job in jobs[3:5]))
    _grid("An hour of its flight at 100 Hz", ("fit, memory", "alarm"), "vehicle_jobs", seed=seed, seconds=3600, dt=0.01)


def release(seed):
    """Commands with no cache, in turn with those of the first release, which is taken from the repository."""
    root = Path(__file__).parents[2]
    tello = f"fit {data_folder()}/tello/vicon-data-*.csv --state vicon_x,vicon_y --time time -o tello.npz"
    lines = {
        "fit": "fit log.csv --state x,y --control vx,vy -o model.npz",
        "plan": "plan model.npz --start 0.5,-2 --target 1.7,2.8 -o plan.npz",
        "report": "report model.npz plan.npz -o report.html",
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        subprocess.run(["git", "-C", root, "archive", "-o", Path("old.tar").resolve(), RELEASE, "src"], check=True)
        shutil.unpack_archive("old.tar")
        compileall.compile_dir("src", quiet=1)
        _command(f"simulate --env room1 --seed {seed} -o log.csv", "off")
        runs = [
            [
                [_command(line, "off", PYTHONPATH=str(source))[0] for line in (*lines.values(), tello)]
                for source in ("src", root / "src")
            ]
            for _ in range(2)
        ]
    then, now = (dict(zip([*lines, "the Tello logs' fit"], own)) for own in np.min(runs, axis=0))
    then["all three"], now["all three"] = (sum(own[name] for name in lines) for own in (then, now))
    rows = ((name, then[name], now[name], now[name] / then[name]) for name in then)
    table(
        "Commands with no cache, on Room 1 with 4,000 rows: the less of two runs",
        ("Command", "0.1.0, s", "Now, s", "Ratio"),
        rows,
    )
