"""Experts that are a sum of fixed functions with Gaussian weights."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from staymode.data import Floats, Indices
from staymode.errors import InputError
from staymode.gp import LinearPosterior, most_likely_variances
from staymode.mixture.expert import NOISE_FLOOR, Expert
from staymode.mixture.student import Stretches
from staymode.numerics import Array

# Rows at a time, so that memory doesn't grow with the log.
_BLOCK = 4096


class BasisExpert(Expert):
    """f(x) = W φ(x), where a subclass gives the functions φ, and the weights W have a Gaussian posterior.

    The prior's variance and the noise are those that maximise the evidence. Draws, updates and leave-one-out errors
    all have closed forms.

    >>> import jax.numpy as jnp
    >>> class Cubic(sm.BasisExpert):
    ...     def features(self, x):
    ...         return jnp.hstack([jnp.ones((len(x), 1)), x, x**2, x**3])
    >>> sm.fit(data, experts=Cubic).summary().modes[0].expert
    'Cubic'
    """

    weights: LinearPosterior

    @abstractmethod
    def features(self, x: Float[Array, "N I"]) -> Float[Array, "N F"]:
        """φ at (N, I) inputs: (N, F)."""

    def parts(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N F"], Float[Array, "N P"], Float[Array, "N P"]]:
        """φ(x), then f's prior mean and the variance that no weights explain, each (N, P). Here both are zero."""
        features = self.features(x)
        nothing = np.zeros((len(features), len(self.noise)))
        return features, nothing, nothing

    @classmethod
    def fit(cls, x: Floats, y: Floats, weights: Floats, stretches: Stretches, rng: np.random.Generator) -> Self:
        outputs, unfitted = y.shape[1], LinearPosterior.of(np.eye(1), np.zeros((1, 1)), np.ones(1), np.ones(1))
        floor, count = np.full(outputs, NOISE_FLOOR), np.array(weights.sum())
        blank = cls(unfitted, noise=np.ones(outputs), correlation=np.eye(outputs), count=count, noise_floor=floor)
        probe = np.asarray(blank.features(x[:3]))
        if probe.ndim != 2 or len(probe) != len(x[:3]) or not probe.size:
            raise InputError(
                f"{cls.__name__}.features must give a row for each of its {len(x[:3])} inputs, not {probe.shape}."
            )
        gram, cross = blank._sums(x, y, weights)
        if not np.isfinite(gram).all():
            raise InputError(f"{cls.__name__}.features gave a NaN or an infinite value.")
        prior_variance, noise = most_likely_variances(gram, cross, weights @ y**2, float(count), floor)
        return replace(blank, weights=LinearPosterior.of(gram, cross, prior_variance, noise), noise=noise)

    def predict(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
        features, prior_mean, unexplained = self.parts(x)
        mean, variance = self.weights.predict(features)
        return prior_mean + mean, variance + unexplained

    @property
    def draw_shape(self) -> tuple[int, ...]:
        return len(self.noise), len(self.weights.axes) + 1

    def draw(self, normals: Array) -> Any:
        return self.weights.draw(normals[..., 1:]), normals[..., 0]

    def evaluate(self, draws: Any, x: Float[Array, "S I"]) -> Float[Array, "S P"]:
        (weights, lasting), (features, prior_mean, unexplained) = draws, self.parts(x)
        # What no weights explain is held for the whole flight: a bias, the worst that it can be.
        return prior_mean + (weights * features[:, None]).sum(axis=-1) + lasting * unexplained**0.5

    def update(self, x: Floats, y: Floats, weights: Floats, *, grow: bool = False) -> Self:
        (gram, cross), old, count = self._sums(x, y, weights), self.weights, self.count + weights.sum()
        updated = self._given(old.gram + gram, old.cross + cross)
        if not self.noise_frozen:
            errors, variances = updated._left_out(x, y, weights, None)
            ratio = (self.count + 1 + weights @ (errors**2 / (variances + self.noise))) / (count + 1)
            updated = replace(updated, noise=np.maximum(self.noise * ratio, self.noise_floor))
        return replace(updated._given(old.gram + gram, old.cross + cross), count=np.array(count))

    def reset(self) -> Self:
        return replace(self._given(0 * self.weights.gram, 0 * self.weights.cross), count=np.zeros(()))

    def held_out(self, x: Floats, y: Floats, weights: Floats, stretches: Stretches | None) -> tuple[Floats, Floats]:
        return self._given(*self._sums(x, y, weights))._left_out(x, y, weights, stretches)

    def _given(self, gram: Floats, cross: Floats) -> Self:
        return replace(self, weights=LinearPosterior.of(gram, cross, self.weights.prior_variance, self.noise))

    def _rows(self, x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The features, the targets, the unexplained variance, and the weights lowered where that is large."""
        features, prior_mean, unexplained = map(np.asarray, self.parts(x))
        return features, y - prior_mean, unexplained, weights / (1 + unexplained / self.noise).mean(axis=1)

    def _sums(self, x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        gram: Any = 0.0
        cross: Any = 0.0
        for rows in _blocks(np.flatnonzero(weights)):
            features, targets, _, own = self._rows(x[rows], y[rows], weights[rows])
            rooted = features * np.sqrt(own)[:, None]
            gram, cross = gram + rooted.T @ rooted, cross + (targets.T * own) @ features
        return gram, cross

    def _left_out(self, x: Floats, y: Floats, weights: Floats, stretches: Stretches | None) -> tuple[Floats, Floats]:
        """`held_out`, for rows that the posterior already holds."""
        (errors, variances), whole = np.empty((2, *y.shape)), self.weights
        for fold in stretches.folds if stretches else [np.arange(len(x))]:
            posterior = whole
            if stretches:
                gram, cross = self._sums(x[fold], y[fold], weights[fold])
                posterior = self._given(whole.gram - gram, whole.cross - cross).weights
            for rows in _blocks(fold):
                features, targets, unexplained, own = self._rows(x[rows], y[rows], weights[rows])
                mean, variance = posterior.predict(features)
                # Taking one row back out of a Gaussian posterior is a rank-one change.
                kept = 1.0 if stretches else np.maximum(1 - own[:, None] * variance / self.noise, 1e-6)
                errors[rows], variances[rows] = (targets - mean) / kept, variance / kept + unexplained
        return errors, variances


def _blocks(rows: Indices) -> list[Indices]:
    return np.array_split(rows, 1 + len(rows) // _BLOCK)
