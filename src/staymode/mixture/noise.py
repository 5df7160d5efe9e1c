"""A system's noise as one distribution: the same that was measured on the log is drawn in every simulated flight.

    ε = σ · (scale · (C z + jolt) + bias),      z_t = ρ z_(t−1) + √(1 − ρ²) · N(0, I)

σ and C are an expert's. `scale` and `bias` are unknowns of a world, and jolts are the log's own heavy tails.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.mixture.expert import Expert
from staymode.mixture.mixture import Mixture
from staymode.mixture.residuals import Residuals

# The deviation of the logarithm of a drawn jolt's size, around a logged one's.
_JOLT_SPREAD = 0.3
# Past these a model fails its checks: the correlation between successive errors, and the share in 90% intervals.
_MOST_PERSISTENCE, _LEAST_INSIDE = 0.5, 0.75
# As a share of an increment's variance. A GP's own approximation errors carry over too, but are smaller than this.
_NEGLIGIBLE_NOISE = 1e-4


@dataclass(frozen=True)
class Noise:
    """That of some modes' `experts`, with the `residuals` of those that were measured, and each state's ρ."""

    experts: tuple[Expert, ...]
    residuals: tuple[Residuals, ...]
    persistence: Floats

    @classmethod
    def of(cls, mixture: Mixture, modes: Sequence[int], persistence: Floats) -> "Noise":
        largest_first = sorted(modes, key=lambda mode: -float(mixture.experts[mode].count))
        residuals = tuple(mixture.residuals[mode] for mode in largest_first if mode < len(mixture.residuals))
        return cls(tuple(mixture.experts[mode] for mode in modes), residuals, persistence)

    def draw_scales(self, worlds: int, inputs: int, rng: np.random.Generator) -> Floats:
        """(worlds, states, experts). A variance is an estimate, with about a degree of freedom for each row."""
        freedom = np.array([1e9 if own.noise_frozen else max(float(own.count) - inputs, 2) for own in self.experts])
        return np.sqrt(freedom / rng.chisquare(freedom, (worlds, len(self.persistence), len(freedom))))

    def draw_biases(self, worlds: int, steps: int, rng: np.random.Generator) -> Floats:
        """(worlds, states): the error that lasts through flights of so many steps."""
        variance = self.residuals[0].lasting_variance(steps, self.persistence) if self.residuals else 0.0
        return rng.standard_normal((worlds, len(self.persistence))) * np.sqrt(variance)

    def draw(
        self, steps: int, scales: Float[np.ndarray, "S D K"], biases: Float[np.ndarray, "S D"], rng: np.random.Generator
    ) -> Float[np.ndarray, "K T S D"]:
        """(experts, steps, worlds, states): ε for one flight in each world, in an expert's units."""
        normals, kept = rng.standard_normal((steps, *biases.shape)), self.persistence
        for step in range(1, steps if kept.any() else 0):
            normals[step] = kept * normals[step - 1] + np.sqrt(1 - kept**2) * normals[step]
        jolts, deviations = self._jolts(normals.shape, rng), np.sqrt([own.noise for own in self.experts])
        mixed = [normals @ np.linalg.cholesky(own.correlation).T for own in self.experts]
        return ((mixed + jolts) * np.moveaxis(scales, -1, 0)[:, None] + biases) * deviations[:, None, None]

    def _jolts(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """A log shows only so many, so each stands for others somewhat larger and smaller, and of either sign."""
        jolts = np.zeros(shape)
        if self.residuals and (count := (struck := rng.random(shape[:2]) < self.residuals[0].tail_rate).sum()):
            sizes = rng.lognormal(0, _JOLT_SPREAD, (count, 1)) * rng.choice([-1, 1], (count, shape[2]))
            jolts[struck] = rng.choice(self.residuals[0].tails, count) * sizes
        return jolts

    def fault(self, states: Sequence[str]) -> str:
        """Why the log's errors aren't such noise, and what to log instead; or "" if they are."""
        material = np.max([expert.noise for expert in self.experts], axis=0) > _NEGLIGIBLE_NOISE
        if (carried := self.persistence * material).max() > _MOST_PERSISTENCE:
            return (
                f"One step's error in {states[carried.argmax()]} predicts the next, so the state lacks "
                'something: log the speeds and controls too, or fit with history="auto"'
            )
        if min((own.inside for own in self.residuals), default=1) < _LEAST_INSIDE:
            return "Its 90% intervals miss too many held-out steps: log more flights, or what differs between them"
        return ""
