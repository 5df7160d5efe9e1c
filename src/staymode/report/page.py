"""The report: one HTML page that needs nothing else."""

import os
from base64 import b64encode
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined, Template
from matplotlib.figure import Figure

from staymode import __version__
from staymode.data import Transitions, atomic_path, numbers
from staymode.errors import InputError
from staymode.exploration import Exploration
from staymode.model import Model
from staymode.planning import Plan
from staymode.report.disturbance import ROUGH, plot_disturbance
from staymode.report.exploring import plot_exploration
from staymode.report.forecasts import plot_forecasts
from staymode.report.held_out import plot_held_out
from staymode.report.layers import plan_inputs
from staymode.report.maps import plot_modes, plot_overview, plot_unknown
from staymode.report.plans import plot_plan
from staymode.report.runs import NO_CHAINS, STRETCH, followed, require, rows_for
from staymode.report.style import png
from staymode.report.verdict import Checks, conclude
from staymode.report.view import View
from staymode.report.words import describe_modes, describe_places


def write_report(
    path: str | os.PathLike[str],
    *,
    model: Model | None = None,
    plan: Plan | None = None,
    exploration: Exploration | None = None,
    data: Transitions | None = None,
) -> str:
    """Write a page that says whether to trust a model, a plan or an exploration, and return its headline.

    exploration: brings its own model and plan, unless others are given.
    data: the rows to check the model on. By default, the sample that the model keeps.

    >>> _ = sm.write_report("report.html", model=model, plan=plan)
    """
    if exploration is not None:
        require("exploration", exploration, Exploration)
        model = exploration.model if model is None else model
        plan = exploration.plan if plan is None else plan
    if model is None and plan is None:
        raise InputError("A report needs a model, a plan or an exploration.")
    if model is None and data is not None:
        raise InputError("data is for checking a model, so the report needs the model too.")
    if plan is not None:
        plan_inputs(plan, model)
    with atomic_path(path) as scratch:
        # Before the slow part, so that a path that can't be written is refused at once.
        scratch.touch()
        checks = None if model is None else Checks.of(model, rows_for(model, data))
        level, headline, findings = conclude(checks, plan, exploration)
        page = _template().render(
            version=__version__,
            level=level,
            headline=headline,
            findings=findings,
            checks=checks,
            plan=plan,
            plan_figure=plan and plot_plan(plan, model),
            exploration=exploration,
            exploration_figure=exploration and plot_exploration(exploration),
            **(_model_parts(checks) if checks else {}),
        )
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return headline


def _model_parts(checks: Checks) -> dict[str, Any]:
    model, held_out, disturbance = checks.model, checks.held_out, checks.disturbance
    return dict(
        schema=model.schema,
        summary=model.summary(),
        modes=describe_modes(model),
        gate=[model.schema.inputs[index] for index in model.mixture.gate_inputs],
        chained=held_out and len(followed(held_out.test)) > 0,
        places=disturbance and describe_places(disturbance),
        maps=[plot_modes(model), plot_unknown(model)] if View.of(model).free else [plot_overview(model)],
        disturbance_figure=disturbance and plot_disturbance(disturbance),
        held_out_figure=held_out and plot_held_out(held_out),
        forecast_figure=checks.forecasts and plot_forecasts(checks.forecasts),
    )


def _inline(figure: Figure) -> str:
    return f"data:image/png;base64,{b64encode(png(figure)).decode()}"


def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        inline=_inline, numbers=numbers, percent="{:.1%}".format, count="{:,}".format, short="{:.3g}".format
    )
    environment.globals.update(NO_CHAINS=NO_CHAINS, ROUGH=ROUGH, STRETCH=STRETCH)
    return environment.from_string((files("staymode.report") / "page.html").read_text(encoding="utf-8"))
