"""`jax.jit` with a shorter first call.

JAX's persistent cache holds machine code, but finds it by tracing and lowering the Python function again.
Those take longer than most commands' real work, so their result can be kept beside it.
"""

import functools
import gc
import hashlib
import inspect
import json
import pickle
import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import jax
import numpy as np

from staymode.data import atomic_path
from staymode.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

# JAX 0.10's older code generator compiles in half the time, to code that is as fast. Later releases lack it.
_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
_UNOPTIMISED = {"xla_backend_optimization_level": 0}

_config: Any = jax.config
_folder: Path | None = None


def keep_traces(folder: Path) -> None:
    """From now on, keep traced functions in `folder`, and look for them there."""
    global _folder
    _folder = folder


def compiled(function: Callable[P, T], *, optimise: bool = True) -> Callable[P, T]:
    """Compile `function` for each shape of its arguments and each value of its keyword-only ones.

    Compiled code can't call the result, only the plain function.
    """

    @functools.wraps(function)
    def call(*args: Any, **static: Hashable) -> T:
        # Tracing makes objects that nearly all live on, and looking for garbage among them takes a fifth of its time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return _jitted(function, _config.jax_default_device, optimise, **static)(*args)
        finally:
            if collecting:
                gc.enable()

    return cast(Callable[P, T], call)


def quickly_compiled(function: Callable[P, T]) -> Callable[P, T]:
    """`compiled` in under half the time, to code that takes up to twice as long. That pays for some hundred calls."""
    return compiled(function, optimise=False)


def flat(function: Callable[P, T]) -> Callable[P, T]:
    """For compiled code that is differentiated or mapped. It is traced first, as plain primitives.

    Each function of `jax.numpy` is a nested program, and JAX transforms those one by one at several times the cost.
    """
    return cast(Callable[P, T], jax.jit(function, inline=True))


def bound(function: Callable[..., T], *fixed: Any) -> Callable[..., T]:
    """`compiled(function)` with its first arguments given, and already on the device, for a call that must be quick."""
    return functools.partial(_jitted(function, _config.jax_default_device, True), *jax.device_put(fixed))


@functools.cache
def _jitted(function: Callable[..., Any], device: Any, optimise: bool, **static: Hashable) -> Callable[..., Any]:
    plain = functools.partial(function, **static)

    def traced(*args: Any) -> Any:
        leaves, tree = jax.tree.flatten(args)
        kinds = [jax.typeof(leaf) for leaf in leaves]
        path = None if device else _path_for([function, static, _outline(tree), [repr(kind) for kind in kinds]])
        if path is None:
            return plain(*args)
        exported, outputs = _read(path) or _write(path, plain, tree, kinds)
        return outputs.unflatten(exported.call(*leaves))

    traced.__name__ = function.__name__
    # With the device named, NumPy's arrays and earlier calls' results share one compilation.
    options = _OPTIONS | ({} if optimise else _UNOPTIMISED)
    return jax.jit(traced, in_shardings=jax.device_put(0).sharding, compiler_options=options)


def _outline(tree: Any) -> Any:
    return [tree.node_data(), *map(_outline, tree.children())]


def _name(code: object) -> str:
    """Our own functions and types are known by name. A user's may change under the same one."""
    named = inspect.isfunction(code) or inspect.isclass(code)
    name = f"{code.__module__}.{getattr(code, '__qualname__', '')}" if named else ""
    if not name.startswith(("staymode.", "builtins.")) or "<" in name:
        raise TypeError
    return name


def _digest_of_sources() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


_SOURCES = _digest_of_sources()


def _path_for(call: Any) -> Path | None:
    """A file named after all that the trace depends on, or None if it shouldn't be kept."""
    # Exporting accepts only a listed set of library calls, which is tested for the CPU alone.
    if _folder is None or jax.default_backend() != "cpu":
        return None
    build = _SOURCES, jax.__version__, np.__version__, _config.jax_enable_x64
    try:
        key = json.dumps([build, call], default=_name)
    except TypeError:
        return None
    return _folder / f"{hashlib.sha256(key.encode()).hexdigest()}-trace"


def _read(path: Path) -> tuple[jax.export.Exported, Any] | None:
    try:
        # zlib's checksum catches a damaged file before anything acts on it.
        code, outputs = pickle.loads(zlib.decompress(path.read_bytes()))
    except (OSError, zlib.error):
        return None
    return jax.export.deserialize(code), outputs


def _write(path: Path, function: Callable[..., Any], tree: Any, kinds: list[Any]) -> tuple[jax.export.Exported, Any]:
    outputs = []

    def on_leaves(*leaves: Any) -> list[Any]:
        results, structure = jax.tree.flatten(function(*tree.unflatten(leaves)))
        outputs.append(structure)
        return results

    shapes = [jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type) for kind in kinds]
    code = jax.export.export(jax.jit(on_leaves))(*shapes).serialize()
    if _digest_of_sources() == _SOURCES:  # Or else modules loaded since an upgrade would pass for the old ones.
        with suppress(InputError), atomic_path(path) as scratch:
            scratch.write_bytes(zlib.compress(pickle.dumps((code, outputs[0])), 1))
    # Through the bytes, so that JAX's cache sees the same program now as in later processes.
    return jax.export.deserialize(code), outputs[0]
