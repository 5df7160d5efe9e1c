"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from staymode.errors import InputError


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    final = Path(path).resolve()  # A link is written through, not replaced.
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
