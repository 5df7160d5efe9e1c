"""Steady pushes that a network has learned as dynamics, so that no error shows them.

The network is asked instead. Its places are moved over the logged ground while its other inputs are held. A machine's
own dynamics then change slowly, and differently for each held row. A push comes on quickly, and is the same for all.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import orth
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from staymode.data import Floats, Indices, Mask
from staymode.fitting.neighbours import Inputs
from staymode.fitting.structure import MOST_PLACES
from staymode.gp import squared_distances
from staymode.mixture import polynomials

# The rows that are held, and the logged places to which each is moved.
_HELD, _SPOTS = 8, 500
# To find the places in which change is quickest, so many rows are moved along each, over so many points.
_LINES, _POINTS = 24, 16
# Change is quick if a polynomial of this degree can't follow it.
_DEGREE = 5
# Calm ground's regression is sought from so many starts, which each leave out this share of it, in so many sweeps.
_STARTS, _LEFT_OUT, _SWEEPS = 16, 0.3, 10
# The edge of a patch is at this share of its full push.
_EDGE = 0.2
# In multiples of calm ground's usual departure from its regression, the least that a patch's edge and its middle have.
_ABOVE_CALM, _CONTRAST = 4.0, 8.0
# The least share of the ground that a patch covers. A network learns a smaller one poorly, and its errors show it.
_LEAST_GROUND = 0.05
# As a share of the outputs' spread, the least push that a network learns clearly.
_LEAST_PUSH = 0.15
# The share of a push that must be quick. Where a polynomial merely fails to reach a far corner, far less is.
_QUICK_SHARE = 0.015
# A push is measured against calm ground. Its quick part alone, less its differences between held rows, must confirm
# this share of that, and so must the logged rows themselves.
_CONFIRMED = 0.3


class Push(NamedTuple):
    """The `rows` that feel it, the places in which its ground lies, and its size over calm ground's unevenness."""

    contrast: float
    rows: Mask
    places: Inputs


def learned_push(mean: Callable[[Floats], Floats], x: Floats, y: Floats, places: Sequence[int]) -> Push | None:
    """The ground, in up to three of the `places`, where `mean(x)`, fitted to the scaled `y`, holds a steady push."""
    held = np.random.default_rng(1).permutation(x)
    quickest = sorted(sorted(places, key=lambda place: -_quickness(mean, x, held[:_LINES], place))[:MOST_PLACES])
    spaces = dict.fromkeys([*combinations(quickest, 2), tuple(quickest)])
    spots = np.random.default_rng(0).permutation(x)[:_SPOTS]
    found: list[Push] = []
    for space in filter(None, spaces):
        found += _Survey(x, y, space, spots[:, space], _moved(mean, held[:_HELD], space, spots[:, space])).pushes()
    return max(found, key=lambda push: push.contrast, default=None)


def _moved(mean: Callable[[Floats], Floats], held: Floats, places: Inputs, spots: Floats) -> Float[np.ndarray, "H S P"]:
    """The outputs for each of the `held` rows, with its `places` at each of the `spots`."""
    rows = np.repeat(held[:, None], len(spots), axis=1)
    rows[:, :, places] = spots
    return mean(np.concatenate(rows)).reshape(len(held), len(spots), -1)


def _quick_part(values: Floats, spots: Floats) -> Floats:
    """What no slow function of the (S, ·) `spots` can follow of (…, S, P) `values`."""
    slow = orth(np.hstack([_polynomials(spots, _DEGREE), _turns(spots)]), rcond=1e-3)
    return values - slow @ (slow.T @ values)


def _polynomials(spots: Floats, degree: int) -> Floats:
    return orth(polynomials((spots - spots.mean(axis=0)) / (np.ptp(spots, axis=0) + 1e-12), degree))


def _turns(spots: Floats) -> Floats:
    """The products of the places' sines and cosines, by which gravity turns with joints that are logged in radians."""
    factors = [(np.ones(len(place)), np.cos(place), np.sin(place)) for place in spots.T]
    return np.prod(list(product(*factors)), axis=1).T / np.sqrt(len(spots))


def _quickness(mean: Callable[[Floats], Floats], x: Floats, held: Floats, place: int) -> float:
    """The size of the quick change along one place, times its share of all the change."""
    spots = np.quantile(x[:, [place]], np.linspace(0.02, 0.98, _POINTS), axis=0)
    lines = _moved(mean, held, (place,), spots)
    quick, whole = (_quick_part(lines, spots) ** 2).mean(), lines.var(axis=1).mean()
    return float(quick**2 / (whole + 1e-12))


