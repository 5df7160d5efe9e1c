"""Why exploring ends: all the evidence there can be is cut into finitely many cells, and each episode needs a new one.

A step covers the cell of its place, half a resolution wide. A certificate needs speeds and controls too. So for each
control, and each state that is no place, a step also covers the cell of that value's tenth of its span together with
the place, to a whole resolution. Until there are rows enough for a model, each row is a cell as well.
"""

import numpy as np

from staymode.exploration.belief import Belief

# A speed's or a control's range is cut into so many cells, as a place's is into resolutions.
_PARTS = 10
# For each state and control. With fewer, a model of a jointed arm is too rough for any plan to be certified.
_ROWS_A_COLUMN = 20
_JUST_UNDER = 1 - 1e-12


def rows_wanted(belief: Belief) -> int:
    """The rows that are gathered before a plan is tried."""
    return _ROWS_A_COLUMN * (len(belief.task.start) + len(belief.task.rest))


def covered_cells(belief: Belief) -> int:
    """How many cells the steps so far have covered. A step outside the span counts for the nearest cell within it."""
    coordinates, data = belief.coordinates, belief.data
    assert data.controls is not None
    states = coordinates.difference(coordinates.states(data.states), np.zeros(1))
    points = coordinates.located(states).clip(0, coordinates.size * _JUST_UNDER)
    values, (low, high) = (
        np.delete(np.hstack(pair), coordinates.places, axis=1)
        for pair in ((states, data.controls), (coordinates.span, belief.task.control_limits))
    )
    parts = _PARTS * ((values - low) / (high - low + 1e-300)).clip(0, _JUST_UNDER)
    groups = [2 * points, *(np.column_stack([points, own]) for own in parts.T)]
    return min(len(data), rows_wanted(belief)) + sum(len(np.unique(np.floor(group), axis=0)) for group in groups)


def all_cells(belief: Belief) -> int:
    """Π⌈2 Lᵢ / rᵢ⌉ + 10 M Π⌈Lᵢ / rᵢ⌉ + `rows_wanted`: for spans L, resolutions r, and M other states and controls."""
    coordinates = belief.coordinates
    size, others = (
        coordinates.size * _JUST_UNDER,
        len(belief.task.rest) + len(coordinates.is_angle) - len(coordinates.size),
    )
    return rows_wanted(belief) + int(np.ceil(2 * size).prod() + _PARTS * others * np.ceil(size).prod())
