"""Choosing inducing inputs among the rows."""

import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.gp.kernels import KERNELS
from staymode.gp.sparse import JITTER, Basis


def choose_inducing(
    kernel: str,
    lengthscales: Float[np.ndarray, " I"],
    candidates: Float[np.ndarray, "N I"],
    size: int,
    tolerance: float,
    kept: int = 0,
) -> tuple[Float[np.ndarray, "M I"], Float[np.ndarray, " M"]]:
    """Up to `size` inducing points, each the candidate that the earlier ones explain least, and which are active.

    This is a pivoted Cholesky factorisation. The first `kept` candidates are taken in order. The rest stay spare
    once no candidate has more than `tolerance` of its prior variance unexplained.
    """
    scaled, correlation = (candidates / lengthscales).T.copy(), KERNELS[kernel].value
    factor, missed, picks = np.empty((size, len(candidates))), np.ones(len(candidates)), []
    for index in range(size):
        pick = index if index < kept else int(missed.argmax())
        if index >= kept and missed[pick] <= tolerance:
            break
        column = (
            correlation(((scaled - scaled[:, pick, None]) ** 2).sum(axis=0)) - factor[:index, pick] @ factor[:index]
        )
        factor[index] = column / np.sqrt(abs(missed[pick]) + JITTER)
        missed -= factor[index] ** 2
        picks.append(pick)
    return candidates[picks + picks[-1:] * (size - len(picks))], (np.arange(size) < len(picks)).astype(float)


def choose_basis(kernel: str, lengthscales: Floats, candidates: Floats, size: int, tolerance: float) -> Basis:
    return Basis.at(kernel, lengthscales, *choose_inducing(kernel, lengthscales, candidates, size, tolerance))
