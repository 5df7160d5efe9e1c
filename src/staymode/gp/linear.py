"""Bayesian linear regression on fixed features, for several outputs at once.

    y_p = w_p · φ(x) + ε_p,      w_p ~ N(0, α_p I),      ε_p ~ N(0, σ_p²)

Every output's posterior covariance has the eigenvectors of the one Gram matrix. So a prediction rotates φ once for all
of them, and trying another α or σ costs next to nothing.
"""

import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.numerics import Array, pytree

_EVIDENCE_SWEEPS = 30


@pytree
class LinearPosterior:
    """The weighted sums `gram` (F, F) and `cross` (P, F), and the posterior of the (P, F) weights that follows.

    Its covariance for output p is axes · diag(variances[p]) · axesᵀ.
    """

    gram: Float[Array, "F F"]
    cross: Float[Array, "P F"]
    prior_variance: Float[Array, " P"]
    axes: Float[Array, "F F"]
    mean: Float[Array, "P F"]
    variances: Float[Array, "P F"]

    @classmethod
    def of(cls, gram: Floats, cross: Floats, prior_variance: Floats, noise: Floats) -> "LinearPosterior":
        values, axes = _spectrum(gram)
        variances = 1 / (values / noise[:, None] + 1 / prior_variance[:, None])
        return cls(gram, cross, prior_variance, axes, (cross @ axes * variances / noise[:, None]) @ axes.T, variances)

    def predict(self, features: Float[Array, "N F"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
        """The mean and variance of w · φ for (N, F) features: each (N, P)."""
        return features @ self.mean.T, (features @ self.axes) ** 2 @ self.variances.T

    def divergence(self) -> float:
        """KL(posterior ‖ prior), summed over the outputs."""
        ratios = self.variances / self.prior_variance[:, None]
        return float((ratios + self.mean**2 / self.prior_variance[:, None] - 1 - np.log(ratios)).sum() / 2)

    def draw(self, normals: Float[Array, "S P F"]) -> Float[Array, "S P F"]:
        """Weights (S, P, F), given standard normals of that shape."""
        return self.mean + (normals * self.variances**0.5) @ self.axes.T


def most_likely_variances(
    gram: Floats, cross: Floats, square: Floats, count: float, floor: Floats
) -> tuple[Floats, Floats]:
    """Each output's α and σ² that maximise the evidence, by MacKay's (1992) updates. `square` is Σ y²."""
    values, axes = _spectrum(gram)
    projected, prior_variance, noise = cross @ axes, np.ones(len(cross)), np.full(len(cross), 0.01)
    for _ in range(_EVIDENCE_SWEEPS):
        ridge = values + (noise / prior_variance)[:, None]
        weights, determined = projected / ridge, (values / ridge).sum(axis=1)
        error = np.maximum(square + ((weights * values - 2 * projected) * weights).sum(axis=1), 0)
        # One imagined row and weight keep both variances away from zero when the rows are few.
        prior_variance = ((weights**2).sum(axis=1) + prior_variance) / (determined + 1)
        noise = np.maximum((error + noise) / (np.maximum(count - determined, 0) + 1), floor)
    return prior_variance, noise


def _spectrum(gram: Floats) -> tuple[Floats, Floats]:
    values, axes = np.linalg.eigh(gram)
    # Rounding makes the smallest eigenvalues meaningless, and could make them negative.
    return np.maximum(values, 1e-14 * values[-1]), axes
