"""The map of the starts for which a policy is certified."""

import numpy as np
from matplotlib.figure import Figure

from staymode.control import FeedbackPolicy
from staymode.data import as_count
from staymode.report import layers
from staymode.report.maps import map_panels
from staymode.report.runs import require
from staymode.report.style import GREEN, RED, legend
from staymode.report.view import Names, Values, View
from staymode.rollout import grid_points


def plot_policy(policy: FeedbackPolicy, *, axes: Names = None, at: Values = None, side: int = 10) -> Figure:
    """A grid of starts, `side` along each axis, each certified or not, on the mode map."""
    model = require("policy", policy, FeedbackPolicy).model
    view, size = View.of(model, axes, at), len(model.schema.state)
    inset = np.outer([1, -1], np.ptp(view.limits, axis=0)) / (2 * as_count("side", side, 100))
    places = grid_points(view.limits + inset, side)
    inputs = np.tile(view.held, (len(places), 1))
    inputs[:, view.axes] = places
    certified, points = policy.certified(inputs[:, :size]), np.column_stack([places, np.full(len(places), 0.5)])[:, :2]
    figure, (panel,) = map_panels(view.limits, 1)
    layers.draw_modes(panel, view, "Certified starts")
    layers.draw_obstacles(panel, view.axes, policy.obstacles, view.held[None, :size])
    panel.plot(*points[certified].T, "o", color=GREEN, label="certified")
    panel.plot(*points[~certified].T, "x", color=RED, label="not certified")
    goal = np.append(policy.target, view.held[size:])[list(view.axes)]
    layers.draw_target(panel, np.append(goal, 0.5)[:2])
    legend(figure, layers.mode_keys(model))
    return figure
