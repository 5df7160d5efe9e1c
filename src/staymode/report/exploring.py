"""An exploration: the known region growing, episode by episode."""

import os
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from PIL import Image

from staymode.data import Floats, atomic_path
from staymode.errors import InputError
from staymode.exploration import BeliefMap, Exploration
from staymode.mixture import stretch_numbers
from staymode.report import layers
from staymode.report.maps import map_panels, plot_overview
from staymode.report.runs import require
from staymode.report.style import BLUE, GREEN, INK, RED, count_along, dress, headline, legend, mode_colour, png

_MOST_FRAMES = 60
_BELIEF = LinearSegmentedColormap.from_list("belief", [mode_colour(1), mode_colour(0)])
_KEYS = {"desired mode": mode_colour(0), "another mode": mode_colour(1)}


def plot_exploration(exploration: Exploration) -> Figure:
    """What was flown and what is known at the end, and how the best plan improved.

    If no episode was needed, this is the overview of the model and its plan.
    """
    if not require("exploration", exploration, Exploration).episodes:
        return plot_overview(exploration.model, exploration.plan)
    return _after(exploration, len(exploration.episodes))


def animate_exploration(exploration: Exploration, path: str | os.PathLike[str]) -> None:
    """Write a GIF with a frame for each episode, or for evenly spaced ones if they are many."""
    count = len(require("exploration", exploration, Exploration).episodes)
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"The animation is a GIF, so its name must end in .gif, but it is {path}.")
    with atomic_path(path) as scratch:
        earlier = np.linspace(1, count, min(count, _MOST_FRAMES)).round().astype(int)[:-1]
        frames = [_frame(_after(exploration, number)) for number in earlier]
        frames.append(_frame(plot_exploration(exploration)))
        pauses = [900] * len(earlier) + [3000]
        frames[0].save(scratch, save_all=True, append_images=frames[1:], duration=pauses, loop=0)


def _frame(figure: Figure) -> Image.Image:
    figure.set_dpi(90)
    # The default palette goes by area, and loses the colours of small marks.
    return Image.open(BytesIO(png(figure))).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)


def _after(exploration: Exploration, number: int) -> Figure:
    """The picture after episode `number`, on axes that fit every episode."""
    belief = exploration.episodes[number - 1].belief
    # With one state, a belief repeats its axis.
    axes = tuple(dict.fromkeys(belief.axes))
    limits = np.reshape(belief.extent, (2, 2)).T[:, : len(axes)]
    figure, (known, progress) = map_panels(limits, 2)
    layers.frame(known, exploration.model.schema, axes, limits, f"Known after episode {number}")
    _draw_belief(known, belief, limits)
    _draw_episodes(known, exploration, number, axes)
    _draw_progress(progress, exploration, number)
    if number == len(exploration.episodes):
        headline(figure, exploration.verdict, GREEN if exploration.certified else RED)
    else:
        headline(figure, "Exploring")
    legend(figure, [Patch(facecolor=colour, label=label) for label, colour in _KEYS.items()])
    return figure


def _draw_belief(panel: Axes, belief: BeliefMap, limits: Floats) -> None:
    ticks = [np.linspace(low, high, size) for (low, high), size in zip(limits.T, belief.seen.shape[::-1])]
    if len(ticks) == 1:
        layers.draw_shares(panel, ticks[0], np.array([belief.probability[0], 1 - belief.probability[0]]))
    else:
        layers.draw_image(panel, belief.probability, belief.extent, cmap=_BELIEF, norm=Normalize(0, 1))
    layers.draw_unseen(panel, ticks, belief.seen if len(ticks) == 2 else belief.seen[0])


def _draw_episodes(panel: Axes, exploration: Exploration, number: int, axes: tuple[int, ...]) -> None:
    schema, plan = exploration.model.schema, exploration.plan
    if len(axes) == 1:
        panel = layers.step_panel(panel)
    else:
        first = exploration.initial_data.states[:, axes]
        panel.scatter(first[:, 0], first[:, 1], s=5, color=INK, alpha=0.4, linewidths=0, label="initial data")
    for index, episode in enumerate(exploration.episodes[:number], 1):
        data, runs = episode.data, stretch_numbers(episode.data, len(episode.data) + 1)
        for run in np.unique(runs):
            flight = np.vstack([data.states[runs == run], data.next_states[runs == run][-1:]])
            line, alpha = layers.line_of(schema, axes, flight), 1 if index == number else 0.4
            panel.plot(*line.T, color=BLUE, linewidth=1.2, alpha=alpha, label="flown")
        places = np.column_stack([data.states[:, axes], np.arange(len(data))])[episode.surprises, :2]
        panel.plot(*places.T, "x", color=RED, markeredgewidth=1.8, zorder=5, label="surprise")
    route = layers.line_of(schema, axes, exploration.episodes[number - 1].route)
    panel.plot(*route.T, "o-", color=INK, linewidth=1.2, markersize=3, label="best plan")
    layers.draw_ends(panel, route[0], np.append(plan.target[list(axes)], len(plan.controls))[:2])


def _draw_progress(panel: Axes, exploration: Exploration, number: int) -> None:
    episodes, numbers = exploration.episodes[:number], np.arange(1, number + 1)
    dress(panel, "Progress", "episode")
    seen = [episode.belief.seen.mean() for episode in episodes]
    stays = [episode.probability for episode in episodes]
    needed = 1 - exploration.plan.certificate.delta
    handles = [
        panel.plot(numbers, stays, "o-", color=INK, clip_on=False, label="best plan's flights that stay")[0],
        panel.axhline(needed, color=GREEN, linestyle="--", linewidth=1, label="needed"),
        panel.bar(numbers, seen, 0.6, color=mode_colour(0), label="ground seen"),
    ]
    panel.set(xlim=(0.5, len(exploration.episodes) + 0.5), ylim=(0, 1.25), yticks=np.linspace(0, 1, 6))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    count_along(panel.xaxis)
    panel.legend(handles=handles, frameon=False, fontsize=9, loc="upper left")
