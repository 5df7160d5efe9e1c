"""From the checks to an answer: can this result be trusted?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from staymode.data import Floats, Transitions
from staymode.exploration import Exploration
from staymode.model import Model
from staymode.planning import Plan
from staymode.report.disturbance import Disturbance, find_disturbance
from staymode.report.forecasts import LEVEL, Forecasts, forecast
from staymode.report.held_out import HeldOut, hold_out, residual_correlations, rows_needed
from staymode.report.runs import followed
from staymode.report.view import View
from staymode.report.words import describe_places

Level = Literal["fail", "caution", "pass", "note"]
LEVELS: tuple[Level, ...] = ("fail", "caution", "pass", "note")

_STRONG_CORRELATION, _SOME_CORRELATION = 0.5, 0.25
_FEWEST_FLIGHTS = 10
_CLEAR_GAIN = 0.05


@dataclass(frozen=True)
class Finding:
    level: Level
    title: str
    detail: str


@dataclass(frozen=True)
class Checks:
    """Everything measured about a model. A check that the data don't allow is None."""

    model: Model
    data: Transitions
    held_out: HeldOut | None
    forecasts: Forecasts | None
    correlations: Floats | None
    disturbance: Disturbance | None

    @classmethod
    def of(cls, model: Model, data: Transitions) -> "Checks":
        held_out = hold_out(model, data) if len(data) >= rows_needed(model) else None
        forecasts = forecast(held_out.refit, held_out.test) if held_out else None
        disturbance = find_disturbance(data, View.of(model).names)
        return cls(model, data, held_out, forecasts, residual_correlations(model, data), disturbance)

    def findings(self) -> Iterator[Finding]:
        if fault := self.model.fault():
            yield Finding("fail", "The model fails its own checks, and certifies nothing.", f"{fault}.")
        yield _memory(self.model, self.correlations, len(followed(self.data)))
        if self.held_out is None:
            detail = f"It needs {rows_needed(self.model)} rows, and there are {len(self.data)}."
            yield Finding("caution", "There are too few rows for a held-out check.", detail)
        else:
            yield _calibration(self.held_out)
            yield _gain(self.held_out)
        if self.forecasts is not None and len(self.forecasts.logged) >= _FEWEST_FLIGHTS:
            yield _horizon(self.forecasts)
        if self.disturbance is not None and self.disturbance.places:
            detail = f"It is roughest {describe_places(self.disturbance)[0]}."
            yield Finding("note", "The log itself shows disturbed motion.", detail)
        if (unseen := 1 - View.of(self.model).seen.mean()) >= 0.01:
            detail = "No plan through the hatched ground is certified."
            yield Finding("note", f"{unseen:.0%} of the map is unseen.", detail)
        if not self.model.schema.control:
            yield Finding("note", "The log has no controls.", "The model can map the modes, but can't plan.")


def _memory(model: Model, correlations: Floats | None, pairs: int) -> Finding:
    if correlations is None:
        detail = "Too few rows chain into flights to test errors over several steps."
        return Finding("note", "Only single steps were checked.", detail)
    worst = int(np.abs(correlations).argmax())
    value = correlations[worst]
    figure = f"The correlation between one step's error and the next is {value:.2f} in {model.schema.state[worst]}"
    if abs(value) < max(_SOME_CORRELATION, 3 / np.sqrt(pairs)):
        return Finding("pass", "Errors don't carry over from step to step.", f"{figure}, and no more elsewhere.")
    if value < 0:
        detail = f"{figure}, which points to measurement noise. Filter the log, or use a longer step."
        return Finding("caution", "Errors reverse from step to step.", detail)
    missing = "velocity" if model.schema.control else "velocity or the controls"
    detail = (
        f"{figure}. The state is missing something, such as {missing}, so the modes may reflect how the "
        "system was driven rather than where it was. Add the missing columns and fit again."
    )
    level: Level = "fail" if value > _STRONG_CORRELATION else "caution"
    return Finding(level, "Errors carry over from step to step.", detail)


def _shortfall(inside: float, promised: float, count: int) -> Level:
    """Misses are judged against those promised, after two standard errors' allowance for luck."""
    excess = (1 - inside - 2 * np.sqrt(promised * (1 - promised) / count)) / (1 - promised)
    return "fail" if excess > 2.5 else "caution" if excess > 1.3 else "pass"


def _calibration(check: HeldOut) -> Finding:
    inside = check.mixture.coverage(LEVEL)
    level = _shortfall(inside, LEVEL, len(check.test))
    title = "One-step intervals hold." if level == "pass" else "One-step intervals are too narrow."
    return Finding(level, title, f"{LEVEL:.0%} intervals hold {inside:.0%} of the held-out values.")


def _gain(check: HeldOut) -> Finding:
    detail = f"Held-out NLPP is {check.mixture.nlpp:.2f} nats, against {check.single.nlpp:.2f}; lower is better."
    if check.refit.modes == 1:
        return Finding("note", "The model has one mode.", "It tells no kinds of ground apart but seen and unseen.")
    if check.gain > _CLEAR_GAIN:
        return Finding("pass", "The modes predict better than a single GP.", detail)
    return Finding("caution", "The modes predict no better than a single GP.", detail)


def _horizon(found: Forecasts) -> Finding:
    inside = float(found.coverage[-1])
    level = _shortfall(inside, LEVEL, len(found.logged))
    title = f"Predictions {found.steps} steps ahead {'hold' if level == 'pass' else 'are overconfident'}."
    detail = f"{LEVEL:.0%} bands hold {inside:.0%} of the last values of {len(found.logged)} held-out flights."
    return Finding(level, title, detail)


def _explored(exploration: Exploration) -> Finding:
    count = len(exploration.episodes)
    steps = sum(len(episode.data) for episode in exploration.episodes)
    surprises = sum(int(episode.surprises.sum()) for episode in exploration.episodes)
    detail = f"{exploration.verdict} Of {steps:,} steps, {surprises:,} looked like another mode."
    return Finding("note", f"Exploring took {count} episode{'s' * (count != 1)}.", detail)


def conclude(
    checks: Checks | None, plan: Plan | None, exploration: Exploration | None
) -> tuple[Level, str, list[Finding]]:
    """The overall level, the headline, and the findings with the worst first."""
    findings = list(checks.findings()) if checks else []
    levels = {finding.level for finding in findings}
    if plan is not None:
        title = f"The plan is {'not ' * (not plan.certified)}certified."
        why = "" if plan.certified else f"The cause: {plan.failure} "
        findings.insert(0, Finding("pass" if plan.certified else "fail", title, why + plan.certificate.evidence))
    if exploration is not None:
        findings.append(_explored(exploration))
    if checks is None:
        detail = "A certificate is only as good as its model. Pass the model to have it checked."
        findings.append(Finding("caution", "The model was not checked.", detail))
    findings.sort(key=lambda finding: LEVELS.index(finding.level))
    if "fail" in levels:
        headline = "Don't trust certificates from this model."
    elif plan is not None and not plan.certified:
        headline = "The plan is not certified."
    elif checks is None:
        headline = "The plan is certified, if its model is right."
    else:
        model = "needs care" if "caution" in levels else "passes its checks"
        headline = f"The model {model}."
        if plan is not None:
            headline = f"The plan is certified, {'but' if 'caution' in levels else 'and'} the model {model}."
    return findings[0].level, headline, findings
