"""Predictions several steps ahead, against logged flights."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from staymode import limits
from staymode.data import Floats, Schema, Transitions, as_count
from staymode.mixture import depths, memories
from staymode.model import Model
from staymode.report.runs import NO_CHAINS, rows_for
from staymode.report.style import BLUE, INK, count_along, dress, legend, new_figure, say
from staymode.rollout import remember

LEVEL = 0.9
_FLIGHTS = 64
_DRAWS = 128
_FEWEST_STEPS = 3
_MOST_STATES = 4


@dataclass(frozen=True)
class Forecasts:
    """Logged states, and the predicted median and `LEVEL` band: each (flights, steps + 1, D), unwrapped."""

    schema: Schema
    logged: Floats
    low: Floats
    median: Floats
    high: Floats

    @property
    def steps(self) -> int:
        return self.logged.shape[1] - 1

    @property
    def coverage(self) -> Floats:
        """The share of logged values inside the band, at each step from the first."""
        return ((self.low <= self.logged) & (self.logged <= self.high)).mean(axis=(0, 2))[1:]


def forecast(model: Model, data: Transitions | None = None, steps: int = 20) -> Forecasts | None:
    """Replay logged controls from logged starts, drawing modes and noise. None if no rows chain."""
    data = rows_for(model, data)
    # A flight begins once its past is known.
    depth = depths(data) - model.history
    begins = (depth >= 0) & (depth % as_count("steps", steps, limits.HORIZON) == 0)
    firsts, lengths = np.flatnonzero(begins), np.bincount(np.cumsum(begins)[depth >= 0])[1:]
    usable = lengths[lengths >= min(steps, _FEWEST_STEPS)]
    if not len(usable):
        return None
    steps = int(np.quantile(np.repeat(usable, usable), 0.5, method="higher"))
    firsts = firsts[lengths >= steps]
    firsts = firsts[np.linspace(0, len(firsts) - 1, min(len(firsts), _FLIGHTS)).astype(int)]
    rows, rng = firsts[:, None] + np.arange(steps), np.random.default_rng(0)
    inputs, starts = data.inputs[rows], data.states[firsts, None]
    # A model that blows up is held far outside the data, where its band already says so.
    reach = model.state_limits + np.outer([-100, 100], np.ptp(model.state_limits, axis=0) + 1)
    states, bands = np.repeat(starts[:, 0], _DRAWS, axis=0), [np.stack([starts[:, 0]] * 3)]
    memory, width = np.repeat(memories(data, model.history, firsts), _DRAWS, axis=0), states.shape[1]
    for step in range(steps):
        given = np.repeat(inputs[:, step, width:], _DRAWS, axis=0)
        after = model.predict_rows(np.hstack([states, given, memory])).sample(1, rng)[0]
        before, states = states, np.clip(states + data.schema.difference(after, states), *reach)
        memory = remember(memory, states - before, given[:, : len(data.schema.control)])
        levels = [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2]
        bands.append(np.quantile(states.reshape(len(firsts), _DRAWS, -1), levels, axis=1))
    logged = np.concatenate([starts, data.increments[rows]], axis=1).cumsum(axis=1)
    return Forecasts(data.schema, logged, *np.stack(bands, axis=2))


def plot_predictions(model: Model, data: Transitions | None = None, *, steps: int = 20) -> Figure:
    """Predictions up to `steps` ahead against logged flights. A fair test needs a fresh log."""
    return plot_forecasts(forecast(model, data, steps))


def plot_forecasts(found: Forecasts | None) -> Figure:
    """The flights with the least, the median and the greatest error, and the band's coverage over all."""
    if found is None:
        figure = new_figure(8, 1.2)
        say(figure.subplots(), f"{NO_CHAINS} to predict.")
        return figure
    errors = (found.logged - found.median)[:, -1]
    order = np.argsort(np.linalg.norm(errors / (np.abs(errors).mean(axis=0) + 1e-300), axis=1))
    picks = {"Best flight": order[0], "Median flight": order[len(order) // 2], "Worst flight": order[-1]}
    if len(order) < len(picks):
        picks = {f"Flight {flight + 1}": flight for flight in range(len(order))}
    names, steps = found.schema.state[:_MOST_STATES], np.arange(found.steps + 1)
    figure = new_figure(11.5, 1.9 + 1.5 * len(names))
    grid = figure.add_gridspec(len(names), len(picks) + 1)
    for column, (title, flight) in enumerate(picks.items()):
        for row, name in enumerate(names):
            panel, series = figure.add_subplot(grid[row, column]), np.s_[flight, :, row]
            dress(panel, title * (row == 0), "steps ahead" * (row == len(names) - 1), name * (column == 0))
            band = found.low[series], found.high[series]
            panel.fill_between(steps, *band, color=BLUE, alpha=0.2, linewidth=0, label=f"{LEVEL:.0%} band")
            panel.plot(steps, found.median[series], color=BLUE, label="predicted")
            panel.plot(steps, found.logged[series], ".", color=INK, markersize=4, label="logged")
    panel = dress(figure.add_subplot(grid[:, -1]), f"Inside the band, of {len(order)}", "steps ahead")
    panel.plot(steps[1:], found.coverage, ".-", color=INK)
    panel.axhline(LEVEL, color=BLUE, linestyle="--", linewidth=1, label="promised")
    panel.set_ylim(0, 1.02)
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    for panel in figure.axes:
        count_along(panel.xaxis)
    legend(figure)
    return figure
