"""Sparse GP experts: one whose outputs share their lengthscales and inducing points, and one with a GP an output."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.gp import Basis, SparseGP, choose_inducing, expectations, regression
from staymode.mixture.expert import Expert
from staymode.mixture.experts.gp_tuning import MOST_INDUCING, GPTuner, Tuned
from staymode.mixture.priors import ExpertPrior
from staymode.mixture.state_map import StateMap
from staymode.mixture.student import Stretches
from staymode.numerics import Array, Scalar, bucket, by_rows, namespace

# The new rows among which an update looks for further inducing points.
_CANDIDATES = 1024
# A new row becomes an inducing point if the old ones miss over this share of the noise there.
_MISSED = 0.05


class GPExpert(Expert):
    """A sparse GP whose outputs share their lengthscales and inducing points, so that more outputs cost little."""

    gp: SparseGP

    @classmethod
    def of(cls, tuned: Tuned, weights: Floats, prior: ExpertPrior) -> Self:
        return cls(
            tuned.gp,
            noise=tuned.noise,
            correlation=np.eye(len(tuned.noise)),
            count=np.array(weights.sum()),
            noise_floor=tuned.noise_floor,
            noise_frozen="noise_variance" in prior.frozen,
        )

    @classmethod
    def fit(cls, x: Floats, y: Floats, weights: Floats, stretches: Stretches, rng: np.random.Generator) -> Self:
        unscaled = StateMap(np.zeros(x.shape[1]), np.ones(x.shape[1]), np.zeros(y.shape[1]), np.ones(y.shape[1]))
        tuned = GPTuner(x, y, unscaled, rng, small=False, lone=True).tune(weights, ExpertPrior())
        return cls.of(tuned, weights, ExpertPrior())

    @property
    def family(self) -> str:
        return "GP"

    @property
    def trend(self) -> Floats:
        """The linear mean's intercept and slopes: (P, 1 + I)."""
        return self.gp.mean[:, self.gp.basis.size :]

    def by_output(self) -> list["GPExpert"]:
        """The same posterior, as one expert for each output."""
        gp, parts = self.gp, [[output] for output in range(len(self.noise))]
        return [
            replace(
                self,
                gp=SparseGP(gp.basis, gp.prior_mean[own], gp.prior_variance[own], gp.mean[own], gp.root[own]),
                noise=self.noise[own],
                correlation=np.eye(1),
                noise_floor=self.noise_floor[own],
            )
            for own in parts
        ]

    def predict(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
        return self.gp.predict(x)

    def mean(self, x: Float[Array, "N I"]) -> Float[Array, "N P"]:
        return self.gp.basis.evaluate(self.gp.mean, x)

    def moments(
        self, mean: Float[Array, " I"], covariance: Float[Array, "I I"]
    ) -> tuple[Float[Array, " P"], Float[Array, "P P"], Float[Array, "P I"]]:
        """Exact for the squared-exponential kernel."""
        if self.gp.basis.kernel == "se":
            return expectations.moment_matched(self.gp, mean, covariance)
        return super().moments(mean, covariance)

    @property
    def draw_shape(self) -> tuple[int, ...]:
        return len(self.noise), self.gp.mean.shape[1] + 1

    def draw(self, normals: Array) -> Any:
        return self.gp.draw(normals[..., 1:]), normals[..., 0]

    def evaluate(self, draws: Any, x: Float[Array, "S I"]) -> Float[Array, "S P"]:
        functions, lasting = draws
        # What the inducing points miss is held for the whole flight: a bias, the worst that it can be.
        return functions(x) + lasting * (self.gp.basis.features(x)[1][:, None] * self.gp.signal_variance) ** 0.5

    def update(self, x: Floats, y: Floats, weights: Floats, *, grow: bool = False) -> Self:
        own = np.flatnonzero(weights >= 0.5 * weights.max())
        gp = _spread(self.gp, self.noise, x[own[:: 1 + len(own) // _CANDIDATES]], grow)
        sums = regression.statistics(gp.basis, gp.prior_mean, x, y, weights)
        gp = regression.refine(gp, sums, self.noise)
        return replace(
            self, gp=gp, noise=self._noise_after(gp, sums, self.count), count=np.array(self.count + weights.sum())
        )

    def reset(self) -> Self:
        root = np.sqrt(self.gp.prior_variance)[:, None] * np.eye(self.gp.mean.shape[1])
        return replace(self, gp=replace(self.gp, mean=self.gp.prior_mean, root=root), count=np.zeros(()))

    def condition(self, x: Floats, y: Floats, weights: Floats) -> Self:
        sums = regression.statistics(self.gp.basis, self.gp.prior_mean, x, y, weights)
        noise = self._noise_after(self._posterior(sums, self.noise), sums, 0.0)
        return replace(self, gp=self._posterior(sums, noise), noise=noise, count=np.array(weights.sum()))

    def held_out(self, x: Floats, y: Floats, weights: Floats, stretches: Stretches | None) -> tuple[Floats, Floats]:
        gp = self._posterior(regression.statistics(self.gp.basis, self.gp.prior_mean, x, y, weights), self.noise)
        errors, captured, missed = left_out(gp, self.noise, x, y, weights, stretches)
        return errors, captured + missed

    def _posterior(self, sums: regression.Statistics, noise: Floats) -> SparseGP:
        return regression.posterior(self.gp.basis, self.gp.prior_mean, self.gp.prior_variance, sums, noise)

    def _noise_after(self, gp: SparseGP, sums: regression.Statistics, count: Scalar) -> Floats:
        """The present noise, which stands for `count` rows and one more, averaged with the errors of those summed."""
        if self.noise_frozen:
            return self.noise
        total = (count + 1) * self.noise + regression.expected_squared_error(gp, sums)
        return np.maximum(total / (count + sums.weight + 1), self.noise_floor)


class SeparateGPExpert(Expert):
    """A sparse GP for each output, with the lengthscales and the inducing points that it needs."""

    outputs: tuple[GPExpert, ...]

    @classmethod
    def of(cls, outputs: list[GPExpert], correlation: Floats | None = None) -> Self:
        return cls(
            tuple(outputs),
            noise=np.concatenate([own.noise for own in outputs]),
            correlation=np.eye(len(outputs)) if correlation is None else correlation,
            count=np.array(outputs[0].count),
            noise_floor=np.concatenate([own.noise_floor for own in outputs]),
            noise_frozen=outputs[0].noise_frozen,
        )

    @classmethod
    def fit(cls, x: Floats, y: Floats, weights: Floats, stretches: Stretches, rng: np.random.Generator) -> Self:
        return cls.of([GPExpert.fit(x, column[:, None], weights, stretches, rng) for column in y.T])

    @property
    def family(self) -> str:
        return "GP for each output"

    def predict(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
        means, variances = zip(*(own.predict(x) for own in self.outputs))
        return _beside(means), _beside(variances)

    def mean(self, x: Float[Array, "N I"]) -> Float[Array, "N P"]:
        return _beside([own.mean(x) for own in self.outputs])

    @property
    def draw_shape(self) -> tuple[int, ...]:
        return len(self.outputs), max(own.draw_shape[1] for own in self.outputs)

    def draw(self, normals: Array) -> Any:
        return [own.draw(normals[:, p, None, : own.draw_shape[1]]) for p, own in enumerate(self.outputs)]

    def evaluate(self, draws: Any, x: Float[Array, "S I"]) -> Float[Array, "S P"]:
        return _beside([own.evaluate(drawn, x) for own, drawn in zip(self.outputs, draws)])

    def update(self, x: Floats, y: Floats, weights: Floats, *, grow: bool = False) -> Self:
        return self.of([own.update(x, column, weights, grow=grow) for own, column in self._with(y)], self.correlation)

    def reset(self) -> Self:
        return replace(self, outputs=tuple(own.reset() for own in self.outputs), count=np.zeros(()))

    def condition(self, x: Floats, y: Floats, weights: Floats) -> Self:
        return self.of([own.condition(x, column, weights) for own, column in self._with(y)], self.correlation)

    def held_out(self, x: Floats, y: Floats, weights: Floats, stretches: Stretches | None) -> tuple[Floats, Floats]:
        errors, variances = zip(*(own.held_out(x, column, weights, stretches) for own, column in self._with(y)))
        return np.hstack(errors), np.hstack(variances)

    def _with(self, y: Floats) -> list[tuple[GPExpert, Floats]]:
        """Each output's GP, brought up to date with this expert's noise and count, beside its column of `y`."""
        return [
            (replace(own, noise=self.noise[[p]], count=self.count, noise_frozen=self.noise_frozen), y[:, [p]])
            for p, own in enumerate(self.outputs)
        ]


def _beside(columns: Any) -> Array:
    return namespace(*columns).hstack(columns)


def left_out(
    gp: SparseGP, noise: Floats, x: Floats, y: Floats, weights: Floats, stretches: Stretches | None
) -> tuple[Floats, Floats, Floats]:
    """Each row's error and the two parts of its epistemic variance, with that row or its fold taken out of `gp`."""
    if stretches is None:
        mean, captured, missed = by_rows(SparseGP.predict_parts, gp, x)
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


def _spread(gp: SparseGP, noise: Floats, x: Floats, grow: bool) -> SparseGP:
    """The same posterior, with inducing inputs added where `x` lies beyond the present ones.

    Whitening is triangular, so the earlier weights keep their meaning and the new ones start at the prior.
    """
    old = gp.basis
    kept = int(old.active.sum())
    candidates = np.vstack([old.inducing[:kept], x])
    tolerance = max(_MISSED * float((noise / gp.signal_variance).min()), 1e-6)
    most = max(old.size, MOST_INDUCING) if grow else old.size
    inducing, active = choose_inducing(old.kernel, old.lengthscales, candidates, most, tolerance, kept)
    if active.sum() == kept:
        return gp
    size = min(most, bucket(int(active.sum()), old.size))
    basis = Basis.at(old.kernel, old.lengthscales, inducing[:size], active[:size])
    # New points go between the old ones and the mean function's weights.
    at, added = [old.size] * (size - old.size), np.arange(old.size, size)
    root = np.insert(np.insert(gp.root, at, 0, axis=1), at, 0, axis=2)
    root[:, added, added] = np.sqrt(gp.signal_variance)[:, None]
    variance = np.insert(gp.prior_variance, at, gp.signal_variance[:, None], axis=1)
    return SparseGP(basis, np.insert(gp.prior_mean, at, 0, axis=1), variance, np.insert(gp.mean, at, 0, axis=1), root)
