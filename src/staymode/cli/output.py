"""Results on standard output, progress and notices on standard error, and where a file may be written."""

import glob
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from staymode.errors import InputError

FAILED, BAD_INPUT, NOT_CERTIFIED = 1, 2, 3


@dataclass(frozen=True)
class Result:
    """`data` is printed with --json. Otherwise `shown` is: text, or the columns of a table, as CSV."""

    data: Any
    shown: str | Mapping[str, Any]
    status: int = 0


def show(result: Result, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_strict(result.data), allow_nan=False))
    elif isinstance(result.shown, str):
        print(_inert(result.shown))
    else:
        from staymode.logs import write_table

        write_table(None, result.shown)


def notice(text: str) -> None:
    """A line on standard error, above any progress bar. If that can't be written, the work still goes on."""
    write = sys.modules["tqdm"].tqdm.write if "tqdm" in sys.modules else print
    with suppress(OSError):
        write(_inert(text), file=sys.stderr)


def is_interrupt(error: BaseException) -> bool:
    # DuckDB, and extension modules that are being imported, wrap an interrupt in an error of their own.
    return any(isinstance(e, KeyboardInterrupt) for e in (error, error.__cause__, error.__context__))


def _strict(value: Any) -> Any:
    """Plain lists and numbers, with null for what JSON can't say."""
    if hasattr(value, "tolist"):
        if value.dtype.kind in "fib" and (abs(value) < math.inf).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _inert(text: str) -> str:
    """Names come from other people's files, and a terminal obeys control characters."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


@contextmanager
def progress(total: int) -> Iterator[Callable[[str], None]]:
    """A bar over about `total` stages, drawn on a terminal only. Yields what to call as each one starts."""
    from tqdm import tqdm

    with tqdm(total=total, disable=None, leave=False, bar_format="{bar:20} {elapsed} {desc}") as bar:

        def stage(name: str) -> None:
            bar.n += bool(bar.n or getattr(bar, "desc", ""))
            bar.total = max(bar.total, bar.n + 1)
            bar.set_description_str(name)

        yield stage


def checked_output(output: str, inputs: Sequence[Path]) -> Path:
    """Where to write, refused before any work is done if it can't be written or is one of `inputs`."""
    from staymode.data import user_path

    path = user_path(output)
    try:
        if output.endswith(("/", os.sep)) or (path.exists() and not path.is_file()):
            raise InputError(f"The output must be a file, but {output!r} is a folder, a pipe or a device.")
        if path.exists() and any(map(path.samefile, _files(inputs))):
            raise InputError(f"{output} is one of the inputs; write to another file.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"{output} can't be written: {error.strerror}.") from None
    return path


@contextmanager
def resumable(output: str, names: Sequence[str], inputs: Sequence[Path]) -> Iterator[Path]:
    """A folder, made if need be, for files called `names` and for work that can be resumed."""
    from staymode.data import user_path

    folder = user_path(output)
    new = not os.path.lexists(folder)
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"{output} can't be used as a folder: {error.strerror}.") from None
    try:
        if any(path.is_dir() and path.samefile(folder) for path in inputs):
            raise InputError(f"{output} is one of the inputs; write to another folder.")
        for name in names:
            checked_output(str(folder / name), inputs)
        yield folder
    except BaseException as error:
        if is_interrupt(error):
            notice(f"Stopped. The work so far is in {folder}; run the same command again to resume.")
        elif new and not any(folder.iterdir()):
            folder.rmdir()
        raise


def _files(inputs: Sequence[Path]) -> Iterator[Path]:
    """Each input may be a file, a pattern, a folder, or several joined by +."""
    from staymode.data import joined_paths

    for given in (part for path in inputs for part in joined_paths(path)):
        for path in [given, *map(Path, glob.glob(str(given), recursive=True))]:  # noqa: PTH207 (absolute patterns)
            yield from filter(Path.is_file, chain(path.glob("*"), path.glob("*/*")) if path.is_dir() else [path])
