"""How every plot looks. Nothing here touches pyplot or matplotlib's global settings."""

from collections.abc import Iterable
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

INK, GREY, FAINT = "#1c2733", "#6b7785", "#dde2e8"
BLUE, RED, GREEN = "#1f62b0", "#c8372d", "#1d7a4f"
DOUBT = LinearSegmentedColormap.from_list("doubt", ["#fcfbfe", "#e2dbf3", "#b7a6e0", "#8468c4"])
_MODES = ("#bfe0f2", "#f6a96b", "#a5d6a0", "#cdb4e6", "#f5df7a", "#f0a3bd", "#7fcfc6", "#c9ab8f")


class Picture(Figure):
    """A figure that shows itself in a notebook, whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=figure.dpi)
    return buffer.getvalue()


def new_figure(width: float, height: float) -> Figure:
    figure = Picture(
        figsize=(width, height),
        dpi=130,
        layout=ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.08),
        facecolor="white",
    )
    FigureCanvasAgg(figure)
    return figure


def mode_colour(mode: int) -> str:
    return _MODES[mode % len(_MODES)]


def literal(text: str) -> str:
    """Text that matplotlib won't read as mathematics."""
    return text.replace("$", r"\$")


def dress(panel: Axes, title: str = "", x: str = "", y: str = "") -> Axes:
    panel.set_title(literal(title), loc="left", fontsize=11, color=INK)
    panel.set_xlabel(literal(x), color=INK)
    panel.set_ylabel(literal(y), color=INK)
    panel.tick_params(colors=GREY, labelsize=9, length=3)
    panel.spines[:].set_color(FAINT)
    return panel


def count_along(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def headline(figure: Figure, text: str, colour: str = INK) -> None:
    figure.suptitle(literal(text), fontsize=13, fontweight="bold", color=colour, wrap=True)


def colour_bar(figure: Figure, image: Any, panels: Any, label: str) -> Axes:
    bar = figure.colorbar(image, ax=panels, shrink=0.8, pad=0.02, aspect=28)
    bar.set_label(label, color=INK)
    bar.ax.tick_params(colors=GREY, labelsize=9)
    bar.ax.spines[:].set_visible(False)
    return bar.ax


def legend(figure: Figure, extra: Iterable[Any] = ()) -> None:
    """One legend for the panels that have none of their own, with each label once."""
    panels = [panel for panel in figure.axes if panel.get_legend() is None]
    drawn = [handle for panel in panels for handle in panel.get_legend_handles_labels()[0]]
    handles = list({handle.get_label(): handle for handle in [*extra, *drawn]}.values())
    rows = int(np.ceil(len(handles) / (figure.get_figwidth() / 1.25)))
    if handles:
        columns = int(np.ceil(len(handles) / rows))
        figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False, fontsize=9.5)


def say(panel: Axes, text: str) -> None:
    """Words in place of a plot that can't be drawn."""
    panel.set_axis_off()
    panel.text(0.5, 0.5, literal(text), ha="center", va="center", color=GREY, fontsize=11, wrap=True)


def rounded(value: float, span: float) -> str:
    """A coordinate to about a fiftieth of its axis's `span`, however large its offset."""
    places = int(np.ceil(-np.log10(span / 50))) if span > 0 else 3
    places -= span * 10.0**places > 400
    return f"{round(value, places) + 0.0:.{max(places, 0)}f}"
