"""The `staymode` program, also run as `python -m staymode`."""

import gc

from staymode.cli import main


def program() -> int:
    """`main` for a process of its own, in which sweeping JAX's millions of objects would take a second."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(program())
