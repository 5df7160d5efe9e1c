"""The predictive mixture (3.4.3), in the user's units."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import ndtr

from staymode.data import Floats
from staymode.errors import InputError


@dataclass(frozen=True)
class Prediction:
    """A mixture of K Gaussians over P outputs at each of N inputs.

    mode_probabilities: (N, K).
    expert_means, expert_variances: each expert's posterior over its noise-free function, (N, K, P).
    noise_variances, noise_correlations: each expert's process noise, (K, P) and (K, P, P).
    gating_mean, gating_variance: (N, 1) for one or two modes, else (N, K).

    >>> prediction = model.predict([[-2, 0]], [[0, 0]])
    >>> prediction.mean.round(1), prediction.quantile([0.05, 0.95]).shape
    (array([[-1.8, -0.4]]), (2, 1, 2))
    """

    mode_probabilities: Float[np.ndarray, "N K"]
    expert_means: Float[np.ndarray, "N K P"]
    expert_variances: Float[np.ndarray, "N K P"]
    noise_variances: Float[np.ndarray, "K P"]
    noise_correlations: Float[np.ndarray, "K P P"]
    gating_mean: Float[np.ndarray, "N H"]
    gating_variance: Float[np.ndarray, "N H"]

    def _average(self, values: Floats) -> Floats:
        return (self.mode_probabilities[:, :, None] * values).sum(axis=1)

    @property
    def _deviations(self) -> Floats:
        return np.sqrt(self.expert_variances + self.noise_variances)

    @property
    def mean(self) -> Float[np.ndarray, "N P"]:
        first = self.expert_means[:, 0]
        return first + self._average(self.expert_means - first[:, None])

    @property
    def epistemic_variance(self) -> Float[np.ndarray, "N P"]:
        """From not knowing each mode's dynamics. More data shrink it."""
        return self._average(self.expert_variances)

    @property
    def process_variance(self) -> Float[np.ndarray, "N P"]:
        """From each mode's own noise. No data shrink it."""
        return self._average(self.noise_variances)

    @property
    def switching_variance(self) -> Float[np.ndarray, "N P"]:
        """From not knowing which mode holds."""
        return self._average((self.expert_means - self.mean[:, None]) ** 2)

    @property
    def variance(self) -> Float[np.ndarray, "N P"]:
        return self.epistemic_variance + self.process_variance + self.switching_variance

    def cdf(self, values: ArrayLike) -> Float[np.ndarray, "N P"]:
        """Each output's marginal probability of lying under its value in (N, P) `values`."""
        points = np.broadcast_to(np.asarray(values, dtype=float), self.expert_means[:, 0].shape)
        return self._average(ndtr((points[:, None] - self.expert_means) / self._deviations))

    def quantile(self, level: ArrayLike) -> Floats:
        """Each output's marginal quantile: (N, P), or (L, N, P) for L levels."""
        levels = np.asarray(level, dtype=float)
        if not ((levels > 0) & (levels < 1)).all():
            raise InputError(f"A quantile's level must lie strictly between 0 and 1, but it is {level!r}.")
        if levels.ndim:
            return np.stack([self.quantile(each) for each in levels])
        reach = 10 * self._deviations
        low, high = (self.expert_means - reach).min(axis=1), (self.expert_means + reach).max(axis=1)
        for _ in range(50):
            middle = (low + high) / 2
            under = self.cdf(middle) < levels
            low, high = np.where(under, middle, low), np.where(under, high, middle)
        return (low + high) / 2

    def sample(self, count: int = 1, seed: int | np.random.Generator = 0) -> Floats:
        """(count, N, P) draws, independent from row to row."""
        rng = np.random.default_rng(seed)
        rows, modes, outputs = self.expert_means.shape
        uniforms = rng.random((count, rows, 1))
        mode = np.minimum((uniforms > self.mode_probabilities.cumsum(axis=1)).sum(axis=2), modes - 1)
        normals = rng.standard_normal((count, rows, outputs))
        for k, correlation in enumerate(self.noise_correlations):
            normals[mode == k] = normals[mode == k] @ np.linalg.cholesky(correlation).T
        chosen = np.arange(rows), mode
        return self.expert_means[chosen] + self._deviations[chosen] * normals
