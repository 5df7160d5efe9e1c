"""Does the model predict rows that it has not seen, and are its intervals honest?"""

from dataclasses import dataclass, replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from staymode.data import Floats, Transitions, as_count
from staymode.errors import InputError
from staymode.mixture import GatePrior, stretch_numbers
from staymode.model import Model, fit
from staymode.report.runs import STRETCH, at_most, rows_for
from staymode.report.style import BLUE, GREY, INK, dress, legend, new_figure

_TRAINING_ROWS = 3000
# The search for modes costs more with each one, so many modes get fewer rows.
_ROWS_TIMES_MODES = 6000
_TEST_ROWS = 2000
_CORRELATION_ROWS = 8000


@dataclass(frozen=True)
class Scores:
    """One model on held-out rows: log densities (N,), and errors and predictive ranks (N, D)."""

    name: str
    log_densities: Floats
    errors: Floats
    ranks: Floats

    @classmethod
    def of(cls, name: str, model: Model, data: Transitions) -> "Scores":
        prediction = model.predict_rows(model.rows(data)[0])
        errors = data.schema.difference(data.next_states, prediction.mean)
        # A state that never moves says nothing about calibration.
        moving = np.ptp(data.increments, axis=0) > 0
        ranks = prediction.cdf(prediction.mean + errors)[:, moving | ~moving.any()]
        return cls(name, model.log_density(data), errors, ranks)

    @property
    def nlpp(self) -> float:
        return -float(self.log_densities.mean())

    @property
    def rmse(self) -> Floats:
        return np.sqrt((self.errors**2).mean(axis=0))

    def coverage(self, level: float) -> float:
        """The share of values inside their central `level` interval."""
        return float((np.abs(self.ranks - 0.5) <= level / 2).mean())


@dataclass(frozen=True)
class HeldOut:
    """A model like the user's and a single GP, both fitted to `training` and scored on `test`."""

    refit: Model
    training: Transitions
    test: Transitions
    mixture: Scores
    single: Scores

    @property
    def gain(self) -> float:
        """Nats a row by which the modes beat the single GP."""
        return self.single.nlpp - self.mixture.nlpp


def rows_needed(model: Model) -> int:
    return max(50, 10 * model.modes)


def hold_out(model: Model, data: Transitions | None = None, *, seed: int = 0) -> HeldOut:
    """Refit without a fifth of the rows, and score on those.

    Neighbouring rows of a flight are near copies of each other, so they are held out in whole stretches.
    """
    data = rows_for(model, data)
    if len(data) < rows_needed(model):
        raise InputError(f"A held-out check needs {rows_needed(model)} rows, but there are {len(data)}.")
    rng = np.random.default_rng(as_count("seed", seed, 2**63, least=0))
    numbers = stretch_numbers(data, min(STRETCH, len(data) // 20))
    turn = rng.permutation(numbers[-1] + 1)[numbers]
    held = turn <= np.sort(turn)[min(len(data) // 5, _TEST_ROWS) - 1]
    most = min(_TRAINING_ROWS, _ROWS_TIMES_MODES // model.modes)
    # Memory needs its stretches whole. Otherwise rows from all over the log cover more ground.
    order = np.argsort(turn, kind="stable") if model.history else rng.permutation(len(data))
    training, test = data[np.sort(order[~held[order]][:most])], data[held]
    training = training.arranged_as(replace(data.schema, fixed_dt=True))
    gate = GatePrior(inputs=model.mixture.gate_inputs)
    refit = fit(training, model.modes, history=model.history, seed=seed, gate=gate, nominal=model.nominal, robust=True)
    single = fit(training, 1, history=model.history, seed=seed, experts="gp", nominal=model.nominal)
    name = f"{model.modes} mode{'s' * (model.modes > 1)}"
    return HeldOut(refit, training, test, Scores.of(name, refit, test), Scores.of("single GP", single, test))


def residual_correlations(model: Model, data: Transitions | None = None) -> Floats | None:
    """`Model.error_correlations` on a bounded number of rows, by default the model's own."""
    return model.error_correlations(at_most(rows_for(model, data), _CORRELATION_ROWS))


def plot_held_out(model: Model | HeldOut, data: Transitions | None = None) -> Figure:
    """Held-out fit and calibration against a single GP. A model is refitted first, by `hold_out`."""
    check = model if isinstance(model, HeldOut) else hold_out(model, data)
    figure = new_figure(11.5, 4.4)
    density, calibration = figure.subplots(1, 2)
    dress(density, "Fit: further right is better", "log density of a held-out row (nats)", "rows")
    dress(calibration, "Calibration: under the line is overconfident", "interval", "held-out values inside")
    low, high = np.quantile([check.mixture.log_densities, check.single.log_densities], [0.01, 1])
    bins, levels = np.linspace(low, high + 1e-6, 50), np.linspace(0, 1, 101)
    calibration.plot([0, 1], [0, 1], color=INK, linestyle="--", linewidth=1, label="honest intervals")
    for scores, colour in ((check.single, GREY), (check.mixture, BLUE)):
        density.hist(np.maximum(scores.log_densities, low), bins.tolist(), color=colour, alpha=0.55)
        label = f"{scores.name} (NLPP {scores.nlpp:.2f})"
        calibration.plot(levels, [scores.coverage(p) for p in levels], color=colour, linewidth=2, label=label)
    for axis in (calibration.xaxis, calibration.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(figure)
    return figure
