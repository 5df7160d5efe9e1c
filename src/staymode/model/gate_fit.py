"""Fitting the gate's posterior by expectation propagation.

Each row has a Gaussian site on each gating function. All sites are refitted at once, with damping, so that
the posterior matches the moments of that row's true likelihood. Boundaries between modes are sharp, which
is where a variational posterior is too narrow and this one is not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp

from staymode.data import Floats
from staymode.gp.inducing import choose_basis
from staymode.gp.sparse import Basis, SparseGP, inverse_cholesky
from staymode.model.gate import expected_log_probabilities
from staymode.numerics.blocking import bucket, chunks, pad
from staymode.numerics.compiling import compiled
from staymode.numerics.points import cells
from staymode.numerics.runtime import Array, to_numpy

MOST_ROWS = 4096
# The largest signal deviation of a gating function, which makes the sharpest boundary.
SHARPEST = 30.0
_DAMPING = 0.6
_CANDIDATES = 1024


class _Sweep(NamedTuple):
    precision: Array  # the sites, on gating functions of unit prior variance
    shift: Array
    deviation: Array  # the gating functions' prior standard deviation
    mean: Array
    root: Array
    cavity: tuple[Array, Array]  # the mean and variance at each row, with its own site left out
    logs: Array
    change: Array
    count: Array


@compiled
def _propagate(
    basis: Basis, rows: tuple[Array, ...], deviation: Array, learn: Array, sweeps: Array, tolerance: Array
) -> _Sweep:
    points, evidence, weights, precision, shift, margins = rows
    features, missed = basis.features(points)
    features = features[: basis.size]
    size, functions = basis.size, precision.shape[1]

    def sweep(old: _Sweep) -> _Sweep:
        gram = jnp.stack([(features * (weights * site)) @ features.T for site in old.precision.T])
        whitener = inverse_cholesky(jnp.eye(size) + gram)
        root = jnp.swapaxes(whitener, 1, 2)
        mean = (root @ (whitener @ (features @ (weights[:, None] * old.shift)).T[:, :, None]))[:, :, 0]
        variance = ((whitener.reshape(-1, size) @ features) ** 2).reshape(functions, size, -1).sum(axis=1).T
        kept = jnp.maximum(1 - old.precision * variance, 1e-6)
        cavity_mean, cavity_variance = ((mean @ features).T - variance * old.shift) / kept, variance / kept

        def fit(mean: Array, variance: Array, log_deviation: Array) -> tuple[Array, Array]:
            deviation = jnp.exp(log_deviation)
            logs = expected_log_probabilities(deviation * mean, deviation**2 * (variance + missed[:, None]))
            return logsumexp(logs + evidence, axis=1).sum(), logs

        (first, by_variance, pull), logs = jax.grad(fit, (0, 1, 2), has_aux=True)(
            cavity_mean - margins, cavity_variance, jnp.full((len(points), 1), jnp.log(old.deviation))
        )
        # A Gaussian expectation obeys the heat equation, which gives the curvature from first derivatives.
        bend = jnp.clip(first**2 - 2 * by_variance, 0, 0.99 / (cavity_variance + 1e-12))
        precision = bend / (1 - bend * cavity_variance)
        shift = (first + cavity_mean * bend) / (1 - bend * cavity_variance)
        # The share of rows that pull either way sets the step, which needs no scale of its own.
        step = learn * 1.5 * (weights @ pull[:, 0]) / (weights @ jnp.abs(pull[:, 0]) + 1e-9)
        deviation = jnp.clip(old.deviation * jnp.exp(jnp.clip(step, -0.4, 0.4)), 0.3, SHARPEST)
        change = (jnp.abs(jnp.exp(logs) - jnp.exp(old.logs)).max(axis=1) * (weights > 0)).max()
        return _Sweep(
            old.precision + _DAMPING * (precision - old.precision),
            old.shift + _DAMPING * (shift - old.shift),
            jnp.where(learn > 0, deviation, old.deviation),
            mean,
            root,
            (cavity_mean, cavity_variance + missed[:, None]),
            logs,
            change,
            old.count + 1,
        )

    empty = jnp.zeros((functions, size)), jnp.zeros((functions, size, size)), (shift, shift), evidence
    last = jax.lax.while_loop(
        lambda state: (state.count < sweeps) & ((state.change > tolerance) | (state.count < 3)),
        sweep,
        _Sweep(precision, shift, deviation, *empty, jnp.inf, 0),
    )
    mean, variance = last.cavity
    return last._replace(logs=expected_log_probabilities(last.deviation * mean, last.deviation**2 * variance))


@dataclass(frozen=True)
class GateRows:
    """What the gate is fitted to: places, the log likelihood of each class there, weights, and sites."""

    points: Floats
    evidence: Floats
    weights: Floats
    precision: Floats
    shift: Floats

    @classmethod
    def fresh(cls, points: Floats, evidence: Floats, weights: Floats | None = None) -> "GateRows":
        sites = np.zeros((len(points), evidence.shape[1] if evidence.shape[1] > 2 else 1))
        evidence = np.maximum(evidence - evidence.max(axis=1, keepdims=True), -30)
        return cls(points, evidence, np.ones(len(points)) if weights is None else weights, sites, sites)

    @classmethod
    def merged(cls, points: Floats, counts: Floats, lengthscales: Floats) -> "GateRows":
        """At most `MOST_ROWS` rows for any number: in each grid cell, each class's centroid and count.

        However few a class's rows are, they keep a row of their own wherever they are the majority.
        """
        width, parts = 1 / 8, []
        for chunk in chunks(len(points)):
            own = counts[chunk]
            rows, classes = np.nonzero((own > 0.02) | (np.arange(own.shape[1]) == own.argmax(axis=1)[:, None]))
            parts.append(_pooled(points[chunk][rows], classes, own[rows, classes], width * lengthscales))
        points, classes, weights = map(np.concatenate, zip(*parts))
        while True:
            points, classes, weights = _pooled(points, classes, weights, width * lengthscales)
            if len(weights) <= MOST_ROWS:
                return cls.fresh(points, np.where(np.eye(counts.shape[1])[classes], 0, -np.inf), weights)
            width *= 1.3

    def __add__(self, other: "GateRows") -> "GateRows":
        return GateRows(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values())))


def _pooled(points: Floats, classes: Array, weights: Floats, widths: Floats) -> tuple[Floats, Array, Floats]:
    """One row for each class in each grid cell."""
    group = cells(np.column_stack([points / widths, 10 * classes]), 1)
    total = np.bincount(group, weights).astype(float)
    centroids = np.column_stack([np.bincount(group, weights * column) for column in points.T]) / total[:, None]
    return centroids, classes[np.unique(group, return_index=True)[1]], total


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
    count = len(rows.points)
    capacity = 128 if count <= 128 else bucket(count, 512)
    padded = tuple(pad(array, capacity) for array in (*vars(rows).values(), margins))
    last = to_numpy(_propagate(basis, padded, float(deviation), float(learn), sweeps, 0.01))
    extra = 1 + rows.points.shape[1]
    mean = last.deviation * np.pad(last.mean, [(0, 0), (0, extra)])
    root = last.deviation * np.pad(last.root, [(0, 0), (0, extra), (0, extra)])
    variance = np.pad(np.full(last.mean.shape, last.deviation**2), [(0, 0), (0, extra)])
    gp = SparseGP(basis, np.zeros_like(mean), variance, mean, root)
    fitted = GateRows(rows.points, rows.evidence, rows.weights, last.precision[:count], last.shift[:count])
    return GateFit(gp, fitted, last.logs[:count])
