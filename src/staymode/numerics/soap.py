"""SOAP (Vyas et al., 2024): Adam in the eigenvectors of each weight matrix's gradient covariances.

On small regression networks it reaches a lower error than Adam does in the same time. The eigenvectors change slowly,
so they are found outside compiled code, between rounds of steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from staymode.numerics.runtime import Array, jnp

# What each step keeps of the gradient's mean and mean square, and each round of its covariances.
_MOMENTUM, _SQUARES, _COVARIANCES = 0.9, 0.98, 0.5
_WEIGHT_DECAY = 0.01


class Layer(NamedTuple):
    """A weight matrix, with its gradient's moments along the `axes` of its rows' and columns' `covariances`."""

    weights: Array
    mean: Array
    square: Array
    axes: tuple[Array, Array]
    covariances: tuple[Array, Array]

    @classmethod
    def of(cls, weights: Array) -> "Layer":
        left, right = (np.eye(size, dtype=weights.dtype) for size in weights.shape)
        return cls(weights, 0 * weights, 0 * weights, (left, right), (0 * left, 0 * right))

    def realigned(self) -> "Layer":
        """With its axes, and the moments along them, turned to the present covariances' eigenvectors."""
        left, right = (np.linalg.eigh(np.asarray(covariance))[1] for covariance in self.covariances)
        before, after = left.T @ np.asarray(self.axes[0]), np.asarray(self.axes[1]).T @ right
        mean, square = before @ np.asarray(self.mean) @ after, before**2 @ np.asarray(self.square) @ after**2
        return self._replace(mean=mean, square=square, axes=(left, right))


def descend(
    loss: Callable[[list[Array], Any], Array], layers: list[Layer], batches: Any, rates: Array, steps: Array
) -> tuple[list[Layer], list[Array]]:
    """One round: a step on each batch, numbered by `steps` from 1. Also the weights' mean over the round."""

    def step(state: Any, now: Any) -> tuple[Any, list[Array]]:
        (layers, total), (batch, rate, number) = state, now
        gradients = jax.grad(loss)([layer.weights for layer in layers], batch)
        # Only the gradient's direction is used, so that one wild batch can't throw the weights.
        length = jnp.sqrt(sum((gradient**2).sum() for gradient in gradients)) + 1e-20
        gradients = [jnp.nan_to_num(gradient / length) for gradient in gradients]
        layers = [_stepped(layer, gradient, rate, number) for layer, gradient in zip(layers, gradients)]
        return (layers, [own + layer.weights for own, layer in zip(total, layers)]), gradients

    (layers, total), gradients = jax.lax.scan(
        step, (layers, [0 * own.weights for own in layers]), (batches, rates, steps)
    )
    return [_with_covariances(*pair) for pair in zip(layers, gradients)], [own / len(rates) for own in total]


def _stepped(layer: Layer, gradient: Array, rate: Array, number: Array) -> Layer:
    left, right = layer.axes
    turned = left.T @ gradient @ right
    mean = _MOMENTUM * layer.mean + (1 - _MOMENTUM) * turned
    square = _SQUARES * layer.square + (1 - _SQUARES) * turned**2
    direction = mean / (1 - _MOMENTUM**number) / (jnp.sqrt(square / (1 - _SQUARES**number)) + 1e-12)
    weights = layer.weights - rate * (left @ direction @ right.T + _WEIGHT_DECAY * layer.weights)
    return layer._replace(weights=weights, mean=mean, square=square)


def _with_covariances(layer: Layer, gradients: Array) -> Layer:
    # Every other gradient gives the axes as well, for half the work.
    some, (rows, columns) = gradients[::2], layer.covariances
    rows = _COVARIANCES * rows + jnp.einsum("tij,tkj->ik", some, some)
    return layer._replace(covariances=(rows, _COVARIANCES * columns + jnp.einsum("tij,tik->jk", some, some)))
