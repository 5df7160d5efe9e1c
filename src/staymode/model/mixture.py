"""A fitted mixture of experts, from any inputs to any outputs."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from staymode.data import Floats
from staymode.gp.sparse import Compact
from staymode.model import outliers
from staymode.model.coverage import Coverage
from staymode.model.expert import Expert, predict_rows
from staymode.model.gate import Gate
from staymode.model.prediction import Prediction
from staymode.model.reach import Reach, one_a_spot, reach
from staymode.model.residuals import Residuals
from staymode.model.scaling import Scaling
from staymode.model.search import Trial
from staymode.model.softmax import accurate_log_probabilities
from staymode.model.survey import Survey
from staymode.numerics.blocking import by_chunks, by_rows
from staymode.numerics.runtime import Array, numerical


def _gate_rows(gate: Compact, points: Array) -> tuple[Array, Array, Array]:
    mean, variance = gate.predict(points)
    return mean, variance, accurate_log_probabilities(mean, variance)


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

    A regression with one mode has no gate and no survey. `span` is the (2, inputs) range of the data, and
    `centroids` the (K, inputs) middle of each mode's rows, both without any memory. NaN in a row's memory is a step
    that isn't known, and `amnesia` (history, K, P) is the variance that is added when only so many steps are.
    A system's fit also measures its first modes' `residuals`, and the log's `coverage`.
    """

    scaling: Scaling
    experts: tuple[Expert, ...]
    gate: Gate | None
    survey: Survey | None
    outlier_share: float
    span: Floats
    centroids: Floats
    record: FitRecord
    amnesia: Floats | None = None
    residuals: tuple[Residuals, ...] = ()
    coverage: Coverage | None = None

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
        return 0 if self.amnesia is None else len(self.amnesia)

    @property
    def gate_inputs(self) -> tuple[int, ...]:
        return () if self.gate is None else tuple(sorted(set(self.scaling.owners[self.gate.columns].tolist())))

    @property
    def places(self) -> tuple[int, ...]:
        """The states in which a way is found: those that the gate uses, and those that must be covered."""
        states = {*self.gate_inputs, *(self.coverage.places if self.coverage else ())}
        return tuple(sorted(index for index in states if index < len(self.scaling.output_scale)))

    @cached_property
    def reach(self) -> Reach:
        """The finest check of whether ground has been seen."""
        if self.coverage and self.coverage.ground:
            return self.coverage.ground
        assert self.gate is not None and self.survey is not None
        resolution = self.survey.resolution
        points = self.survey.rows.points / resolution
        points = points[one_a_spot(points)]
        return Reach(self.gate.columns, resolution, points, np.full(len(points), reach(resolution)))

    def gating(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The gating functions' mean and variance, and the modes' log probabilities (N, K)."""
        return by_chunks(self._gating, x)

    def log_mode_probabilities(self, x: Floats) -> Floats:
        return by_chunks(lambda rows: self._gating(rows)[2], x) if self.modes > 1 else np.zeros((len(x), 1))

    def predict(self, x: Floats, offset: Floats | None = None) -> Prediction:
        """The predictive mixture of the outputs, plus each row's `offset`."""
        (means, variances), scale = by_chunks(self._expert_moments, x), self.scaling.output_scale
        means *= scale
        means += self.scaling.output_centre
        means += 0 if offset is None else offset[:, None]
        variances *= scale**2
        gating_mean, gating_variance, logs = self.gating(x)
        noise = np.array([expert.noise for expert in self.experts]) * scale**2
        correlations = np.array([expert.correlation for expert in self.experts])
        return Prediction(np.exp(logs, out=logs), means, variances, noise, correlations, gating_mean, gating_variance)

    def explain(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Each row's log density (N,), and responsibilities (N, K + 1) with the outliers' last."""
        return by_chunks(partial(self._explain, outlier_share=self.outlier_share), x, y)

    def responsibilities(self, x: Floats, y: Floats) -> Floats:
        """Pr(mode | input, output) for a row that is no outlier: (N, K)."""
        return by_chunks(lambda *rows: self._explain(*rows, outlier_share=0.0)[1][:, :-1], x, y)

    def recalled(self, x: Floats) -> tuple[Floats, Array]:
        """`x` with each unknown step taken as the one after it, or as standing still, and each row's known steps."""
        if not self.history:
            return x, np.zeros(len(x), int)
        now, past = np.hsplit(x, [self.scaling.present])
        past = past.reshape(len(x), self.history, self.scaling.remembered // self.history)
        known, states = (~np.isnan(past[:, :, 0])).sum(axis=1), len(self.scaling.output_scale)
        still = np.append(np.zeros(states), np.clip(0, *self.span[:, states : past.shape[2]]))
        oldest = np.where(known[:, None] > 0, past[np.arange(len(x)), known - 1], still)
        past = np.where(np.isnan(past), oldest[:, None], past)
        return np.hstack([now, past.reshape(len(x), self.scaling.remembered)]), known

    def measuring_amnesia(self, x: Floats, history: int) -> "Mixture":
        """With `amnesia` set to how far predictions at the rows `x` move when part of their past is hidden."""
        blank = replace(self, amnesia=np.zeros((history, self.modes, len(self.scaling.output_scale))))
        x, width = x[:: 1 + len(x) // 512], self.scaling.remembered // history
        hidden = np.arange(x.shape[1]) >= self.scaling.present + width * np.arange(history + 1)[:, None, None]
        means = blank._expert_moments(np.concatenate(np.where(hidden, np.nan, x)))[0]
        means = means.reshape(history + 1, len(x), *means.shape[1:])
        return replace(self, amnesia=((means[:-1] - means[-1]) ** 2).mean(axis=1))

    @numerical
    def _gating(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        nothing = np.zeros((len(x), 1))
        if self.gate is None:
            return nothing, nothing, nothing
        points = self.scaling.features(x[:, : self.scaling.present])[:, self.gate.columns]
        mean, variance, logs = by_rows(_gate_rows, self.gate.compact, points)
        return mean, variance, logs if self.modes > 1 else nothing

    @numerical
    def _expert_moments(self, x: Floats) -> tuple[Floats, Floats]:
        """Scaled means and variances: (N, K, P)."""
        x, known = self.recalled(x)
        features = self.scaling.features(x)
        parts = [predict_rows(expert, features) for expert in self.experts]
        mean, variance = (np.stack(own, axis=1) for own in zip(*parts))
        if self.amnesia is not None:
            variance += np.pad(self.amnesia, [(0, 1), (0, 0), (0, 0)])[known]
        return mean, variance

    def _explain(self, x: Floats, y: Floats, *, outlier_share: float) -> tuple[Floats, Floats]:
        return self._explained(y, *self._expert_moments(x), self.log_mode_probabilities(x), outlier_share)

    def log_density(self, prediction: Prediction, y: Floats) -> Floats:
        """As `explain` gives it, for rows whose `prediction` is at hand."""
        means = self.scaling.outputs(prediction.expert_means)
        variances = prediction.expert_variances / self.scaling.output_scale**2
        return self._explained(y, means, variances, np.log(prediction.mode_probabilities + 1e-300), self.outlier_share)[
            0
        ]

    def _explained(
        self, y: Floats, means: Floats, variances: Floats, joint: Floats, outlier_share: float
    ) -> tuple[Floats, Floats]:
        y = self.scaling.outputs(y)
        for k, expert in enumerate(self.experts):
            joint[:, k] += expert.log_density(y - means[:, k], variances[:, k])
        densities, responsibilities = outliers.mix(joint, y, outlier_share)
        return densities - np.log(self.scaling.output_scale).sum(), responsibilities
