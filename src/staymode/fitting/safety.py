"""A learned safety function: a GP classifier of the rows that the log flags as unsafe, over where they happened."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from staymode.data import Floats, Transitions
from staymode.fitting.depths import row_depths
from staymode.fitting.gate_fit import fit_gate, gate_basis
from staymode.gp import SparseGP
from staymode.mixture import GateRows, Mixture, room_for_a_patch
from staymode.numerics import numerical

# The smallest unsafe patch that is resolved, as a share of each state's range, in one or two states and in three.
_RESOLUTIONS = (0.1, 0.1, 0.2)
# As many as a gate over two places has.
_INDUCING_POINTS = 256
# Where learning it starts: sure of well-logged ground, with room for flags that only sometimes come.
_SIGNAL_DEVIATION = 6.0
# In resolutions, how far past a flagged row the ground may be unsafe too.
_BEYOND = 0.4


@dataclass(frozen=True)
class Safety:
    """A step from x is safe with probability Φ(h(x)). `gp` is h, over the scaled states `axes`, fitted to `rows`."""

    axes: tuple[int, ...]
    gp: SparseGP
    rows: GateRows

    @cached_property
    def _flagged(self) -> KDTree:
        return KDTree(self.rows.points[self.rows.evidence.argmax(axis=1) == 1])

    def may_be_unsafe(self, points: Floats) -> NDArray[np.bool_]:
        """Whether (N, axes) points lie within a resolution of a flagged row, or where a patch fits between the rows.

        Elsewhere the rows have cleared the ground, as they do for the gate, however much doubt a Gaussian leaves.
        """
        resolution = self.gp.basis.lengthscales
        flagged = self.rows.points[self.rows.evidence.argmax(axis=1) == 1]
        room = room_for_a_patch(KDTree(self.rows.points / resolution), points / resolution)
        return room | (KDTree(flagged / resolution).query(points / resolution)[0] < 1)

    def clearance(self, states: Floats) -> Floats:
        """How far (N, D) scaled states are from ground that may be unsafe. Planners steer by it."""
        return self._flagged.query(states[:, self.axes])[0] - _BEYOND * self.gp.basis.lengthscales.mean()


def learn_safety(
    mixture: Mixture, data: Transitions, known: Safety | None = None, widths: Mapping[int, float] | None = None
) -> Safety | None:
    """From the flags in `data`, added to what is `known`. None if no row has ever been flagged.

    `widths` are the resolutions of some states in their own units, for data that cover only a part of their range.
    """
    if data.unsafe is None or not (known or data.unsafe.any()):
        return known
    places = [axis for axis in mixture.places if axis not in mixture.state_map.angles] or range(data.states.shape[1])
    axes = known.axes if known else tuple(places)[: len(_RESOLUTIONS)]
    points, counts = mixture.state_map.inputs(data.states)[:, axes], np.eye(2)[data.unsafe.astype(int)]
    if known:
        points = np.vstack([known.rows.points, points])
        counts = np.vstack([np.eye(2)[known.rows.evidence.argmax(axis=1)] * known.rows.weights[:, None], counts])
    usual, scale = 2 * _RESOLUTIONS[len(axes) - 1], mixture.state_map.input_scale
    resolution = np.array([widths[axis] / scale[axis] if widths and axis in widths else usual for axis in axes])
    return Safety(axes, *_classified(points, counts, known.gp.basis.lengthscales if known else resolution))


def updated_safety(known: Safety | None, mixture: Mixture, sample: Transitions, data: Transitions) -> Safety | None:
    """With the flags of later `data`. If they are the first, the model's `sample` shows where all went well."""
    if data.unsafe is None:
        return known
    # Only the places matter, so the rows may be of any length.
    rows = data.arranged_as(replace(sample.schema, dt=data.schema.dt))
    return learn_safety(
        mixture,
        rows if known else rows + Transitions.from_inputs(sample.inputs, sample.next_states, rows.schema),
        known,
    )


@numerical
def _classified(points: Floats, counts: Floats, resolution: Floats) -> tuple[SparseGP, GateRows]:
    rows = GateRows.merged(points, counts, resolution)
    basis = gate_basis("se", resolution, rows.points, _INDUCING_POINTS)
    depths = row_depths(rows.points, rows.evidence.argmax(axis=1), resolution, 2)
    fitted = fit_gate(basis, rows, depths, _SIGNAL_DEVIATION, learn=True)
    return fitted.gp, fitted.rows
