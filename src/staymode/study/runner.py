"""Run what a study still lacks, keep each result as it arrives, and write the tables and the plot."""

import os
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, as_completed
from pathlib import Path

from staymode.data import as_count, atomic_path
from staymode.errors import InputError
from staymode.logs import write_table
from staymode.study.executors import LocalProcesses, dask_cluster
from staymode.study.jobs import Run, perform
from staymode.study.plot import plot_study
from staymode.study.spec import Spec, read_spec
from staymode.study.store import Store, key
from staymode.study.table import Outcome, Study, columns

RESULTS = ("runs.csv", "summary.csv", "study.png")


def run_study(
    spec: Spec,
    folder: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    on_run: Callable[[Outcome, int, int], object] | None = None,
) -> Study:
    """Do the runs of `spec`, a TOML file or a mapping like one, that `folder` doesn't hold yet.

    workers: how many local processes. They import the calling script, so guard its `__main__`.
    scheduler: the address of a Dask scheduler, to run on its cluster instead.
    on_run: called with each new outcome once it is saved, the number of runs now over, and the total.

    A run that fails is listed in the result's `failures`, and is tried again by the next call.

    >>> sm.run_study({"seeds": 1, "env": "room1", "fit": {"rows": 300}}, "results").failures
    []
    """
    if scheduler is not None and (workers is not None or not scheduler.strip()):
        raise InputError("scheduler must be an address, and can't go with workers, which are local.")
    usual = min(max((os.cpu_count() or 1) // 2, 1), 8)
    count = usual if workers is None else as_count("workers", workers, 1024)
    runs = {key(run): run for run in read_spec(spec)}
    store = Store(Path(folder, "runs"))
    outcomes = {name: Outcome(run, found) for name, run in runs.items() if (found := store.get(run))}
    if len(outcomes) < len(runs):
        with dask_cluster(scheduler) if scheduler else LocalProcesses(count) as executor:
            futures = {executor.submit(perform, runs[name]): name for name in runs if name not in outcomes}
            for future in as_completed(futures):
                outcome = outcomes[futures[future]] = _outcome(runs[futures[future]], future)
                if not outcome.error:
                    store.put(outcome.run, outcome.metrics)
                if on_run:
                    on_run(outcome, len(outcomes), len(runs))
    study = Study(tuple(outcomes[name] for name in runs))
    each, summary, picture = (Path(folder, name) for name in RESULTS)
    write_table(each, columns(study.runs))
    write_table(summary, columns(study.summary))
    with atomic_path(picture) as scratch:
        plot_study(study).savefig(scratch)
    return study


def _outcome(run: Run, future: Future) -> Outcome:
    error = CancelledError("The scheduler dropped the run.") if future.cancelled() else future.exception()
    if error is None:
        return Outcome(run, future.result())
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return Outcome(run, {}, kind + " ".join(str(error).split()))
