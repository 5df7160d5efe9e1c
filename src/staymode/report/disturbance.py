"""Where the logged motion is rough, measured without the model."""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy import ndimage
from scipy.spatial import KDTree

from staymode.data import Floats, Schema, Transitions
from staymode.report import layers
from staymode.report.maps import map_panels
from staymode.report.runs import NO_CHAINS, at_most, followed, require
from staymode.report.style import INK, colour_bar, new_figure, say
from staymode.report.view import Names, choose_axes, limits_around

ROUGH = 2.0
_MOST_ROWS = 100_000
_FEWEST_JOLTS = 200
_CELLS = 64
# As shares of the map. The wider one fills the gaps between flights.
_REACHES = (0.05, 0.08)
_FEWEST_NEAR = 8
_MOST_PLACES = 3


@dataclass(frozen=True)
class Place:
    """Connected rough ground: its (2, axes) bounds, its centre, and its greatest roughness."""

    bounds: Floats
    centre: Floats
    peak: float


@dataclass(frozen=True)
class Disturbance:
    """The median jolt around each cell as a multiple of the typical cell's, and NaN where nothing was logged.

    `places` are where it is over `ROUGH`, with the most disturbance first.
    """

    schema: Schema
    axes: tuple[int, ...]
    limits: Floats
    roughness: Floats
    places: list[Place]
    points: Floats


def find_disturbance(data: Transitions, axes: Names = None) -> Disturbance | None:
    """Map the size of the logged motion's jolts over two columns. None if too few rows chain."""
    shown = choose_axes(require("data", data, Transitions).schema, axes)
    data = at_most(data, _MOST_ROWS)
    earlier = followed(data)
    if len(earlier) < _FEWEST_JOLTS:
        return None
    points, jolts = data.inputs[earlier + 1][:, shown], _jolts(data, earlier)
    # A tracker's rare jumps would otherwise set the size of the map.
    limits = limits_around(np.quantile(points, [0.002, 0.998], axis=0), 0.04)
    cells = np.stack(np.meshgrid(*[(np.arange(_CELLS) + 0.5) / _CELLS] * len(shown)), axis=-1)
    spans = np.ptp(limits, axis=0)
    tree, local = KDTree((points - limits[0]) / spans), np.full(cells.shape[:-1], np.nan)
    for reach in _REACHES:
        empty = np.isnan(local)
        nearby = tree.query_ball_point(cells[empty], reach)
        local[empty] = [np.median(jolts[rows]) if len(rows) >= _FEWEST_NEAR else np.nan for rows in nearby]
    if not (local > 0).any():
        return None
    roughness = local / np.median(local[local > 0])
    return Disturbance(data.schema, shown, limits, roughness, _places(roughness, limits[0] + cells * spans), points)


def _jolts(data: Transitions, earlier: np.ndarray) -> Floats:
    """How far each step departs from a linear function of the step before, the state and the controls.

    With no controls that is close to the change of velocity. Each state counts in its own typical size.
    """
    inputs, steps = data.inputs, data.increments
    known = np.hstack([steps[earlier], inputs[earlier + 1], inputs[earlier, steps.shape[1] :]])
    known = (known - known.mean(axis=0)) / np.maximum(known.std(axis=0), 1e-300)
    known, later = np.column_stack([known, np.ones(len(known))]), steps[earlier + 1]
    # Reweighting makes this a fit of least absolute errors, so that gusts and jumps don't bend it.
    weights = np.ones((len(later), 1))
    for _ in range(12):
        errors = later - known @ np.linalg.lstsq(weights * known, weights * later)[0]
        typical = np.maximum(np.quantile(np.abs(errors), 0.75, axis=0), 1e-9 * np.abs(later).max(axis=0))
        sizes = np.linalg.norm(errors / np.maximum(typical, 1e-300), axis=1)
        weights = np.maximum(sizes, 0.1)[:, None] ** -0.5
    return sizes


def _places(roughness: Floats, cells: Floats) -> list[Place]:
    labels, count = ndimage.label(roughness > ROUGH, np.ones([3] * roughness.ndim))
    masses = np.array([(roughness[labels == label] - 1).sum() for label in range(1, count + 1)])
    places = []
    for index in np.argsort(-masses)[:_MOST_PLACES]:
        own = labels == index + 1
        if own.mean() > 0.003 and masses[index] > 0.1 * masses.max():
            bounds = np.array([cells[own].min(axis=0), cells[own].max(axis=0)])
            centre = np.average(cells[own], axis=0, weights=(roughness[own] - ROUGH) ** 2)
            places.append(Place(bounds, centre, float(roughness[own].max())))
    return places


def plot_disturbance(data: Transitions | Disturbance, *, axes: Names = None) -> Figure:
    """Where the logged motion is jolted, from the log alone. `axes` are by default the first two states."""
    found = data if isinstance(data, Disturbance) else find_disturbance(data, axes)
    if found is None:
        figure = new_figure(8, 1.2)
        say(figure.subplots(), f"{NO_CHAINS} to measure.")
        return figure
    figure, (panel,) = map_panels(found.limits, 1)
    layers.frame(panel, found.schema, found.axes, found.limits, "Disturbance in the logged motion")
    label = "size of jolts (1 = typical ground)"
    if len(found.axes) == 1:
        panel.plot(np.linspace(found.limits[0, 0], found.limits[1, 0], _CELLS), found.roughness, color=INK)
        panel.set(ylabel=label, ylim=(0, None))
    else:
        most = max(1.5 * ROUGH, np.nanquantile(found.roughness, 0.995))
        extent = found.limits.T.ravel()
        image = layers.draw_image(panel, found.roughness, extent, cmap="YlOrRd", norm=Normalize(0.8, most))
        points = found.points[:: 1 + len(found.points) // 10_000]
        panel.scatter(points[:, 0], points[:, 1], s=1.2, color=INK, alpha=0.3, linewidths=0)
        colour_bar(figure, image, panel, label)
    for number, place in enumerate(found.places, 1):
        x, y = np.append(place.centre, place.peak / 2)[:2]
        disc = dict(boxstyle="circle", facecolor="white", edgecolor=INK)
        panel.text(x, y, str(number), ha="center", va="center", fontsize=9, color=INK, bbox=disc)
    return figure
