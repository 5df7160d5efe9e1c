"""In which of many places the ground is disturbed. Nearest rows can map a patch in two or three, and no more."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from staymode.data import Floats, Mask
from staymode.fitting.ground import slow_functions
from staymode.fitting.neighbours import Inputs
from staymode.fitting.structure import Structure
from staymode.mixture import Stretches


def disturbed_places(x: Floats, places: Sequence[int], commanded: Mask, y: Floats, stretches: Stretches) -> Inputs:
    """The two or three columns `places` of `x` in which nearby rows agree most in their surprises, if any do.

    A push shows in the errors of a regression on the `commanded` columns, which hold no motion, and gusts in the size
    of those that all the columns leave.
    """
    design, everywhere = np.column_stack([np.ones(len(x)), x]), np.ones(len(x))
    pushes, errors = stretches.nested_errors(design, y, everywhere, [np.flatnonzero([True, *commanded]), slice(None)])
    roughness = np.log1p(((errors / (errors.std(axis=0) + 1e-12)) ** 2).sum(axis=1))
    surprises = np.column_stack([pushes, roughness])

    def agreement(chosen: Inputs) -> float:
        quick = stretches.errors(slow_functions(x[:, chosen]), surprises, everywhere)
        return float(Structure(x[:, chosen], quick, stretches.numbers, np.zeros(len(chosen), bool)).anywhere.max())

    pair = max(combinations(places, 2), key=agreement)
    best = max([pair, *((*pair, third) for third in places if third not in pair)], key=agreement)
    return tuple(sorted(best)) if agreement(best) else ()
