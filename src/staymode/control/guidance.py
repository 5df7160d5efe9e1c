"""A policy's law: a table of which way to go from each place, and feedback on the state and the memory."""

import numpy as np

from staymode.data import Floats
from staymode.numerics import Array, pytree, static
from staymode.rollout import array_library, feedback, remember, usable, within_reach, wrapped


@pytree
class PolicyNetwork:
    """A small multilayer perceptron on what a `GuidanceLaw` observes. Its outputs lie within `reach` of `centre`.

    `scales` bring the observations to the order of 1, and `angles` (D, A) picks the states that wrap.
    The last row of each of the `layers` is its bias.
    """

    scales: Array
    angles: Array | None
    layers: tuple[Array, ...]
    centre: Array
    reach: Array

    def features(self, offset: Array, error: Array, past: Array) -> Array:
        """With each angle's cosine and sine, and their products with the `error`, which turn it to the body's frame."""
        xp, states = array_library(offset, self.scales), offset.shape[1]
        scaled = xp.concat([offset, error, past], axis=1) * self.scales
        aim = _squashed(scaled[:, states : 2 * states])
        parts = [scaled[:, :states], aim, _squashed(scaled[:, 2 * states :])]
        if self.angles is not None:
            # ONNX Runtime has a sine in double precision, but no cosine.
            turns = xp.sin(xp.concat([offset @ self.angles + np.pi / 2, offset @ self.angles], axis=1))
            parts += [turns, *(turns[:, k : k + 1] * aim for k in range(2 * self.angles.shape[1]))]
        return xp.concat(parts, axis=1)

    def __call__(self, offset: Array, error: Array, past: Array) -> Array:
        return self.centre + self.reach * _squashed(perceptron(self.layers, self.features(offset, error, past)))


def _squashed(values: Array) -> Array:
    """Like tanh, in operations that every runtime has."""
    return values / array_library(values).sqrt(1.0 + values * values)


def perceptron(layers: tuple[Array, ...], values: Array) -> Array:
    for number, layer in enumerate(layers):
        values = (_squashed(values) if number else values) @ layer[:-1, :] + layer[-1, :]
    return values


@pytree
class GuidanceLaw:
    """u = trim + gain · (state − aim, memory − memory at rest) + network, within the limits. In the user's units.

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
    side: int = static()
    leads: Array
    homing: Array
    limits: Array
    rates: Array | None
    is_angle: Array | None
    steps: int = static()
    network: PolicyNetwork | None = None

    @property
    def memory_size(self) -> int:
        """Whether it has begun, the last state and correction, and the past steps that the gain acts on."""
        return 1 + self.gain.shape[0] + self.gain.shape[1]

    def observed(self, measured: Array, memory: Array) -> tuple[Array, Array, Array]:
        """The state's offset from the target, its error from the aim, and the past steps."""
        xp, controls, states = array_library(measured), self.gain.shape[0], self.target.shape[0]
        begun, last = memory[:, :1], memory[:, 1 : 1 + states]
        last_correction, past = memory[:, 1 + states : 1 + states + controls], memory[:, 1 + states + controls :]
        offset = wrapped(xp.clip(measured, -1e150, 1e150) - self.target, self.is_angle)
        offset = xp.where(usable(measured), offset, last)
        cells = xp.clip(xp.floor((offset - self.low) @ self.cells_in + 0.5), 0.0, self.side - 1.0)
        rows = xp.astype(cells @ self.strides, xp.int64)[:, 0]
        error = offset * xp.take(self.homing, rows, axis=0) - xp.take(self.leads, rows, axis=0)
        return offset, error, remember(past, wrapped(offset - last, self.is_angle) * begun, last_correction)

    def step(self, measured: Array, memory: Array) -> tuple[Array, Array]:
        xp, controls, states = array_library(measured), self.gain.shape[0], self.target.shape[0]
        offset, error, past = self.observed(measured, memory)
        limits = within_reach(self.limits, self.rates, self.trim + memory[:, 1 + states : 1 + states + controls])
        planned = self.trim if self.network is None else self.trim + self.network(offset, error, past)
        control = feedback(planned, self.gain, xp.concat([error, past], axis=1), limits)
        return control, xp.concat([memory[:, :1] * 0.0 + 1.0, offset, control - self.trim, past], axis=1)


def row_strides(side: int, axes: int) -> Floats:
    """(axes, 1): how many rows of a grid's table lie between neighbours along each axis."""
    return np.float64(side) ** np.arange(axes)[::-1, None]
