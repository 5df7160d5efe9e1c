"""A plan, with its risk along the path."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from staymode.model import Model
from staymode.planning import Plan
from staymode.report import layers
from staymode.report.maps import plan_headline
from staymode.report.style import BLUE, GREEN, GREY, INK, RED, count_along, dress, headline, legend, new_figure
from staymode.report.view import Names, Values, View, choose_axes, limits_around

_MOST_SERIES = 8


def plot_plan(plan: Plan, model: Model | None = None, *, axes: Names = None, at: Values = None) -> Figure:
    """The path (on the mode map, given the model), the risk along it, and each state and control in time.

    >>> sm.plot_plan(plan, model).savefig("picture.png", dpi=50)
    """
    inputs, schema = layers.plan_inputs(plan, model), plan.schema
    states = min(len(schema.state), _MOST_SERIES)
    count = states + min(len(schema.control), _MOST_SERIES)
    rows = -(-count // 4)
    columns = -(-count // rows)
    figure = new_figure(11.5, 5.4 + 1.8 * rows)
    halves = figure.add_gridspec(2, 1, height_ratios=[4.4, 1.8 * rows])
    pair = halves[0].subgridspec(1, 2)
    path, risk = figure.add_subplot(pair[0]), figure.add_subplot(pair[1])
    if model is None:
        shown = choose_axes(schema, axes)
        goal = np.append(plan.target, inputs[0, len(plan.target) :])
        layers.frame(path, schema, shown, limits_around(np.vstack([inputs, goal])[:, shown], 0.1), "Path")
    else:
        view = View.of(model, axes, at, path=inputs)
        shown = view.axes
        layers.draw_modes(path, view, "Path")
    layers.draw_paths(path, schema, shown, plan)
    _draw_risk(risk, plan)
    grid = halves[1].subgridspec(rows, columns)
    for index in range(count):
        panel = figure.add_subplot(grid[index])
        if index < states:
            _draw_state(panel, plan, index)
        else:
            _draw_control(panel, plan, index - states)
    headline(figure, plan_headline(plan), GREEN if plan.certified else RED)
    legend(figure, [] if model is None else layers.mode_keys(model))
    return figure


def _timeline(panel: Axes, title: str, plan: Plan) -> None:
    dress(panel, title, "seconds" if plan.schema.dt else "step")
    if not plan.schema.dt:
        count_along(panel.xaxis)


def _draw_risk(panel: Axes, plan: Plan) -> None:
    certificate, times = plan.certificate, plan.times
    lost = 1 - certificate.survival
    _timeline(panel, "Risk of leaving the mode", plan)
    here = 1 - certificate.step_probabilities
    handles = [
        panel.plot(times, lost, color=RED, linewidth=2, clip_on=False, zorder=3, label="so far on the path")[0],
        panel.bar(times, here, 0.6 * times[1], color=RED, alpha=0.3, label="at this state alone"),
        panel.axhline(certificate.delta, color=INK, linestyle="--", linewidth=1, label="allowed (delta)"),
    ]
    panel.set_ylim(0, 1.35 * max(certificate.delta, lost.max(), here.max()))
    panel.set_yticks([tick for tick in panel.get_yticks() if tick <= min(1.001, panel.get_ylim()[1])])
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.legend(handles=handles, frameon=False, fontsize=9, loc="upper left")


def _draw_state(panel: Axes, plan: Plan, index: int) -> None:
    _timeline(panel, plan.schema.state[index], plan)
    values, spread = plan.states[:, index], 2 * plan.certificate.deviations[:, index]
    values = np.unwrap(values) if plan.schema.is_angle[index] else values
    band = values - spread, values + spread
    panel.fill_between(plan.times, *band, color=BLUE, alpha=0.25, linewidth=0, label="± 2 sd")
    panel.plot(plan.times, values, color=INK, linewidth=1.2)


def _draw_control(panel: Axes, plan: Plan, index: int) -> None:
    _timeline(panel, plan.schema.control[index], plan)
    panel.stairs(plan.controls[:, index], plan.times, baseline=None, color=INK, linewidth=1.2)
    for limit in plan.control_limits[:, index]:
        panel.axhline(limit, color=GREY, linestyle=":", linewidth=1, label="control limit")
