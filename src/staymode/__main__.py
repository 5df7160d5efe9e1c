"""The `staymode` program, also run as `python -m staymode`."""

import gc
import os
import sys

from staymode.cli import main


def program() -> int:
    """`main` for a process of its own, in which sweeping JAX's millions of objects would take a second."""
    gc.set_threshold(200_000)
    # Unbuffered, as under `python -u`, a write that a full disk cuts short would pass for a whole one.
    output = sys.stdout.fileno() if sys.stdout else os.open(os.devnull, os.O_WRONLY)
    sys.stdout = os.fdopen(output, "w", encoding=getattr(sys.stdout, "encoding", None), closefd=False)
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(program())
