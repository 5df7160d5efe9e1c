"""The things that are drawn on a map. With one axis, a map is a curve and a path climbs it step by step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, LogNorm, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.spatial import KDTree

from staymode.data import Floats, Schema, Transitions
from staymode.errors import InputError
from staymode.model import Model
from staymode.obstacles import Obstacles
from staymode.planning import Plan
from staymode.report.runs import require
from staymode.report.style import BLUE, DOUBT, GREY, INK, RED, colour_bar, count_along, dress, mode_colour
from staymode.report.view import View

_UNSEEN: dict[str, Any] = dict(facecolor="#ffffffa0", edgecolor="#a3acb7", hatch="///", linewidth=0.6)
_MARKS: dict[str, Any] = dict(linestyle="", markeredgecolor=INK, zorder=6, clip_on=False)
_DOUBT = "chance that the mode is wrong"
_DOUBTS = (0.001, 0.01, 0.1, 0.5)
_MOST_DOTS = 4000
_MOST_FLIGHTS = 150


def frame(panel: Axes, schema: Schema, axes: Sequence[int], limits: Floats, title: str = "") -> None:
    """Name and bound the axes. Two states of like range are taken to share a unit, and drawn to scale."""
    dress(panel, title, *(schema.inputs[axis] for axis in axes))
    panel.set_xlim(*limits[:, 0])
    if len(axes) == 2:
        panel.set_ylim(*limits[:, 1])
        width, height = np.ptp(limits, axis=0)
        if max(axes) < len(schema.state) and 0.4 < width / height < 2.5:
            panel.set_aspect("equal")


def draw_image(
    panel: Axes, values: Any, extent: Any, cmap: Colormap | str | None = None, norm: Normalize | None = None
) -> Any:
    return panel.imshow(
        values,
        origin="lower",
        extent=tuple(extent),
        aspect=panel.get_aspect(),
        interpolation="bilinear",
        cmap=cmap,
        norm=norm,
    )


def draw_unseen(panel: Axes, ticks: Sequence[Floats], seen: Any) -> None:
    if seen.all():
        return
    if len(ticks) == 1:
        panel.fill_between(ticks[0], 0, 1, where=~seen, transform=panel.get_xaxis_transform(), **_UNSEEN)
    else:
        filled = panel.contourf(
            *ticks, 1.0 * seen, [-1, 0.5], colors=[_UNSEEN["facecolor"]], hatches=[_UNSEEN["hatch"]]
        )
        filled.set(edgecolor=_UNSEEN["edgecolor"], linewidth=_UNSEEN["linewidth"])
    panel.fill([], [], label="unseen", **_UNSEEN)


def mode_keys(model: Model) -> list[Patch]:
    return [Patch(facecolor=mode_colour(mode), label=f"mode {mode}") for mode in range(model.modes)]


def draw_shares(panel: Axes, ticks: Floats, probabilities: Floats) -> None:
    """(modes, ticks) probabilities, stacked."""
    colours = [mode_colour(mode) for mode in range(len(probabilities))]
    panel.stackplot(ticks, probabilities, colors=colours, edgecolor=GREY, linewidth=0.6)
    panel.set(ylim=(0, 1), ylabel="probability of each mode")


def step_panel(panel: Axes) -> Axes:
    """Axes that count steps upwards, over whatever `panel` already holds."""
    if panel.has_data():
        panel = dress(panel.twinx())
    panel.set_ylabel("step")
    count_along(panel.yaxis)
    return panel


def draw_modes(panel: Axes, view: View, title: str = "") -> None:
    """Each mode's colour, mixed by its probability, with a line where the likeliest changes."""
    frame(panel, view.model.schema, view.axes, view.limits, f"{title} {view.caption}".strip())
    colours = np.array([to_rgb(mode_colour(mode)) for mode in range(view.model.modes)])
    if len(view.axes) == 1:
        draw_shares(panel, view.ticks[0], view.probabilities.T)
    else:
        draw_image(panel, np.clip(view.probabilities @ colours, 0, 1), view.limits.T.ravel())
        for mode in range(1, view.model.modes):
            lead = view.probabilities[..., mode] - np.delete(view.probabilities, mode, axis=-1).max(axis=-1)
            if lead.min() < 0 < lead.max():
                panel.contour(*view.ticks, lead, [0], colors=GREY, linewidths=0.8)
    draw_unseen(panel, view.ticks, view.seen)


def draw_doubt(panel: Axes, view: View, title: str = "") -> Any:
    """The gate's doubt, on a log scale. Returns the image for `doubt_bar`, or None for a curve."""
    frame(panel, view.model.schema, view.axes, view.limits, f"{title} {view.caption}".strip())
    image, doubt = None, np.maximum(view.doubt, _DOUBTS[0])
    if len(view.axes) == 1:
        panel.fill_between(view.ticks[0], _DOUBTS[0], doubt, facecolor=DOUBT(0.4), edgecolor=DOUBT(1.0))
        panel.set(yscale="log", ylim=(_DOUBTS[0], 1), ylabel=_DOUBT)
        _mark_doubts(panel.yaxis)
    else:
        scale = LogNorm(_DOUBTS[0], _DOUBTS[-1])
        image = draw_image(panel, doubt, view.limits.T.ravel(), cmap=DOUBT, norm=scale)
    draw_unseen(panel, view.ticks, view.seen)
    return image


