"""One mode's dynamics: a sparse GP with Gaussian noise, fitted to weighted rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from staymode.data import Floats, as_rows
from staymode.gp import regression
from staymode.gp.inducing import choose_inducing
from staymode.gp.sparse import Basis, SparseGP, predict_parts
from staymode.model.cleaning import rounding_variance
from staymode.model.places import SLOWEST_CHANGE
from staymode.model.priors import ExpertPrior, positive
from staymode.model.scaling import NO_OWNER, Scaling
from staymode.model.student import Stretches
from staymode.numerics.blocking import bucket, map_rows, pad
from staymode.numerics.compiling import compiled
from staymode.numerics.minimise import minimise
from staymode.numerics.runtime import Array, pytree, static, to_numpy

# Variances are relative to each output's own.
NOISE_FLOOR = 1e-8
_MOST_SLOTS = 256
# A lengthscale at which the kernel is blind to a feature. Memory and products enter through the linear mean alone.
_BLIND = 1e4


@pytree
class Expert:
    """A GP, its noise variances (P,) and their correlation (P, P), and the rows that stand behind it."""

    gp: SparseGP
    noise: Array
    correlation: Array
    count: Array
    noise_floor: Array
    noise_frozen: bool = static(default=False)

    @property
    def noise_covariance(self) -> Array:
        return self.correlation * self.noise[:, None] ** 0.5 * self.noise**0.5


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


def gaussian_log_density(errors: Floats, variances: Floats, correlation: Floats) -> Floats:
    """log N(errors | 0, S C S) for (N, P) errors, with S² = diag(variances) row by row."""
    factor = np.linalg.cholesky(correlation)
    whitened = (errors / np.sqrt(variances)) @ np.linalg.inv(factor).T
    return -0.5 * (whitened**2 + np.log(2 * np.pi * variances)).sum(axis=1) - np.log(np.diag(factor)).sum()


def _correlation(standardised: Floats, weights: Floats) -> Floats:
    """The residuals' correlation, shrunk to none as far as chance could explain it."""
    moments = (standardised.T * weights) @ standardised + np.eye(standardised.shape[1])
    sample = moments / np.sqrt(np.outer(np.diag(moments), np.diag(moments)))
    off = sample - np.diag(np.diag(sample))
    chance = 3 * (off.size - len(off)) / (weights.sum() + 1e-9)
    return np.eye(len(off)) + np.clip(1 - chance / ((off**2).sum() + 1e-12), 0, 0.999) * off


@dataclass(frozen=True)
class ExpertFit:
    """An expert with what fitting needs to carry on: its row weights and held-out predictions."""

    expert: Expert
    prior: ExpertPrior
    logs: Floats
    weights: Floats
    errors: Floats
    variances: Floats
    short_of_inducing: bool

    @cached_property
    def log_density(self) -> Floats:
        return gaussian_log_density(self.errors, self.variances, self.expert.correlation)

    @property
    def trend(self) -> Floats:
        gp = self.expert.gp
        return gp.mean[:, gp.basis.size :]


