"""A policy's law: a table of which way to go from each place, and linear feedback on the state and the memory."""

from dataclasses import dataclass

import numpy as np

from staymode.numerics.runtime import Array
from staymode.rollout.controller import array_library, feedback, remember, usable, within_reach, wrapped


@dataclass(frozen=True)
class GuidanceLaw:
    """u = trim + gain · (state − aim, memory − memory at rest), within the limits. All in the user's units.

    The aim is a point some way along the safest short route, and is the `target` once that is near. `leads` holds
    aim − state for each cell of a grid that begins at target + `low`; `cells_in` turns a state into cell coordinates,
    and `strides` those into a row. `homing` is 1 in the cells that aim at the target itself.
    """

    target: Array
    trim: Array
    gain: Array
    low: Array
    cells_in: Array
    strides: Array
    side: int
    leads: Array
    homing: Array
    limits: Array
    rates: Array | None
    is_angle: Array | None
    steps: int

    @property
    def memory_size(self) -> int:
        """Whether it has begun, the last state and correction, and the past steps that the gain acts on."""
        return 1 + self.gain.shape[0] + self.gain.shape[1]

    def step(self, measured: Array, memory: Array) -> tuple[Array, Array]:
        xp, (controls, _), states = array_library(measured), self.gain.shape, self.target.shape[0]
        begun, last = memory[:, :1], memory[:, 1 : 1 + states]
        last_correction, past = memory[:, 1 + states : 1 + states + controls], memory[:, 1 + states + controls :]
        offset = wrapped(xp.clip(measured, -1e150, 1e150) - self.target, self.is_angle)
        offset = xp.where(usable(measured), offset, last)
        cells = xp.clip(xp.floor((offset - self.low) @ self.cells_in + 0.5), 0.0, self.side - 1.0)
        rows = xp.astype(cells @ self.strides, xp.int64)[:, 0]
        error = offset * xp.take(self.homing, rows, axis=0) - xp.take(self.leads, rows, axis=0)
        past = remember(past, wrapped(offset - last, self.is_angle) * begun, last_correction)
        limits = within_reach(self.limits, self.rates, self.trim + last_correction)
        control = feedback(self.trim, self.gain, xp.concat([error, past], axis=1), limits)
        return control, xp.concat([begun * 0.0 + 1.0, offset, control - self.trim, past], axis=1)


def row_strides(side: int, axes: int) -> Array:
    """(axes, 1): how many rows of a grid's table lie between neighbours along each axis."""
    return np.float64(side) ** np.arange(axes)[::-1, None]
