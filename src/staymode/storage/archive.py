"""The container: an npz file of a version, a JSON manifest and plain arrays, read with suspicion."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from staymode import limits
from staymode.data import atomic_path
from staymode.errors import InputError

VERSION = 2

Arrays = dict[str, NDArray[Any]]

_MARK = "staymode_version"
_DTYPES = ("<f8", "<i8", "|b1", "|u1")
_MOST_INDEX_BYTES = 4 * 2**20
_MOST_COMPRESSION = 50


def write(path: Path, manifest: Any, arrays: Arrays) -> None:
    text = np.frombuffer(json.dumps(manifest, allow_nan=False).encode(), np.uint8)
    entries: dict[str, Any] = {_MARK: np.array(VERSION, np.int64), "manifest": text, **arrays}
    limits.require_within("bytes in the manifest", len(text), _MOST_INDEX_BYTES)
    with atomic_path(path) as scratch:
        with scratch.open("wb") as file:  # Given a name, NumPy would add ".npz" to it.
            np.savez(file, **entries)
        limits.require_within("bytes to save", scratch.stat().st_size, limits.MODEL_BYTES)


def is_saved(path: Path) -> bool:
    """Whether a file starts as `save` starts one, with the version as the zip's first member."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(64)
    except OSError:
        return False
    return head.startswith(b"PK") and head[30:].startswith(_MARK.encode())


def read(path: Path) -> tuple[int, Any, Arrays]:
    """The format version, manifest and arrays. No size that the file claims is allocated before it is checked."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} isn't a file.")
        size = path.stat().st_size
        limits.require_within(f"bytes in {path}", size, limits.MODEL_BYTES)
        with _SmallReads(path) as file, zipfile.ZipFile(file) as archive:
            version = _checked_version(path, archive)
            unpacked = sum(member.file_size for member in archive.infolist())
            allowed = min(limits.MODEL_BYTES, _MOST_COMPRESSION * size)
            limits.require_within(f"bytes in {path} once unpacked", unpacked, allowed)
            arrays = {name.removesuffix(".npy"): _array(archive, name) for name in archive.namelist()}
        text = arrays.pop("manifest", None)
        if text is None or text.nbytes > _MOST_INDEX_BYTES:
            raise ValueError("its manifest is missing or too long")
        return version, json.loads(text.tobytes()), arrays
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    except Exception as error:  # zipfile, zlib, NumPy's header parser and json each have their own.
        cause = " ".join(str(error).split())[:120].rstrip(".") or type(error).__name__
        raise InputError(f"{path} is cut short, damaged or not a staymode file ({cause}).") from None


class _SmallReads(io.FileIO):
    """zipfile takes in the whole list of members with one read, and arrays come in small pieces."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > _MOST_INDEX_BYTES:
            raise ValueError("it has too many members")
        return super().read(size)


def _checked_version(path: Path, archive: zipfile.ZipFile) -> int:
    name = f"{_MARK}.npy"
    if name not in archive.namelist() or archive.getinfo(name).file_size > 1024:
        raise InputError(f"{path} isn't a file that staymode saved.")
    version = _array(archive, name).item()
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than the {VERSION} that this release reads; upgrade staymode."
        )
    if version not in range(1, VERSION + 1):
        raise ValueError(f"there is no format version {version}")
    return int(version)


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    member = archive.getinfo(name)
    # zipfile bounds what one read unpacks only for these two.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name!r} is packed in an unknown way")
    with archive.open(member) as stream:
        if npy.read_magic(stream) != (1, 0):
            raise ValueError(f"{name!r} has an unknown header")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.str not in _DTYPES:
            raise ValueError(f"{name!r} holds {dtype.name} values")
        sound = all(0 <= length <= limits.ROWS for length in shape)
        if not sound or math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{name!r} doesn't hold the shape that it claims")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
