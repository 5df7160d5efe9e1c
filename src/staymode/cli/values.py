"""Numbers as they are typed: `0.5,-2`, `x=0.5,y=-2`, and ranges such as `-5:5`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from staymode.errors import InputError

if TYPE_CHECKING:
    from staymode.data import Schema

_FREE = ("", "_", "*", "free", "nan")


def vector(
    option: str, text: str | None, names: Sequence[str], *, free: bool = False, shared: bool = False
) -> list[float] | None:
    """One number for each name. If `free`, one left out is NaN. If `shared`, one number serves all."""
    if text is None:
        return None
    values = [_number(option, cell) for cell in _cells(option, text, names, shared)]
    if not free and (missing := [name for name, value in zip(names, values) if math.isnan(value)]):
        raise InputError(f"{option} needs a value for {', '.join(missing)}.")
    return values


def place(option: str, text: str | None, schema: "Schema", *, free: bool = False) -> list[float] | None:
    """A state as `vector` reads it, in which a latitude and a longitude may stand for `east` and `north`."""
    from staymode.data import logged_terms

    cells = [cell.rpartition("=") for cell in _split(text or "")]
    on_map = {name: value for name, _, value in cells if logged_terms.latlon_axis(name, schema) is not None}
    if on_map:
        local = logged_terms.localised({name: _number(option, value) for name, value in on_map.items()}, schema)
        others = ["".join(cell) for cell in cells if cell[0] not in on_map]
        text = ",".join([*others, *(f"{name}={value!r}" for name, value in local.items())])
    return vector(option, text, schema.state, free=free)


def ranges(option: str, text: str | None, names: Sequence[str]) -> tuple[list[float], list[float]] | None:
    """(lows, highs) from one LOW:HIGH for all names, or one for each. An end that is left out is NaN."""
    if text is None:
        return None
    if text.count(",") == 1 and not set(text) & set(":="):
        text = text.replace(",", ":")
    ends = [(cell or ":").split(":") for cell in _cells(option, text, names, shared=True)]
    if any(len(pair) != 2 for pair in ends):
        raise InputError(f"{option} must be ranges such as -5:5 or {names[0]}=-5:5, but it is {text!r}.")
    return [_number(option, low) for low, _ in ends], [_number(option, high) for _, high in ends]


def modes(option: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(cell) for cell in text.split(",")]
    except ValueError:
        raise InputError(f"{option} must be mode numbers such as 0 or 0,1, but it is {text!r}.") from None


def positions(option: str, typed: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each typed name is among `names`, matched as a log's columns are."""
    from staymode.logs import key, listed

    known = {key(name): index for index, name in enumerate(names)}
    for name in typed:
        if key(name) not in known:
            raise InputError(f"{option} names {name!r}, which isn't one of {listed(names)}.")
    return [names.index(name) if name in names else known[key(name)] for name in typed]


def _split(text: str) -> list[str]:
    return [cell.strip() for cell in text.strip().removeprefix("(").removesuffix(")").split(",")]


def _cells(option: str, text: str, names: Sequence[str], shared: bool) -> list[str]:
    if not names:
        raise InputError(f"{option} doesn't apply, since there are no such columns.")
    cells = _split(text)
    if all("=" in cell for cell in cells):
        typed, _, values = zip(*(cell.rpartition("=") for cell in cells))
        given = dict(zip(positions(option, typed, names), values))
        if len(given) < len(cells):
            raise InputError(f"{option} names a column twice.")
        return [given.get(index, "") for index in range(len(names))]
    if shared and len(cells) == 1:
        return cells * len(names)
    if len(cells) != len(names):
        raise InputError(f"{option} needs {len(names)} values ({', '.join(names)}), but it has {len(cells)}.")
    return cells


def _number(option: str, cell: str) -> float:
    try:
        return math.nan if cell.strip().lower() in _FREE else float(cell.replace("−", "-"))
    except ValueError:
        raise InputError(f"{option} must hold numbers, but it holds {cell!r}.") from None
