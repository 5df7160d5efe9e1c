"""Tuning a sparse GP's lengthscales and variances on weighted rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from staymode.data import Floats, Indices, Mask, as_rows
from staymode.gp import Basis, SparseGP, choose_inducing, regression
from staymode.mixture.cleaning import rounding_variance
from staymode.mixture.expert import NOISE_FLOOR
from staymode.mixture.places import SLOWEST_CHANGE
from staymode.mixture.priors import ExpertPrior, positive
from staymode.mixture.state_map import NO_OWNER, StateMap
from staymode.numerics import bucket, minimise

# Past this a network predicts better in less time.
MOST_INDUCING = 256
# A lengthscale at which the kernel is blind to a feature. Memory and products enter through the linear mean alone.
_BLIND = 1e4
# The share of a feature's variance that others may leave unexplained, if it is to count as their copy.
_ALL_BUT_EXACT = 3e-4
# Rows with less weight than this are the last to be picked for tuning.
_SLIGHT_WEIGHT = 0.02
# The nats under which a search's steps gain nothing that matters: for a lone GP on part of the rows, and for rivals.
_ROUGHLY, _FINELY = 0.5, 0.03
# The usual lengthscale in one scaled input. It grows with the root of their number, as distances between rows do.
_LENGTHSCALE = 0.6


@dataclass(frozen=True)
class _Hyperprior:
    """Weak Gaussian priors on the log lengthscales, signal, noise and slope variances, in that order."""

    centre: Floats
    precision: Floats
    frozen: Floats
    noise_floor: Floats
    shortest: Floats  # what each lengthscale exceeds
    mean_terms: Floats  # 1 for the intercept and for each slope that the mean function has


def _unpack(log_values: Floats, prior: _Hyperprior, basis: Basis) -> tuple[Basis, Floats, Floats]:
    """The basis at these lengthscales, the weights' prior variances, and noise variances."""
    inputs = len(basis.lengthscales)
    values = np.exp(log_values)
    signal, noise, slope = values[inputs:].reshape(3, -1, 1)
    parts = (signal, basis.size), (4 * prior.mean_terms[0], 1), (slope * prior.mean_terms[1:], inputs)
    variance = np.hstack([np.broadcast_to(value, (len(signal), width)) for value, width in parts])
    moved = Basis.at(basis.kernel, prior.shortest + values[:inputs], basis.inducing, basis.active)
    return moved, variance, noise[:, 0] + prior.noise_floor


def _loss(
    prior: _Hyperprior, basis: Basis, prior_mean: Floats, rows: tuple[Floats, Floats, Floats], log_values: Floats
) -> tuple[float, Floats]:
    """Minus the log posterior of the hyperparameters, and its gradient."""
    basis, variance, noise = _unpack(log_values, prior, basis)
    bound = regression.collapsed_bound(basis, prior_mean, variance, noise, *rows)
    slopes = [
        bound.by_lengthscales * (1 - prior.shortest / basis.lengthscales),
        bound.by_prior_variance[:, : basis.size].sum(axis=1),
        bound.by_noise * (1 - prior.noise_floor / noise),
        bound.by_prior_variance[:, basis.size + 1 :].sum(axis=1),
    ]
    pull = prior.precision * (log_values - prior.centre)
    return float(pull @ (log_values - prior.centre)) / 2 - bound.value, pull - np.concatenate(slopes)


def _with_likely_noise(
    log_values: Floats, prior: _Hyperprior, basis: Basis, prior_mean: Floats, rows: tuple[Floats, Floats, Floats]
) -> Floats:
    """With the noise that EM finds at these lengthscales. From far above it, a search takes twice as many steps."""
    basis, variance, noise = _unpack(log_values, prior, basis)
    if not len(rows[0]):
        return log_values
    sums, own = regression.statistics(basis, prior_mean, *rows), slice(-2 * len(noise), -len(noise))
    for _ in range(3):
        errors = regression.expected_squared_error(regression.posterior(basis, prior_mean, variance, sums, noise), sums)
        noise = np.minimum(noise, errors / sums.weight + prior.noise_floor + NOISE_FLOOR)
    moved = log_values.copy()
    moved[own] = np.log(noise - prior.noise_floor)
    return np.where(prior.frozen, log_values, moved)


