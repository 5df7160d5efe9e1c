"""Jobs by systems. Every figure comes from a new process, so that no job compiles or allocates for another."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

from common import in_new_process, peak_megabytes, table

HEADER = "Job", "First call, s", "Warm, s", "Peak MB", "Command, empty cache, s", "Warm cache, s", "Peak MB"
PLANS = "plan, inference", "plan, energy", "plan, geodesic"
_COMMANDS_ONLY = "help", "demo"


def _command(line, cache):
    began, words = time.perf_counter(), [sys.executable, "-m", "staymode", *line.split()]
    environment = os.environ | {"STAYMODE_CACHE": cache}
    process = subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):
        sys.exit(f"`staymode {line}` ended with status {process.returncode}.")
    return time.perf_counter() - began, peak_megabytes(usage), process.returncode


def _row(job, case, line):
    in_python = ("",) * 3 if job in _COMMANDS_ONLY else in_new_process("timings.jobs:measure", job, case)
    if line is None:
        return job, *in_python, "", "", ""
    with tempfile.TemporaryDirectory() as cache:
        (cold, memory, status), (warm, *_) = (_command(line.format(run=run), cache) for run in (1, 2))
    return job + " (not certified)" * bool(status), *in_python, cold, warm, memory


def _grid(title, jobs, **case):
    """Print one system's table, and return its rows by job."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        commands, found = in_new_process("timings.jobs:prepare", case)
        return dict(zip(jobs, table(f"{title}: {found}", HEADER, (_row(job, case, commands.get(job)) for job in jobs))))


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
    found = [_grid(f"Room 1 with feedback, horizon {steps}", jobs, horizon=steps, **case) for steps in (10, 20, 200)]
    _growth("Ten times the horizon costs this many times as much", *found[1:])


def systems(seed):
    jobs = "fit, auto", "update", "predict", *PLANS, "certify", "MPC step", "report"
    for world, rows in (("three modes", 4000), ("five modes", 4000), ("6 states", 4000), ("12 states", 20_000)):
        _grid(f"{world.capitalize()}, {rows:,} rows", jobs, world=world, rows=rows, seed=seed)
