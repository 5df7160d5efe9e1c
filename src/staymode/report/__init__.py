"""Plots, each one call that returns a matplotlib figure, and the HTML report that gathers them."""

from staymode.report.disturbance import find_disturbance, plot_disturbance
from staymode.report.exploring import animate_exploration, plot_exploration
from staymode.report.forecasts import plot_predictions
from staymode.report.held_out import hold_out, plot_held_out, residual_correlations
from staymode.report.maps import plot_modes, plot_overview, plot_unknown
from staymode.report.page import write_report
from staymode.report.plans import plot_plan
from staymode.report.policies import plot_policy
from staymode.report.style import BLUE, GREY, dress, headline, literal, new_figure, say

__all__ = [
    "BLUE",
    "GREY",
    "animate_exploration",
    "dress",
    "find_disturbance",
    "headline",
    "hold_out",
    "literal",
    "new_figure",
    "plot_disturbance",
    "plot_exploration",
    "plot_held_out",
    "plot_modes",
    "plot_overview",
    "plot_plan",
    "plot_policy",
    "plot_predictions",
    "plot_unknown",
    "residual_correlations",
    "say",
    "write_report",
]
