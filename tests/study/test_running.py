"""Real runs, in real local processes and on a real Dask cluster."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

import staymode as sm
from staymode.cli import main
from staymode.study.executors import LocalProcesses
from staymode.study.jobs import JOBS, simulator

# Three rows are too few to fit, so those runs fail.
SPEC = "env = 'room1'\nseeds = 4\n[fit]\nmodes = 1\nrows = [3, 60]\n"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A folder with the spec, a compilation cache that all workers share, and a local study's results."""
    home = tmp_path_factory.mktemp("study")
    (home / "study.toml").write_text(SPEC)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAYMODE_CACHE", str(home / "cache"))
        yield home, sm.run_study(home / "study.toml", home / "local", workers=1)


def timeless(study):
    runs = [row | {"seconds": None} for row in study.runs]
    return runs, [row for row in study.summary if row["metric"] != "seconds"]


def test_failed_runs_are_reported_and_the_rest_are_kept(local):
    home, study = local
    assert ["at least 10 rows" in row["error"] for row in study.runs] == [True] * 4 + [False] * 4
    assert len({row["nlpp"] for row in study.runs[4:]}) == 4
    assert len(list((home / "local" / "runs").iterdir())) == 4
    assert len((home / "local" / "runs.csv").read_text().splitlines()) == 9
    assert (home / "cache").is_dir()  # A fit compiles nothing to put there.


def test_only_failed_and_damaged_runs_are_redone(local, capsys):
    home, study = local
    damaged, *kept = sorted((home / "local" / "runs").iterdir())
    before = [path.read_bytes() for path in kept]
    damaged.write_text("{")
    status = main(["study", str(home / "study.toml"), "-o", str(home / "local"), "--workers", "1", "--json"])
    out, err = capsys.readouterr()
    assert (status, err.count("/8] "), err.count("failed")) == (1, 5, 4)
    assert [path.read_bytes() for path in kept] == before
    assert [row["nlpp"] for row in json.loads(out)["runs"]] == [row["nlpp"] for row in study.runs]


def test_a_local_worker_that_dies_fails_only_its_own_run():
    with LocalProcesses(1) as executor:
        first, dying, last = (
            executor.submit(os.getpid),
            executor.submit(os._exit, 1),
            executor.submit(os.getpid),
        )
        assert "died" in str(dying.exception())
        assert len({first.result(), last.result(), os.getpid()}) == 3


def test_dask_gives_the_local_table_even_if_a_worker_is_killed(local):
    distributed = pytest.importorskip("distributed")
    home, study = local
    loopback = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with ExitStack() as stack:
        cluster = stack.enter_context(
            distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback)
        )
        address, workers = cluster.scheduler_address, {}
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        for name in ("a", "b"):
            flags = f"--name {name} --host 127.0.0.1 --dashboard-address 127.0.0.1:0 --nthreads 1"
            command = ["distributed.cli.dask_worker", address, *flags.split(), "--no-nanny", "--no-dashboard"]
            workers[name] = stack.enter_context(subprocess.Popen([sys.executable, "-m", *command], cwd=home))
            stack.callback(workers[name].kill)
        client.wait_for_workers(2, timeout=120)
        assert timeless(sm.run_study(home / "study.toml", home / "whole", scheduler=address)) == timeless(study)

        def kill_a_busy_worker(*_):
            busy = [worker.name for worker in cluster.scheduler.workers.copy().values() if worker.processing]
            if busy and not killed:
                killed.append(workers[busy[0]])
                killed[0].kill()

        killed = []
        again = sm.run_study(home / "study.toml", home / "hit", scheduler=address, on_run=kill_a_busy_worker)
        assert killed[0].wait() != 0 and timeless(again) == timeless(study)


def test_a_scheduler_that_does_not_answer_is_named(tmp_path):
    dask = pytest.importorskip("dask")
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(sm.InputError, match="No Dask scheduler answers"):
            sm.run_study({"env": "room1", "fit": {}}, tmp_path, scheduler=address)


def test_the_plan_job_judges_by_true_flights():
    job = JOBS["plan"]
    metrics = job.measure(simulator("room1"), 0, **{**job.defaults, "modes": 2})
    assert metrics["certified"] == 1 and metrics["miss"] < 0.2
    assert min(metrics["stay_rate"], metrics["promised"]) >= 0.95


def test_the_explore_job_counts_off_mode_steps_as_the_simulator_reports_them():
    env, job, modes = simulator("room1", exploring=True), JOBS["explore"], []
    step = env.step

    def watched(action):
        result = step(action)
        modes.append(result[-1]["mode"])
        return result

    env.step = watched
    metrics = job.measure(env, 0, **{**job.defaults, "max_episodes": 1})
    assert (metrics["episodes"], metrics["steps"]) == (1, len(modes))
    assert metrics["off_mode_steps"] == sum(modes) > 0
