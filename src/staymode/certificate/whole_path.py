"""The certificate (Definition 4.1.1): fly posterior draws until the risk is known to be under or over delta."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from staymode import limits
from staymode.certificate.hazards import find_hazards
from staymode.certificate.result import Certificate, Failure
from staymode.data import Floats, Transitions, as_count, as_probability, as_rows
from staymode.errors import InputError
from staymode.gp.runtime import numerical
from staymode.model import Model
from staymode.rollout.policy import Policy
from staymode.rollout.propagation import moments
from staymode.rollout.sampling import BATCH, fly
from staymode.rollout.setting import Desired, Limits, Setting

_MISTAKE = 0.01
_CAUSES = ("unseen", "boundary", "state_limits")
# The data's own extremes fall just short of a controller's real limits.
_CONTROL_SLACK = 0.01


@numerical
def certify(
    model: Model,
    start: ArrayLike,
    controls: ArrayLike,
    delta: float = 0.05,
    *,
    desired: Desired = None,
    gains: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    control_limits: Limits = None,
    state_limits: Limits = None,
    context: ArrayLike | None = None,
    past: Transitions | Floats | None = None,
    seed: int = 0,
) -> Certificate:
    """Whether (T, U) `controls` from `start` stay in the desired mode with probability 1 − `delta`.

    That is for the whole path, the straight lines between steps too. Unseen ground counts as leaving.

    desired: a mode or several. By default, the start's.
    gains: (T, U, D), to certify the feedback law u = control + gain · (state − reference), within limits.
        For a model with memory it may be as wide as a plan's `full_gains`, and act on the past steps too.
    reference: the states that the gains act around. By default, the expected open-loop path.
    control_limits, state_limits: (low, high). Breaking either fails the certificate.
    context: the value that the model's context columns will hold.
    past: for a model with memory, the transitions that led to `start`. By default the system starts from rest.
    """
    where: dict[str, Any] = dict(desired=desired, control_limits=control_limits, state_limits=state_limits)
    setting = Setting.of(model, start, context=context, past=past, **where)
    rows = setting.checked_controls(controls)
    policy = Policy.open_loop(setting, setting.controls.scaled(rows))
    if gains is not None:
        policy = _with_feedback(setting, policy, gains, reference)
    certificate = assess(setting, policy, checked_delta(delta), as_count("seed", seed, 2**63, least=0))
    low, high = setting.control_limits
    slack = (_CONTROL_SLACK if control_limits is None else 1e-9) * (high - low)
    if (outside := ((rows < low - slack) | (rows > high + slack)).any(axis=1)).any():
        step = int(outside.argmax())
        return replace(certificate, failure=Failure("control_limits", step, certificate.states[step]))
    return certificate


def checked_delta(delta: float) -> float:
    if as_probability("delta", delta) < limits.SMALLEST_DELTA:
        raise InputError(
            f"delta must be at least {limits.SMALLEST_DELTA:g} to be shown by sampling, but it is {delta}."
        )
    return float(delta)


def _with_feedback(setting: Setting, policy: Policy, gains: ArrayLike, reference: ArrayLike | None) -> Policy:
    steps, controls, full = policy.gains.shape
    if np.shape(gains) not in (policy.gains.shape, (steps, controls, len(setting.start))):
        raise InputError(f"gains must have shape {policy.gains.shape}, but its shape is {np.shape(gains)}.")
    checked = as_rows("gains", np.reshape(gains, (steps * controls, -1)))
    checked = np.pad(checked, [(0, 0), (0, full - checked.shape[1])]).reshape(policy.gains.shape)
    path = moments(setting, policy, "linearised")[0][:-1]
    if reference is not None:
        given = setting.states.scaled(as_rows("reference", reference, len(setting.start)))
        if len(given) < len(path):
            raise InputError(f"reference needs a state for each of {len(path)} steps, but it has {len(given)}.")
        path = path + setting.host.difference(given[: len(path)], path)
    return replace(policy, gains=checked / setting.gain_units, reference=setting.with_memory(path, policy.controls))


def assess(setting: Setting, policy: Policy, delta: float, seed: int) -> Certificate:
    """The certificate for a scaled policy. The draws quadruple until the answer is clear."""
    rng = np.random.default_rng([seed, 1])
    looks = [BATCH * 4**look for look in range(6) if look < 2 or BATCH * 4**look < 500 / delta]
    # Each look may be the one that errs, so they share the 1% between them.
    level = _MISTAKE / len(looks)
    sums: dict[str, Any] = {}
    draws = 0
    for wanted in looks:
        while draws < wanted:
            batch = _tally(setting, policy, rng)
            sums = {name: sums.get(name, 0) + value for name, value in batch.items()}
            draws += BATCH
        stayed = sums["survival"][-1]
        lower = float(betaincinv(stayed, draws - stayed + 1, level)) if stayed else 0.0
        upper = float(betaincinv(stayed + 1, draws - stayed, 1 - level)) if stayed < draws else 1.0
        if lower >= 1 - delta or upper < 1 - delta:
            break
    mean = sums["states"] / draws
    deviations = np.sqrt(np.maximum(sums["squares"] / draws - mean**2, 0)) * setting.states.scale
    states, survival = setting.user_states(mean), sums["survival"] / draws
    failure = None if lower >= 1 - delta else _diagnose(sums, draws, states)
    feedback = bool(np.any(policy.gains))
    by_step = sums["good"] / draws
    return Certificate(
        delta,
        float(survival[-1]),
        lower,
        draws,
        setting.desired,
        feedback,
        by_step,
        survival,
        states,
        deviations,
        failure,
        setting.model.modes,
    )


def _tally(setting: Setting, policy: Policy, rng: np.random.Generator) -> dict[str, Floats]:
    flown = fly(setting, policy, rng)
    hazards = find_hazards(setting, flown, rng)
    causes = np.array([getattr(hazards, cause) for cause in _CAUSES])
    states = np.nan_to_num(flown.states).clip(-1e6, 1e6)
    return {
        "survival": (~np.logical_or.accumulate(causes.any(axis=0))).sum(axis=1),
        "good": (~hazards.bad_state).sum(axis=1),
        "causes": causes.sum(axis=2),
        "flights": causes.any(axis=1).sum(axis=1),
        "states": states.sum(axis=1),
        "squares": (states**2).sum(axis=1),
    }


def _diagnose(sums: dict[str, Any], draws: int, states: Floats) -> Failure:
    """The cause that spoils the most flights, at the step where it is worst."""
    through = sums["causes"][_CAUSES.index("boundary")] > 0.9 * draws
    if through.any():
        step = int(through.argmax())
        inside = step == 0 and sums["good"][0] < 0.1 * draws
        return Failure("start_mode" if inside else "other_mode", step, states[step])
    cause = int(sums["flights"].argmax())
    worst = np.flatnonzero(sums["causes"][cause] >= 0.95 * sums["causes"][cause].max())
    step = int(worst[len(worst) // 2])
    return Failure(_CAUSES[cause], step, states[step])
