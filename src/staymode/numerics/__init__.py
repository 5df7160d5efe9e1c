"""How numerical code runs: the float64 scope, compiling, blocks of rows, and general-purpose solvers."""

from staymode.numerics.blocking import (
    CACHED_ROWS,
    blocks,
    bucket,
    by_chunks,
    by_rows,
    chunks,
    joined,
    map_rows,
    pad,
    windows,
)
from staymode.numerics.compiling import bound, compiled, flat, keep_traces, quickly_compiled
from staymode.numerics.functions import erfc, held, inverse_cholesky, log_normal_cdf, log_softmax, log_sum_exp, softplus
from staymode.numerics.optimising import minimise
from staymode.numerics.points import cells, directions, extent, scatter
from staymode.numerics.runtime import Array, Scalar, in_parallel, jnp, namespace, numerical, pytree, static, to_numpy

__all__ = [
    "CACHED_ROWS",
    "Array",
    "Scalar",
    "blocks",
    "bound",
    "bucket",
    "by_chunks",
    "by_rows",
    "cells",
    "chunks",
    "compiled",
    "directions",
    "erfc",
    "extent",
    "flat",
    "held",
    "in_parallel",
    "inverse_cholesky",
    "jnp",
    "joined",
    "keep_traces",
    "log_normal_cdf",
    "log_softmax",
    "log_sum_exp",
    "map_rows",
    "minimise",
    "namespace",
    "numerical",
    "pad",
    "pytree",
    "quickly_compiled",
    "scatter",
    "softplus",
    "static",
    "to_numpy",
    "windows",
]
