"""The feedback law, written once: solvers and certificates fly it, and users fly it on measured states."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from staymode.data import Floats, Schema
from staymode.errors import InputError
from staymode.numerics import Array, pytree


class Status(StrEnum):
    """How a control came about. Each equals its name in lower case, so `action.status == "ok"` works.

    OK: the law's or the solver's.
    FINISHED: the plan has no steps left, so the control holds its end.
    RECOVERING: the state is in another mode, and the control heads back.
    SURPRISED: the last steps don't look like the desired mode, though the map says that it holds here.
    FAILED, LATE: MPC's solve gave no finite answer or passed its deadline, so this is the fallback.
    NO_STATE: the state wasn't finite, so the control carries on from what was last known.

    >>> plan.controller().act(room.start).status == sm.Status.OK == "ok"
    True
    """

    OK = auto()
    FINISHED = auto()
    RECOVERING = auto()
    SURPRISED = auto()
    FAILED = auto()
    LATE = auto()
    NO_STATE = auto()


@dataclass(frozen=True)
class Action:
    """A finite `control` within the limits, and the `Status` of how it came about.

    >>> plan.controller().act(room.start).control.shape
    (2,)
    """

    control: Floats
    status: Status


def array_library(*arrays: Array) -> Any:
    """The array library of the first array that isn't NumPy's: JAX to optimise a law, and ndonnx to export it."""
    return next((array.__array_namespace__() for array in arrays if not isinstance(array, np.ndarray)), np)


def _clipped(values: Array, low: Array, high: Array) -> Array:
    xp = array_library(values, low, high)
    return xp.minimum(xp.maximum(values, low), high)


def within_reach(limits: Array, rates: Array | None, last: Array) -> tuple[Array, Array]:
    """The (low, high) `limits`, narrowed to the controls within `rates` of the `last` one."""
    low, high = limits[0, ...], limits[1, ...]
    return (low, high) if rates is None else (_clipped(last - rates, low, high), _clipped(last + rates, low, high))


def feedback(planned: Array, gain: Array, errors: Array, limits: Array | tuple[Array, Array]) -> Array:
    """The planned control plus `gain` times the `errors` of the state and the memory, within the limits."""
    return _clipped(planned + errors @ gain.mT, *limits)


def remember(memory: Array, increment: Array, control: Array) -> Array:
    """The memory one step later: this step's increment and control come first, and the oldest step's drop out."""
    if not memory.shape[-1]:
        return memory
    return array_library(memory, increment, control).concat([increment, control, memory], axis=-1)[
        ..., : memory.shape[-1]
    ]


def wrapped(values: Array, is_angle: Array | None) -> Array:
    """With the columns that `is_angle` marks with a 1 brought into [−π, π)."""
    if is_angle is None:
        return values
    return values - is_angle * (2 * np.pi) * array_library(values).floor(values / (2 * np.pi) + 0.5)


def usable(measured: Array) -> Array:
    """Whether each of (N, D) states is finite, as (N, 1)."""
    xp = array_library(measured)
    return xp.all(xp.abs(measured) < np.inf, axis=1, keepdims=True)


@runtime_checkable
class FeedbackLaw(Protocol):
    """A `pytree` of arrays with a pure `step`, written to the array API so that one text is flown and exported."""

    @property
    def steps(self) -> int:
        """How many steps it is certified for."""

    @property
    def memory_size(self) -> int: ...

    def step(self, measured: Array, memory: Array) -> tuple[Array, Array]:
        """(N, U) controls and the next memory, for (N, D) states and (N, memory_size) memory that starts as zeros."""


@pytree
class TrackingLaw:
    """Planned controls with feedback around planned states, in the user's units. Each table has a row a step.

    `gains` is (steps, U, D + history · (D + U)). It acts on how far the state is from the plan's, and then on how far
    each earlier step's increment and control were from the plan's, latest first. `earlier` are the controls a step ago.
    """

    controls: Array
    earlier: Array
    states: Array
    gains: Array
    limits: Array
    rates: Array | None
    is_angle: Array | None

    @classmethod
    def of(
        cls,
        schema: Schema,
        controls: Floats,
        states: Floats | None,
        gains: Floats | None,
        limits: Floats,
        hold: Floats,
        rates: Floats | None = None,
        before: Floats | None = None,
    ) -> "TrackingLaw":
        """For (T, U) `controls`. `hold` is the control after the end, and `before` the one before the start."""
        rows, width = np.arange(len(controls) + 1), len(schema.state)
        states = np.zeros((1, width)) if states is None else states
        gains = np.zeros((1, controls.shape[1], width)) if gains is None else gains
        planned = np.vstack([controls[0] if before is None else before, controls, hold])
        # One more row stands for all the later steps, at which the control a step ago was `hold` too.
        tables = [planned[1:], planned[:-1], *(own.take(rows, axis=0, mode="clip") for own in (states, gains))]
        tables = [np.concatenate([own, last[-1:]]) for own, last in zip(tables, [planned, planned, states, gains])]
        return cls(*tables, limits, rates, 1.0 * np.array(schema.is_angle) if schema.angles else None)  # type: ignore[call-arg]

    @property
    def steps(self) -> int:
        return self.controls.shape[0] - 2

    @property
    def memory_size(self) -> int:
        """The step's number, the last error and correction, and the past steps that the gains act on."""
        return 1 + self.controls.shape[1] + self.gains.shape[2]

    def step(self, measured: Array, memory: Array) -> tuple[Array, Array]:
        xp, states, controls = array_library(measured), self.states.shape[1], self.controls.shape[1]
        count, last_error = memory[:, :1], memory[:, 1 : 1 + states]
        last_correction, past = memory[:, 1 + states : 1 + states + controls], memory[:, 1 + states + controls :]
        row = xp.astype(count[:1, 0], xp.int64)
        planned, reference = xp.take(self.controls, row, axis=0), xp.take(self.states, row, axis=0)
        error = wrapped(xp.clip(measured, -1e150, 1e150) - reference, self.is_angle)
        error = xp.where(usable(measured), error, last_error)
        # An error at the first step is where the flight began, and no motion.
        moved = wrapped(error - last_error, self.is_angle) * xp.clip(count, 0.0, 1.0)
        past = remember(past, moved, last_correction)
        limits = within_reach(self.limits, self.rates, xp.take(self.earlier, row, axis=0) + last_correction)
        gain = xp.take(self.gains, row, axis=0)[0, ...]
        control = feedback(planned, gain, xp.concat([error, past], axis=1), limits)
        following = xp.clip(count + 1.0, 0.0, self.steps + 1.0)
        return control, xp.concat([following, error, control - planned, past], axis=1)


