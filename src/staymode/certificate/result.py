"""What a certificate says, and why a path can fail to get one."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from staymode.data import Floats
from staymode.data.printing import Printable, numbers

# reason: what happened, what to try
REASONS = {
    "unseen": ("the path crosses unseen ground", "Log transitions there, or explore"),
    "disturbed": (
        "the path crosses ground that the log shows to be disturbed",
        'Go round it, or fit with modes="auto" to give it a mode',
    ),
    "unreliable": ("the model fails its own checks", "Log more of what the system does"),
    "imprecise": ("the flights may end too far from the target", "Fly it with feedback"),
    "boundary": (
        "the path comes too near a boundary between modes",
        "Fly it with feedback, or log more transitions there",
    ),
    "other_mode": ("the path runs through another mode", "Try a longer horizon, or allow that mode too"),
    "blocked": (
        "every way to the target runs through another mode",
        "Allow that mode too, or move the target",
    ),
    "start_mode": ("the start is in another mode", "Move the start, or name its mode as desired"),
    "target_mode": ("the target is in another mode", "Move the target, or allow that mode too"),
    "out_of_reach": ("the target is out of reach in this horizon", "Try a longer horizon or wider limits"),
    "control_limits": ("a control is outside its limits", "Keep within them, or pass wider control limits"),
    "state_limits": ("the path may break the state limits", "Fly it with feedback, or widen the limits"),
    "rate_limits": ("a control changes faster than its rate limit", "Change it more gently, or raise the limit"),
    "obstacle": ("the vehicle may touch an obstacle", "Fly it with feedback, or leave more room there"),
    "unsafe": ("the path comes near ground that the log flags as unsafe", "Go round it, or log more beside it"),
    "walled_in": ("obstacles close every way that was found", "Move an obstacle, or give a smaller vehicle_radius"),
    "waypoint": ("a waypoint is missed", "Try a longer horizon, or move the waypoint"),
    "step_risk": (
        "a step is riskier than step_risk allows",
        "Log more transitions there, or raise step_risk",
    ),
}


@dataclass(frozen=True)
class Failure:
    """One of `REASONS`, the step at which it arises, and the expected state there. `advice` replaces the usual."""

    reason: str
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
    def reason(self) -> str | None:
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
    """

    delta: float
    probability: float
    lower_bound: float
    draws: int
    desired: tuple[int, ...]
    feedback: bool
    step_probabilities: Floats
    survival: Floats
    states: Floats
    deviations: Floats
    failure: Failure | None
    modes: int | None = None
    desired_in_words: str = ""
    end_error: Floats | None = None

    @property
    def evidence(self) -> str:
        modes = " or ".join(map(str, self.desired)) + f" ({self.desired_in_words})" * bool(self.desired_in_words)
        alone = " The model has one mode: nothing was found to avoid but ground that it can't vouch for."
        return (
            f"{self.probability:.1%} of {self.draws:,} simulated flights{' with feedback' * self.feedback} stay in "
            f"mode {modes}. At least {self.lower_bound:.1%} do in 99% of the worlds that the data allow, and "
            f"{1 - self.delta:.1%} is needed.{alone * (self.modes == 1)}"
        )

    def __str__(self) -> str:
        return f"{self.verdict}\n{self.evidence}"

    def to_dict(self) -> dict[str, Any]:
        names = (field.name for field in fields(self) if field.name != "failure")
        plain = {name: np.asarray(getattr(self, name)).tolist() for name in names}
        return {"certified": self.certified, **plain, "failure": self.failure and self.failure.to_dict()}
