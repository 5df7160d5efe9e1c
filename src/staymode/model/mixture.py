"""A fitted mixture of GP experts, from any inputs to any outputs."""

from dataclasses import dataclass

import numpy as np

from staymode.data import Floats
from staymode.gp.compiling import compiled
from staymode.gp.runtime import Array, map_rows, numerical
from staymode.gp.sparse import Compact, predict_parts
from staymode.model import outliers
from staymode.model.expert import Expert, gaussian_log_density
from staymode.model.gate import Gate, expected_log_probabilities
from staymode.model.prediction import Prediction
from staymode.model.scaling import Scaling
from staymode.model.search import Trial
from staymode.model.survey import Survey

_CHUNK = 2**16


@compiled
def _gate_rows(gate: Compact, points: Array) -> tuple[Array, Array, Array]:
    mean, variance = gate.predict(points)
    return mean, variance, expected_log_probabilities(mean, variance)


@dataclass(frozen=True)
class FitRecord:
    """What fitting found out. Scores are mean leave-one-out log densities, in the user's units."""

    rows: int
    score: float
    trials: tuple[Trial, ...]
    set_aside: dict[str, int]


@dataclass(frozen=True)
class Mixture:
    """Experts, least noise first, and their gate. Methods take and give the user's units.

    A regression with one mode has no gate and no survey. `span` is the (2, inputs) range of the data, and
    `centroids` the (K, inputs) middle of each mode's rows.
    """

    scaling: Scaling
    experts: tuple[Expert, ...]
    gate: Gate | None
    survey: Survey | None
    outlier_share: float
    span: Floats
    centroids: Floats
    record: FitRecord

    @property
    def modes(self) -> int:
        return len(self.experts)

    @property
    def gate_inputs(self) -> tuple[int, ...]:
        return () if self.gate is None else tuple(sorted(set(self.scaling.owners[self.gate.columns].tolist())))

    @numerical
    def gating(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The gating functions' mean and variance, and the modes' log probabilities (N, K)."""
        nothing = np.zeros((len(x), 1))
        if self.gate is None:
            return nothing, nothing, nothing
        mean, variance, logs = map_rows(_gate_rows, self.gate.compact, self.scaling.features(x)[:, self.gate.columns])
        return mean, variance, logs if self.modes > 1 else nothing

    def log_mode_probabilities(self, x: Floats) -> Floats:
        return self.gating(x)[2] if self.modes > 1 else np.zeros((len(x), 1))

    @numerical
    def _expert_moments(self, x: Floats) -> list[tuple[Floats, Floats]]:
        features = self.scaling.features(x)
        parts = (map_rows(predict_parts, expert.gp, features) for expert in self.experts)
        return [(mean, captured + missed) for mean, captured, missed in parts]

    def predict(self, x: Floats, offset: Floats | float = 0.0) -> Prediction:
        """The predictive mixture of the outputs plus `offset`."""
        means, variances = (np.stack(parts, axis=1) for parts in zip(*self._expert_moments(x)))
        gating_mean, gating_variance, logs = self.gating(x)
        scale = self.scaling.output_scale
        return Prediction(
            np.exp(logs),
            means * scale + np.atleast_2d(self.scaling.output_centre + offset)[:, None],
            variances * scale**2,
            np.array([expert.noise for expert in self.experts]) * scale**2,
            np.array([expert.correlation for expert in self.experts]),
            gating_mean,
            gating_variance,
        )

    def expert_evidence(self, x: Floats, y: Floats) -> Floats:
        """Each expert's log density of the scaled outputs: (N, K)."""
        y = self.scaling.outputs(y)
        return np.column_stack(
            [
                gaussian_log_density(y - mean, variance + expert.noise, expert.correlation)
                for expert, (mean, variance) in zip(self.experts, self._expert_moments(x))
            ]
        )

    def explain(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Each row's log density (N,), and responsibilities (N, K + 1) with the outliers' last."""
        densities, responsibilities = np.empty(len(x)), np.empty((len(x), self.modes + 1))
        for first in range(0, len(x), _CHUNK):
            rows = slice(first, first + _CHUNK)
            joint = self.log_mode_probabilities(x[rows]) + self.expert_evidence(x[rows], y[rows])
            mixed = outliers.mix(joint, self.scaling.outputs(y[rows]), self.outlier_share)
            densities[rows], responsibilities[rows] = mixed
        return densities - np.log(self.scaling.output_scale).sum(), responsibilities

    def responsibilities(self, x: Floats, y: Floats) -> Floats:
        """Pr(mode | input, output) for a row that is no outlier: (N, K)."""
        joint = self.log_mode_probabilities(x) + self.expert_evidence(x, y)
        return outliers.mix(joint, y, 0.0)[1][:, :-1]
