"""Why a certificate failed, what would help, and which mode it is about, in words."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from staymode.certificate.hazards import CAUSES
from staymode.certificate.result import Failure
from staymode.data import Floats
from staymode.model.survey import clustered
from staymode.rollout.setting import Setting

_ADVICE_WITH_FEEDBACK = {
    "boundary": "Keep farther from it, log more transitions there, or accept a larger delta",
    "state_limits": "Keep farther from them, widen them, or accept a larger delta",
    "obstacle": "Leave more room there, or accept a larger delta",
    "imprecise": "Log more transitions like those on the way, or accept a wider tolerance",
}


def failure(reason: str, step: int, state: Floats, feedback: bool) -> Failure:
    """With advice that doesn't ask for feedback if there already is some."""
    return Failure(reason, step, state, _ADVICE_WITH_FEEDBACK.get(reason, "") * feedback)


def diagnose(setting: Setting, sums: dict[str, Any], draws: int, states: Floats, feedback: bool) -> Failure:
    """The cause that spoils the most flights, at the step where it is worst."""
    through = sums["causes"][CAUSES.index("boundary")] > 0.9 * draws
    if through.any():
        step = int(through.argmax())
        by_place = max(setting.model.mixture.gate_inputs) < len(setting.start)
        inside = by_place and step == 0 and sums["good"][0] < 0.1 * draws
        return Failure("start_mode" if inside else "other_mode", step, states[step])
    cause = int(sums["flights"].argmax())
    worst = np.flatnonzero(sums["causes"][cause] >= 0.95 * sums["causes"][cause].max())
    step = int(worst[len(worst) // 2])
    if CAUSES[cause] == "hull":
        return Failure("unseen", step, states[step], _never_logged(setting, int(sums["sides"].argmax())))
    if CAUSES[cause] == "unseen" and _beside_a_hazard(setting, states[step]):
        return Failure("disturbed", step, states[step])
    return failure(CAUSES[cause], step, states[step], feedback)


def _never_logged(setting: Setting, side: int) -> str:
    schema, coverage = setting.model.schema, setting.model.mixture.coverage
    assert coverage is not None
    names = [*schema.inputs, *(f"the speed in {name}" for name in schema.state)]
    beyond = [name for name, weight in zip(names, coverage.normals[side]) if abs(weight) > 0.05]
    together = " together" * (len(beyond) > 1)
    return (
        f"The log has no such values of {' and '.join(beyond)}{together}: log some, or go gently over a longer horizon"
    )


def _beside_a_hazard(setting: Setting, state: Floats) -> bool:
    survey = setting.survey
    hazards, point = (
        clustered(survey.unexplained, survey.resolution),
        setting.gate_points(setting.states.scaled(state[None])),
    )
    return bool(KDTree(hazards / survey.resolution).query(point / survey.resolution)[0][0] < 1)


def model_fault(setting: Setting) -> Failure | None:
    """A model that fails its own checks certifies nothing."""
    advice = setting.model.fault(setting.desired)
    return Failure("unreliable", 0, setting.start, advice) if advice else None


def words_for_modes(setting: Setting) -> str:
    """The desired modes as an engineer would know them: by their noise, and by how much of the log they hold."""
    experts, desired = setting.model.mixture.experts, setting.desired
    counts, noises = np.array([[expert.count, np.log(expert.noise).mean() / 2] for expert in experts]).T
    if (counts >= 1).sum() < 2:
        return ""
    ratio = np.exp(noises[list(desired)].max() - noises[counts >= 1].min())
    kind = "the quietest" if ratio < 1.25 else f"up to {ratio:.2g} times noisier than the quietest"
    kind = kind.removeprefix("up to ") if len(desired) == 1 else kind
    return f"{kind}, with {counts[list(desired)].sum() / counts.sum():.0%} of the logged steps"
