"""What an exploration leaves behind."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from staymode.data import Floats, Transitions
from staymode.data.printing import Printable
from staymode.model import Model
from staymode.numerics.runtime import Array
from staymode.planning import Plan
from staymode.problem import route_axes, state_box
from staymode.rollout.setting import Setting

_PIXELS = 48

VERDICTS = {
    "certified": "A plan to the target is certified.",
    "walled_off": "The target seems walled off: every way to it that is left runs through another mode.",
    "out_of_reach": "The way is known, but the target is out of reach in the plan's horizon.",
    "budget": "The budget of episodes ran out before a plan was certified.",
    "unfinished": "Exploring has not finished.",
}


@dataclass(frozen=True)
class BeliefMap:
    """The probability of a desired mode, and whether the ground is seen, over two states. Rows are `axes[1]`.

    `extent` is (left, right, bottom, top). The other states are as at the start.
    """

    axes: tuple[int, int]
    extent: tuple[float, float, float, float]
    probability: Floats
    seen: Array

    @classmethod
    def of(cls, setting: Setting) -> "BeliefMap":
        first, second = [*dict.fromkeys([*route_axes(setting).tolist(), *range(len(setting.start))]), 0][:2]
        low, high = setting.states.user(state_box(setting))
        states = np.tile(setting.start, (_PIXELS, _PIXELS, 1))
        states[..., second] = np.linspace(low[second], high[second], _PIXELS)[:, None]
        states[..., first] = np.linspace(low[first], high[first], _PIXELS)
        rows = states.reshape(-1, len(low)), setting.controls.user(setting.at_rest)[None]
        probability = setting.model.mode_probabilities(*rows)[:, setting.desired].sum(axis=1)
        extent = float(low[first]), float(high[first]), float(low[second]), float(high[second])
        return cls(
            (first, second),
            extent,
            probability.reshape(_PIXELS, -1),
            setting.model.seen(*rows).reshape(_PIXELS, -1),
        )


@dataclass(frozen=True, repr=False)
class Episode(Printable):
    """One episode's transitions, and where matters stood after it.

    surprises: for each transition, whether it looked like an undesired mode when it arrived.
    probability, certified, route: the best plan's share of flights that stay, its verdict, and its states.
    """

    data: Transitions
    surprises: Array
    probability: float
    certified: bool
    route: Floats
    belief: BeliefMap
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        figures = {"probability": self.probability, "certified": self.certified, "seconds": self.seconds}
        return {"steps": len(self.data), "surprises": int(self.surprises.sum()), **figures}

    def __str__(self) -> str:
        return (
            f"{len(self.data)} steps, {self.surprises.sum()} in another mode; the best plan stays with "
            f"probability {self.probability:.0%}{', certified' * self.certified} ({self.seconds:.1f} s)"
        )


@dataclass(frozen=True, repr=False)
class Exploration(Printable):
    """The best plan, certified or not, the last model, and every episode. `status` is a key of `VERDICTS`."""

    plan: Plan
    model: Model
    episodes: tuple[Episode, ...]
    initial_data: Transitions
    status: str

    @property
    def certified(self) -> bool:
        return self.plan.certified

    @property
    def verdict(self) -> str:
        return VERDICTS[self.status]

    @property
    def data(self) -> Transitions:
        """The initial transitions, and all that were gathered."""
        return sum((episode.data for episode in self.episodes), self.initial_data)

    def to_dict(self) -> dict[str, Any]:
        episodes = [episode.to_dict() for episode in self.episodes]
        outcome = {"certified": self.certified, "status": self.status, "verdict": self.verdict}
        return {
            **outcome,
            "episodes": episodes,
            "model": self.model.summary().to_dict(),
            "plan": self.plan.to_dict(),
        }

    def __str__(self) -> str:
        episodes = (f"Episode {number}: {episode}" for number, episode in enumerate(self.episodes, 1))
        return "\n".join([*episodes, self.verdict, str(self.plan)])
