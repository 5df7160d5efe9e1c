"""JAX's persistent compilation cache, so that a new process needn't compile again."""

import os
import re
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache
from platformdirs import user_cache_path

from staymode.numerics import keep_traces

MOST_BYTES = 256 * 2**20
_ENTRY = re.compile(r"(.+-)?[0-9a-f]{64}-(cache|trace)")


def enable_cache(folder: str | os.PathLike[str] | None = None) -> Path | None:
    """Keep compiled code in `folder`, for all of this process's JAX code, and return the folder.

    By default it is $STAYMODE_CACHE, or else the user's cache folder. If that variable is "off", or the
    folder can't be written, nothing changes and the result is None. Entries past 256 MiB are deleted now, those
    used longest ago first.
    """
    if folder is None:
        folder = os.environ.get("STAYMODE_CACHE") or user_cache_path("staymode", appauthor=False)
        if str(folder).lower() == "off":
            return None
    try:
        path = Path(folder).expanduser().absolute()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)  # Whoever can write here can run code.
        tempfile.TemporaryFile(dir=path).close()
    except (OSError, RuntimeError):
        return None
    jax.config.update("jax_compilation_cache_dir", str(path))
    # JAX skips what compiles in under a second, which is most of ours.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    compilation_cache.reset_cache()  # JAX opens the cache once, and may already have.
    keep_traces(path)
    _trim(path)
    # A damaged entry or a full disk only costs a compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    return path


def _trim(folder: Path) -> None:
    """Only files named as JAX and we name ours are touched, since the folder may hold a user's own."""
    with suppress(OSError):  # Another process may be trimming too.
        entries = [(path, path.stat()) for path in folder.iterdir() if _ENTRY.fullmatch(path.name)]
        kept = 0
        for path, status in sorted(entries, key=lambda entry: -max(entry[1].st_atime, entry[1].st_mtime)):
            if (kept := kept + status.st_size) > MOST_BYTES:
                path.unlink()
