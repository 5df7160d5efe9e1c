"""A plane (or a line) through a model's inputs, and what the gate says on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from staymode.data import Floats, Schema, as_vector
from staymode.errors import InputError, require_choice
from staymode.model import Model
from staymode.report.runs import require
from staymode.report.style import rounded

Names = Sequence[str] | None
Values = Mapping[str, float] | None

_CELLS = 128


def choose_axes(schema: Schema, names: Names, preferred: Sequence[int] = ()) -> tuple[int, ...]:
    """The inputs that are named; or else the first two of `preferred`, made up to two with states."""
    if names is None:
        return tuple(sorted(list(dict.fromkeys([*preferred, *range(len(schema.state))]))[:2]))
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        require_choice("Each of axes", name, schema.inputs)
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise InputError(f"axes must name one column or two different ones, but it is {names!r}.")
    return tuple(schema.inputs.index(name) for name in names)


def limits_around(points: Floats, margin: float = 0.02) -> Floats:
    """(low, high) of each column, with a margin, and some width even if the column is constant."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    pad = np.where(high > low, margin * (high - low), np.maximum(1e-3 * np.abs(low), 0.5))
    return np.array([low - pad, high + pad])


@dataclass(frozen=True)
class View:
    """`axes` index the model's inputs and run over (2, axes) `limits`; the other inputs stay at `held`.

    `free` lists the gate's other inputs that the user has not fixed. Maps have a row for each value of the
    second axis.
    """

    model: Model
    axes: tuple[int, ...]
    limits: Floats
    held: Floats
    free: tuple[int, ...]

    @classmethod
    def of(cls, model: Model, axes: Names = None, at: Values = None, *, path: Floats | None = None) -> "View":
        """Over the data, held at its median. A `path` of inputs is kept in sight, and sets the median."""
        gate, inputs = require("model", model, Model).mixture.gate_inputs, model.schema.inputs
        held = np.median(model.sample.inputs if path is None else path, axis=0)
        at = require("at", {} if at is None else at, dict)
        for name, value in at.items():
            require_choice("Each name in at", name, inputs)
            held[inputs.index(name)] = as_vector(f"at[{name!r}]", value, 1)[0]
        unfixed = [index for index in gate if inputs[index] not in at]
        chosen = choose_axes(model.schema, axes, unfixed)
        points = model.mixture.span if path is None else np.vstack([model.mixture.span, path])
        free = tuple(index for index in unfixed if index not in chosen)
        return cls(model, chosen, limits_around(points[:, chosen]), held, free)

    def slices(self) -> list["View"]:
        """This view; or, if the gate has a further input, one at a low, a middle and a high value of it."""
        if not self.free:
            return [self]
        across = np.arange(len(self.held)) == self.free[0]
        values = np.quantile(self.model.sample.inputs[:, self.free[0]], [1 / 6, 1 / 2, 5 / 6])
        return [replace(self, held=np.where(across, value, self.held)) for value in np.unique(values)]

    @property
    def names(self) -> list[str]:
        return [self.model.schema.inputs[axis] for axis in self.axes]

    @property
    def hidden(self) -> list[int]:
        """The gate's inputs that are not on an axis."""
        return [index for index in self.model.mixture.gate_inputs if index not in self.axes]

    @property
    def caption(self) -> str:
        """Where the slice is, or nothing if the view shows all that the gate uses."""
        spans, names = np.ptp(self.model.mixture.span, axis=0), self.model.schema.inputs
        parts = [f"{names[index]} = {rounded(self.held[index], spans[index])}" for index in self.hidden]
        return f"at {', '.join(parts[:3])}{', …' * (len(parts) > 3)}" if parts else ""

    @cached_property
    def ticks(self) -> list[Floats]:
        return [np.linspace(low, high, _CELLS) for low, high in self.limits.T]

    @cached_property
    def _grid(self) -> list[Floats]:
        """States, controls and context at every cell."""
        inputs = np.tile(self.held, (_CELLS ** len(self.axes), 1))
        inputs[:, self.axes] = np.stack(np.meshgrid(*self.ticks), axis=-1).reshape(len(inputs), -1)
        return split_inputs(self.model.schema, inputs)

    def _as_map(self, values: NDArray) -> NDArray:
        return values.reshape(*[_CELLS] * len(self.axes), *values.shape[1:])

    @cached_property
    def probabilities(self) -> Floats:
        return self._as_map(self.model.mode_probabilities(*self._grid))

    @cached_property
    def doubt(self) -> Floats:
        """The chance, by the gate, that its likeliest mode is not the one that holds."""
        if self.model.modes > 1:
            return 1 - self.probabilities.max(axis=-1)
        # With one mode, the gate's other class is whatever it has not met.
        mean, variance = self.model.gating(*self._grid)
        return self._as_map(ndtr(-mean / np.sqrt(1 + variance))[:, 0])

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        return self._as_map(self.model.seen(*self._grid))

    def near(self, inputs: Floats) -> NDArray[np.bool_]:
        """Which rows lie close to the slice: within a sixth of the range of each hidden input."""
        reach = np.ptp(self.model.mixture.span, axis=0) / 6
        return np.all((np.abs(inputs - self.held) <= reach)[:, self.hidden], axis=1)


def split_inputs(schema: Schema, inputs: Floats) -> list[Floats]:
    """States, controls and context."""
    return np.split(inputs, np.cumsum([len(schema.state), len(schema.control)]), axis=1)
