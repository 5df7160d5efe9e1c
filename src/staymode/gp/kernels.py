"""Stationary kernels of unit variance, each written as a function of the squared scaled distance s."""

from collections.abc import Callable
from typing import NamedTuple

from staymode.numerics.runtime import Array, namespace


class Kernel(NamedTuple):
    """k(s) and dk/ds.

    The slope is spelled out because differentiating twice through a Matérn kernel's square root gives zero
    curvature at s = 0, where the true one is −2 · slope(0).
    """

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]


def _matern(order: int, value: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Kernel:
    def decaying(polynomial: Callable[[Array], Array]) -> Callable[[Array], Array]:
        def of_squared_distance(s: Array) -> Array:
            xp = namespace(s)
            r = xp.sqrt(order * xp.maximum(s, 1e-18))
            return polynomial(r) * xp.exp(-r)

        return of_squared_distance

    return Kernel(decaying(value), decaying(slope))


KERNELS = {
    "se": Kernel(lambda s: namespace(s).exp(-0.5 * s), lambda s: -0.5 * namespace(s).exp(-0.5 * s)),
    "matern32": _matern(3, lambda r: 1 + r, lambda r: -1.5),
    "matern52": _matern(5, lambda r: 1 + r + r**2 / 3, lambda r: -5 / 6 * (1 + r)),
}


def squared_distances(a: Array, b: Array) -> Array:
    """(len(a), len(b)), as one matrix product."""
    return (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T


def correlation(kernel: str, lengthscales: Array, a: Array, b: Array) -> Array:
    """k(a, b) with one lengthscale for each input (ARD): (len(a), len(b))."""
    return KERNELS[kernel].value(squared_distances(a / lengthscales, b / lengthscales))
