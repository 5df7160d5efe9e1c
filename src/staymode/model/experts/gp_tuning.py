"""Tuning a sparse GP's lengthscales and variances on weighted rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from staymode.data import Floats, as_rows
from staymode.gp import regression
from staymode.gp.inducing import choose_inducing
from staymode.gp.sparse import Basis, SparseGP
from staymode.model.cleaning import rounding_variance
from staymode.model.expert import NOISE_FLOOR
from staymode.model.places import SLOWEST_CHANGE
from staymode.model.priors import ExpertPrior, positive
from staymode.model.scaling import NO_OWNER, Scaling
from staymode.numerics.blocking import bucket, pad
from staymode.numerics.compiling import compiled
from staymode.numerics.minimise import minimise
from staymode.numerics.runtime import Array, pytree, to_numpy

MOST_INDUCING = 256
# A lengthscale at which the kernel is blind to a feature. Memory and products enter through the linear mean alone.
_BLIND = 1e4


@pytree
class _Hyperprior:
    """Weak Gaussian priors on the log lengthscales, signal, noise and slope variances, in that order."""

    centre: Array
    precision: Array
    frozen: Array
    noise_floor: Array
    shortest: Array  # what each lengthscale exceeds
    mean_terms: Array  # 1 for the intercept and for each slope that the mean function has


def _unpack(logs: Array, prior: _Hyperprior, basis: Basis) -> tuple[Array, Array, Array]:
    """Lengthscales, the weights' prior variances, and noise variances."""
    inputs = len(basis.lengthscales)
    values = jnp.exp(logs)
    signal, noise, slope = values[inputs:].reshape(3, -1, 1)
    parts = (signal, basis.size), (4 * prior.mean_terms[0], 1), (slope * prior.mean_terms[1:], inputs)
    variance = jnp.hstack([jnp.broadcast_to(value, (len(signal), width)) for value, width in parts])
    return prior.shortest + values[:inputs], variance, noise[:, 0] + prior.noise_floor


@compiled
def _tune(
    logs: Array, prior: _Hyperprior, basis: Basis, prior_mean: Array, rows: tuple[Array, ...], stop: tuple[Array, Array]
) -> tuple[Array, Basis, Array, Array]:
    def loss(logs: Array) -> Array:
        lengthscales, variance, noise = _unpack(logs, prior, basis)
        moved = replace(basis, lengthscales=lengthscales)
        bound = regression.collapsed_bound(moved, prior_mean, variance, noise, *rows)
        return 0.5 * prior.precision @ (logs - prior.centre) ** 2 - bound

    inputs, outputs = len(basis.lengthscales), len(prior_mean)
    curvature = jnp.full(len(logs), 1.0).at[:inputs].set(4.0)
    curvature = curvature.at[inputs + outputs : inputs + 2 * outputs].add(rows[2].sum() / 2)
    logs, _ = minimise(loss, logs, jnp.where(prior.frozen, jnp.inf, curvature), *stop)
    lengthscales, variance, noise = _unpack(logs, prior, basis)
    return logs, Basis.at(basis.kernel, lengthscales, basis.inducing, basis.active), variance, noise


class Tuned(NamedTuple):
    """A GP's posterior, its noise variances and their floor, and the logarithms that a further tuning starts from."""

    gp: SparseGP
    noise: Floats
    noise_floor: Floats
    logs: Floats


