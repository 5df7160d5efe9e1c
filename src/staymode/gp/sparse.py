"""The sparse GP that experts and gates are both made of, in weight space.

    f_p(x) = w_p · ψ(x) + e_p(x),      ψ(x) = [L⁻¹ k(Z, x), 1, x],      L Lᵀ = k(Z, Z)

The first weights are the whitened inducing variables and the rest are the mean function's. e_p is the part
of the prior that the inducing inputs Z don't capture. Outputs p share Z and the lengthscales, so the features
are computed once for all of them.
"""

import numpy as np
from jaxtyping import Float

from staymode.gp.kernels import KERNELS, correlation, correlation_and_slope
from staymode.numerics import Array, held, inverse_cholesky, namespace, pytree, static

# Added to the diagonal, so that inducing points which nearly coincide can still be factorised.
JITTER = 1e-8


@pytree
class Basis:
    """Inducing points (M, I), each `active` or spare, and the whitener L⁻¹."""

    lengthscales: Float[Array, " I"]
    inducing: Float[Array, "M I"]
    active: Float[Array, " M"]
    whitener: Float[Array, "M M"]
    kernel: str = static()

    @classmethod
    def at(
        cls, kernel: str, lengthscales: Float[Array, " I"], inducing: Float[Array, "M I"], active: Float[Array, " M"]
    ) -> "Basis":
        gram = correlation(kernel, lengthscales, inducing, inducing) * (active[:, None] * active)
        whitener = inverse_cholesky(gram + (JITTER + 1.0 - active) * np.eye(len(active))) * active
        return cls(lengthscales, inducing, active, whitener, kernel)

    @property
    def size(self) -> int:
        return len(self.inducing)

    def cross(self, x: Float[Array, "N I"]) -> Float[Array, "M N"]:
        """k(Z, x): (M, N)."""
        return correlation(self.kernel, self.lengthscales, self.inducing, x)

    def features(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "F N"], Float[Array, " N"]]:
        """ψ(x) as (M + 1 + I, N), and the share of the prior variance that it misses, (N,)."""
        return self.features_from(self.cross(x), x)

    def features_from(
        self, cross: Float[Array, "M N"], x: Float[Array, "N I"]
    ) -> tuple[Float[Array, "F N"], Float[Array, " N"]]:
        """`features`, where k(Z, x) is at hand."""
        whitened = self.whitener @ cross
        xp = namespace(whitened)
        missed = xp.maximum(1 - (whitened**2).sum(axis=0), 0)
        return xp.concatenate([whitened, xp.ones((1, len(x))), x.T]), missed

    def evaluate(self, weights: Float[Array, "P F"], x: Float[Array, "N I"]) -> Float[Array, "N P"]:
        """w · ψ(x) for (P, F) weights, as (N, P), in time linear in M."""
        smooth = weights[:, : self.size] @ self.whitener
        return (smooth @ self.cross(x)).T + weights[:, self.size] + x @ weights[:, self.size + 1 :].T