class Controller:
    """Flies a `law` from measured states, and keeps its memory."""

    def __init__(self, schema: Schema, law: FeedbackLaw) -> None:
        self.schema, self.law = schema, law
        self.reset()

    @property
    def steps(self) -> int:
        """The length of the plan, or a policy's horizon."""
        return self.law.steps

    def reset(self) -> None:
        """Go back to the first step."""
        self._step = 0
        self._last: tuple[tuple[int, ...], Floats] | None = None

    def act(self, state: ArrayLike) -> Action:
        """The control for the measured state, or for each of (flights, D) states. Call it once a step."""
        measured = np.asarray(state, dtype=float)
        expected = (*measured.shape[:-1][:1], len(self.schema.state)) if self._last is None else self._last[0]
        if measured.shape != expected:
            raise InputError(f"state must have shape {expected}, but its shape is {measured.shape}.")
        rows = np.atleast_2d(measured)
        memory = np.zeros((len(rows), self.law.memory_size)) if self._last is None else self._last[1]
        controls, memory = self.law.step(rows, memory)
        self._last, self._step = (expected, memory), self._step + 1
        status = (
            Status.NO_STATE if not usable(rows).all() else Status.OK if self._step <= self.steps else Status.FINISHED
        )
        return Action(controls if measured.ndim == 2 else controls[0], status)
