"""The neural expert: a small ensemble of networks under one Bayesian last layer."""

from dataclasses import replace
from typing import Self

import numpy as np
from jaxtyping import Float

from staymode.data import Floats, Indices
from staymode.gp import LinearPosterior
from staymode.mixture.expert import NOISE_FLOOR
from staymode.mixture.experts.basis import BasisExpert
from staymode.mixture.experts.network import forward, train
from staymode.mixture.student import Stretches
from staymode.numerics import Array, namespace

# The fewest whose disagreement says much. The Bayesian last layer gives the rest of the variance.
MEMBERS = 3
# Each member leaves out one of this many folds, and at most so many of its rows.
_FOLDS, _MOST_HELD = 10, 1500
# The last layer's prior lets it mend errors of this many times the members' own variance.
_CORRECTION = 10.0
# Nats a row and output that an error whose size varies with the inputs must gain over one of constant size.
_WORTH_VARYING = 0.1
# Where the error's size varies, the noise is this quantile of it, and the rest counts as the expert's own.
_NOISE_QUANTILE = 0.1
# Deviations past which an error counts no more in a variance. The certificate draws larger ones from the log itself.
_CLIP = 4.0
# A fifth of a range beyond the rows, the networks are known no better than if they had never been trained.
_UNKNOWN = 25.0
# A column that varies less than this, in the model's units, is not magnified further.
_LEAST_SPREAD = 1e-4
# Rows with under this share of the largest weight neither test a member nor widen the bounds.
_SLIGHT_WEIGHT = 0.1


class NeuralExpert(BasisExpert):
    """f(x) = a line + the members' mean + W φ(x), where φ is all of their last hidden layers and W is Gaussian.

    The epistemic variance is W's plus the members' disagreement. If held-out errors vary in size with the inputs, as at
    a walker's contacts, the members' own estimate of that is added.

    layers: each (members, inputs + 1, outputs). They take `x` as it is, and give outputs in units of `scale`.
    bounds: (2, I), the range of the rows. The networks see no input beyond it, where a steep one would run away.
    line: (I + 1, P). feature_scale: brings each of φ to unit size.
    varying: what the members' variances are multiplied by, or 0 where the error's size is constant.
    optimism: how many times larger errors are on new rows than on those that the members were trained on.
    """

    layers: tuple[Array, ...]
    bounds: Float[Array, "2 I"]
    line: Float[Array, "_ P"]
    scale: Float[Array, " P"]
    feature_scale: Float[Array, " F"]
    varying: Float[Array, " P"]
    optimism: Float[Array, " P"]

    @property
    def family(self) -> str:
        return "neural"

    def features(self, x: Float[Array, "N I"]) -> Float[Array, "N F"]:
        return self.parts(x)[0]

    def parts(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N F"], Float[Array, "N P"], Float[Array, "N P"]]:
        xp = namespace(x, self.bounds)
        within = xp.clip(x, *self.bounds)
        hidden, means, log_variances = forward(self.layers, within)
        beyond = (((x - within) / (self.bounds[1] - self.bounds[0] + _LEAST_SPREAD)) ** 2).sum(axis=1, keepdims=True)
        features = xp.concatenate([*hidden, x, xp.ones((len(x), 1))], axis=1) * self.feature_scale
        excess = xp.maximum(self.varying * self.scale**2 * xp.exp(log_variances.mean(axis=0)) - self.noise, 0)
        prior_mean = x @ self.line[:-1] + self.line[-1] + self.scale * means.mean(axis=0)
        return features, prior_mean, excess + self.scale**2 * (means.var(axis=0, ddof=1) + _UNKNOWN * beyond)

    def mean(self, x: Float[Array, "N I"]) -> Float[Array, "N P"]:
        features, prior_mean, _ = self.parts(x)
        return prior_mean + features @ self.weights.mean.T

    @classmethod
    def fit(cls, x: Floats, y: Floats, weights: Floats, stretches: Stretches, rng: np.random.Generator) -> Self:
        centre, spread = _moments(x, weights)
        inputs = np.column_stack([(x - centre) / spread, np.ones(len(x))])
        line = np.linalg.solve((inputs.T * weights) @ inputs + np.eye(inputs.shape[1]), (inputs.T * weights) @ y)
        scale = _moments(y - inputs @ line, weights)[1]
        targets, used = (y - inputs @ line) / scale, np.flatnonzero(weights > _SLIGHT_WEIGHT * weights.max())
        held = _held_rows(stretches, used, rng)
        members = train(inputs[:, :-1], targets, weights, held, rng)
        # The first layer and the line take over the standardising.
        standardise = np.vstack(
            [np.eye(len(centre), len(centre) + 1) / spread[:, None], np.append(-centre / spread, 1)]
        )
        first, *others = map(np.array, zip(*members))
        layers, some = (standardise @ first, *others), used[:: 1 + len(used) // _MOST_HELD]

        tested = [_tested(layers, member, x[rows], targets[rows]) for member, rows in enumerate(held)]
        noise, varying, typical = _error_sizes(*map(np.concatenate, zip(*tested)))
        features = np.concatenate([*forward(layers, x[some])[0], x[some], np.ones((len(some), 1))], axis=1)
        size, outputs = features.shape[1], y.shape[1]
        noise, prior_variance = np.maximum(noise * scale**2, NOISE_FLOOR), _CORRECTION * typical * scale**2 / size
        expert = cls(
            LinearPosterior.of(np.eye(size), np.zeros((outputs, size)), prior_variance, noise),
            layers,
            np.array([x[used].min(axis=0), x[used].max(axis=0)]),
            standardise @ line,
            scale,
            1 / np.sqrt((features**2).mean(axis=0) + 1e-2),
            varying,
            np.ones(outputs),
            noise=noise,
            correlation=np.eye(outputs),
            count=np.zeros(()),
            noise_floor=np.full(outputs, NOISE_FLOOR),
        ).condition(x, y, weights)
        errors, variances = expert._left_out(x[some], y[some], weights[some], None)
        return replace(expert, optimism=np.maximum(variance_factor(errors, variances + noise, 0.0) ** -0.5, 1))

    def update(self, x: Floats, y: Floats, weights: Floats, *, grow: bool = False) -> Self:
        reached = np.vstack([self.bounds, x[weights > 0.5]])
        wider = replace(self, bounds=np.array([reached.min(axis=0), reached.max(axis=0)]))
        return super(NeuralExpert, wider).update(x, y, weights)

    def condition(self, x: Floats, y: Floats, weights: Floats) -> Self:
        """The members stay as they were trained, and so does the noise, which these rows would flatter."""
        return replace(self._given(*self._sums(x, y, weights)), count=np.array(weights.sum()))

    def held_out(self, x: Floats, y: Floats, weights: Floats, stretches: Stretches | None) -> tuple[Floats, Floats]:
        """The members can't forget a row, so the errors are scaled up to the size that they had on rows left out."""
        errors, variances = self._left_out(x, y, 0 * weights, None)
        return errors * np.where(weights[:, None] > 0, self.optimism, 1), variances


def _moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    centre = np.average(values, axis=0, weights=weights)
    spread = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=weights))
    return centre, np.maximum(spread, _LEAST_SPREAD)


