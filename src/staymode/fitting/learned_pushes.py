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
# A push is measured against calm ground, and again by its quick part alone. Less its differences between held rows, the
# second must confirm this share of the first.
_CONFIRMED = 0.3


class Push(NamedTuple):
    """The `rows` that feel it, the places in which its ground lies, and its size over calm ground's unevenness."""

    contrast: float
    rows: Mask
    places: Inputs


def learned_push(mean: Callable[[Floats], Floats], x: Floats, places: Sequence[int]) -> Push | None:
    """The ground, in up to three of the `places`, where the scaled outputs `mean(x)` hold a steady push."""
    held = np.random.default_rng(1).permutation(x)
    quickest = sorted(sorted(places, key=lambda place: -_quickness(mean, x, held[:_LINES], place))[:MOST_PLACES])
    spaces = dict.fromkeys([*combinations(quickest, 2), tuple(quickest)])
    found = [push for space in spaces if space for push in _pushes_in(mean, x, held[:_HELD], space)]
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


def _pushes_in(mean: Callable[[Floats], Floats], x: Floats, held: Floats, places: Inputs) -> Iterator[Push]:
    """Calm ground is tried as a plane, a cubic, and gravity on turning joints. None of these can bend into a patch."""
    spots = np.random.default_rng(0).permutation(x)[:_SPOTS, places]
    outputs, widths = _moved(mean, held, places, spots), np.ptp(spots, axis=0) + 1e-12
    tree = KDTree(spots / widths)
    plane = _polynomials(spots, 1)
    for calm in (plane, _polynomials(spots, 3), np.hstack([plane, _turns(spots)])):
        sizes = _departures(outputs.mean(axis=0), calm, tree.data)
        usual, pushed, largest = np.median(sizes) + _LEAST_PUSH / 100, np.zeros(len(spots), bool), 0.0
        for piece in _pieces(tree, sizes > max(_ABOVE_CALM * usual, _EDGE * _LEAST_PUSH)):
            # Strength falls to 0 at the piece's rim, or the cut would pass for quick change.
            full, above_rim = np.quantile(sizes[piece], 0.9), piece * (sizes - sizes[piece].min())
            if full > _CONTRAST * usual and _is_a_push(above_rim / full, full, outputs, spots):
                pushed, largest = pushed | (piece & (sizes > _EDGE * full)), max(largest, full)
        if pushed.any():
            yield Push(largest / usual, pushed[tree.query(x[:, places] / widths)[1]], places)


def _is_a_push(strength: Floats, full: float, outputs: Floats, spots: Floats) -> bool:
    """Whether the quick change of every held row's `outputs` shows a push of this size, and this `strength` by spot."""
    quick = _quick_part(strength, spots)
    pushes = quick @ outputs / (quick @ quick + 1e-12)
    push, differences = np.linalg.norm(pushes.mean(axis=0)), np.linalg.norm(pushes.std(axis=0, ddof=1))
    is_quick = quick @ quick > _QUICK_SHARE * strength @ strength
    return bool(is_quick and push > _LEAST_PUSH and push - differences > _CONFIRMED * full)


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
