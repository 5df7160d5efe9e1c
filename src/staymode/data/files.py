"""Writing a file so that a failure leaves the old one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from staymode.errors import InputError


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    final = Path(path)
    scratch = final.parent / f".{uuid.uuid4().hex}{final.suffix}"
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(final)
    except OSError as error:
        raise InputError(f"{final} can't be written: {error.strerror or error}.") from None
    finally:
        if scratch.exists():
            scratch.unlink()
