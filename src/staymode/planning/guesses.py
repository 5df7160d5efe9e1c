"""First guesses: the controls from which the solver starts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from numpy.typing import ArrayLike

from staymode.planning.problem import Problem
from staymode.planning.tracking import follow


class FirstGuess(ABC):
    """A way to find controls that roughly solve a problem. The solver only improves on them nearby.

    Subclass it, write `controls`, and pass an instance as `plan(..., guess=)`.

    >>> import numpy as np
    >>> class Coast(FirstGuess):
    ...     def controls(self, problem):
    ...         return np.zeros((problem.horizon, len(problem.model.schema.control)))
    """

    @abstractmethod
    def controls(self, problem: Problem) -> ArrayLike:
        """(problem.horizon, U) controls in your own units. See `Problem` for what it tells you."""


@dataclass(frozen=True)
class FollowRoute(FirstGuess):
    """The controls that best follow the shortest safe route on a roadmap. This is tried first.

    >>> sm.plan(model, room.start, room.target, guess=sm.FollowRoute()).certified
    True
    """

    def controls(self, problem: Problem) -> ArrayLike:
        return problem.setting.controls.user(follow(problem, problem.route)[0].controls)


@dataclass(frozen=True, eq=False)
class Given(FirstGuess):
    """Controls that are known already."""

    rows: ArrayLike

    def controls(self, problem: Problem) -> ArrayLike:
        return self.rows
