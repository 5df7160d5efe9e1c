"""Stationary kernels of unit variance, each written as a function of the squared scaled distance s."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from staymode.numerics import Array, Scalar, namespace


class Kernel(NamedTuple):
    """k(s), and dk/ds given s and k(s), which spares it a second exponential.

    The slope is spelled out because differentiating twice through a Matérn kernel's square root gives zero
    curvature at s = 0, where the true one is −2 · slope(0).
    """

    value: Callable[[Array], Array]
    slope: Callable[[Array, Array], Array]


def _matern(order: int, polynomial: Callable[[Array], Array], slope: Callable[[Array], Scalar]) -> Kernel:
    """Both k and dk/ds are a polynomial in r times exp(−r), where r² = order · s."""

    def radius(s: Array) -> Array:
        return namespace(s).sqrt(order * namespace(s).maximum(s, 1e-18))

    return Kernel(
        lambda s: polynomial(radius(s)) * namespace(s).exp(-radius(s)),
        lambda s, k: k * slope(radius(s)) / polynomial(radius(s)),
    )


KERNELS = {
    "se": Kernel(lambda s: namespace(s).exp(-0.5 * s), lambda s, k: -0.5 * k),
    "matern32": _matern(3, lambda r: 1 + r, lambda r: -1.5),
    "matern52": _matern(5, lambda r: 1 + r + r**2 / 3, lambda r: -5 / 6 * (1 + r)),
}


def squared_distances(a: Float[Array, "M I"], b: Float[Array, "N I"]) -> Float[Array, "M N"]:
    """(len(a), len(b)), as one matrix product."""
    xp = namespace(a, b)
    left = xp.concatenate([a, (a * a).sum(axis=1, keepdims=True), np.ones((len(a), 1))], axis=1)
    right = xp.concatenate([-2 * b, np.ones((len(b), 1)), (b * b).sum(axis=1, keepdims=True)], axis=1)
    return left @ right.T


def correlation(
    kernel: str, lengthscales: Float[Array, " I"], a: Float[Array, "M I"], b: Float[Array, "N I"]
) -> Float[Array, "M N"]:
    """k(a, b) with one lengthscale for each input (ARD): (len(a), len(b))."""
    return KERNELS[kernel].value(squared_distances(a / lengthscales, b / lengthscales))


def correlation_and_slope(
    kernel: str, lengthscales: Float[Array, " I"], a: Float[Array, "M I"], b: Float[Array, "N I"]
) -> tuple[Float[Array, "M N"], Float[Array, "M N"]]:
    """`correlation`, and its slope in the squared scaled distance."""
    squares = squared_distances(a / lengthscales, b / lengthscales)
    value = KERNELS[kernel].value(squares)
    return value, KERNELS[kernel].slope(squares, value)
