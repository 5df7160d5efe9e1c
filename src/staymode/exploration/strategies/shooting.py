"""Improving a sequence of controls by trying many others near it."""

from collections.abc import Callable
from functools import cache

import numpy as np

from staymode.data import Floats

# The control sequences of one round, which is what fits between two steps.
SAMPLES = 128
# A sequence is perturbed at so many times, and smoothly between, since a lagging system feels nothing faster.
_KNOTS = 8
# The best sequences, around which the next round draws.
_ELITE = 6
# As multiples of the controls' scale, the smallest and the largest change that is tried.
_FINEST, _COARSEST = 0.02, 1.5


def improved(
    cost: Callable[[Floats], Floats],
    guesses: Floats,
    allowed: Callable[[Floats], Floats],
    scale: Floats,
    rounds: int,
    rng: np.random.Generator,
) -> Floats:
    """The cheapest (T, U) controls found from (T, G, U) `guesses`. `cost` and `allowed` take (T, S, U) controls.

    Each round keeps the best few and varies them smoothly, at scales from fine to coarse, so none is ever lost.
    """
    steps, _, width = guesses.shape
    blend, elite = _blend(steps), guesses
    for _ in range(rounds):
        count = SAMPLES - elite.shape[1]
        sizes = np.exp(rng.uniform(np.log(_FINEST), np.log(_COARSEST), (count, 1))) * scale
        # Most changes leave the later knots alone, since those hold the way to stop.
        varied = np.arange(blend.shape[1])[:, None] <= rng.geometric(1 / 3, count) - 1
        knots = varied[..., None] * rng.standard_normal((*varied.shape, width))
        # A third are undone at the next knot, which moves the start of a path and leaves its end where it was.
        spans = blend.sum(axis=0)[:, None, None]
        knots[1:, ::3] -= (knots * spans)[:-1, ::3] / spans[1:]
        changes = np.tensordot(blend, knots, 1) * sizes
        # Half of the tries vary the best one.
        parents = np.where(np.arange(count) % 2, 0, rng.integers(elite.shape[1], size=count))
        tried = allowed(np.concatenate([elite, elite[:, parents] + changes], axis=1))
        elite = tried[:, np.argsort(cost(tried), kind="stable")[:_ELITE]]
    return elite[:, 0]


@cache
def _blend(steps: int) -> Floats:
    """(T, knots) weights that make controls linear between knots. The knots are closest at first, where it matters."""
    knots = np.unique(np.round((steps - 1) * np.linspace(0, 1, _KNOTS) ** 1.5))
    return np.column_stack([np.interp(np.arange(steps), knots, own) for own in np.eye(len(knots))])
