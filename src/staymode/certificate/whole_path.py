"""The certificate (Definition 4.1.1): draw worlds from the posterior, and fly in each until their risks are clear."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from staymode import limits
from staymode.certificate.diagnosis import diagnose, model_fault, words_for_modes
from staymode.certificate.laws import AnyLaw, is_controller, linear_law
from staymode.certificate.result import Certificate, Failure
from staymode.certificate.worlds import EXCEPTIONS, error_of_mean, worst_risk
from staymode.data import Floats, Transitions, as_count, as_probability, as_rows
from staymode.errors import InputError
from staymode.mixture import positive
from staymode.model import Model
from staymode.numerics import numerical
from staymode.obstacles import Avoid, Constraints
from staymode.problem import ChanceConstraint, Flights, Reason, constraints_of
from staymode.rollout import BATCH, Desired, Limits, Policy, Setting, draw_worlds, fly

# The data's own extremes fall just short of a controller's real limits.
_CONTROL_SLACK = 0.01
# A world gets up to this many flights over delta, so that one whose risk is delta most likely loses one.
_MOST_FLIGHTS = 0.7


@numerical
def certify(
    model: Model,
    start: ArrayLike,
    controls: Any,
    delta: float = 0.05,
    *,
    desired: Desired = None,
    gains: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    horizon: int | None = None,
    start_deviation: ArrayLike | None = None,
    control_limits: Limits = None,
    state_limits: Limits = None,
    context: ArrayLike | None = None,
    past: Transitions | Floats | None = None,
    avoid: Avoid = None,
    vehicle_radius: float = 0.0,
    rate_limits: ArrayLike | None = None,
    constraints: Constraints = None,
    seed: int = 0,
) -> Certificate:
    """Whether, in all but 1% of the worlds that the data allow, 1 − `delta` of flights stay in the desired mode.

    That is for the whole path, the straight lines between steps too. Whatever the log didn't cover counts as leaving.

    start: a state, or (N, D) states from which each flight draws its own.
    controls: (T, U) controls; or a controller, such as `plan.controller()` or an `MPC`; or a function of the state,
        or of the step and the state. A controller is copied and `reset` for each flight, and then `act` is called.
    desired: a mode or several. By default, the start's.
    gains: (T, U, D), to certify the feedback law u = control + gain · (state − reference), within limits.
        For a model with memory it may be as wide as a plan's `full_gains`, and act on the past steps too.
    reference: the states that the gains act around. By default, the expected open-loop path.
    horizon: the steps for which to fly a function, or a controller that has no plan to say.
    start_deviation: the standard deviation of each state about `start`.
    control_limits, state_limits: (low, high). Breaking either fails the certificate.
    context: the value that the model's context columns will hold.
    past: for a model with memory, the transitions that led to `start`. By default the system starts from rest.
    avoid, vehicle_radius: obstacles, and how far the vehicle reaches from its state. A touch counts as leaving.
    rate_limits: the most that a control may change in a step. Feedback through `gains` is clipped to it.
    constraints: `Constraint`s of your own. Breaking one counts as leaving.

    >>> sm.certify(model, room.start, plan.controls).certified
    True
    >>> print(sm.certify(model, room.start, lambda state: np.clip(room.target - state, -2, 2), horizon=20).reason)
    other_mode
    """
    where: dict[str, Any] = dict(desired=desired, control_limits=control_limits, state_limits=state_limits)
    where |= dict(avoid=avoid, vehicle_radius=vehicle_radius, rate_limits=rate_limits, constraints=constraints)
    starts = as_rows("start", start) if np.ndim(start) == 2 and np.size(start) else None
    setting = Setting.of(model, start if starts is None else starts[0], context=context, past=past, **where)
    setting = _spread(setting, starts, start_deviation)
    low, high = setting.control_limits
    slack = (_CONTROL_SLACK if control_limits is None else 1e-9) * (high - low)
    delta, seed = checked_delta(delta), as_count("seed", seed, 2**63, least=0)
    if is_controller(controls):
        if gains is not None or reference is not None:
            raise InputError("gains and reference go with an array of controls, and a controller has its own.")
        bounds = setting.controls.scaled(np.array([low - slack, high + slack]))
        return assess(setting, AnyLaw.of(setting, controls, horizon), delta, seed, control_bounds=bounds)
    rows = setting.checked_controls(controls)
    if horizon not in (None, len(rows)):
        raise InputError(f"horizon is {horizon!r}, but there are controls for {len(rows)} steps.")
    certificate = assess(setting, linear_law(setting, rows, gains, reference), delta, seed)
    if (outside := ((rows < low - slack) | (rows > high + slack)).any(axis=1)).any():
        step = int(outside.argmax())
        return replace(certificate, failure=Failure(Reason.CONTROL_LIMITS, step, certificate.states[step]))
    return certificate


def _spread(setting: Setting, starts: Floats | None, deviation: ArrayLike | None) -> Setting:
    if starts is not None:
        setting = replace(setting, start_offsets=setting.model.schema.difference(starts, starts[0]))
    if deviation is not None:
        sizes = positive("start_deviation", np.asarray(deviation, dtype=float) + 1e-300, len(setting.start))
        setting = replace(setting, start_deviation=sizes)
    return setting


def checked_delta(delta: float) -> float:
    if as_probability("delta", delta) < limits.SMALLEST_DELTA:
        raise InputError(
            f"delta must be at least {limits.SMALLEST_DELTA:g} to be shown by sampling, but it is {delta}."
        )
    return float(delta)


def assess(
    setting: Setting,
    law: Policy | AnyLaw,
    delta: float,
    seed: int,
    *,
    attempt: int = 0,
    control_bounds: Floats | None = None,
    tolerance: Floats | float = np.inf,
) -> Certificate:
    """The certificate for a scaled law. Each world gets more flights until the answer is clear.

    Each `attempt` has draws of its own. A flight fails if a control passes the scaled `control_bounds`.
    The error of the mean end is measured finely enough to be compared with the scaled `tolerance`.
    """
    rng, tally = np.random.default_rng([seed, 1 + attempt]), _Tally(constraints_of(setting, control_bounds))
    steps = len(law.controls) if isinstance(law, Policy) else law.steps
    worlds, most = draw_worlds(setting, steps, rng), max(8, int(_MOST_FLIGHTS / delta))
    for flights in sorted({1, most, *(2 * 4**look for look in range(7) if 2 * 4**look < most)}):
        while len(tally.ends) < flights:
            tally.add(last := Flights(setting, fly(setting, law, rng, worlds), worlds, rng))
        failed, draws = int(tally.failures.sum()), flights * BATCH
        # If even the average world breaks the promise, so do more than a few.
        hopeless = failed > 0 and betaincinv(failed, draws - failed + 1, EXCEPTIONS) > delta + EXCEPTIONS
        if flights == 1 and not hopeless:
            continue
        risk = worst_risk(tally.failures, flights)
        if hopeless or risk <= delta or (flights >= 8 and risk > 10 * delta):
            break
    mean = tally.sums["states"] / draws
    states, survival = setting.user_states(mean), tally.sums["survival"] / draws
    feedback = not isinstance(law, Policy) or bool(np.any(law.gains))
    failure = model_fault(setting)
    if failure is None and (hopeless or risk > delta):
        failure = diagnose(tally.constraints, last, tally.sums, draws, feedback)
    deviations = np.sqrt(np.maximum(tally.sums["squares"] / draws - mean**2, 0))
    end_error = error_of_mean(np.array(tally.ends))
    if failure is None and np.linalg.norm(deviations[-1] / tolerance) > 1:
        # A few flights that scatter so widely can't show how the worlds differ, so each world flies without noise.
        quiet = fly(setting, law, rng, worlds._replace(noise_scales=0 * worlds.noise_scales), between_steps=False)
        end_error = np.maximum(end_error, quiet.states[-1].std(axis=0))
    return Certificate(
        delta=delta,
        probability=float(survival[-1]),
        lower_bound=min(1 - risk, float(survival[-1])),
        draws=draws,
        desired=setting.desired,
        feedback=feedback,
        step_probabilities=tally.sums["good"] / draws,
        survival=survival,
        states=states,
        deviations=deviations * setting.states.scale,
        failure=failure,
        modes=setting.model.modes,
        desired_in_words=words_for_modes(setting),
        end_error=end_error * setting.states.scale,
        risks={own.name: float(count / draws) for own, count in zip(tally.constraints, tally.sums["flights"])},
    )


class _Tally:
    """Sums over all the flights so far, each world's count of failures, and where each flight ended."""

    def __init__(self, constraints: Sequence[ChanceConstraint]) -> None:
        self.constraints = constraints
        self.sums: dict[str, Any] = {}
        self.failures = np.zeros(BATCH, np.int64)
        self.ends: list[Floats] = []

    def add(self, flights: Flights) -> None:
        broken = np.array([constraint.broken(flights) for constraint in self.constraints])
        blamed = broken & (broken.cumsum(axis=0) == 1)
        left, states = np.logical_or.accumulate(broken.any(axis=0)), flights.states
        batch = {
            "survival": (~left).sum(axis=1),
            "good": (~flights.sightings.bad_state).sum(axis=1),
            "causes": blamed.sum(axis=2),
            "flights": blamed.any(axis=1).sum(axis=1),
            "states": states.sum(axis=1),
            "squares": (states**2).sum(axis=1),
        }
        self.sums = {name: self.sums.get(name, 0) + value for name, value in batch.items()}
        self.failures += left[-1]
        self.ends.append(states[-1])
