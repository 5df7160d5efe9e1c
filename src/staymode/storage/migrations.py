"""Files of earlier format versions, rewritten as they load into what the present version holds.

A migration takes one record's fields, with its arrays in place, and returns the fields that the next version has.
A record within it is `{"record": name, "fields": {...}}`, and has been migrated already.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from staymode.storage.archive import VERSION, Arrays
from staymode.storage.checks import Inconsistent

Fields = dict[str, Any]
Migration = Callable[[Fields], Fields]


def renaming(**new_names: str) -> Migration:
    """The migration that gives fields their `new_names`."""
    return lambda fields: {new_names.get(name, name): value for name, value in fields.items()}


def _mixture_of_version_1(fields: Fields) -> Fields:
    """Two of its fields have new names, and so have the records that they hold."""
    names = {"scaling": "state_map", "survey": "coverage"}
    return renaming(**names)(
        {**fields, **{old: fields[old] and {**fields[old], "record": new} for old, new in names.items()}}
    )


# For each version, what takes its records, by name, to the next. A field that is only added has a default instead.
MIGRATIONS: dict[int, dict[str, Migration]] = {
    1: {"mixture": _mixture_of_version_1, "survey": renaming(territorial="spatial")}
}


def migrated(version: int, name: str, tree: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    """The manifest and arrays that today's `save` would have written for the record `name` in an earlier file."""
    if version == VERSION:
        return tree, arrays
    moved: Arrays = {}

    def attach(node: Any, path: str) -> Any:
        return arrays.get(path, node) if node == "array" else node

    def detach(node: Any, path: str) -> Any:
        if isinstance(node, np.ndarray):
            moved[path] = node
            return "array"
        return node

    try:
        tree = _rebuilt(tree, name, attach, {})
        for earlier in range(version, VERSION):
            tree = _rebuilt(tree, name, lambda node, _: node, MIGRATIONS[earlier])
        return _rebuilt(tree, name, detach, {}), moved
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise Inconsistent(f"it doesn't hold what format version {version} held") from None


def _rebuilt(node: Any, path: str, leaf: Callable[[Any, str], Any], records: dict[str, Migration]) -> Any:
    """With `leaf` applied to each value at its path, and then each record's migration, innermost first."""
    if isinstance(node, list):
        return [_rebuilt(item, f"{path}.{index}", leaf, records) for index, item in enumerate(node)]
    if not isinstance(node, dict):
        return leaf(node, path)
    if isinstance(node.get("record"), str) and isinstance(node.get("fields"), dict):
        fields = {key: _rebuilt(item, f"{path}.{key}", leaf, records) for key, item in node["fields"].items()}
        return {"record": node["record"], "fields": records.get(node["record"], dict)(fields)}
    return {key: _rebuilt(item, f"{path}.{index}", leaf, records) for index, (key, item) in enumerate(node.items())}
