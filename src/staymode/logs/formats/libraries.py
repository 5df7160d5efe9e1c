"""Calling the libraries of a format's makers, which may be absent and have errors of their own."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

from staymode.errors import InputError


def library(module: str, extra: str, path: Path) -> Any:
    """The module, or the advice on how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        package = module.partition(".")[0]
        raise InputError(f"Reading {path} needs {package}: pip install 'staymode[{extra}]'.") from None


@contextmanager
def reading_as(path: Path, kind: str) -> Iterator[None]:
    """Whatever a library raises for a damaged file becomes an InputError, and what it prints a notice."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} isn't a readable {kind} ({str(error).rstrip('.')}).") from None
