"""The channels of one table, read together with whatever says that a row can't be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from staymode.data import Floats, Indices, Mask, Schema
from staymode.errors import InputError
from staymode.logs import dropped, quaternions, validity
from staymode.logs.channels import Channel, channel
from staymode.logs.conditions import Condition, held
from staymode.logs.dropped import Dropped
from staymode.logs.log import Log
from staymode.logs.table import Table


@dataclass(frozen=True)
class Rows:
    """Values in the file's order, one column for each of `names`. NaN marks one that can't be used.

    is_invalid: whether a flag in the row disowns one of its values.
    resets: a number that changes when an estimate jumps, if the table has any.
    rotations: for a column that is part of a quaternion, the positions of all the parts, and their values.
    """

    names: tuple[str, ...]
    values: Floats
    has_text: Mask
    is_invalid: Mask
    resets: Floats | None
    rotations: dict[int, tuple[tuple[int, ...], Floats]]

    def column(self, index: int, order: Indices) -> Floats:
        """A column's values in this order, in which a quaternion doesn't flip its sign."""
        values = self.values[order, index]
        return values * quaternions.steady_signs(self.rotations[index][1][order]) if index in self.rotations else values

    def unit_with(self, index: int) -> tuple[str, ...]:
        """The columns that have length 1 together with this one."""
        if index not in self.rotations:
            return ()
        own = [other for other, (parts, _) in self.rotations.items() if parts == self.rotations[index][0]]
        return tuple(self.names[other] for other in own) if quaternions.is_unit(self.values[:, own]) else ()

    def unbroken(self, order: Indices, continues: Mask) -> Mask:
        """Which of the neighbours in `order` that belong to one episode have no reset between them."""
        return continues if self.resets is None else continues & ~(np.abs(np.diff(self.resets[order])) > 0)

    def count_unusable(self, order: Indices, continues: Mask, states: Mask, left_out: Dropped) -> None:
        """An episode's last row needs only its `states`."""
        missing = np.isnan(self.values)[order]
        missing[np.r_[~continues, True]] &= states
        has_text, is_invalid = self.has_text[order], self.is_invalid[order]
        left_out[dropped.INVALID] += int(is_invalid.sum())
        left_out[dropped.TEXT] += int((has_text & ~is_invalid).sum())
        left_out[dropped.MISSING] += int((missing.any(axis=1) & ~has_text & ~is_invalid).sum())


def read_rows(table: Table, channels: Mapping[str, Channel], *, complete: bool = False) -> Rows:
    """Stray text in a time series is a glitch, and a lot is a mistake. If `complete`, any is, as is an empty cell."""
    columns = {column.position: column for own in channels.values() for column in own.columns}
    guards = {position: validity.guards(column) for position, column in columns.items()}
    parts = {i: quaternions.siblings(own.columns[0]) for i, own in enumerate(channels.values()) if not own.convert}
    counts = sorted({position for _, own in guards.values() for position in own})
    flags = [flag.position for own, _ in guards.values() for flag in own]
    positions = list(dict.fromkeys([*columns, *flags, *counts, *(p for own in parts.values() for p in own)]))
    numbers = table.numbers(positions)
    logged = dict(zip(positions, numbers.values.T))
    for position, is_text in zip(columns, numbers.is_text.T):
        missing = np.isnan(logged[position])
        if missing.all() or is_text.sum() > 2 + 0.05 * len(is_text) or (complete and missing.any()):
            table.refuse(position, int((missing if complete else is_text).argmax()))
    rotations = {index: (tuple(own), np.column_stack([logged[p] for p in own])) for index, own in parts.items() if own}
    rotations = {index: rotation for index, rotation in rotations.items() if quaternions.is_unit(rotation[1])}

    is_invalid = np.zeros(table.rows, bool)
    for position, (own_flags, _) in guards.items():
        for flag in own_flags:
            disowned = (logged[flag.position] < flag.least) & ~np.isnan(logged[position])
            logged[position] = np.where(disowned, np.nan, logged[position])
            is_invalid |= disowned
            if np.isnan(logged[position]).all():
                names = table.names[position], table.names[flag.position]
                raise InputError(f"{names[0]!r} of {table.label} is never valid, according to {names[1]!r}.")
    values = np.empty((table.rows, len(channels)), order="F")
    for index, own in enumerate(channels.values()):
        given = np.column_stack([logged[column.position] for column in own.columns])
        values[:, index] = own.convert(given) if own.convert else given[:, 0]
        if index in rotations:
            values[np.isnan(quaternions.steady_signs(rotations[index][1])), index] = np.nan
    # Weighted, so that one count can't hide another's wrapping from 255 to 0.
    resets = np.sum([held(logged[p]) * (2 + i) ** 0.5 for i, p in enumerate(counts)], axis=0) if counts else None
    has_text = np.asarray(numbers.is_text[:, : len(columns)].any(axis=1))
    return Rows(tuple(channels), values, has_text, is_invalid, resets, rotations)


def read_condition(log: Log, clause: str, schema: Schema) -> tuple[Table, Floats]:
    """The table that a condition is about and, for each row, 1 if it passes, 0 if it fails or NaN."""
    condition = Condition.parse(clause)
    own = channel(log, condition.name, schema)
    if condition.numbers is None:
        return own.table, condition.test(own.table.is_among(own.columns[0].position, condition.values))
    rows = read_rows(own.table, {condition.name: own})
    return own.table, np.where(rows.is_invalid, 0.0, condition.test(_single_if_logged_so(rows.values[:, 0], condition)))


def _single_if_logged_so(values: Floats, condition: Condition) -> Floats:
    """A logged float32 such as 0.1 is no float64 0.1, yet the user means it."""
    for number in condition.numbers or ():
        if abs(number) < 1e6:
            values = np.where(values == float(np.float32(number)), number, values)
    return values


def episodes_of(table: Table, schema: Schema) -> Floats:
    """A number for each row's episode, or NaN where it has none."""
    alone = Log.of(table)
    if schema.episode and (table.episodes is None or alone.matches(schema.episode)):
        return table.labels(alone.find(schema.episode).position)
    return np.zeros(table.rows) if table.episodes is None else table.episodes
