"""What a certificate says, and why a path can fail to get one."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from jaxtyping import Float

from staymode.data import Floats, Printable, numbers
from staymode.problem import Reason

# reason: what happened, what to try
REASONS = {
    Reason.UNSEEN: ("the path crosses unseen ground", "Log transitions there, or explore"),
    Reason.DISTURBED: (
        "the path crosses ground that the log shows to be disturbed",
        'Go round it, or fit with modes="auto" to give it a mode',
    ),
    Reason.UNRELIABLE: ("the model fails its own checks", "Log more of what the system does"),
    Reason.IMPRECISE: ("the flights may end too far from the target", "Fly it with feedback"),
    Reason.BOUNDARY: (
        "the path comes too near a boundary between modes",
        "Fly it with feedback, or log more transitions there",
    ),
    Reason.OTHER_MODE: ("the path runs through another mode", "Try a longer horizon, or allow that mode too"),
    Reason.BLOCKED: (
        "every way to the target runs through another mode",
        "Allow that mode too, or move the target",
    ),
    Reason.START_MODE: ("the start is in another mode", "Move the start, or name its mode as desired"),
    Reason.TARGET_MODE: ("the target is in another mode", "Move the target, or allow that mode too"),
    Reason.OUT_OF_REACH: ("the target is out of reach in this horizon", "Try a longer horizon or wider limits"),
    Reason.CONTROL_LIMITS: ("a control is outside its limits", "Keep within them, or pass wider control limits"),
    Reason.STATE_LIMITS: ("the path may break the state limits", "Fly it with feedback, or widen the limits"),
    Reason.RATE_LIMITS: ("a control changes faster than its rate limit", "Change it more gently, or raise the limit"),
    Reason.OBSTACLE: ("the vehicle may touch an obstacle", "Fly it with feedback, or leave more room there"),
    Reason.UNSAFE: ("the path comes near ground that the log flags as unsafe", "Go round it, or log more beside it"),
    Reason.CONSTRAINT: ("a constraint may be broken", "Leave it more room, or accept a larger delta"),
    Reason.WALLED_IN: (
        "obstacles close every way that was found",
        "Move an obstacle, or give a smaller vehicle_radius",
    ),
    Reason.WAYPOINT: ("a waypoint is missed", "Try a longer horizon, or move the waypoint"),
    Reason.STEP_RISK: (
        "a step is riskier than step_risk allows",
        "Log more transitions there, or raise step_risk",
    ),
}


@dataclass(frozen=True)
class Failure:
    """A `Reason`, the step at which it arises, and the expected state there. `advice` replaces the usual."""

    reason: Reason
    step: int
    state: Floats
    advice: str = ""

    def __str__(self) -> str:
        what, advice = REASONS[self.reason]
        return f"{what}, at step {self.step} near {numbers(self.state)}. {self.advice or advice}."

    def to_dict(self) -> dict[str, Any]:
        return {"reason": self.reason, "step": self.step, "state": self.state.tolist(), "message": str(self)}


class Judged(Printable):
    """A result that is certified unless it holds a failure."""

    failure: Failure | None

    @property
    def certified(self) -> bool:
        return self.failure is None

    def __bool__(self) -> bool:
        return self.certified

    @property
    def reason(self) -> Reason | None:
        return self.failure.reason if self.failure else None

    @property
    def verdict(self) -> str:
        return "Certified." if self.failure is None else f"Not certified: {self.failure}"


@dataclass(frozen=True, repr=False)
class Certificate(Judged):
    """The evidence that a path stays in the desired modes, from `draws` simulated flights.

    probability: the share of those flights that stayed all the way.
    lower_bound: the share that stays in all but 1% of the worlds that the data allow. It must reach 1 − delta.
    step_probabilities: (T + 1,) the share in a desired mode at each state, whatever came before (4.41).
    survival: (T + 1,) the share that has stayed through each step.
    states, deviations: (T + 1, D) the flights' mean and standard deviation.
    feedback: whether the promise is for flight under the plan's feedback gains.
    modes: how many the model has, or None if that isn't known.
    desired_in_words: what kind of mode the desired one is.
    end_error: (D,) the standard deviation of a world's mean end about the overall mean.
    risks: for each constraint by name, the share of flights that it spoiled.

    >>> plan.certificate.lower_bound >= 1 - plan.certificate.delta
    True
    """

    delta: float
    probability: float
    lower_bound: float
    draws: int
    desired: tuple[int, ...]
    feedback: bool
    step_probabilities: Float[np.ndarray, " T"]
    survival: Float[np.ndarray, " T"]
    states: Float[np.ndarray, "T D"]
    deviations: Float[np.ndarray, "T D"]
    failure: Failure | None
    modes: int | None = None
    desired_in_words: str = ""
    end_error: Floats | None = None
    risks: dict[str, float] = field(default_factory=dict)

    @property
    def evidence(self) -> str:
        modes = " or ".join(map(str, self.desired)) + f" ({self.desired_in_words})" * bool(self.desired_in_words)
        alone = " The model has one mode: nothing was found to avoid but ground that the log doesn't cover."
        return (
            f"{self.probability:.1%} of {self.draws:,} simulated flights{' with feedback' * self.feedback} stay in "
            f"mode {modes}. At least {self.lower_bound:.1%} do in 99% of the worlds that the data allow, and "
            f"{1 - self.delta:.1%} is needed.{alone * (self.modes == 1)}"
        )

    def __str__(self) -> str:
        return f"{self.verdict}\n{self.evidence}"

    def to_dict(self) -> dict[str, Any]:
        names = (own.name for own in fields(self) if own.name != "failure")
        plain = {name: np.asarray(getattr(self, name)).tolist() for name in names}
        return {"certified": self.certified, **plain, "failure": self.failure and self.failure.to_dict()}