def doubt_bar(figure: Figure, image: Any, panels: Any) -> None:
    if image is not None:
        _mark_doubts(colour_bar(figure, image, panels, _DOUBT).yaxis)


def _mark_doubts(axis: Axis) -> None:
    axis.set_ticks(_DOUBTS, [f"{100 * doubt:g}%" for doubt in _DOUBTS])
    axis.set_ticks([], minor=True)


def draw_data(panel: Axes, view: View, data: Transitions) -> None:
    points = data.inputs[view.near(data.inputs)][:, view.axes]
    points = points[:: 1 + len(points) // _MOST_DOTS]
    if len(view.axes) == 1:
        along = panel.get_xaxis_transform()
        panel.plot(points, np.full(len(points), 0.02), "|", color=INK, alpha=0.25, transform=along)
    else:
        panel.scatter(points[:, 0], points[:, 1], s=2.5 if len(points) > 500 else 8, color=INK, alpha=0.4, linewidths=0)
    panel.plot([], [], ".", color=INK, alpha=0.6, markersize=4, label="logged")


def plan_inputs(plan: Plan, model: Model | None = None) -> Floats:
    """The state, control and context at each of the plan's states, once it is known to suit `model`."""
    require("plan", plan, Plan)
    if model is not None and plan.schema.inputs != require("model", model, Model).schema.inputs:
        raise InputError(f"The plan is for {plan.schema.inputs}, but the model is of {model.schema.inputs}.")
    controls = np.vstack([plan.controls, plan.controls[-1:]])
    return np.hstack([plan.states, controls, np.tile(plan.context, (len(controls), 1))])


def line_of(schema: Schema, axes: Sequence[int], path: Floats) -> Floats:
    """A path's (points, 2) places on the map, broken where an angle wraps."""
    points = path[:, list(axes)]
    wraps = (np.abs(np.diff(points, axis=0)) > np.pi) & [schema.inputs[axis] in schema.angles for axis in axes]
    if len(axes) == 1:
        points = np.column_stack([points, np.arange(len(points))])
    return np.insert(points, np.flatnonzero(wraps.any(axis=1)) + 1, np.nan, axis=0)


def draw_obstacles(panel: Axes, axes: Sequence[int], obstacles: Obstacles | None, states: Floats) -> None:
    """Each point of the map shows them as they are cut by the nearest of `states`, in the states not on an axis."""
    if obstacles is None or len(axes) != 2 or not set(axes) <= set(obstacles.axes):
        return
    ticks = [np.linspace(*limits, 300) for limits in (panel.get_xlim(), panel.get_ylim())]
    places = np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 2)
    cut = states[KDTree(states[:, list(axes)]).query(places)[1]]
    cut[:, list(axes)] = places
    gaps = obstacles.clearance(cut).reshape(300, 300)
    for level, alpha in ((0.0, 0.2), (-obstacles.vehicle_radius, 0.6)):
        panel.contourf(*ticks, 1.0 * (gaps <= level), [0.5, 2], colors=[INK], alpha=alpha, zorder=2)
    panel.fill([], [], color=INK, alpha=0.7, label="obstacle")


def draw_ends(panel: Axes, start: Floats, target: Floats) -> None:
    panel.plot(*start, marker="o", markersize=9, color="white", markeredgewidth=1.6, label="start", **_MARKS)
    draw_target(panel, target)


def draw_target(panel: Axes, target: Floats) -> None:
    if np.isfinite(target).all():
        panel.plot(*target, marker="*", markersize=16, color="#ffd23f", label="target", **_MARKS)


def draw_paths(
    panel: Axes, schema: Schema, axes: Sequence[int], plan: Plan | None, flights: Floats | None = None
) -> None:
    """Flights, and over them the plan with its ends and the place where it fails."""
    if len(axes) == 1 and (plan is not None or flights is not None):
        panel = step_panel(panel)
    if flights is not None and max(axes) < flights.shape[2]:
        lines = [line_of(schema, axes, flight) for flight in flights[:_MOST_FLIGHTS]]
        alpha = float(np.clip(12 / len(lines), 0.12, 0.8))
        panel.add_collection(LineCollection(lines, colors=BLUE, linewidths=0.8, alpha=alpha, zorder=3))
        panel.plot([], [], color=BLUE, linewidth=1.2, label="flights")
    if plan is None:
        return
    inputs = plan_inputs(plan)
    line = line_of(schema, axes, inputs)
    panel.plot(*line.T, "o-", color=INK, linewidth=1.2, markersize=3, zorder=4, label="plan")
    draw_obstacles(panel, axes, plan.obstacles, plan.states)
    if plan.via_steps:
        passed = np.column_stack([inputs[:, list(axes)], np.arange(len(inputs))])[list(plan.via_steps), :2]
        panel.plot(*passed.T, marker="D", markersize=7, color="#ffd23f", label="waypoint", **_MARKS)
    target = np.append(plan.target, np.full(inputs.shape[1], np.nan))[list(axes)]
    draw_ends(panel, line[0], np.append(target, len(plan.controls))[:2])
    if plan.failure is not None:
        where = line_of(schema, axes, inputs[: plan.failure.step + 1])[-1]
        panel.plot(*where, "X", color=RED, markeredgecolor="white", markersize=12, zorder=7, label="fails here")
