"""A function of a few states, tabulated on a grid so that compiled code can look it up and differentiate it."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int

from staymode.data import Floats
from staymode.numerics import Array, namespace, pytree

# The points along each axis of a grid in one, two, three or four states.
_SIDES = (1024, 256, 64, 24)


def grid_points(box: Floats, side: int) -> Floats:
    """An even grid over a (2, axes) box as rows, with the last axis changing fastest."""
    ticks = np.linspace(box[0], box[1], side).T
    return np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(-1, box.shape[1])


@pytree
class Field:
    """`values` on an even grid over the scaled states `axes`, from `low` in steps of `spacing`."""

    axes: Int[Array, " A"]
    low: Float[Array, " A"]
    spacing: Float[Array, " A"]
    values: Float[Array, "..."]

    @classmethod
    def of(
        cls, function: Callable[[Floats], Floats], state: Floats, axes: Sequence[int], box: Floats, coarse: bool = False
    ) -> "Field":
        """`function` of (N, D) scaled states within the (2, axes) `box`, with the other states as in `state`.

        A `coarse` grid has half as many points along each axis.
        """
        side = _SIDES[len(axes) - 1] // (1 + coarse)
        states = np.tile(state, (side ** len(axes), 1))
        states[:, axes] = grid_points(box, side)
        return cls(np.array(axes), box[0], (box[1] - box[0]) / (side - 1), function(states).reshape([side] * len(axes)))

    def at(self, states: Float[Array, "*N D"]) -> Float[Array, "*N"]:
        """Interpolated linearly at (..., D) states. Past the grid, the value at its edge."""
        xp, side, size = namespace(states, self.values), len(self.values), self.values.ndim
        cells = xp.clip((states[..., self.axes] - self.low) / self.spacing, 0, side - 1)
        firsts, corners = (
            xp.minimum(xp.nan_to_num(cells).astype(int), side - 2),
            np.indices([2] * size).reshape(size, -1).T,
        )
        shares = xp.where(corners, (cells - firsts)[..., None, :], (1 + firsts - cells)[..., None, :])
        values = self.values.ravel()[((firsts[..., None, :] + corners) * side ** np.arange(size)[::-1]).sum(axis=-1)]
        return (values * math.prod(shares[..., axis] for axis in range(size))).sum(axis=-1)

    def nearest(self, state: Floats) -> float:
        """The value at the grid's nearest point to one state, which is quicker to find than `at`."""
        cell = np.rint((state[self.axes] - self.low) / self.spacing).clip(0, len(self.values) - 1)
        return float(self.values[tuple(cell.astype(int))])
