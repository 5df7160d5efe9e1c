"""Run many seeds, environments and settings from one TOML file, into a table and a plot.

Finished runs are never redone, so the same command resumes a study or extends it. If a run fails, the others
are kept and the exit status is 1.

examples:
  staymode study study.toml -o results --workers 4
  staymode study study.toml -o results --scheduler tcp://127.0.0.1:8786
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import staymode as sm
from staymode.cli.output import FAILED, Result, notice, resumable

COMPILES = False


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("spec", type=Path, metavar="TOML", help="what to run")
    add("-o", "--output", dest="folder", default="study", help="for the results (default %(default)s)")
    add("--workers", type=int, metavar="N", help="local processes (default: half the cores, at most 8)")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler instead")


def run(args: Namespace) -> Result:
    from staymode.study.runner import RESULTS

    with resumable(args.folder, RESULTS, [args.spec]) as folder:
        study = sm.run_study(
            args.spec,
            folder,
            workers=args.workers,
            scheduler=args.scheduler,
            on_run=lambda outcome, done, total: notice(f"[{done}/{total}] {outcome}"),
        )
    notice(f"Wrote {', '.join(RESULTS)} in {folder}.")
    return Result(study.to_dict(), str(study), FAILED if study.failures else 0)