def _held_rows(stretches: Stretches, used: Indices, rng: np.random.Generator) -> list[Indices]:
    """For each member, whole stretches of the `used` rows to leave out; or single rows, if the stretches are few."""
    numbers = np.unique(stretches.numbers[used], return_inverse=True)[1]
    numbers = numbers if numbers.max() >= _FOLDS else np.arange(len(used))
    folds = max(_FOLDS, min(len(used) // _MOST_HELD, numbers.max()))
    fold = rng.permutation(numbers.max() + 1)[numbers] % folds
    return [used[fold == member] for member in range(MEMBERS)]


def _tested(layers: tuple[Floats, ...], member: int, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """On rows that one member never saw: its errors, its estimate of their variance, and the members' disagreement."""
    _, means, log_variances = forward(layers, x)
    return y - means[member], np.exp(log_variances[member]), means.var(axis=0, ddof=1)


def _error_sizes(errors: Floats, estimates: Floats, disagreement: Floats) -> tuple[Floats, Floats, Floats]:
    """Each output's noise variance, its `varying` factor and its typical variance, from held-out errors."""
    constant, factor = (variance_factor(errors, shape, disagreement) for shape in (np.ones_like(errors), estimates))
    losses = [
        (np.minimum(errors**2 / variances, _CLIP**2) + np.log(variances)).mean() / 2
        for variances in (constant + disagreement, factor * estimates + disagreement)
    ]
    typical = np.median(factor * estimates + disagreement, axis=0)
    if losses[0] - losses[1] < _WORTH_VARYING:
        return constant, 0 * factor, typical
    return factor * np.quantile(estimates, _NOISE_QUANTILE, axis=0), factor, typical


def variance_factor(errors: Floats, shape: Floats, rest: Floats | float) -> Floats:
    """For each output, the c at which the errors have variance c · shape + rest."""
    factor = (errors**2 / shape).mean(axis=0) + 1e-12
    for _ in range(10):
        factor *= np.minimum(errors**2 / (factor * shape + rest), _CLIP**2).mean(axis=0) + 1e-12
    return factor
