"""What a strategy is, and what it is told."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from staymode.data import Floats
from staymode.exploration.belief import Belief
from staymode.model import Model
from staymode.planning import Plan


@dataclass(frozen=True)
class Situation:
    """Where matters stand before a step.

    state: as it was measured. belief: from every step so far.
    steps: the most that the episode may take, or None if it is not limited.
    plan: the latest, which wasn't certified. None if none has been sought yet.
    model: fits the full model to every step so far, which takes a second or more.
    rng: this episode's own, so that a resumed run draws the same numbers.
    """

    state: Floats
    belief: Belief
    steps: int | None
    plan: Plan | None
    model: Callable[[], Model]
    rng: np.random.Generator


Flight = Generator[Floats, Situation, None]


class Strategy(ABC):
    """How to fly one episode. Write `episode` as a generator, and pass an instance as `strategy`.

    >>> class Hover(sm.Strategy):
    ...     def episode(self, situation):
    ...         for _ in range(10):
    ...             situation = yield situation.belief.task.rest
    >>> explorer = sm.Explorer(data[:200], [0, -2], [0, 2], strategy=Hover())
    >>> explorer.ask([0, -2])
    array([0., 0.])
    """

    @abstractmethod
    def episode(self, situation: Situation) -> Flight:
        """Yield a control in the user's units, be sent the situation that it led to, and return when it is over."""


def in_turn(controls: Floats) -> Flight:
    """(T, U) controls one by one, whatever happens."""
    for control in controls:  # noqa: UP028  An array's iterator can't be sent a situation.
        yield control