class _Survey:
    """The (held rows, spots, P) `outputs` at `spots` in some `places`, beside the logged rows `x` and `y`."""

    def __init__(self, x: Floats, y: Floats, places: Inputs, spots: Floats, outputs: Floats) -> None:
        self._x, self._y, self._places, self._spots, self._outputs = x, y, places, spots, outputs
        widths = np.ptp(spots, axis=0) + 1e-12
        self._tree = KDTree(spots / widths)
        self._nearest = self._tree.query(x[:, places] / widths)[1]

    def pushes(self) -> Iterator[Push]:
        """Calm ground is tried as a plane, a cubic, and gravity on turning joints. None can bend into a patch."""
        spots, plane = self._spots, _polynomials(self._spots, 1)
        for calm in (plane, _polynomials(spots, 3), np.hstack([plane, _turns(spots)])):
            sizes = _departures(self._outputs.mean(axis=0), calm, self._tree.data)
            usual, pushed, largest = np.median(sizes) + _LEAST_PUSH / 100, np.zeros(len(spots), bool), 0.0
            for piece in _pieces(self._tree, sizes > max(_ABOVE_CALM * usual, _EDGE * _LEAST_PUSH)):
                # Strength falls to 0 at the piece's rim, or the cut would pass for quick change.
                full, above_rim = np.quantile(sizes[piece], 0.9), piece * (sizes - sizes[piece].min())
                if full > _CONTRAST * usual and self._is_confirmed(above_rim / full, full):
                    pushed, largest = pushed | (piece & (sizes > _EDGE * full)), max(largest, full)
            if pushed.any():
                yield Push(largest / usual, pushed[self._nearest], self._places)

    def _is_confirmed(self, strength: Floats, full: float) -> bool:
        """Whether there is a push of size `full`, with this `strength` at each spot."""
        quick = _quick_part(strength, self._spots)
        pushes = quick @ self._outputs / (quick @ quick + 1e-12)
        push, differences = np.linalg.norm(pushes.mean(axis=0)), np.linalg.norm(pushes.std(axis=0, ddof=1))
        is_quick = quick @ quick > _QUICK_SHARE * strength @ strength
        if not (is_quick and push > _LEAST_PUSH and push - differences > _CONFIRMED * full):
            return False
        # A held row may be moved to where no such row was logged, and the network errs there.
        places = self._x[:, self._places]
        design = np.column_stack([strength[self._nearest], self._x, _polynomials(places, 3), _turns(places)])
        return bool(np.linalg.lstsq(design, self._y @ pushes.mean(axis=0) / push)[0][0] > _CONFIRMED * full)


def _departures(outputs: Floats, design: Floats, spots: Floats) -> Floats:
    """How far each of the outputs lies from the regression that best follows most of them, by reweighted least squares.

    A patch draws a regression on all the ground toward itself, so each start leaves out the ground around one spot.
    """
    squares = squared_distances(spots[:_STARTS], spots)
    weights = squares > np.quantile(squares, _LEFT_OUT, axis=1, keepdims=True)
    for _ in range(_SWEEPS):
        weighted = design.T * weights[:, None]
        slopes = np.linalg.solve(weighted @ design + 1e-9 * np.eye(design.shape[1]), weighted @ outputs)
        squares = ((outputs - design @ slopes) ** 2).sum(axis=2)
        usual = np.median(squares, axis=1, keepdims=True) + 1e-12
        weights = (1 + squares / (2 * usual)) ** -2
    return np.sqrt(squares[np.log(squares + usual.min()).sum(axis=1).argmin()])


def _pieces(spots: KDTree, marked: Mask) -> Iterator[Mask]:
    """The connected pieces of the `marked` spots that are large enough."""
    near: Indices = spots.query(spots.data, min(8, spots.n))[1]
    linked = marked[:, None] & marked[near]
    graph = coo_array((np.ones(linked.sum()), (np.nonzero(linked)[0], near[linked])), (spots.n, spots.n))
    numbers = connected_components(graph, directed=False)[1]
    return (numbers == number for number in np.flatnonzero(np.bincount(numbers) >= _LEAST_GROUND * spots.n))
