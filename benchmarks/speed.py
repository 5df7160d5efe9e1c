"""Every feature's time and memory: `python benchmarks/speed.py [features] [sizes] [commands]`.

Inputs come from a fresh seed. Each group of Python calls runs in a new process with no compilation cache.
"""

import os
import resource
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import run_parts, table, timed
from worlds import transitions

import staymode as sm
from staymode import envs

SEED = secrets.randbelow(10**6)
HEADER = "Job", "First call, s", "Warm, s", "Peak MB so far"


class Stopwatch(list):
    def __call__(self, name, call, *args, **options):
        """Time a call twice, and return its result."""
        first = timed(call, *args, **options)[1]
        result, warm = timed(call, *args, **options)
        self.append((name, first, warm, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024))
        return result


def _in_new_process(job, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, SEED, *args).result()


def _room(seed):
    watch, room, rng = Stopwatch(), envs.room1(), np.random.default_rng(seed)
    data = transitions(room, 4000, seed)
    model = watch("fit 4,000 rows, auto", sm.fit, data)
    watch("fit, two modes", sm.fit, data, 2)
    watch("update with 100 rows", model.update, transitions(room, 100, seed + 1))
    for count in (1000, 1_000_000):
        watch(f"predict {count:,} rows", model.predict, *rng.uniform(-3, 3, (2, count, 2)))
    for method in ("inference", "energy", "geodesic"):
        plan = watch(f"plan, {method}", sm.plan, model, room.start, room.target, method=method)
    watch("certify", sm.certify, model, room.start, plan.controls)
    controller = watch("build MPC", sm.MPC, model, plan)
    watch("MPC, 20 steps", lambda: [controller.reset(), *map(controller.act, plan.states[:-1])])
    for horizon in (10, 200):
        watch(
            f"plan with feedback, horizon {horizon}",
            sm.plan,
            model,
            room.start,
            room.target,
            horizon,
            feedback=True,
        )
    watch("plan with feedback, horizon 20", sm.plan, model, room.start, room.target, feedback=True)
    with tempfile.TemporaryDirectory() as folder:
        watch("save", sm.save, model, f"{folder}/model.npz")
        watch("load", sm.load, f"{folder}/model.npz")
        watch("report", sm.write_report, f"{folder}/report.html", model=model, plan=plan)
    return watch


def _exploring(seed):
    watch, room = Stopwatch(), envs.room1(exploring=True)
    watch(
        "explore Room 1",
        sm.explore,
        room,
        sm.Transitions(*room.sample_near_start(120, seed)),
        room.target,
        seed=seed,
    )
    return watch


def _sized(seed, states, controls, rows):
    watch, env = Stopwatch(), envs.LinearSystem(states, controls, seed)
    model = watch(f"fit {rows:,} rows, {states} states", sm.fit, transitions(env, rows, seed))
    plan = watch(f"plan, {states} states", sm.plan, model, env.start, env.target)
    watch[-1] = (f"{watch[-1][0]} ({plan.reason or 'certified'})", *watch[-1][1:])
    return watch


def _many_modes(seed):
    corners = 1.7 * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
    airs = [
        envs.Air(0.2 * k * c, np.full(2, 1e-4 * 4**k), [envs.ellipse(c, (0.9, 0.9))]) for k, c in enumerate(corners, 1)
    ]
    watch, room = Stopwatch(), envs.Room([envs.Air((0, 0), (1e-4, 1e-4)), *airs], (0.3, -2.6), (-2.6, 0.3))
    model = watch("fit 4,000 rows of 5 modes", sm.fit, transitions(room, 4000, seed))
    watch(f"plan, {model.modes} modes found", sm.plan, model, room.start, room.target)
    return watch


def features():
    table(f"Python, Room 1, seed {SEED}", HEADER, [*_in_new_process(_room), *_in_new_process(_exploring)])


def sizes():
    jobs = [(_sized, 6, 2, 4000), (_sized, 12, 4, 20_000), (_many_modes,)]
    table(f"Python, larger systems, seed {SEED}", HEADER, (row for job in jobs for row in _in_new_process(*job)))


def _command(line, folder, cache):
    began, words = time.perf_counter(), [sys.executable, "-m", "staymode", *line.split()]
    environment = os.environ | {"STAYMODE_CACHE": str(Path(folder, cache))}
    process = subprocess.Popen(words, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"`staymode {line}` ended with status {process.returncode}.")
    return time.perf_counter() - began, usage.ru_maxrss // 1024


def commands():
    lines = [
        "--help",
        "demo",
        "columns log.csv",
        "fit log.csv --state x,y --control vx,vy -o model.npz",
        "predict model.npz log.csv -o predicted.csv",
        "plan model.npz --start 0.5,-2 --target 1.7,2.8 -o plan.csv",
        "certify model.npz plan.csv",
        "report model.npz -o report.html",
        f"explore --env room1 --seed {SEED} -o run-{{}}",
    ]

    def rows():
        with tempfile.TemporaryDirectory() as folder:
            log = np.hstack(envs.room1().sample(4000, SEED))
            np.savetxt(f"{folder}/log.csv", log, delimiter=",", header="x,y,vx,vy,x_next,y_next", comments="")
            for number, line in enumerate(lines):
                (cold, memory), (warm, _) = (_command(line.format(run), folder, f"cache-{number}") for run in (1, 2))
                yield line.split()[0], cold, warm, memory

    header = "Command", "Empty cache, s", "Warm cache, s", "Peak MB"
    table(f"Command line, whole process, Room 1 with 4,000 rows, seed {SEED}", header, rows())


if __name__ == "__main__":
    run_parts(features, sizes, commands)
