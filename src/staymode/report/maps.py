"""Maps of the modes and of what is unknown, and the overview that puts a plan on both."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from staymode.data import Floats
from staymode.errors import InputError
from staymode.model import Model
from staymode.planning import Plan
from staymode.report import layers
from staymode.report.style import GREEN, RED, headline, legend, new_figure
from staymode.report.view import Names, Values, View


def plot_modes(model: Model, *, axes: Names = None, at: Values = None) -> Figure:
    """Which mode holds where. A gate with a third input gets three slices across it.

    axes: one or two column names. By default, the gate's first two inputs.
    at: {name: value} for inputs that are not on an axis. By default, their medians in the data.

    >>> sm.plot_modes(model).savefig("picture.png", dpi=50)
    """
    views = View.of(model, axes, at).slices()
    figure, panels = map_panels(views[0].limits, len(views))
    for panel, view in zip(panels, views):
        layers.draw_modes(panel, view, "Modes")
    legend(figure, layers.mode_keys(model))
    return figure


def plot_unknown(model: Model, *, axes: Names = None, at: Values = None) -> Figure:
    """The gate's uncertainty, the logged rows, and unseen ground. Arguments as for `plot_modes`.

    >>> sm.plot_unknown(model).savefig("picture.png", dpi=50)
    """
    views = View.of(model, axes, at).slices()
    figure, panels = map_panels(views[0].limits, len(views))
    for panel, view in zip(panels, views):
        image = layers.draw_doubt(panel, view, "Uncertainty")
        layers.draw_data(panel, view, model.sample)
    layers.doubt_bar(figure, image, panels)
    legend(figure)
    return figure


def plot_overview(
    model: Model,
    plan: Plan | None = None,
    flights: ArrayLike | None = None,
    *,
    axes: Names = None,
    at: Values = None,
) -> Figure:
    """The modes, the uncertainty, the data, a plan and its (flights, steps + 1, state_dim) flights.

    >>> sm.plot_overview(model, plan).savefig("picture.png", dpi=50)
    """
    view = View.of(model, axes, at, path=None if plan is None else layers.plan_inputs(plan, model))
    flown = None if flights is None else _checked_flights(flights, len(model.schema.state))
    figure, (left, right) = map_panels(view.limits, 2)
    layers.draw_modes(left, view, "Learned modes")
    image = layers.draw_doubt(right, view, "Data and uncertainty")
    layers.draw_data(right, view, model.sample)
    layers.doubt_bar(figure, image, right)
    layers.draw_paths(left, model.schema, view.axes, plan, flown)
    layers.draw_paths(right, model.schema, view.axes, plan)
    if plan is not None:
        headline(figure, plan_headline(plan), GREEN if plan.certified else RED)
    legend(figure, layers.mode_keys(model))
    return figure


def plan_headline(plan: Plan) -> str:
    certificate = plan.certificate
    return (
        f"{'Certified' if plan.certified else 'Not certified'}: {certificate.probability:.1%} of the model's "
        f"simulated flights stay in mode {' or '.join(map(str, certificate.desired))}"
    )


def map_panels(limits: Floats, count: int) -> tuple[Figure, list[Axes]]:
    """A row of panels, in a figure about as tall as the maps will be."""
    spans = np.ptp(limits, axis=0)
    shape = spans[1] / spans[0] if len(spans) == 2 else 0.65
    width = {1: 6.6, 2: 11.5}.get(count, 12.5)
    figure = new_figure(width, (width / count - 1.1) * (min(shape, 1.1) if 0.4 < shape < 2.5 else 0.9) + 1.5)
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _checked_flights(flights: ArrayLike, states: int) -> Floats:
    try:
        flown = np.asarray(flights, dtype=float)
    except (TypeError, ValueError):
        raise InputError("flights must be a regular array of numbers.") from None
    if flown.ndim != 3 or flown.shape[2] != states or not flown.size:
        raise InputError(f"flights must have shape (flights, steps + 1, {states}), but it is {flown.shape}.")
    return flown
