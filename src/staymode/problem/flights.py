"""A batch of simulated flights, as the constraints judge it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from staymode.data import Floats
from staymode.problem.sightings import Sightings, sightings
from staymode.rollout import Flown, Setting, Worlds


@dataclass(frozen=True)
class Flights:
    """One flight in each of the `worlds`. Arrays are scaled, and (T + 1, S, ·). The last step stands still."""

    setting: Setting
    flown: Flown
    worlds: Worlds
    rng: np.random.Generator

    @cached_property
    def states(self) -> Floats:
        """A flight that has diverged is merely far away."""
        return np.nan_to_num(self.flown.states, nan=1e6).clip(-1e6, 1e6)

    @cached_property
    def moves(self) -> Floats:
        return np.diff(self.states, axis=0, append=self.states[-1:])

    @cached_property
    def sightings(self) -> Sightings:
        return sightings(self.setting, self.flown, self.states, self.moves, self.worlds.shift)
