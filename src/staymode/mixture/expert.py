"""What every expert can do, and so all that the rest of the package knows of one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self, dataclass_transform

import jax
import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.mixture.student import Stretches
from staymode.numerics import Array, by_rows, jnp, pytree, static

# The least noise variance, as a share of an output's own variance.
NOISE_FLOOR = 1e-8


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True, eq=False, kw_only=True)
class Expert(ABC):
    """One mode's dynamics: a posterior over a function f, and Gaussian noise around it.

        y = f(x) + ε,      ε ~ N(0, S C S),      S² = diag(noise),      C = correlation

    An expert works in the model's units. Its inputs `x` (N, I) are the states, controls and context, each scaled to
    [−1, 1], followed by any memory and products. Its outputs `y` (N, P) are the states' increments, standardised.
    `weights` (N,) say how far each row belongs to the mode, and `count` is their sum so far.

    A subclass is an immutable dataclass of arrays. Planners compile and differentiate `predict`, `mean`, `draw` and
    `evaluate`, so those are written with `jax.numpy`. They are also
    called with NumPy's arrays. `BasisExpert` is the shortest way to a new family.

    >>> calm = model.mixture.experts[0]
    >>> isinstance(calm, sm.Expert), calm.family, calm.noise.shape
    (True, 'GP', (2,))
    """

    noise: Float[Array, " P"]
    correlation: Float[Array, "P P"]
    count: Float[Array, ""]
    noise_floor: Float[Array, " P"]
    noise_frozen: bool = static(default=False)

    def __init_subclass__(cls) -> None:
        pytree(cls)

    @classmethod
    @abstractmethod
    def fit(
        cls,
        x: Float[np.ndarray, "N I"],
        y: Float[np.ndarray, "N P"],
        weights: Float[np.ndarray, " N"],
        stretches: Stretches,
        rng: np.random.Generator,
    ) -> Self:
        """A new expert for these rows. Those that share a stretch are too alike to test one another."""

    @abstractmethod
    def predict(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
        """The posterior mean of f(x) and its epistemic variance: each (N, P)."""

    @property
    @abstractmethod
    def draw_shape(self) -> tuple[int, ...]:
        """The shape of the standard normals that make one draw."""

    @abstractmethod
    def draw(self, normals: Float[Array, "S ..."]) -> Any:
        """S whole functions from the posterior, given (S, *draw_shape) normals, as arrays for `evaluate`."""

    @abstractmethod
    def evaluate(self, draws: Any, x: Float[Array, "S I"]) -> Float[Array, "S P"]:
        """Function s of the `draws` at x[s]: (S, P)."""

    @abstractmethod
    def update(
        self,
        x: Float[np.ndarray, "N I"],
        y: Float[np.ndarray, "N P"],
        weights: Float[np.ndarray, " N"],
        *,
        grow: bool = False,
    ) -> Self:
        """The expert after these further rows. No array changes its shape unless it may `grow`."""

    @abstractmethod
    def reset(self) -> Self:
        """The expert with its hyperparameters kept, and no rows."""

    @property
    def family(self) -> str:
        """What a summary calls this kind of expert."""
        return type(self).__name__

    @property
    def noise_covariance(self) -> Float[Array, "P P"]:
        return self.correlation * self.noise[:, None] ** 0.5 * self.noise**0.5

    def mean(self, x: Float[Array, "N I"]) -> Float[Array, "N P"]:
        """The posterior mean alone."""
        return self.predict(x)[0]

    def condition(
        self, x: Float[np.ndarray, "N I"], y: Float[np.ndarray, "N P"], weights: Float[np.ndarray, " N"]
    ) -> Self:
        """The expert for these rows alone, with its hyperparameters kept."""
        return self.reset().update(x, y, weights)

    def held_out(
        self,
        x: Float[np.ndarray, "N I"],
        y: Float[np.ndarray, "N P"],
        weights: Float[np.ndarray, " N"],
        stretches: Stretches | None,
    ) -> tuple[Floats, Floats]:
        """Each row's error and epistemic variance, as predicted from the rows of the other folds: each (N, P).

        With no `stretches`, the rows are independent and may be left out one at a time.
        """
        errors, variances = np.empty((2, *y.shape))
        for rows in (stretches or Stretches(np.arange(len(x)))).folds:
            others = self.condition(x, y, weights * ~np.isin(np.arange(len(x)), rows))
            mean, variances[rows] = predict_rows(others, x[rows])
            errors[rows] = y[rows] - mean
        return errors, variances

    def linearised(
        self, mean: Float[Array, " I"], covariance: Float[Array, "I I"]
    ) -> tuple[Float[Array, " P"], Float[Array, "P P"], Float[Array, "P I"]]:
        """For x ~ N(mean, covariance), to first order: f's mean (P,), covariance (P, P) and Jacobian (P, I)."""
        value, variance = self.predict(mean[None])
        jacobian = jax.jacfwd(lambda x: self.mean(x[None])[0])(mean)
        return value[0], jacobian @ covariance @ jacobian.T + jnp.diag(variance[0]), jacobian

    def moments(
        self, mean: Float[Array, " I"], covariance: Float[Array, "I I"]
    ) -> tuple[Float[Array, " P"], Float[Array, "P P"], Float[Array, "P I"]]:
        """`linearised`, but averaged over x by the cubature rule of third degree (Arasaratnam and Haykin, 2009)."""
        values, axes = jnp.linalg.eigh(covariance)
        offsets = (axes * jnp.sqrt(len(mean) * jnp.maximum(values, 0))).T
        points = mean + jnp.vstack([offsets, -offsets])
        outputs, variances = self.predict(points)
        jacobian = jax.jacfwd(lambda shift: self.mean(points + shift).mean(axis=0))(jnp.zeros_like(mean))
        # The linear part is taken with the averaged Jacobian, so that x and f(x) have a valid joint covariance.
        rest = outputs - outputs.mean(axis=0) - (points - mean) @ jacobian.T
        spread = jacobian @ covariance @ jacobian.T + rest.T @ rest / len(points)
        return outputs.mean(axis=0), spread + jnp.diag(variances.mean(axis=0)), jacobian

    def with_correlation(self, errors: Floats, variances: Floats, weights: Floats) -> Self:
        """With the correlation of these held-out errors, shrunk to none as far as chance could explain it."""
        standardised = errors / np.sqrt(variances + self.noise)
        moments = (standardised.T * weights) @ standardised + np.eye(standardised.shape[1])
        sample = moments / np.sqrt(np.outer(np.diag(moments), np.diag(moments)))
        off = sample - np.diag(np.diag(sample))
        chance = 3 * (off.size - len(off)) / (weights.sum() + 1e-9)
        return replace(
            self, correlation=np.eye(len(off)) + np.clip(1 - chance / ((off**2).sum() + 1e-12), 0, 0.999) * off
        )

    def log_density(
        self, errors: Float[np.ndarray, "N P"], variances: Float[np.ndarray, "N P"]
    ) -> Float[np.ndarray, " N"]:
        """Of (N, P) errors whose predictions had these epistemic variances: (N,)."""
        factor, variances = np.linalg.cholesky(self.correlation), variances + self.noise
        whitened = (errors / np.sqrt(variances)) @ np.linalg.inv(factor).T
        return -0.5 * (whitened**2 + np.log(2 * np.pi * variances)).sum(axis=1) - np.log(np.diag(factor)).sum()


def _predict(expert: Expert, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
    return expert.predict(x)


def predict_rows(expert: Expert, x: Floats) -> tuple[Floats, Floats]:
    """`expert.predict` for any number of rows, from outside compiled code."""
    return by_rows(_predict, expert, x)
