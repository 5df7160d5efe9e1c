"""What the benchmarks share: timing, memory, tables, and the folder of outside data."""

import os
import pkgutil
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np


def timed(call, *args, **options):
    """The call's result and its seconds."""
    began = time.perf_counter()
    result = call(*args, **options)
    return result, time.perf_counter() - began


def table(title, header, rows):
    """Print a Markdown table, each row as it arrives."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    printed = []
    for row in rows:
        printed.append(row)
        cells = (f"{cell:.3g}" if isinstance(cell, float | np.floating) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    return printed


def _call(name, *args):
    return pkgutil.resolve_name(name)(*args)


def in_new_process(name, *args):
    """Call "module:function" in a process of its own. A child starts at its parent's peak memory, so stay light."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call, name, *args).result()


def peak_megabytes(usage=None):
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def data_folder():
    if not os.environ.get("STAYMODE_DATA"):
        sys.exit("Set STAYMODE_DATA to the folder of outside data sets (see docs/benchmarks.md).")
    return Path(os.environ["STAYMODE_DATA"])


def run_parts(*parts):
    """Run the functions named on the command line, or all of them."""
    named = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(named):
        sys.exit(f"Unknown part {unknown.pop()!r}; choose from {', '.join(named)}.")
    for name in sys.argv[1:] or named:
        named[name]()
