"""One recording, and the way from a typed name to its column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple

from staymode.errors import InputError
from staymode.logs.names import is_field, key, listed, suggestion, words
from staymode.logs.table import Table


class Column(NamedTuple):
    table: Table
    position: int

    @property
    def name(self) -> str:
        return self.table.names[self.position]


@dataclass(frozen=True)
class Log:
    """A table, or several that were recorded side by side. `paths` are the files that they came from."""

    label: str
    tables: Sequence[Table]
    paths: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table) -> "Log":
        return cls(table.label, [table])

    @cached_property
    def _named(self) -> list[tuple[str, Column]]:
        return [
            (name, Column(table, position))
            for table in self.tables
            for name, position in (*zip(table.names, count()), *table.aliases)
            if name
        ]

    def matches(self, name: str) -> list[Column]:
        """The columns called exactly `name`; failing that, loosely; then fields ending in it; then by file."""
        found = (
            [column for own, column in self._named if own == name]
            or [column for own, column in self._named if key(own) == key(name)]
            or [column for own, column in self._named if column.table.nested and is_field(name, own)]
            or self.matches_by_file(name)
        )
        if not found and (numbered := re.fullmatch(r"(.+)#([1-9]\d*)", name)):
            return self.matches(numbered[1])[int(numbered[2]) - 1 :][:1]
        return list(dict.fromkeys(found))

    def matches_by_file(self, name: str) -> list[Column]:
        """The columns that `pose.x` can mean: `x` in `pose_7.csv` or in `run7_pose.csv`."""
        typed, _, rest = name.partition(".")
        if not (rest and words(typed)):
            return []
        phrase = f" {' '.join(words(typed))} "
        ending, holding = [], []
        for table in self.tables:
            whole = f" {' '.join(words(table.stem))} "
            if whole.endswith(phrase) or re.sub(r" \d+", "", whole).endswith(phrase):
                ending.append(table)
            # A file alone would answer to `position` when it is called `position_setpoint`.
            elif phrase in whole and len(self.tables) > 1:
                holding.append(table)
        return [column for table in ending or holding for column in Log.of(table).matches(rest)]

    def items(self, name: str) -> list[str]:
        """`name` itself or, if it is a whole vector, `name[0]`, `name[1]` and so on."""
        if self.matches(name):
            return [name]
        return list(takewhile(self.matches, (f"{name}[{index}]" for index in count()))) or [name]

    def holds(self, name: str) -> bool:
        """Whether `name` is a column, a vector, or a group of fields such as `orientation`."""
        endings = ("",), ("[0]",), (".w", ".z"), ("w", "z"), ("_w", "_z"), ("1", "2", "3")
        return any(all(self.matches(name + ending) for ending in group) for group in endings)

    def find(self, name: str) -> Column:
        found = self.matches(name)
        if not found:
            raise InputError(self._why_absent(name))
        if len(found) > 1:
            names = [column.name for column in found]
            if len(set(names)) < len(names):
                names = [f"{column.table.stem}.{column.name}" for column in found]
            if len(set(names)) < len(names) or not all(column.table.stem or column.table.nested for column in found):
                names = [f"{name}#{number}" for number in range(1, len(found) + 1)]
            raise InputError(f"{name!r} could be any of {len(found)} columns of {self.label}: {listed(names)}.")
        return found[0]

    def _why_absent(self, name: str) -> str:
        unread = [table for table in self.tables if table.problem]
        for table in unread:
            if f"{key(name)}.".startswith(f"{key(table.label.removesuffix(f' in {self.label}'))}."):
                return f"{table.label} can't be read: {table.problem}."
        names = [own for table in self.tables for own in table.names]
        also = "".join(f"; {table.label} can't be read: {table.problem}" for table in unread[:2])
        return f"{self.label} has no column {name!r}; {suggestion(name, names)}{also}."

    def find_together(self, names: Sequence[str]) -> tuple[Table, list[int]]:
        """The one table that holds all these columns, and their positions."""
        columns = [self.find(name) for name in names]
        table = self.one_table({name: column.table for name, column in zip(names, columns)})
        return table, [column.position for column in columns]

    def one_table(self, tables: dict[str, Table]) -> Table:
        """The table that all these names are in."""
        (first, table), *others = tables.items()
        for name, other in others:
            if other is not table:
                raise InputError(f"{first!r} and {name!r} don't share their rows in {self.label}.")
        return table
