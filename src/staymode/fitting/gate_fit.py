"""Fitting the gate's posterior by expectation propagation.

Each row has a Gaussian site on each gating function. All sites are refitted at once, with damping, so that
the posterior matches the moments of that row's true likelihood. Boundaries between modes are sharp, which
is where a variational posterior is too narrow and this one is not.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import strmm

from staymode.data import Floats
from staymode.gp import Basis, SparseGP, choose_basis
from staymode.mixture import GateRows, expected_log_probabilities, likelihood_slopes
from staymode.numerics import cells, inverse_cholesky

# The largest signal deviation of a gating function, which makes the sharpest boundary.
LARGEST_DEVIATION = 30.0
# All sites move at once, so each goes only this share of the way, or they would overshoot together.
_DAMPING = 0.6
# The rows among which inducing points are chosen.
_CANDIDATES = 1024
# The sweeps end when no row's probabilities move by more than this.
_SETTLED = 0.01
# Against a prior precision of 1, sites under this change nothing even all together.
_NEGLIGIBLE_PRECISION = 1e-5
# The gain on each step of the log deviation, and the longest step, which EP's sites can still follow.
_GAIN, _LONGEST_STEP = 1.5, 0.4
# Under this deviation the gate is the same everywhere.
_LEAST_DEVIATION = 0.3


@dataclass(frozen=True)
class GateFit:
    """The posterior, the rows with their fitted sites, and each row's leave-one-out log probabilities."""

    gp: SparseGP
    rows: GateRows
    left_out: Floats

    @property
    def score(self) -> float:
        return float(self.rows.weights @ np.logaddexp.reduce(self.left_out + self.rows.evidence, axis=1))


def gate_basis(kernel: str, lengthscales: Floats, points: Floats, size: int) -> Basis:
    """Inducing inputs for as much of the space as the points cover."""
    capacity = max(_CANDIDATES, 2 * size)
    width = 1 / 4
    while len(points) > capacity:
        points = points[np.unique(cells(points / lengthscales, width), return_index=True)[1]]
        width *= 1.2
    return choose_basis(kernel, lengthscales, points, size, 1e-5)


def fit_gate(
    basis: Basis, rows: GateRows, margins: Floats, deviation: float, *, learn: bool, sweeps: int = 30
) -> GateFit:
    """Run from the rows' present sites. `deviation` is the prior standard deviation, or its first guess.

    A row's likelihood is met only once the gating functions clear its `margins`, in those deviations.
    """
    features, missed = basis.features(rows.points)
    # Spare inducing points have no features, and their weights stay at the prior.
    used = int(basis.active.sum())
    features, missed, weights = np.ascontiguousarray(features[:used].T), missed[:, None], rows.weights
    precision, shift, log_chances = rows.precision, rows.shift, rows.evidence
    for sweep in range(sweeps):
        mean, whiteners, variance = _posterior(features, weights[:, None] * precision, weights[:, None] * shift)
        # The cavity is the posterior at each row with its own site left out.
        kept = np.maximum(1 - precision * variance, 1e-6)
        cavity_mean, cavity_variance = (features @ mean.T - variance * shift) / kept, variance / kept
        moments, before = (deviation * (cavity_mean - margins), deviation**2 * (cavity_variance + missed)), log_chances
        log_chances, by_mean, by_variance = likelihood_slopes(*moments, rows.evidence)
        # A Gaussian expectation obeys the heat equation, which gives the curvature from first derivatives.
        bend = np.clip(deviation**2 * (by_mean**2 - 2 * by_variance), 0, 0.99 / (cavity_variance + 1e-12))
        precision = precision + _DAMPING * (bend / (1 - bend * cavity_variance) - precision)
        shift = shift + _DAMPING * ((deviation * by_mean + cavity_mean * bend) / (1 - bend * cavity_variance) - shift)
        if learn:
            # The share of rows that pull either way sets the step, which needs no scale of its own.
            pull = (moments[0] * by_mean + 2 * moments[1] * by_variance).sum(axis=1)
            step = _GAIN * (weights @ pull) / (weights @ np.abs(pull) + 1e-9)
            deviation = float(
                np.clip(
                    deviation * np.exp(np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)),
                    _LEAST_DEVIATION,
                    LARGEST_DEVIATION,
                )
            )
        if sweep >= 2 and np.abs(np.exp(log_chances) - np.exp(before))[weights > 0].max(initial=0) <= _SETTLED:
            break
    width = basis.size + 1 + rows.points.shape[1]
    prior = np.tile(deviation * (np.arange(width) < basis.size), (len(mean), 1))
    root = prior[:, None] * np.eye(width)
    root[:, :used, :used] = deviation * whiteners.mT
    return GateFit(
        SparseGP(basis, 0 * prior, prior**2, deviation * np.pad(mean, [(0, 0), (0, width - used)]), root),
        GateRows(rows.points, rows.evidence, weights, precision, shift),
        expected_log_probabilities(deviation * cavity_mean, deviation**2 * (cavity_variance + missed)),
    )


def _posterior(features: Floats, precisions: Floats, shifts: Floats) -> tuple[Floats, Floats, Floats]:
    """Given the sites: each function's mean weights, their whitener, and its variance at each row."""
    means, whiteners, variances = [], [], []
    for precision, shift in zip(precisions.T, shifts.T):
        # Most rows lie deep in their mode, and their sites say next to nothing.
        telling = precision > _NEGLIGIBLE_PRECISION
        rooted = features[telling] * np.sqrt(precision[telling, None])
        whiteners.append(whitener := inverse_cholesky(np.eye(features.shape[1]) + rooted.T @ rooted))
        means.append(whitener @ (shift @ features) @ whitener)
        spread = strmm(1.0, whitener, features.T, lower=1)  # A site needs its variance only to single precision.
        variances.append(np.vecdot(spread.T, spread.T))
    return np.array(means), np.array(whiteners), np.column_stack(variances).astype(float)