class ExpertFitter:
    """Fits experts to one set of scaled rows, under different weights. A `lone` expert will have no rival.

    Experts change only slowly with the inputs in `places`. Rows are held out by `stretches`, or else one at a time.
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
        stretches: Stretches | None = None,
    ) -> None:
        self.x, self.y, self.scaling, self.small, self._lone = x, y, scaling, small, lone
        self._stretches, self._blind = stretches, scaling.owners == NO_OWNER
        self._is_place = np.isin(scaling.owners, np.setdiff1d(places, scaling.angles))
        # Whole numbers that a line fits exactly were never rounded.
        rounding = [rounding_variance(column) for column in y.T]
        self.noise_floor = NOISE_FLOOR + np.minimum(rounding, self.linear_residual(np.ones(len(x))) - NOISE_FLOOR)
        self._luck = rng.random(len(x))

    def fit(
        self,
        weights: Floats,
        prior: ExpertPrior,
        *,
        start: ExpertFit | None = None,
        trend: Floats | None = None,
        slots: int | None = None,
        budget: int = 25,
        shorter: float = 1.0,
    ) -> ExpertFit:
        """Tune the hyperparameters on some of the rows, then condition on all of them.

        `trend` centres the linear mean on another expert's, which is what makes a few rows enough.
        `shorter` scales the lengthscales that a fresh fit starts from.
        """
        slots = self._slots(prior, slots or (start.expert.gp.basis.size if start else None))
        prior_mean = self._prior_mean(prior, slots, trend)
        capacity = 128 if self.small else max(1024, bucket(8 * slots, 1024))
        picked = np.argsort(self._luck + (weights < 0.02) + (weights < 1e-6))[:capacity]
        rows = tuple(pad(array[picked], capacity) for array in (self.x, self.y, weights))
        hyperprior, logs = self._hyperprior(prior, weights, shorter)
        logs = logs if start is None else start.logs
        basis = self._basis(prior, hyperprior.shortest + np.exp(logs[: self.x.shape[1]]), rows[0], rows[2], slots)
        # Tuning on a part of the rows is off by some nats anyway, and only rivals are compared that finely.
        tolerance = 0.5 if self._lone and len(self.x) > capacity else 0.03
        logs, basis, variance, noise = _tune(logs, hyperprior, basis, prior_mean, rows, (budget, tolerance))
        sums = regression.accumulate(basis, prior_mean, self.x, self.y, weights)
        gp = regression.posterior(basis, prior_mean, variance, sums, noise)
        gp, noise, logs = to_numpy((gp, noise, logs))
        errors, captured, missed = held_out(gp, noise, self.x, self.y, weights, self._stretches)
        variances = captured + missed + noise
        correlation = _correlation(errors / np.sqrt(variances), weights)
        expert = Expert(
            gp,
            noise,
            correlation,
            np.array(weights.sum()),
            hyperprior.noise_floor,
            "noise_variance" in prior.frozen,
        )
        short = bool((weights @ missed > 0.05 * weights.sum() * (noise + 1e-6)).any())
        room = prior.inducing is None and slots < min(_MOST_SLOTS, weights.sum() / 2) and not self.small
        return ExpertFit(expert, prior, logs, weights, errors, variances, short and room)

    def linear_residual(self, weights: Floats) -> Floats:
        """Each output's variance that a linear regression leaves unexplained."""
        design = np.column_stack([np.ones(len(self.x)), self.x])
        return linear_fit(design, self.y, weights[None])[1][0] + NOISE_FLOOR

    def _slots(self, prior: ExpertPrior, wanted: int | None) -> int:
        if prior.inducing is None:
            return wanted or (32 if self.small else 64)
        given: Any = prior.inducing
        return len(given) if np.ndim(given) else int(given)

    def _basis(self, prior: ExpertPrior, lengthscales: Floats, x: Floats, weights: Floats, slots: int) -> Basis:
        """The inducing inputs. Tuning finds their whitener."""
        if prior.inducing is not None and np.ndim(prior.inducing):
            inducing = self.scaling.features(as_rows("inducing", prior.inducing, self.scaling.present))
            inducing = np.pad(inducing[:, : (~self._blind).sum()], [(0, 0), (0, self._blind.sum())])
            active = np.ones(slots)
        else:
            # The lengthscales may yet shrink, so the points are spread as if they had.
            own = x[weights >= 0.5 * weights.max()]
            inducing, active = choose_inducing(prior.kernel, 0.5 * lengthscales, own, slots, 1e-7)
        return Basis(lengthscales, inducing, active, np.eye(slots), prior.kernel)

    def _prior_mean(self, prior: ExpertPrior, slots: int, trend: Floats | None) -> Floats:
        mean = np.zeros((self.y.shape[1], slots + 1 + self.x.shape[1]))
        if prior.mean == "zero":
            mean[:, slots] = self.scaling.outputs(0.0)
        elif prior.mean == "linear" and trend is not None:
            mean[:, slots:] = trend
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


def held_out(
    gp: SparseGP, noise: Floats, x: Floats, y: Floats, weights: Floats, stretches: Stretches | None
) -> tuple[Floats, Floats, Floats]:
    """Each row's error and the two parts of its epistemic variance, with that row or its fold taken out of `gp`."""
    if stretches is None:
        mean, captured, missed = map_rows(predict_parts, gp, x)
        # Taking a row back out of a Gaussian posterior is a rank-one change.
        kept = np.maximum(1 - weights[:, None] * captured / noise, 1e-6)
        return (y - mean) / kept, captured / kept, missed
    features, missed = gp.basis.features(x)
    errors, captured = y - (gp.mean @ features).T, np.empty_like(y)
    for output, root in enumerate(gp.root):
        # In these coordinates the posterior's precision is the identity, and a fold's rows are taken out of it.
        whitened = root.T @ features
        for rows in stretches.folds:
            own = whitened[:, rows]
            weighted = own * (weights[rows] / noise[output])
            values, axes = np.linalg.eigh(weighted @ own.T)
            spread = (axes / np.maximum(1 - values, 1e-6)) @ (axes.T @ own)
            errors[rows, output] += weighted @ errors[rows, output] @ spread
            captured[rows, output] = (own * spread).sum(axis=0)
    return errors, captured, missed[:, None] * gp.signal_variance


def linear_fit(design: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """One ridge regression for each of (S, N) weightings: squared errors (S, N, P), variances (S, P)."""
    weighted = design.T * weights[:, None]
    ridge = 1e-6 * np.eye(design.shape[1])
    errors = (y - design @ np.linalg.solve(weighted @ design + ridge, weighted @ y)) ** 2
    freedom = weights.sum(axis=1, keepdims=True) - design.shape[1]
    total = (weights[:, None] @ errors)[:, 0]
    return errors, np.where(freedom > 1, total / np.maximum(freedom, 1), 0.05)


def conditioned(expert: Expert, x: Floats, y: Floats, weights: Floats) -> Expert:
    """The expert's posterior and noise on these rows alone, with its other hyperparameters kept."""
    gp, noise = expert.gp, expert.noise
    sums = regression.accumulate(gp.basis, gp.prior_mean, x, y, weights)
    count = weights.sum()
    gp = regression.posterior(gp.basis, gp.prior_mean, gp.prior_variance, sums, noise)
    if not expert.noise_frozen:
        noise = np.maximum(
            (noise + np.array(regression.expected_squared_error(gp, sums))) / (count + 1), expert.noise_floor
        )
        gp = regression.posterior(gp.basis, gp.prior_mean, gp.prior_variance, sums, noise)
    return replace(expert, gp=to_numpy(gp), noise=noise, count=np.array(count))
