"""How numerical code runs: in float64, on one BLAS thread, over immutable records."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import MISSING, dataclass, field
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, dataclass_transform

import jax
import numpy as np
import scipy.linalg  # noqa: F401  JAX calls SciPy's LAPACK, which must be loaded for its threads to be found.
from jax._src.xla_bridge import backends, backends_are_initialized
from threadpoolctl import ThreadpoolController

from staymode.errors import InputError

# Formulas are written for NumPy's arrays, and that is what a type checker sees. In compiled code JAX's stand in.
# Annotations name the axes, as in Float[Array, "N D"]: N rows, I inputs, P outputs, M inducing points, F features,
# K modes, G features of the gate, H gating functions, S flights, T steps, D states, X states with memory, U controls.
if TYPE_CHECKING:
    import numpy as jnp
    from numpy import ndarray as Array
else:
    import jax.numpy as jnp

    Array = np.ndarray | jax.Array
Scalar = float | Array
P = ParamSpec("P")
T = TypeVar("T")

# So many share out an ensemble's three networks evenly on any number of cores. More would only queue for the GIL.
_THREADS = 3


class _OneBlasThread:
    """BLAS's spinning threads fight XLA's for the same cores, which halves the speed of both."""

    def __init__(self) -> None:
        self._pools = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._before = [pool.get_num_threads() for pool in self._pools]
                self._set([1] * len(self._pools))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._set(self._before)

    def _set(self, threads: list[int]) -> None:
        for pool, count in zip(self._pools, threads):
            pool.set_num_threads(count)


class _Forks:
    """A fork copies none of JAX's threads, so once those have started, a child would wait for them for ever."""

    def __init__(self) -> None:
        self.lost_threads = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before, after_in_child=self._in_child)

    def _before(self) -> None:
        self._started = list(backends().values()) if backends_are_initialized() else []

    def _in_child(self) -> None:
        self.lost_threads = bool(self._started)
        for backend in self._started:  # Freeing one at exit would wait for its threads too.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(backend))


_blas, _forks = _OneBlasThread(), _Forks()

# glibc hands freed memory back at once, so each large temporary array would fault its pages in again, which is a third
# of a fit's time. Once a block of under 32 MiB has been freed, it keeps up to twice as much (mallopt(3)).
np.empty(24 * 2**20, np.uint8)

# What our code was written for, whatever the user has chosen for theirs.
_SETTINGS: tuple[tuple[Any, Any], ...] = (
    (jax.enable_x64, True),
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.debug_nans, False),
    (jax.debug_infs, False),
)


def numerical(function: Callable[P, T]) -> Callable[P, T]:
    """Run a public entry point in float64 with JAX's usual rules, and put every setting back afterwards."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        if _forks.lost_threads:
            raise InputError(
                "JAX can't run in a process that was forked after it had started; start workers with "
                "multiprocessing.get_context('spawn') instead."
            )
        with ExitStack() as stack:
            for setting, value in _SETTINGS:
                if setting.value != value:
                    stack.enter_context(setting(value))
            stack.enter_context(jax.transfer_guard("allow"))
            stack.enter_context(_blas.held())
            return function(*args, **kwargs)

    return wrapped


def in_parallel(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """`function` of each item, on several threads. That pays where the work is XLA's or NumPy's, which free the GIL."""
    device, errors = jax.default_device.value, np.geterr()

    @numerical
    def call(item: Any) -> T:
        with jax.default_device(device), np.errstate(**errors):  # These settings are each thread's own.
            return function(item)

    with ThreadPoolExecutor(min(len(items), _THREADS)) as pool:
        return list(pool.map(call, items))


def static(*, default: object = MISSING) -> Any:
    """A `pytree` field whose value is compiled in."""
    return field(metadata={"static": True}, default=default)


@dataclass_transform(frozen_default=True, field_specifiers=(static, field))
def pytree(cls: type[T]) -> type[T]:
    """An immutable record that compiled functions can take and return."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))


def to_numpy(tree: T) -> T:
    """Outside `numerical`, a JAX array falls back to float32 on its next use, so results leave as NumPy."""
    return jax.tree.map(np.array, tree)


def namespace(*arrays: object) -> Any:
    """NumPy for NumPy's arrays, so that a formula shared with compiled code compiles nothing outside it."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np