class Tuned(NamedTuple):
    """A GP's posterior, its noise variances and their floor, and the logarithms that a further tuning starts from."""

    gp: SparseGP
    noise: Floats
    noise_floor: Floats
    log_values: Floats


class GPTuner:
    """Fits GPs to one set of scaled rows, under different weights. A `lone` GP will have no rival.

    They change only slowly with the inputs in `places`.
    """

    def __init__(
        self,
        x: Floats,
        y: Floats,
        state_map: StateMap,
        rng: np.random.Generator,
        *,
        small: bool,
        lone: bool,
        places: Sequence[int] = (),
    ) -> None:
        self.x, self.y, self.state_map, self.small, self._lone = x, y, state_map, small, lone
        self._blind = state_map.owners == NO_OWNER
        self._is_place = np.isin(state_map.owners, np.setdiff1d(places, state_map.angles))
        self._redundant = _given_by_rates(x, state_map, places)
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
        picked = np.argsort(self._order + (weights < _SLIGHT_WEIGHT) + (weights < 1e-6))[:capacity]
        hyperprior, log_values = self._hyperprior(prior, weights, shorter)
        log_values = log_values if start is None else start
        basis = self._basis(prior, hyperprior.shortest + np.exp(log_values[: self.x.shape[1]]), size, picked, weights)
        # Tuning on a part of the rows is off by some nats anyway, and only rivals are compared that finely.
        tolerance = _ROUGHLY if self._lone and len(self.x) > capacity else _FINELY
        inputs, outputs = self.x.shape[1], self.y.shape[1]
        # A noise variance is known far more finely than the rest, since every row bears on it.
        curvature = np.repeat([4.0, 1.0, 1 + weights[picked].sum() / 2, 1.0], [inputs, outputs, outputs, outputs])
        picked = picked[weights[picked] > 0]
        rows = self.x[picked], self.y[picked], weights[picked]
        loss = partial(_loss, hyperprior, basis, prior_mean, rows)
        if start is None:
            log_values = _with_likely_noise(log_values, hyperprior, basis, prior_mean, rows)
        log_values = minimise(loss, log_values, np.where(hyperprior.frozen, np.inf, curvature), budget, tolerance)[0]
        basis, variance, noise = _unpack(log_values, hyperprior, basis)
        sums = regression.statistics(basis, prior_mean, self.x, self.y, weights)
        return Tuned(
            regression.posterior(basis, prior_mean, variance, sums, noise), noise, hyperprior.noise_floor, log_values
        )

    def linear_residual(self, weights: Floats) -> Floats:
        """Each output's variance that a linear regression leaves unexplained."""
        design = np.column_stack([np.ones(len(self.x)), self.x])
        return linear_fit(design, self.y, weights[None])[1][0] + NOISE_FLOOR

    def _size(self, prior: ExpertPrior, wanted: int | None) -> int:
        if prior.inducing is None:
            return wanted or (32 if self.small else 64)
        given: Any = prior.inducing
        return len(given) if np.ndim(given) else int(given)

    def _basis(self, prior: ExpertPrior, lengthscales: Floats, size: int, picked: Indices, weights: Floats) -> Basis:
        """The inducing inputs. Tuning finds their whitener."""
        if prior.inducing is not None and np.ndim(prior.inducing):
            inducing = self.state_map.features(as_rows("inducing", prior.inducing, self.state_map.present))
            inducing = np.pad(inducing[:, : (~self._blind).sum()], [(0, 0), (0, self._blind.sum())])
            active = np.ones(size)
        else:
            # The lengthscales may yet shrink, so the points are spread as if they had.
            own = self.x[picked[weights[picked] >= 0.5 * weights[picked].max()]]
            inducing, active = choose_inducing(prior.kernel, 0.5 * lengthscales, own, size, 1e-7)
        return Basis(lengthscales, inducing, active, np.eye(size), prior.kernel)

    def _prior_mean(self, prior: ExpertPrior, size: int, trend: Floats | None) -> Floats:
        mean = np.zeros((self.y.shape[1], size + 1 + self.x.shape[1]))
        if prior.mean == "zero":
            mean[:, size] = self.state_map.outputs(0.0)
        elif prior.mean == "linear" and trend is not None:
            mean[:, size:] = trend
        return mean

    def _hyperprior(self, prior: ExpertPrior, weights: Floats, shorter: float) -> tuple[_Hyperprior, Floats]:
        """The hyperprior, and where a fresh search starts: at a linear regression's residual variance."""
        inputs, outputs, state_map = self.x.shape[1], self.y.shape[1], self.state_map
        residual = self.linear_residual(weights)
        typical = _LENGTHSCALE * np.sqrt((~self._blind).sum())
        shortest = _BLIND * self._blind + SLOWEST_CHANGE * self._is_place * (prior.lengthscales is None)
        # The search is over what each lengthscale adds to its shortest.
        usual, first = (np.maximum(factor * typical - shortest, factor * typical / 4) for factor in (1, shorter))
        #         name: size, prior centre, prior deviation, start, user units in one of ours
        groups = {
            "lengthscales": (inputs, usual, 1.2, first, state_map.feature_scale),
            "signal_variance": (outputs, 0.01, 3.0, residual, state_map.output_scale**2),
            "noise_variance": (outputs, 0.05, 3.0, 0.5 * residual, state_map.output_scale**2),
            "slope_variance": (outputs, 0.1, 2.0, 0.3, 1.0),
        }
        columns = []
        for name, (size, centre, deviation, start, unit) in groups.items():
            if (given := getattr(prior, name, None)) is not None:
                of_inputs = name == "lengthscales"
                given = positive(name, given, state_map.present if of_inputs else size)
                centre = start = (given[state_map.owners] if of_inputs else given) / unit
            row = np.log(centre), deviation**-2, name in prior.frozen, np.log(start)
            columns.append([np.broadcast_to(value, size) for value in row])
        centres, precisions, frozen, starts = np.hstack(columns)
        frozen[:inputs] = np.maximum(frozen[:inputs], self._blind)
        terms = 1.0 * np.append(prior.mean != "zero", (self._blind | (prior.mean == "linear")) & ~self._redundant)
        floor = self.noise_floor * ("noise_variance" not in prior.frozen)
        return _Hyperprior(centres, precisions, frozen, floor, shortest, terms), starts


