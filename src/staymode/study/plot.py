"""A study in one picture: a row of panels for each job, and a panel for each metric."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from staymode.report import BLUE, GREY, dress, headline, literal, new_figure, say
from staymode.study.jobs import JOBS
from staymode.study.table import Group, Study, estimate

_MOST_INCHES = 60


def plot_study(study: Study) -> Figure:
    """Every run as a dot, below the mean and its 95% interval."""
    groups = [group for group in study.groups if group.values]
    jobs = {job: own for job in JOBS if (own := [group for group in groups if group.run.job == job])}
    heights = [1 + 0.3 * len(own) for own in jobs.values()]
    width = max((3 + 0.07 * len(group.label) + 1.5 * len(group.values) for group in groups), default=6)
    figure = new_figure(min(width, _MOST_INCHES), min(0.6 + sum(heights), _MOST_INCHES))
    if not jobs:
        say(figure.subplots(), "No run finished.")
        return figure
    strips = figure.subfigures(len(jobs), squeeze=False, height_ratios=heights)[:, 0]
    for strip, (job, own) in zip(strips, jobs.items()):
        panels = strip.subplots(1, len(own[0].values), sharey=True, squeeze=False)[0]
        for panel, metric in zip(panels, own[0].values):
            _draw(dress(panel, metric.replace("_", " ")), metric, own)
        panels[0].set_yticks(range(len(own)), [literal(group.label) for group in own])
        panels[0].set(ylim=(len(own) - 0.5, -0.5), ylabel=job)
    headline(figure, "Each run, and the mean with its 95% interval")
    return figure


def _draw(panel: Axes, metric: str, groups: list[Group]) -> None:
    for place, group in enumerate(groups):
        if values := group.values.get(metric):
            row = estimate(metric, values)
            panel.plot(values, [place + 0.2] * len(values), ".", color=GREY, alpha=0.5)
            panel.plot([row["low"], row["high"]], [place, place], color=BLUE)
            panel.plot(row["mean"], place, "o", color=BLUE)
    panel.locator_params(axis="x", nbins=3)
    panel.ticklabel_format(axis="x", useOffset=False)
