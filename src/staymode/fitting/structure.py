"""Telling a poor fit from noise: noise is new at every row, but rows with like inputs share an expert's faults."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats, Indices, Mask
from staymode.gp import squared_distances
from staymode.mixture import NO_OWNER, StateMap

# The most places in which ground can be mapped. More are a machine's joints.
MOST_PLACES = 3
_NEIGHBOURS, _SHORTLIST = 6, 16
_MOST_ROWS, _MOST_ASKED = 4096, 1536
# Past this many inputs a tree finds near rows no sooner than comparing them all, and they may not be near enough.
_TREE_INPUTS = 6
# Waves tried, those kept for each output, and their typical radians in one deviation of an input.
_WAVES, _BEST_WAVES, _FREQUENCY = 2000, 8, 1.5
# As a share of an output's spread. Errors this small are not worth mending.
_SLIGHT = 1e-3
# The standard errors by which a correlation must exceed zero.
_SURE = 3.5


@dataclass(frozen=True)
class Structure:
    """Held-out `errors` (N, P) at the inputs `x`, whose columns `places` say where the system is.

    Rows with one number in `stretches` were logged together, so they may share a gust and are never compared.
    """

    x: Floats
    errors: Floats
    stretches: Indices
    places: Mask

    @classmethod
    def of(
        cls, features: Floats, errors: Floats, stretches: Indices, state_map: StateMap, places: Sequence[int]
    ) -> "Structure":
        """In the features of the present, given which inputs are places."""
        now = state_map.owners != NO_OWNER
        return cls(
            features[:, now], errors, stretches, np.isin(state_map.owners[now], np.setdiff1d(places, state_map.angles))
        )

    @cached_property
    def anywhere(self) -> Floats:
        """For each output, the correlation between a row's error and its neighbours', or 0 if chance explains it."""
        return self._correlations(self.x)

    @cached_property
    def beyond_place(self) -> Floats:
        """`anywhere`, or 0 where place alone explains as much, since quick change with place is a mode."""
        if not self.anywhere.any() or not 0 < self.places.sum() <= MOST_PLACES:
            return self.anywhere
        return self.anywhere * (self.anywhere > self._correlations(self.x[:, self.places]))

    def _correlations(self, x: Floats) -> Floats:
        if len(x) <= 2 * _SHORTLIST:
            return np.zeros(self.errors.shape[1])
        rows = slice(None, None, 1 + (len(x) - 1) // _MOST_ROWS)
        x, errors, stretches = x[rows], self.errors[rows], self.stretches[rows]
        # Four in five normal errors are under 1.28 deviations. Clipping keeps a few wild rows from deciding.
        sizes = np.quantile(np.abs(errors), 0.8, axis=0) / 1.28 + 1e-12
        x, errors = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9), (errors / sizes).clip(-3, 3)
        asked = slice(None, None, 1 + len(x) // _MOST_ASKED)
        near, counted = _neighbours(x, stretches, asked)
        found = _sure_correlations(errors[asked], (errors[near] * counted[:, :, None]).sum(axis=1))
        if x.shape[1] > _TREE_INPUTS:
            found = np.maximum(found, _by_waves(x[asked], errors[asked], stretches[asked]))
        return found * (sizes > _SLIGHT)


def _sure_correlations(errors: Floats, guesses: Floats) -> Floats:
    products = errors * guesses
    sure = products.sum(axis=0) > _SURE * np.linalg.norm(products, axis=0)
    return sure * products.sum(axis=0) / (np.linalg.norm(errors, axis=0) * np.linalg.norm(guesses, axis=0) + 1e-12)


def _by_waves(x: Floats, errors: Floats, stretches: Indices) -> Floats:
    """Among many inputs no row is near, but a fault often lies in two of them, and so shows in waves across pairs.

    The waves that best match each output's errors are chosen on half of the stretches, and judged on the others.
    """
    rng, x = np.random.default_rng(0), x.astype(np.float32)
    (first, second), slopes = rng.integers(x.shape[1], size=(2, _WAVES)), rng.normal(0, _FREQUENCY, (2, _WAVES))
    phases = x[:, first] * slopes[0].astype(np.float32) + x[:, second] * slopes[1].astype(np.float32)
    waves, taught = np.hstack([np.cos(phases), np.sin(phases)]), np.unique(stretches, return_inverse=True)[1] % 2 == 0
    waves -= waves.mean(axis=0)
    matches = errors[taught].T.astype(np.float32) @ waves[taught]
    weakest = np.sort(np.abs(matches), axis=1)[:, -_BEST_WAVES, None]
    return _sure_correlations(errors[~taught], waves[~taught] @ (matches * (np.abs(matches) >= weakest)).T)


def _neighbours(x: Floats, stretches: Indices, asked: slice) -> tuple[Indices, Mask]:
    """The rows nearest to each one `asked`, and which of them count."""
    if x.shape[1] <= _TREE_INPUTS:
        near = KDTree(x).query(x[asked], _SHORTLIST, eps=0.5)[1]
        others = stretches[near] != stretches[asked, None]
        return near, others & (others.cumsum(axis=1) <= _NEIGHBOURS)
    distances = squared_distances(x[asked].astype(np.float32), x.astype(np.float32))
    distances[stretches[asked, None] == stretches] = np.inf
    near = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    return near, stretches[near] != stretches[asked, None]