class GPTuner:
    """Fits GPs to one set of scaled rows, under different weights. A `lone` GP will have no rival.

    They change only slowly with the inputs in `places`.
    """

    def __init__(
        self,
        x: Floats,
        y: Floats,
        scaling: Scaling,
        rng: np.random.Generator,
        *,
        small: bool,
        lone: bool,
        places: Sequence[int] = (),
    ) -> None:
        self.x, self.y, self.scaling, self.small, self._lone = x, y, scaling, small, lone
        self._blind = scaling.owners == NO_OWNER
        self._is_place = np.isin(scaling.owners, np.setdiff1d(places, scaling.angles))
        # Whole numbers that a line fits exactly were never rounded.
        rounding = [rounding_variance(column) for column in y.T]
        self.noise_floor = NOISE_FLOOR + np.minimum(rounding, self.linear_residual(np.ones(len(x))) - NOISE_FLOOR)
        self._order = rng.random(len(x))

    def tune(
        self,
        weights: Floats,
        prior: ExpertPrior,
        *,
        start: Floats | None = None,
        trend: Floats | None = None,
        size: int | None = None,
        budget: int = 25,
        shorter: float = 1.0,
    ) -> Tuned:
        """Tune the hyperparameters on some of the rows, from the logarithms `start`, then condition on all of them.

        `trend` centres the linear mean on another expert's, which is what makes a few rows enough.
        `size` is the number of inducing points, unless the prior sets it.
        `shorter` scales the lengthscales that a fresh fit starts from.
        """
        size = self._size(prior, size)
        prior_mean = self._prior_mean(prior, size, trend)
        capacity = 128 if self.small else max(1024, bucket(8 * size, 1024))
        picked = np.argsort(self._order + (weights < 0.02) + (weights < 1e-6))[:capacity]
        rows = tuple(pad(array[picked], capacity) for array in (self.x, self.y, weights))
        hyperprior, logs = self._hyperprior(prior, weights, shorter)
        logs = logs if start is None else start
        basis = self._basis(prior, hyperprior.shortest + np.exp(logs[: self.x.shape[1]]), rows[0], rows[2], size)
        # Tuning on a part of the rows is off by some nats anyway, and only rivals are compared that finely.
        tolerance = 0.5 if self._lone and len(self.x) > capacity else 0.03
        logs, basis, variance, noise = _tune(logs, hyperprior, basis, prior_mean, rows, (budget, tolerance))
        sums = regression.accumulate(basis, prior_mean, self.x, self.y, weights)
        gp = regression.posterior(basis, prior_mean, variance, sums, noise)
        return to_numpy(Tuned(gp, noise, hyperprior.noise_floor, logs))

    def linear_residual(self, weights: Floats) -> Floats:
        """Each output's variance that a linear regression leaves unexplained."""
        design = np.column_stack([np.ones(len(self.x)), self.x])
        return linear_fit(design, self.y, weights[None])[1][0] + NOISE_FLOOR

    def _size(self, prior: ExpertPrior, wanted: int | None) -> int:
        if prior.inducing is None:
            return wanted or (32 if self.small else 64)
        given: Any = prior.inducing
        return len(given) if np.ndim(given) else int(given)

    def _basis(self, prior: ExpertPrior, lengthscales: Floats, x: Floats, weights: Floats, size: int) -> Basis:
        """The inducing inputs. Tuning finds their whitener."""
        if prior.inducing is not None and np.ndim(prior.inducing):
            inducing = self.scaling.features(as_rows("inducing", prior.inducing, self.scaling.present))
            inducing = np.pad(inducing[:, : (~self._blind).sum()], [(0, 0), (0, self._blind.sum())])
            active = np.ones(size)
        else:
            # The lengthscales may yet shrink, so the points are spread as if they had.
            own = x[weights >= 0.5 * weights.max()]
            inducing, active = choose_inducing(prior.kernel, 0.5 * lengthscales, own, size, 1e-7)
        return Basis(lengthscales, inducing, active, np.eye(size), prior.kernel)

    def _prior_mean(self, prior: ExpertPrior, size: int, trend: Floats | None) -> Floats:
        mean = np.zeros((self.y.shape[1], size + 1 + self.x.shape[1]))
        if prior.mean == "zero":
            mean[:, size] = self.scaling.outputs(0.0)
        elif prior.mean == "linear" and trend is not None:
            mean[:, size:] = trend
        return mean

    def _hyperprior(self, prior: ExpertPrior, weights: Floats, shorter: float) -> tuple[_Hyperprior, Floats]:
        """The hyperprior, and where a fresh search starts: at a linear regression's residual variance."""
        inputs, outputs, scaling = self.x.shape[1], self.y.shape[1], self.scaling
        residual = self.linear_residual(weights)
        typical = 0.6 * np.sqrt((~self._blind).sum())
        shortest = _BLIND * self._blind + SLOWEST_CHANGE * self._is_place * (prior.lengthscales is None)
        # The search is over what each lengthscale adds to its shortest.
        usual, first = (np.maximum(factor * typical - shortest, factor * typical / 4) for factor in (1, shorter))
        #         name: size, prior centre, prior deviation, start, user units in one of ours
        groups = {
            "lengthscales": (inputs, usual, 1.2, first, scaling.feature_scale),
            "signal_variance": (outputs, 0.01, 3.0, residual, scaling.output_scale**2),
            "noise_variance": (outputs, 0.05, 3.0, 0.5 * residual, scaling.output_scale**2),
            "slope_variance": (outputs, 0.1, 2.0, 0.3, 1.0),
        }
        columns = []
        for name, (size, centre, deviation, start, unit) in groups.items():
            if (given := getattr(prior, name, None)) is not None:
                of_inputs = name == "lengthscales"
                given = positive(name, given, scaling.present if of_inputs else size)
                centre = start = (given[scaling.owners] if of_inputs else given) / unit
            row = np.log(centre), deviation**-2, name in prior.frozen, np.log(start)
            columns.append([np.broadcast_to(value, size) for value in row])
        centres, precisions, frozen, starts = np.hstack(columns)
        frozen[:inputs] = np.maximum(frozen[:inputs], self._blind)
        terms = 1.0 * np.append(prior.mean != "zero", self._blind | (prior.mean == "linear"))
        floor = self.noise_floor * ("noise_variance" not in prior.frozen)
        return _Hyperprior(centres, precisions, frozen, floor, shortest, terms), starts


def linear_fit(design: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """One ridge regression for each of (S, N) weightings: squared errors (S, N, P), variances (S, P)."""
    weighted = design.T * weights[:, None]
    ridge = 1e-6 * np.eye(design.shape[1])
    errors = (y - design @ np.linalg.solve(weighted @ design + ridge, weighted @ y)) ** 2
    freedom = weights.sum(axis=1, keepdims=True) - design.shape[1]
    total = (weights[:, None] @ errors)[:, 0]
    return errors, np.where(freedom > 1, total / np.maximum(freedom, 1), 0.05)
