"""Why a certificate failed, what would help, and which mode it is about, in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from staymode.certificate.result import Failure
from staymode.data import Floats
from staymode.mixture import clustered
from staymode.problem import ChanceConstraint, Flights, InMode, OnLoggedGround, Reason
from staymode.rollout import Setting

_ADVICE_WITH_FEEDBACK = {
    Reason.BOUNDARY: "Keep farther from it, log more transitions there, or accept a larger delta",
    Reason.STATE_LIMITS: "Keep farther from them, widen them, or accept a larger delta",
    Reason.OBSTACLE: "Leave more room there, or accept a larger delta",
    Reason.IMPRECISE: "Log more transitions like those on the way, or accept a wider tolerance",
}
# A path runs through another mode, and not merely near one, if this share of its flights are in it at one step.
_NEARLY_ALL = 0.9
# Its start is in one if no more than this share begin well.
_FEW = 0.1
# Steps this near the worst one are a stretch, whose middle is reported.
_AS_BAD = 0.95
# Noise deviations within this ratio read as the same.
_AS_QUIET = 1.25


def failure(reason: Reason, step: int, state: Floats, feedback: bool, advice: str = "") -> Failure:
    """With advice that doesn't ask for feedback if there already is some."""
    return Failure(reason, step, state, advice or _ADVICE_WITH_FEEDBACK.get(reason, "") * feedback)


def diagnose(
    constraints: Sequence[ChanceConstraint], flights: Flights, sums: dict[str, Any], draws: int, feedback: bool
) -> Failure:
    """The constraint that spoils the most flights, at the step where it is worst. `flights` are the last batch."""
    setting = flights.setting
    states = setting.user_states(sums["states"] / draws)
    through = sums["causes"][[type(own) for own in constraints].index(InMode)] > _NEARLY_ALL * draws
    if through.any():
        step = int(through.argmax())
        by_place = max(setting.model.mixture.gate_inputs) < len(setting.start)
        inside = by_place and step == 0 and sums["good"][0] < _FEW * draws
        return Failure(Reason.START_MODE if inside else Reason.OTHER_MODE, step, states[step])
    cause = int(sums["flights"].argmax())
    worst = np.flatnonzero(sums["causes"][cause] >= _AS_BAD * sums["causes"][cause].max())
    constraint, step = constraints[cause], int(worst[len(worst) // 2])
    if isinstance(constraint, OnLoggedGround) and _beside_a_hazard(setting, states[step]):
        return Failure(Reason.DISTURBED, step, states[step])
    return failure(constraint.reason, step, states[step], feedback, constraint.advice(flights))


def _beside_a_hazard(setting: Setting, state: Floats) -> bool:
    coverage = setting.coverage
    hazards, point = (
        clustered(coverage.unexplained, coverage.resolution),
        setting.gate_points(setting.states.scaled(state[None])),
    )
    return bool(KDTree(hazards / coverage.resolution).query(point / coverage.resolution)[0][0] < 1)


def model_fault(setting: Setting) -> Failure | None:
    """A model that fails its own checks certifies nothing."""
    advice = setting.model.fault(setting.desired)
    return Failure(Reason.UNRELIABLE, 0, setting.start, advice) if advice else None


def words_for_modes(setting: Setting) -> str:
    """The desired modes as an engineer would know them: by their noise, and by how much of the log they hold."""
    experts, desired = setting.model.mixture.experts, setting.desired
    counts, noises = np.array([[expert.count, np.log(expert.noise).mean() / 2] for expert in experts]).T
    if (counts >= 1).sum() < 2:
        return ""
    ratio = np.exp(noises[list(desired)].max() - noises[counts >= 1].min())
    kind = "the quietest" if ratio < _AS_QUIET else f"up to {ratio:.2g} times noisier than the quietest"
    kind = kind.removeprefix("up to ") if len(desired) == 1 else kind
    return f"{kind}, with {counts[list(desired)].sum() / counts.sum():.0%} of the logged steps"
