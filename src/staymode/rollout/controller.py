"""The feedback law, written once: certificates fly it in compiled code, and users fly it on measured states."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from staymode.data import Floats, Schema
from staymode.errors import InputError
from staymode.gp.runtime import Array, namespace


@dataclass(frozen=True)
class Action:
    """A finite control within the limits, and how it came about.

    "ok": the law's or the solver's. "finished": the plan has no steps left, so the control holds its end.
    "recovering": the state is in another mode, and the control heads back.
    "failed", "late": MPC's solve gave no finite answer or passed its deadline, so this is the fallback.
    "no_state": the state wasn't finite, so the control carries on from what was last known.
    """

    control: Floats
    status: str


def feedback(planned: Array, gain: Array, errors: Array, limits: Array) -> Array:
    """The planned control plus `gain` times the `errors` of the state and the memory, within the limits."""
    wanted = planned + errors @ gain.T
    return namespace(wanted).clip(wanted, *limits)


def remember(memory: Array, increment: Array, control: Array) -> Array:
    """The memory one step later: this step's increment and control come first, and the oldest step's drop out."""
    if not memory.shape[-1]:
        return memory
    return namespace(memory, increment, control).concatenate([increment, control, memory], axis=-1)[
        ..., : memory.shape[-1]
    ]


class Controller:
    """Flies (T, U) `controls` from measured states, with feedback around `states` if there are `gains`.

    `gains` is (T, U, D + history · (D + U)). It acts on how far the state is from the plan's, and then on how far
    each earlier step's increment and control were from the plan's, latest first. `hold` is the control after the end.
    """

    def __init__(
        self,
        schema: Schema,
        controls: Floats,
        states: Floats | None,
        gains: Floats | None,
        limits: Floats,
        hold: Floats,
    ) -> None:
        width = len(schema.state)
        self._schema, self._limits, self._controls = schema, limits, np.vstack([controls, hold])
        self._states = np.zeros((1, width)) if states is None else states
        self._gains = np.zeros((1, controls.shape[1], width)) if gains is None else gains
        self.reset()

    def reset(self) -> None:
        """Go back to the plan's first step."""
        self._step = 0
        self._last: tuple[Floats, Floats, Floats] | None = None

    def act(self, state: ArrayLike) -> Action:
        """The control for the measured state, or for each of (flights, D) states. Call it once a step."""
        measured, width = np.asarray(state, dtype=float), len(self._schema.state)
        expected = (*measured.shape[:-1][:1], width) if self._last is None else self._last[0].shape
        if measured.shape != expected:
            raise InputError(f"state must have shape {expected}, but its shape is {measured.shape}.")
        planned, reference, gain = (
            own[min(self._step, len(own) - 1)] for own in (self._controls, self._states, self._gains)
        )
        known = np.isfinite(measured).all(axis=-1, keepdims=True)
        error = self._schema.difference(np.where(known, measured, reference).clip(-1e150, 1e150), reference)
        memory = np.zeros((*error.shape[:-1], gain.shape[1] - width))
        if self._last is not None:
            last_error, last_memory, last_correction = self._last
            error = np.where(known, error, last_error)
            memory = remember(last_memory, self._schema.difference(error, last_error), last_correction)
        control = feedback(planned, gain, np.concatenate([error, memory], axis=-1), self._limits)
        self._last = error, memory, control - planned
        self._step += 1
        return Action(
            control, "no_state" if not known.all() else "ok" if self._step < len(self._controls) else "finished"
        )
