"""Choosing inducing inputs among the rows."""

import numpy as np

from staymode.data import Floats
from staymode.gp.kernels import KERNELS
from staymode.gp.sparse import JITTER, Basis
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array, to_numpy


def choose_inducing(
    kernel: str, lengthscales: Floats, candidates: Floats, slots: int, tolerance: float, kept: int = 0
) -> tuple[Floats, Floats]:
    """Fill `slots` with the candidates that the earlier ones explain least, and say which slots are active.

    This is a pivoted Cholesky factorisation. The first `kept` candidates are taken in order. Slots stay spare
    once no candidate has more than `tolerance` of its prior variance unexplained.
    """
    scaled, correlation = (candidates / lengthscales).T.copy(), KERNELS[kernel].value
    factor, missed, picks = np.empty((slots, len(candidates))), np.ones(len(candidates)), []
    for slot in range(slots):
        pick = slot if slot < kept else int(missed.argmax())
        if slot >= kept and missed[pick] <= tolerance:
            break
        column = correlation(((scaled - scaled[:, pick, None]) ** 2).sum(axis=0)) - factor[:slot, pick] @ factor[:slot]
        factor[slot] = column / np.sqrt(abs(missed[pick]) + JITTER)
        missed -= factor[slot] ** 2
        picks.append(pick)
    return candidates[picks + picks[-1:] * (slots - len(picks))], (np.arange(slots) < len(picks)).astype(float)


def choose_basis(kernel: str, lengthscales: Floats, candidates: Floats, slots: int, tolerance: float) -> Basis:
    return basis_at(kernel, lengthscales, *choose_inducing(kernel, lengthscales, candidates, slots, tolerance))


def basis_at(kernel: str, lengthscales: Floats, inducing: Floats, active: Floats) -> Basis:
    """`Basis.at`, from outside compiled code."""
    return to_numpy(_basis_at(lengthscales, inducing, active, kernel=kernel))


@compiled
def _basis_at(lengthscales: Array, inducing: Array, active: Array, *, kernel: str) -> Basis:
    return Basis.at(kernel, lengthscales, inducing, active)