@pytree
class SparseGP:
    """The prior N(prior_mean, diag prior_variance) and posterior N(mean, root rootᵀ) of (P, F) weights."""

    basis: Basis
    prior_mean: Float[Array, "P F"]
    prior_variance: Float[Array, "P F"]
    mean: Float[Array, "P F"]
    root: Float[Array, "P F F"]

    @property
    def signal_variance(self) -> Float[Array, " P"]:
        return self.prior_variance[:, 0]

    def predict_parts(
        self, x: Float[Array, "N I"]
    ) -> tuple[Float[Array, "N P"], Float[Array, "N P"], Float[Array, "N P"]]:
        """The mean, the variance of w · ψ(x) and the variance of e(x): each (N, P)."""
        features, missed = self.basis.features(x)
        spread = (self.root.mT.reshape(-1, len(features)) @ features) ** 2
        variance = spread.reshape(len(self.mean), len(features), len(x)).sum(axis=1)
        return (self.mean @ features).T, variance.T, missed[:, None] * self.signal_variance

    def predict(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
        """Posterior mean and variance (3.33), each (N, P)."""
        mean, captured, missed = self.predict_parts(x)
        return mean, captured + missed

    def covariance(self, x: Float[Array, "N I"]) -> Float[Array, "P N N"]:
        """The joint posterior covariance (6.5) of each output at N inputs: (P, N, N)."""
        basis = self.basis
        features, _ = basis.features(x)
        whitened, spread = features[: basis.size], self.root.mT @ features
        missed = correlation(basis.kernel, basis.lengthscales, x, x) - whitened.T @ whitened
        return spread.mT @ spread + self.signal_variance[:, None, None] * missed

    def draw(self, normals: Float[Array, "S P F"]) -> "Draws":
        """S whole functions w · ψ from the posterior, given (S, P, F) standard normals."""
        weights = self.mean + (normals.swapaxes(0, 1) @ self.root.mT).swapaxes(0, 1)
        size = self.basis.size
        smooth = weights[..., :size].reshape(-1, size) @ self.basis.whitener
        return Draws(self.basis, smooth.reshape(*weights.shape[:2], size), weights[..., size:])


@pytree
class Compact:
    """A zero-mean GP's posterior as mean = weights · k and variance = signal + k · curvature · k.

    That is half the work of `SparseGP.predict`, and its gradient is free, at the price of a few digits and
    of second derivatives. Certificates don't use it.
    """

    basis: Basis
    signal_variance: Float[Array, " P"]
    weights: Float[Array, "P M"]
    curvature: Float[Array, "P M M"]

    @classmethod
    def of(cls, gp: SparseGP) -> "Compact":
        size, whitener = gp.basis.size, gp.basis.whitener
        root = gp.root[:, :size]
        inner = root @ root.swapaxes(1, 2) - gp.signal_variance[:, None, None] * np.eye(size)
        return cls(gp.basis, gp.signal_variance, gp.mean[:, :size] @ whitener, whitener.T @ inner @ whitener)

    def predict(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
        cross = self.basis.cross(x)
        bent = (self.curvature.reshape(-1, len(cross)) @ held(cross)).reshape(len(self.weights), *cross.shape)
        variance = self.signal_variance + ((2 * cross - held(cross)) * bent).sum(axis=1).T
        return (self.weights @ cross).T, namespace(variance).maximum(variance, 1e-9 * self.signal_variance)

    def slopes(
        self, x: Float[Array, "N I"], directions: Float[Array, "N I A"]
    ) -> tuple[Float[Array, "N P A"], Float[Array, "N P A A"]]:
        """The mean and covariance of the function's derivatives along each row's `directions`."""
        basis, xp = self.basis, namespace(x, directions)
        along = (directions / basis.lengthscales[:, None] ** 2).mT
        slope = correlation_and_slope(basis.kernel, basis.lengthscales, basis.inducing, x)[1].T
        cross = 2 * slope[:, None] * ((along * x[:, None]).sum(axis=2, keepdims=True) - along @ basis.inducing.T)
        bent = xp.tensordot(held(cross), self.curvature, axes=(2, 2))
        # Only its symmetric part counts, whose gradient is then the true one.
        learned = ((2 * cross - held(cross))[:, None, :, None] * bent.swapaxes(1, 2)[:, :, None]).sum(axis=-1)
        at_zero = KERNELS[basis.kernel].slope(np.zeros(()), np.ones(()))
        prior = -2 * at_zero * (along[..., None] * directions[:, None]).sum(axis=2)
        covariance = self.signal_variance[:, None, None] * prior[:, None] + (learned + learned.mT) / 2
        return xp.tensordot(cross, self.weights, axes=(2, 1)).mT, covariance


@pytree
class Draws:
    """S drawn functions, each to be evaluated at an input of its own."""

    basis: Basis
    smooth: Float[Array, "S P M"]
    linear: Float[Array, "S P _"]

    def __call__(self, x: Float[Array, "S I"]) -> Float[Array, "S P"]:
        """Draw s at x[s]: (S, P)."""
        cross = correlation(self.basis.kernel, self.basis.lengthscales, x, self.basis.inducing)
        linear = self.linear[..., 0] + (self.linear[..., 1:] * x[:, None]).sum(axis=-1)
        return (self.smooth * cross[:, None]).sum(axis=-1) + linear
