"""Cutting rows and steps into pieces, to bound the memory that they take and the shapes that are compiled."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np

from staymode.data import Mask
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array, in_parallel

T = TypeVar("T")

# NumPy takes so many rows at a time, whose temporary arrays stay in the processor's cache.
CACHED_ROWS = 512
# Past so many rows, compiling a formula takes less time than it saves.
_WORTH_COMPILING = 2**15
# Few sizes, since each is compiled.
_BLOCK_SIZES = (128, 1024, 4096)
# Rows whose temporary arrays are small beside a log that has more.
_CHUNK = 2**16


def bucket(size: int, least: int) -> int:
    """The first of least, 2 · least, 4 · least … that holds `size`."""
    return least << max(0, -(-size // least) - 1).bit_length()


def pad(array: np.ndarray, rows: int) -> np.ndarray:
    """`array` with zero rows added up to `rows`."""
    if len(array) == rows:
        return array
    padded = np.zeros((rows, *array.shape[1:]), dtype=array.dtype)
    padded[: len(array)] = array
    return padded


def blocks(*arrays: np.ndarray, size: int | None = None) -> Iterator[list[np.ndarray]]:
    """The arrays' rows in zero-padded blocks of one size, so that few shapes are compiled."""
    rows = len(arrays[0])
    size = size or _BLOCK_SIZES[(rows > 256) + (rows > _WORTH_COMPILING)]
    for first in range(0, max(rows, 1), size):
        yield [pad(array[first : first + size], size) for array in arrays]


def map_rows(function: Callable[..., T], shared: Any, *arrays: Array, size: int | None = None) -> T:
    """A compiled `function(shared, *arrays)` block by block, as NumPy. Each output has one row per input row."""
    shared = jax.device_put(shared)
    return joined([function(shared, *block) for block in blocks(*arrays, size=size)], len(arrays[0]))


def by_rows(formula: Callable[..., T], shared: Any, *arrays: Array) -> T:
    """`map_rows` for a formula that NumPy can run too. It is compiled only for very many rows."""
    if (rows := len(arrays[0])) > _WORTH_COMPILING:
        return map_rows(compiled(formula), shared, *arrays)

    def piece(first: int) -> T:
        return formula(shared, *(array[first : first + CACHED_ROWS] for array in arrays))

    firsts = range(0, max(rows, 1), CACHED_ROWS)
    return joined(in_parallel(piece, firsts) if len(firsts) > 2 else list(map(piece, firsts)), rows)


def windows(steps: T, size: int) -> list[tuple[T, Mask]]:
    """Arrays with a row a step, in windows of `size` steps, each with a mask of the steps that are real.

    Compiled code takes a path one window at a time, so that it serves every horizon.
    """
    leaves, tree = jax.tree.flatten(steps)
    count = len(leaves[0])
    spans = np.arange(-(-count // size) * size).reshape(-1, size)
    return [
        (jax.tree.unflatten(tree, [leaf[np.minimum(span, count - 1)] for leaf in leaves]), span < count)
        for span in spans
    ]


def joined(parts: list[T], rows: int) -> T:
    """The first `rows` rows of the blocks' or windows' results, as NumPy."""
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:rows], *parts)


def chunks(count: int) -> list[slice]:
    """`count` rows in even runs that are short enough for NumPy's temporary arrays not to matter."""
    ends = np.linspace(0, count, max(1, -(-count // _CHUNK)) + 1).astype(int)
    return list(map(slice, ends[:-1], ends[1:]))


def by_chunks(function: Callable[..., T], *arrays: Array) -> T:
    """`function(*arrays)` for NumPy code whose outputs have one row per input row."""
    count, outputs = len(arrays[0]), None
    for rows in chunks(count):
        parts, tree = jax.tree.flatten(function(*(array[rows] for array in arrays)))
        outputs = outputs or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
        for output, part in zip(outputs, parts):
            output[rows] = part
    return jax.tree.unflatten(tree, outputs or [])
