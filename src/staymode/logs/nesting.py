"""Cells that hold several numbers, such as `[0.1, 0.2]`, Parquet's lists and its structs, as a column each."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from staymode import limits
from staymode.logs.table import Table

# What Python prints around numbers: `array([1., 2.], dtype=float32)`, `[np.float64(1.0)]`, `tensor([1.])`.
_WRAPPING = r",\s*(dtype|device|grad_fn)=[^,)]*|[A-Za-z_][\w.]*\(|[\[\](){}]"
_BRACKETED = r"(?s)([A-Za-z_][\w.]*\()?[\[({].*[\])}]"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)|none|null|true|false", re.I)


def unpacked(table: Table) -> Table:
    """`table` with `s[0]`, `s[1]` in place of a column `s` of vectors, and `p.x` in place of a struct `p`."""
    columns = [
        (name, sql, position)
        for position, (own, kind) in enumerate(zip(table.names, table.types))
        for name, sql in _leaves(table, own, f"c{position}", kind, table.sample[position])
    ]
    names = tuple(name for name, *_ in columns)
    if names == table.names or not names:
        return table
    return replace(
        table,
        names=names,
        sql=table.selection([sql for _, sql, _ in columns]),
        units={new: table.units[old] for new, (*_, old) in enumerate(columns) if old in table.units},
        nested=table.nested or any(kind.id == "struct" for kind in table.types),
    )


def _leaves(table: Table, name: str, sql: str, kind: Any, sample: list[str]) -> Iterator[tuple[str, str]]:
    """The name and the SQL of each plain value within a column."""
    if kind.id == "struct":
        for field, child in kind.children:
            quoted = field.replace('"', '""')
            yield from _leaves(table, f"{name}.{field}", f'({sql})."{quoted}"', child, [])
    elif kind.id in ("list", "array"):
        length = table.select([f"coalesce(max(len({sql})), 0)"])[0][0]
        for index in range(length if length <= limits.DIMENSIONS else 0):
            yield from _leaves(table, f"{name}[{index}]", f"{sql}[{index + 1}]", kind.children[0][1], [])
    elif length := _written_length(sample):
        bare = rf"regexp_replace({sql}, '{_WRAPPING}', ' ', 'g')"
        items = rf"regexp_extract_all({bare}, if(contains({sql}, ';'), '[^\s;]+', '[^\s,]+'))"
        # A vector that is cut short or has lost an item stays text, since its items may be in the wrong places.
        whole = f"len({items}) = {length} AND regexp_full_match(trim({sql}), '{_BRACKETED}')"
        for index in range(length):
            yield f"{name}[{index}]", f"CASE WHEN {whole} THEN {items}[{index + 1}] ELSE nullif({sql}, '[]') END"
    else:
        yield name, sql


def _written_length(sample: list[str]) -> int:
    """The usual length of the vectors that these cells spell out, or 0 if they aren't vectors."""
    lengths = []
    for cell in sample:
        if cell.endswith(("]", ")", "}")) and re.fullmatch(_BRACKETED, cell):
            items = re.findall(r"[^\s;]+" if ";" in cell else r"[^\s,]+", re.sub(_WRAPPING, " ", cell))
            # Accountants write a negative number as (1.5).
            if len(items) > cell.startswith("(") and all(map(_NUMBER.fullmatch, items)):
                lengths.append(len(items))
    if 2 * len(lengths) <= sum(cell not in ("", "[]") for cell in sample):
        return 0
    usual = max(set(lengths), key=lengths.count)
    return usual if usual <= limits.DIMENSIONS else 0
