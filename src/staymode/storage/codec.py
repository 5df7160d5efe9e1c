"""Records to and from a JSON tree and named arrays.

Decoding follows the records' annotations, so a file can build nothing but what a field is meant to hold.
An array stands in the tree as the word "array", and is stored under its path, such as `plan.controls`.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import EnumType
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from jaxtyping import Bool, Float, Int

from staymode.data import Floats
from staymode.errors import InputError
from staymode.storage.archive import Arrays
from staymode.storage.checks import Inconsistent, require
from staymode.storage.records import RECORDS, Record

BY_TYPE = {record.cls: record for record in RECORDS}

_DTYPES: dict[Any, type] = {Float: np.float64, Int: np.int64, Bool: np.bool_}


def encode(value: Any, path: str, arrays: Arrays, stand_in: Callable[[Any], Floats], owner: Any = None) -> Any:
    """The tree for `value`. Its arrays join `arrays`. A function is stored as `stand_in(its record)`."""

    def child(item: Any, key: object) -> Any:
        return encode(item, f"{path}.{key}", arrays, stand_in, value)

    if record := BY_TYPE.get(type(value)):
        fields = {name: child(getattr(value, name), name) for name in record.fields}
        return {"record": record.name, "fields": fields}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, NoneType | bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [child(item, index) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {key: child(item, index) for index, (key, item) in enumerate(value.items())}
    if not (callable(value) or hasattr(value, "__array__")):
        raise Inconsistent(f"{path} is a {type(value).__name__}")
    array = stand_in(owner) if callable(value) else np.asarray(value)
    arrays[path] = array.astype(np.int64) if array.dtype.kind == "i" else array
    return "array"


@dataclass(frozen=True)
class Decoder:
    """`restore(record, field, stand-in)` puts a function back into a record that was built without it."""

    arrays: Arrays
    restore: Callable[[Any, str, Floats], Any]

    def value(self, node: Any, hint: Any, path: str, unbounded: bool = False) -> Any:
        origin, parts = get_origin(hint) or hint, get_args(hint)
        if inspect.isabstract(hint) and (recorded := tuple(cls for cls in BY_TYPE if issubclass(cls, hint))):
            origin, parts = Union, recorded
        if origin in (Union, UnionType):
            if node is None and NoneType in parts:
                return None
            kind = node.get("record") if isinstance(node, dict) else None
            named = [part for part in parts if part in BY_TYPE and BY_TYPE[part].name == kind]
            return self.value(node, (named or parts)[0], path, unbounded)
        if hint in BY_TYPE:
            return self._record(node, BY_TYPE[hint], path)
        if dtype := _dtype(hint):
            array = self.arrays.get(path) if node == "array" else None
            if array is None or array.dtype != dtype:
                raise Inconsistent(f"{path} is missing or has the wrong dtype")
            return _finite(array, path, unbounded)
        if origin in (tuple, list) and isinstance(node, list):
            hints = parts if origin is tuple and parts[-1] is not ... else parts[:1] * len(node)
            require(len(hints) == len(node), f"{path} has the wrong length")
            items = enumerate(zip(node, hints))
            return origin(self.value(item, own, f"{path}.{i}", unbounded) for i, (item, own) in items)
        if origin in (dict, Mapping) and isinstance(node, dict):
            return {k: self.value(node[k], parts[1], f"{path}.{i}", unbounded) for i, k in enumerate(node)}
        if type(node) is int and abs(node) > 2**63:
            raise Inconsistent(f"{path} is out of range")
        if hint is float and (type(node) in (int, float) or node in ("nan", "inf", "-inf")):
            return _finite(float(node), path, unbounded)
        if isinstance(hint, EnumType) and node in [member.value for member in hint]:  # type: ignore[var-annotated]
            return hint(node)
        if (hint in (bool, int, str) and type(node) is hint) or (origin is Literal and node in parts):
            return node
        raise Inconsistent(f"{path} has the wrong type")

    def _record(self, node: Any, record: Record, path: str) -> Any:
        stored = node.get("fields") if isinstance(node, dict) and node.get("record") == record.name else None
        if not isinstance(stored, dict):
            raise Inconsistent(f"{path} is no {record.name}")
        hints = record.fields
        try:
            inspect.signature(record.cls).bind(**stored)
            own_hints = {name: hints[name] for name in stored}
        except (TypeError, KeyError):
            odd = sorted(stored.keys() ^ hints.keys())[0]
            raise Inconsistent(
                f"{path} {'lacks the' if odd in hints else 'has an unknown'} field {odd[:40]!r}"
            ) from None
        fields = {
            name: self.value(stored[name], hint, f"{path}.{name}", name in record.unbounded)
            for name, hint in own_hints.items()
        }
        functions = {name: fields.pop(name) for name, hint in own_hints.items() if _is_function(hint)}
        try:
            built = record.cls(**fields)
        except InputError as error:
            raise Inconsistent(f"in {path}, {str(error).rstrip('.')}") from None
        if record.check:
            record.check(built)
        for name, stand_in in functions.items():
            built = built if stand_in is None else self.restore(built, name, stand_in)
        return built


def _dtype(hint: Any) -> type | None:
    """That of the array which is stored for this annotation, if one is. A function's stand-in holds floats."""
    if get_origin(hint) is Callable or hint is np.ndarray:
        return np.float64
    if get_origin(hint) is np.ndarray:
        return get_args(get_args(hint)[1])[0]
    return _DTYPES.get(getattr(hint, "dtype", None))


def _is_function(hint: Any) -> bool:
    return any(get_origin(part) is Callable for part in get_args(hint))


def _finite(values: Any, path: str, unbounded: bool) -> Any:
    require(unbounded or np.isfinite(values), f"{path} holds a NaN or an infinite value")
    return values
