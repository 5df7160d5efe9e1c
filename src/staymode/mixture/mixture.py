"""A fitted mixture of experts, from any inputs to any outputs."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from jaxtyping import Float, Int

from staymode.data import Floats
from staymode.gp import Compact
from staymode.mixture import outliers
from staymode.mixture.coverage import Coverage
from staymode.mixture.expert import Expert, predict_rows
from staymode.mixture.gate import Gate
from staymode.mixture.nearby import Reach, one_a_spot, reach
from staymode.mixture.prediction import Prediction
from staymode.mixture.residuals import Residuals
from staymode.mixture.softmax import accurate_log_probabilities
from staymode.mixture.state_map import StateMap
from staymode.numerics import Array, by_chunks, by_rows, numerical


def _gate_rows(
    gate: Compact, points: Float[Array, "N G"]
) -> tuple[Float[Array, "N H"], Float[Array, "N H"], Float[Array, "N K"]]:
    mean, variance = gate.predict(points)
    return mean, variance, accurate_log_probabilities(mean, variance)


@dataclass(frozen=True)
class Trial:
    """The best that one number of modes did: mean leave-one-out log density, and any flaw."""

    modes: int
    score: float
    flaw: str


@dataclass(frozen=True)
class FitRecord:
    """What fitting found out. Scores are mean held-out log densities, in the user's units.

    `stretch` is how many consecutive rows were held out together, and `stride` how many logged rows make a step.
    `horizon` is the most steps ahead that an expert was trained to forecast.
    """

    rows: int
    score: float
    trials: tuple[Trial, ...]
    set_aside: dict[str, int]
    stretch: int = 1
    stride: int = 1
    horizon: int = 1


@dataclass(frozen=True)
class Mixture:
    """Experts, least noise first, and their gate. Methods take and give the user's units.

    A regression with one mode has no gate and no coverage. `span` is the (2, inputs) range of the data, and
    `centroids` the (K, inputs) middle of each mode's rows, both without any memory. NaN in a row's memory is a step
    that isn't known, and `unknown_past_variance` (history, K, P) is added when only so many steps are.
    A system's fit also measures its first modes' `residuals`.
    """

    state_map: StateMap
    experts: tuple[Expert, ...]
    gate: Gate | None
    coverage: Coverage | None
    outlier_share: float
    span: Float[np.ndarray, "2 I"]
    centroids: Float[np.ndarray, "K I"]
    record: FitRecord
    unknown_past_variance: Float[np.ndarray, "_ K P"] | None = None
    residuals: tuple[Residuals, ...] = ()

    @property
    def modes(self) -> int:
        return len(self.experts)

    @property
    def occupied(self) -> list[int]:
        """The modes that have rows."""
        return [mode for mode, expert in enumerate(self.experts) if expert.count >= 1]

    @property
    def largest_mode(self) -> int:
        """The mode with the most rows."""
        return int(np.argmax([expert.count for expert in self.experts]))

    @property
    def free_mode(self) -> int:
        """The number for a new mode: that of an empty one, or else the next."""
        return min(set(range(self.modes + 1)) - set(self.occupied))

    @property
    def history(self) -> int:
        return 0 if self.unknown_past_variance is None else len(self.unknown_past_variance)

    @property
    def gate_inputs(self) -> tuple[int, ...]:
        return () if self.gate is None else tuple(sorted(set(self.state_map.owners[self.gate.columns].tolist())))

    @property
    def places(self) -> tuple[int, ...]:
        """The states in which a way is found: those that the gate uses, and those that must be covered."""
        states = {*self.gate_inputs, *(self.coverage.places if self.coverage else ())}
        return tuple(sorted(index for index in states if index < len(self.state_map.output_scale)))

    @cached_property
    def reach(self) -> Reach:
        """The finest check of whether ground has been seen."""
        if self.coverage and self.coverage.ground:
            return self.coverage.ground
        assert self.gate is not None and self.coverage is not None
        resolution = self.coverage.resolution
        points = self.coverage.rows.points / resolution
        points = points[one_a_spot(points)]
        return Reach(self.gate.columns, resolution, points, np.full(len(points), reach(resolution)))

    def gating(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The gating functions' mean and variance, and the modes' log probabilities (N, K)."""
        return by_chunks(self._gating, x)

    def log_mode_probabilities(self, x: Floats) -> Floats:
        return by_chunks(lambda rows: self._gating(rows)[2], x) if self.modes > 1 else np.zeros((len(x), 1))

    def predict(self, x: Floats, offset: Floats | None = None) -> Prediction:
        """The predictive mixture of the outputs, plus each row's `offset`."""
        (means, variances), scale = by_chunks(self._unscaled_moments, x), self.state_map.output_scale
        means += 0 if offset is None else offset[:, None]
        gating_mean, gating_variance, log_chances = self.gating(x)
        noise = np.array([expert.noise for expert in self.experts]) * scale**2
        correlations = np.array([expert.correlation for expert in self.experts])
        return Prediction(
            np.exp(log_chances, out=log_chances), means, variances, noise, correlations, gating_mean, gating_variance
        )

    def explain(
        self, x: Float[np.ndarray, "N I"], y: Float[np.ndarray, "N P"]
    ) -> tuple[Float[np.ndarray, " N"], Float[np.ndarray, "N _"]]:
        """Each row's log density (N,), and responsibilities (N, K + 1) with the outliers' last."""
        return by_chunks(partial(self._explain, outlier_share=self.outlier_share), x, y)

    def responsibilities(self, x: Floats, y: Floats) -> Floats:
        """Pr(mode | input, output) for a row that is no outlier: (N, K)."""
        return by_chunks(lambda *rows: self._explain(*rows, outlier_share=0.0)[1][:, :-1], x, y)

    def recalled(self, x: Float[np.ndarray, "N I"]) -> tuple[Float[np.ndarray, "N I"], Int[np.ndarray, " N"]]:
        """`x` with each unknown step taken as the one after it, or as standing still, and each row's known steps."""
        if not self.history:
            return x, np.zeros(len(x), int)
        now, past = np.hsplit(x, [self.state_map.present])
        past = past.reshape(len(x), self.history, self.state_map.remembered // self.history)
        known, states = (~np.isnan(past[:, :, 0])).sum(axis=1), len(self.state_map.output_scale)
        still = np.append(np.zeros(states), np.clip(0, *self.span[:, states : past.shape[2]]))
        oldest = np.where(known[:, None] > 0, past[np.arange(len(x)), known - 1], still)
        past = np.where(np.isnan(past), oldest[:, None], past)
        return np.hstack([now, past.reshape(len(x), self.state_map.remembered)]), known

    def measuring_unknown_past(self, x: Floats, history: int) -> "Mixture":
        """With the variance of how far predictions at the rows `x` move when part of their past is hidden."""
        blank = replace(self, unknown_past_variance=np.zeros((history, self.modes, len(self.state_map.output_scale))))
        x, width = x[:: 1 + len(x) // 512], self.state_map.remembered // history
        hidden = np.arange(x.shape[1]) >= self.state_map.present + width * np.arange(history + 1)[:, None, None]
        means = blank._expert_moments(np.concatenate(np.where(hidden, np.nan, x)))[0]
        means = means.reshape(history + 1, len(x), *means.shape[1:])
        return replace(self, unknown_past_variance=((means[:-1] - means[-1]) ** 2).mean(axis=1))

    @numerical
    def _gating(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        nothing = np.zeros((len(x), 1))
        if self.gate is None:
            return nothing, nothing, nothing
        points = self.state_map.features(x[:, : self.state_map.present])[:, self.gate.columns]
        mean, variance, log_chances = by_rows(_gate_rows, self.gate.compact, points)
        return mean, variance, log_chances if self.modes > 1 else nothing

    @numerical
    def _expert_moments(self, x: Floats) -> tuple[Floats, Floats]:
        """Scaled means and variances: (N, K, P)."""
        x, known = self.recalled(x)
        features = self.state_map.features(x)
        parts = [predict_rows(expert, features) for expert in self.experts]
        mean, variance = (np.stack(own, axis=1) for own in zip(*parts))
        if self.unknown_past_variance is not None:
            variance += np.pad(self.unknown_past_variance, [(0, 1), (0, 0), (0, 0)])[known]
        return mean, variance

    def _explain(self, x: Floats, y: Floats, *, outlier_share: float) -> tuple[Floats, Floats]:
        return self.explained(y, *self._unscaled_moments(x), np.exp(self.log_mode_probabilities(x)), outlier_share)

    def _unscaled_moments(self, x: Floats) -> tuple[Floats, Floats]:
        (means, variances), scale = self._expert_moments(x), self.state_map.output_scale
        return means * scale + self.state_map.output_centre, variances * scale**2

    def explained(
        self, y: Floats, means: Floats, variances: Floats, chances: Floats, outlier_share: float
    ) -> tuple[Floats, Floats]:
        """`explain`, for rows whose experts' moments and mode probabilities are at hand."""
        scale, joint = self.state_map.output_scale, np.log(chances + 1e-300)
        for k, expert in enumerate(self.experts):
            joint[:, k] += expert.log_density((y - means[:, k]) / scale, variances[:, k] / scale**2)
        densities, responsibilities = outliers.mix(joint, self.state_map.outputs(y), outlier_share)
        return densities - np.log(scale).sum(), responsibilities
