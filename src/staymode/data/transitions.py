"""The data that everything is learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from staymode import limits
from staymode.data import frames
from staymode.data.arrays import Floats, as_rows, wrap_angle
from staymode.errors import InputError


@dataclass(frozen=True)
class Schema:
    """What the columns are called, which states are angles in radians, and the step in seconds.

    The fields from `time` on say how the log was read, so that a later one can be read the same way.
    `fixed_dt` says that the user chose the step, so that `fit` won't choose a longer one. `origin` is the
    latitude and longitude from which `east` and `north` are measured.

    For a log that was read with `latlon`, `to_local` and `to_latlon` convert, and a target may be {"lat": …, "lon": …}.

    >>> sm.Schema(state=("x", "heading"), control=("speed",), angles=("heading",)).inputs
    ('x', 'heading', 'speed')
    """

    state: tuple[str, ...]
    control: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    angles: tuple[str, ...] = ()
    dt: float | None = None
    time: str | None = None
    episode: str | None = None
    next_state: tuple[str, ...] = ()
    time_unit: str | None = None
    max_gap: float | None = None
    fixed_dt: bool = False
    heading: tuple[str, ...] = ()
    latlon: tuple[str, ...] = ()
    origin: tuple[float, ...] = ()
    body_frame: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    unsafe: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.state + self.control + self.context

    @property
    def is_angle(self) -> tuple[bool, ...]:
        return tuple(name in self.angles for name in self.state)

    def difference(self, to: Floats, start: Floats) -> Floats:
        """`to − start` for states, the short way round for angles."""
        change = to - start
        return np.where(self.is_angle, wrap_angle(change), change) if self.angles else change

    def to_local(self, latlon: ArrayLike) -> Floats:
        """(..., 2) latitudes and longitudes in degrees, as metres east and north of the origin."""
        return frames.to_local(latlon, self._known_origin())

    def to_latlon(self, local: ArrayLike) -> Floats:
        """(..., 2) metres east and north of the origin, as latitudes and longitudes in degrees."""
        return frames.to_latlon(local, self._known_origin())

    def _known_origin(self) -> tuple[float, ...]:
        if not self.origin:
            raise InputError("There is no origin, since the logs weren't read with latlon.")
        return self.origin


class Transitions:
    """Rows of (state, control, next state), with optional measured context such as a motor current.

    `angles` lists the state columns, by name or index, that wrap at ±π. `dropped` counts, by reason, the
    rows that a log reader left out. `unsafe` flags the rows at whose state something went wrong, such as a crash.

    states, next_states: (N, D).
    controls: (N, U), or None for a system that has none.
    dt: the step in seconds.
    schema: the columns' names. By default they are x0…, u0… and c0….

    Index it for rows, and add two to join them.

    >>> data = sm.Transitions(np.zeros((12, 2)), np.ones((12, 1)), np.ones((12, 2)), dt=0.1)
    >>> len(data[:5] + data), data.schema.control
    (17, ('u0',))
    """

    def __init__(
        self,
        states: ArrayLike,
        controls: ArrayLike | None,
        next_states: ArrayLike,
        *,
        context: ArrayLike | None = None,
        angles: Sequence[str | int] = (),
        dt: float | None = None,
        schema: Schema | None = None,
        dropped: Mapping[str, int] | None = None,
        unsafe: ArrayLike | None = None,
    ) -> None:
        self.states = as_rows("states", states)
        self.next_states = as_rows("next_states", next_states)
        self.controls = _optional("controls", controls, len(self.states))
        self.context = _optional("context", context, len(self.states))
        if self.next_states.shape != self.states.shape or not self.states.shape[1]:
            raise InputError(
                f"states and next_states must share one shape with at least one column, but their shapes "
                f"are {self.states.shape} and {self.next_states.shape}."
            )
        widths = [0 if a is None else a.shape[1] for a in (self.states, self.controls, self.context)]
        limits.require_within("rows", len(self), limits.ROWS)
        limits.require_within("state, control and context columns", sum(widths), limits.DIMENSIONS)
        self.schema = schema or _default_schema(widths, angles, dt)
        named = [len(self.schema.state), len(self.schema.control), len(self.schema.context)]
        if named != widths:
            raise InputError(f"The schema names {named} state, control and context columns, not {widths}.")
        self.dropped = dict(dropped or {})
        self.unsafe = None if unsafe is None else _flags(unsafe, len(self))

    @property
    def inputs(self) -> Floats:
        """States, controls and context side by side."""
        return np.hstack([a for a in (self.states, self.controls, self.context) if a is not None])

    @property
    def increments(self) -> Floats:
        return self.schema.difference(self.next_states, self.states)

    @property
    def continues(self) -> NDArray[np.bool_]:
        """For each row but the last, whether the next row starts where it ends."""
        return (self.next_states[:-1] == self.states[1:]).all(axis=1)

    @classmethod
    def from_inputs(
        cls, inputs: Floats, next_states: Floats, schema: Schema, unsafe: ArrayLike | None = None
    ) -> "Transitions":
        """The inverse of `inputs`."""
        ends = np.cumsum([len(schema.state), len(schema.control)])
        states, controls, context = np.split(inputs, ends, axis=1)
        return cls(states, controls, next_states, context=context, schema=schema, unsafe=unsafe)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: Any) -> "Transitions":
        """The rows picked by a slice, a mask or indices."""
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        optional = self.controls, self.context, self.unsafe
        controls, context, unsafe = (None if array is None else array[rows] for array in optional)
        return Transitions(
            self.states[rows], controls, self.next_states[rows], context=context, schema=self.schema, unsafe=unsafe
        )

    def __add__(self, other: "Transitions") -> "Transitions":
        """Both sets of rows, under this one's names."""
        other = other.arranged_as(self.schema)
        inputs = np.vstack([self.inputs, other.inputs])
        flags = [np.zeros(len(own), bool) if own.unsafe is None else own.unsafe for own in (self, other)]
        unsafe = None if self.unsafe is None and other.unsafe is None else np.concatenate(flags)
        return self.from_inputs(inputs, np.vstack([self.next_states, other.next_states]), self.schema, unsafe)

    def arranged_as(self, schema: Schema) -> "Transitions":
        """These rows under `schema`: matched by name where the names agree, else by position; from its origin."""
        mine = self.schema
        if mine == schema:
            return self
        if mine.dt and schema.dt and abs(mine.dt / schema.dt - 1) > 0.02:
            raise InputError(f"These transitions are {mine.dt:g} s long, but {schema.dt:g} s are expected.")
        groups = [(mine.state, schema.state), (mine.control, schema.control), (mine.context, schema.context)]
        order: list[int] = []
        for have, want in groups:
            if len(have) != len(want):
                raise InputError(f"The columns should be {schema.inputs}, but they are {mine.inputs}.")
            within = [have.index(name) for name in want] if set(have) == set(want) else range(len(have))
            order += [len(order) + index for index in within]
        inputs, next_states = self.inputs, self.next_states
        if mine.origin and schema.origin and mine.origin != schema.origin:
            inputs = frames.rebased(inputs, mine.inputs, mine.origin, schema.origin)
            next_states = frames.rebased(next_states, mine.state, mine.origin, schema.origin)
        return self.from_inputs(inputs[:, order], next_states[:, order[: len(mine.state)]], schema, self.unsafe)

    def __repr__(self) -> str:
        return f"Transitions({len(self):,} rows, state={self.schema.state}, control={self.schema.control})"


def _optional(name: str, values: ArrayLike | None, rows: int) -> Floats | None:
    if values is None:
        return None
    array = as_rows(name, values)
    if len(array) != rows:
        raise InputError(f"{name} has {len(array)} rows, but states has {rows}.")
    return array if array.shape[1] else None


def _flags(values: ArrayLike, rows: int) -> NDArray[np.bool_]:
    flags = as_rows("unsafe", values, 1)[:, 0]
    if len(flags) != rows or not np.isin(flags, (0, 1)).all():
        raise InputError(f"unsafe must hold one true or false for each of the {rows} rows.")
    return flags != 0


def _default_schema(widths: list[int], angles: Sequence[str | int], dt: float | None) -> Schema:
    state, control, context = (tuple(f"{p}{i}" for i in range(n)) for p, n in zip("xuc", widths))
    for angle in angles:
        if angle not in state and angle not in range(len(state)):
            raise InputError(f"angles must be states, named {state} or by index, but one is {angle!r}.")
    wrapped = tuple(name for index, name in enumerate(state) if name in angles or index in angles)
    return Schema(state, control, context, wrapped, dt)
