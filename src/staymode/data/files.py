"""Paths as users type them, and writing a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from staymode.errors import InputError


def user_path(path: str | os.PathLike[str]) -> Path:
    """`path` with a leading `~` as the home folder. `~x.csv` is a file's name, unless there is such a user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


def joined_paths(given: str | os.PathLike[str]) -> list[Path]:
    """The paths in `pose.csv+drive.csv`, which is how a command line names one run of several files."""
    parts = [user_path(part) for part in os.fspath(given).split("+")]
    return parts if not os.path.lexists(user_path(given)) and all(map(os.path.lexists, parts)) else [user_path(given)]


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    final = user_path(path).resolve()  # A link is written through, not replaced.
    if final.exists() and not final.is_file():
        raise InputError(f"{path} can't be written: it is not a regular file.")
    scratch = final.parent / f".{uuid.uuid4().hex}{Path(path).suffix}"
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, scratch)
        scratch.replace(final)
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror or error}.") from None
    finally:
        if scratch.exists():
            scratch.unlink()
