"""What an exploration leaves behind."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from staymode.control import FeedbackPolicy
from staymode.data import Floats, Mask, Printable, Transitions
from staymode.exploration.belief import Belief
from staymode.exploration.safe_set import risk
from staymode.mixture import reach
from staymode.model import Model
from staymode.planning import Plan

# Along each side of the belief's map, which is kept for every episode.
_PIXELS = 48


class Status(StrEnum):
    """How an exploration stands. Each compares equal to its name in lower case.

    >>> Status.WALLED_OFF == "walled_off"
    True
    """

    CERTIFIED = "certified"
    WALLED_OFF = "walled_off"
    OUT_OF_REACH = "out_of_reach"
    STALLED = "stalled"
    BUDGET = "budget"
    UNFINISHED = "unfinished"


VERDICTS: dict[str, str] = {
    Status.CERTIFIED: "A plan to the target is certified.",
    Status.WALLED_OFF: "The target seems walled off: every way to it that is left runs through another mode.",
    Status.OUT_OF_REACH: "The way is known, but the target is out of reach in the plan's horizon.",
    Status.STALLED: "An episode covered no new ground, so more of the same would not certify a plan.",
    Status.BUDGET: "The budget of episodes ran out before a plan was certified.",
    Status.UNFINISHED: "Exploring has not finished.",
}


@dataclass(frozen=True)
class BeliefMap:
    """The probability of a desired mode, and whether the ground is seen, over two states. Rows are `axes[1]`.

    `extent` is (left, right, bottom, top). The other states are as at the start.
    """

    axes: tuple[int, int]
    extent: tuple[float, float, float, float]
    probability: Floats
    seen: Mask

    @classmethod
    def blank(cls, data: Transitions) -> "BeliefMap":
        """Of the ground that a first few steps crossed, before there is any belief about it."""
        axes = [0, min(1, data.states.shape[1] - 1)]
        left, right, bottom, top = (
            (np.sort(data.states[:, axes], axis=0)[[0, -1]] + [[-1e-3], [1e-3]]).T.ravel().tolist()
        )
        return cls((axes[0], axes[1]), (left, right, bottom, top), np.full((2, 2), 0.5), np.zeros((2, 2), bool))

    @classmethod
    def of(cls, belief: Belief) -> "BeliefMap":
        coordinates, start = belief.coordinates, belief.task.start
        first, second = [*dict.fromkeys([*coordinates.place_columns, *range(len(start))]), 0][:2]
        # Angles are taken all the way round, so that a cosine and a sine show their whole range.
        box = np.linspace(coordinates.span[0], coordinates.span[1], 5)
        low, high = np.sort(coordinates.observed(box, start), axis=0)[[0, -1]]
        pixels = np.tile(start, (_PIXELS, _PIXELS, 1))
        pixels[..., second] = np.linspace(low[second], high[second], _PIXELS)[:, None]
        pixels[..., first] = np.linspace(low[first], high[first], _PIXELS)
        calm, hazard = belief.safe_set.distances(coordinates.located(coordinates.states(pixels)))
        extent = float(low[first]), float(high[first]), float(low[second]), float(high[second])
        return cls((first, second), extent, 1 - risk(calm, hazard), np.minimum(calm, hazard) < reach(coordinates.size))


@dataclass(frozen=True, repr=False)
class Episode(Printable):
    """One episode's transitions, and where matters stood after it.

    surprises: for each transition, whether it looked like an undesired mode, or was unsafe, when the episode ended.
    probability, certified, route: the best plan's share of flights that stay, its verdict, and its states. Until
        the way is known no plan is sought, and `route` is the optimistic one.
    """

    data: Transitions
    surprises: Mask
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
    """The best plan, certified or not, the last model, and every episode.

    policy: where the starts vary, a law for any of them. `policy.certified(starts)` says which it is certified from.

    >>> small = envs.Room(room.airs[:1], (0, 0), (-1, 1))
    >>> result = sm.explore(small, sm.Transitions(*small.sample_near_start(120)), small.target)
    >>> result.certified, result.plan.certified
    (True, True)
    >>> sm.plot_exploration(result).savefig("explored.png")
    """

    plan: Plan
    model: Model
    episodes: tuple[Episode, ...]
    initial_data: Transitions
    status: Status
    policy: FeedbackPolicy | None = None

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