def _given_by_rates(x: Floats, state_map: StateMap, places: Sequence[int]) -> Mask:
    """The features that are past increments of a place whose speed is logged too, all but exactly.

    The log can't tell such weights apart from the speed's. Any would fit it, and most would make a flight run away.
    """
    redundant, rates = np.zeros(x.shape[1], bool), np.setdiff1d(range(len(state_map.output_scale)), places).tolist()
    if not (state_map.remembered and rates and len(x)):
        return redundant
    design = np.column_stack([np.ones(len(x)), x[:, rates], *(x[:, state_map.remembered_increments(i)] for i in rates)])
    for columns in map(state_map.remembered_increments, places):
        latest, weights = x[:, columns[:1]], np.ones((1, len(x)))
        # A few jolts would hide it, so the line is fitted again to the closer half of the rows.
        errors = linear_fit(design, latest, weights)[0][..., 0]
        errors = linear_fit(design, latest, weights * (errors <= np.median(errors)))[0]
        redundant[columns] = np.median(errors) < _ALL_BUT_EXACT * latest.var()
    return redundant


def linear_fit(design: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """One ridge regression for each of (S, N) weightings: squared errors (S, N, P), variances (S, P)."""
    weighted = design.T * weights[:, None]
    ridge = 1e-6 * np.eye(design.shape[1])
    errors = (y - design @ np.linalg.solve(weighted @ design + ridge, weighted @ y)) ** 2
    freedom = weights.sum(axis=1, keepdims=True) - design.shape[1]
    total = (weights[:, None] @ errors)[:, 0]
    return errors, np.where(freedom > 1, total / np.maximum(freedom, 1), 0.05)
