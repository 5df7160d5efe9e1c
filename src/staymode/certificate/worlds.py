"""From flights in many worlds to a promise about the one true world.

A world is one draw of all that the data leave unknown, and its risk is the share of its flights that leave. Each
world gets only a few flights, so their risks are estimated together: the probit of a world's risk is taken to be
normal, with an unknown mean risk (uniform a priori) and an unknown correlation between flights of one world.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr, ndtri, softmax

from staymode.data import Floats

# The share of worlds, our own sampling error included, in which a promise may be broken.
EXCEPTIONS = 0.01

_MEAN_RISKS = ndtr(np.linspace(-5.2, 3, 83))
_CORRELATIONS = (np.arange(8) + 0.5) / 8
_CORRELATIONS = np.sin(np.pi / 2 * _CORRELATIONS) ** 2
_WORLD_EFFECTS = np.linspace(-4.5, 4.5, 61)


@cache
def _grid() -> tuple[Floats, Floats, Floats, NDArray[np.intp]]:
    """By mean risk, correlation and world's effect: log risk and log safety; the log prior; and the risks' order."""
    probits = (ndtri(_MEAN_RISKS)[:, None, None] + np.sqrt(_CORRELATIONS)[:, None] * _WORLD_EFFECTS) / np.sqrt(
        1 - _CORRELATIONS
    )[:, None]
    return (
        log_ndtr(probits),
        log_ndtr(-probits),
        np.log(np.gradient(_MEAN_RISKS))[:, None],
        np.argsort(probits, axis=None),
    )


def worst_risk(failures: NDArray[np.int64], flights: int) -> float:
    """The risk that all but `EXCEPTIONS` of worlds stay under, given each world's `failures` in so many flights."""
    log_risk, log_safety, log_posterior, order = _grid()
    effect_weights = softmax(-(_WORLD_EFFECTS**2) / 2)
    # The drawn worlds speak for themselves, so a few that always fail count even if no normal curve would have them.
    beliefs = np.broadcast_to(effect_weights, log_risk.shape)
    for failed, worlds in zip(*np.unique(failures, return_counts=True)):
        log_likelihood = failed * log_risk + (flights - failed) * log_safety
        peak = log_likelihood.max(axis=2, keepdims=True)
        joint = np.exp(log_likelihood - peak) * effect_weights
        evidence = joint.sum(axis=2, keepdims=True)
        log_posterior = log_posterior + worlds * (np.log(evidence) + peak)[..., 0]
        beliefs = beliefs + worlds * joint / evidence
    mass = np.cumsum((softmax(log_posterior)[..., None] * beliefs).ravel()[order])
    return float(np.exp(log_risk.ravel()[order[np.searchsorted(mass, (1 - EXCEPTIONS) * mass[-1])]]))


def error_of_mean(ends: Floats) -> Floats:
    """From (flights, worlds, D) ends: how far a world's mean end lies from the overall mean, as a deviation."""
    flights, worlds = ends.shape[:2]
    if flights < 2:
        return np.zeros(ends.shape[2])
    within = ends.var(axis=0, ddof=1).mean(axis=0) / flights
    # What sampling alone could explain is left out, or a noisy system would pass for an unknown one.
    return np.sqrt(np.maximum(ends.mean(axis=0).var(axis=0) - within * (1 + 3 / np.sqrt(worlds)), 0))
