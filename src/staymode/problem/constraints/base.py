"""The one type for all that a flight must keep to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float

from staymode.data import Floats
from staymode.problem.flights import Flights
from staymode.problem.objective import Objective
from staymode.problem.reasons import Reason
from staymode.rollout import Policy, Setting


@dataclass(frozen=True)
class UncertainPath:
    """The scaled `means` (T + 1, D) and `covariances` of flights under a `policy`, which must visit the `ends`."""

    means: Float[np.ndarray, "T D"]
    covariances: Float[np.ndarray, "T D D"]
    policy: Policy
    ends: Floats

    @classmethod
    def steady(cls, setting: Setting, states: Floats, controls: Floats, deviations: Floats, ends: Floats) -> Self:
        """Flights that feedback holds within the same (D,) `deviations` of the (T, D) `states` after each control."""
        means = np.vstack([states[:1], states])
        covariances = np.broadcast_to(np.diag(deviations**2), (*means.shape, len(deviations)))
        return cls(means, covariances, Policy.open_loop(setting, controls), ends)

    @cached_property
    def deviations(self) -> Floats:
        """(T, D), after each step."""
        return np.sqrt(np.einsum("tii->ti", self.covariances[1:]).clip(0))


@dataclass(frozen=True)
class ChanceConstraint(ABC):
    """A condition in a `setting`. The risk of breaking any of a setting's conditions, together, must be under delta.

    Each says how the certificate judges flights, how routes weigh places, and what the solver pays for a path, so
    that a planner optimises the very thing that is judged. All arrays are scaled.
    """

    setting: Setting

    reason: ClassVar[Reason]
    # Whether the solver pays for it from the first try, and not only once a certificate has shown it to matter.
    imposed_at_first: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def margins(
        self,
        states: Float[np.ndarray, "T S D"],
        controls: Float[np.ndarray, "T S U"],
        after: Float[np.ndarray, "T S D"],
    ) -> Float[np.ndarray, "T S"]:
        """(T, S), for the steps of S paths: negative where it is broken, by about 1 if grossly."""

    def shortfalls(
        self,
        states: Float[np.ndarray, "T S D"],
        controls: Float[np.ndarray, "T S U"],
        after: Float[np.ndarray, "T S D"],
    ) -> Float[np.ndarray, "T S"]:
        """(T, S), from 0 to 1: what a search among paths charges each of those steps."""
        return np.clip(-self.margins(states, controls, after), 0, 1)

    def broken(self, flights: Flights) -> Bool[np.ndarray, "T S"]:
        """(T + 1, S): whether each step of each flight breaks it. A margin that is NaN does."""
        return ~(self.margins(flights.states, flights.flown.controls, flights.states + flights.moves) >= 0)

    def route_risk(self, places: Floats) -> Floats:
        """−log Pr(it holds) for a unit length of route at each of (N, D) states."""
        return np.zeros(len(places))

    def imposed(self, objective: Objective, path: UncertainPath, multiplier: float) -> Objective:
        """With a cost for paths near `path`, of `multiplier` for each unit of the risk of breaking it."""
        return objective

    def advice(self, flights: Flights) -> str:
        """What to try when these flights break it, if there is more to say than its reason does."""
        return ""
