"""From arguments to a command, and from its result or failure to output and an exit status.

A command is a module named in `COMMANDS`. Its docstring is its help: a summary, then examples. It has
`configure(parser)` and `run(args) -> Result`, and imports NumPy and JAX only inside `run`, so that help is
instant. Its arguments of type `Path` are inputs, which `args.output` is never allowed to replace.
"""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import staymode
from staymode.cli.output import BAD_INPUT, FAILED, checked_output, is_interrupt, notice, show
from staymode.errors import InputError

COMMANDS = (
    "demo",
    "columns",
    "fit",
    "predict",
    "plan",
    "certify",
    "policy",
    "export",
    "alarm",
    "simulate",
    "explore",
    "report",
    "study",
)

_INTERRUPTED, _PIPE_CLOSED = 130, 141
# How XLA, the C++ runtime, the loader of libraries and `threading` each say it.
_NO_MEMORY = re.compile(
    "RESOURCE_EXHAUSTED|out of memory|bad_alloc|cannot allocate memory|failed to map segment|start new thread", re.I
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)
        # argparse takes anything but a lone plain number for an option, and has no public switch for it.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:].rstrip('.')}; see `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="staymode",
        description=(staymode.__doc__ or "").partition("\n")[0],
        epilog="Start with `staymode demo`. Exit status: 0 done, 1 failed, 2 bad input, 3 no certified plan.",
    )
    parser.add_argument("--version", action="version", version=f"staymode {staymode.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        command = import_module(f"staymode.cli.{name}")
        summary, _, rest = (command.__doc__ or "").partition("\n\n")
        own = commands.add_parser(name, help=summary, description=summary, epilog=rest)
        command.configure(own)
        own.add_argument("--json", action="store_true", help="print the result as JSON")
        own.set_defaults(command=command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except BrokenPipeError:
        status = _PIPE_CLOSED
    except BaseException as error:
        if is_interrupt(error):
            status = _INTERRUPTED
        elif not isinstance(error, Exception) or os.environ.get("STAYMODE_TRACEBACK"):
            raise
        else:
            status, cause = _failure(error)
            notice(f"staymode: {' '.join(cause.splitlines())}")
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python flushes again at exit, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def _failure(error: Exception) -> tuple[int, str]:
    """The exit status, and the cause in a sentence."""
    if isinstance(error, InputError):
        return BAD_INPUT, str(error)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return FAILED, "There isn't enough memory; use fewer rows, flights or steps, or free some memory."
    if isinstance(error, OSError) and error.strerror:
        return FAILED, f"{error.filename or 'The output'} can't be used: {error.strerror}."
    cause = f"{type(error).__name__}: {str(error).strip()[:300].rstrip('.')}"
    return FAILED, f"The command failed ({cause}); set STAYMODE_TRACEBACK=1 to see where."


def _run(argv: Sequence[str]) -> int:
    try:
        args = build_parser().parse_args(argv or ["--help"])
    except SystemExit:  # After --help or --version.
        return 0
    if getattr(args, "output", None) is not None:
        given = (value if isinstance(value, list) else [value] for value in vars(args).values())
        args.output = checked_output(args.output, [v for values in given for v in values if isinstance(v, Path)])
    if getattr(args.command, "COMPILES", True):
        staymode.enable_cache()
    result = args.command.run(args)
    show(result, as_json=args.json)
    return int(result.status)
