"""Transitions in an explorer's coordinates, as its regressions take them."""

import numpy as np

from staymode.data import Floats, Indices, Transitions
from staymode.exploration.forecast import Forecast
from staymode.exploration.terrain import Terrain
from staymode.mixture import depths

# In resolutions. The start is in the desired mode by assumption, and so is the ground this near it.
_HOME = 0.5


class Rows:
    """`points` are the places that the steps began at, and `ends` those that they led to.

    at_limits: 1 or −1 for a state that ended on its upper or lower limit. stopped: the steps in which any did.
    """

    def __init__(self, terrain: Terrain, data: Transitions) -> None:
        coordinates, self.terrain, self.data = terrain.grid.coordinates, terrain, data
        self.states, after = coordinates.states(data.states), coordinates.states(data.next_states)
        self.increments, self.inputs = (
            coordinates.difference(after, self.states),
            data.inputs[:, data.states.shape[1] :],
        )
        self.points, self.ends, self.depths = coordinates.located(self.states), coordinates.located(after), depths(data)
        near = np.abs(after[:, None] - coordinates.limits) < 1e-6 * coordinates.resolution
        self.at_limits = near[:, 1] * 1.0 - near[:, 0]
        self.stopped = np.count_nonzero(self.at_limits, axis=1) > 0
        self.unsafe = np.zeros(len(data), bool) if data.unsafe is None else data.unsafe
        self.at_home = np.linalg.norm(coordinates.offsets(self.points, terrain.home), axis=1) < _HOME
        self._controls = self.inputs[:, : len(terrain.task.rest)]

    def regression(self, forecast: Forecast) -> tuple[Floats, Floats]:
        """The design, and what it is to predict."""
        memories = self._memories(forecast, np.arange(len(self.states)), self.depths)
        known = forecast.physics(self.states, self._controls) if forecast.physics else 0
        return forecast.dictionary.design(self.states, self.inputs, memories), self.increments - known

    def memory(self, forecast: Forecast, observation: Floats) -> Floats:
        """The past steps, latest first, if the last one ended at `observation`."""
        depth = (self.depths[-1:] + 1) * np.array_equal(observation, self.data.next_states[-1])
        return self._memories(forecast, np.array([len(self.states)]), depth)[0]

    def _memories(self, forecast: Forecast, rows: Indices, depth: Indices) -> Floats:
        """Before its run began, the system is taken to have been at rest."""
        rest, dictionary = np.append(np.zeros(self.states.shape[1]), self.terrain.task.rest), forecast.dictionary
        moves = np.hstack([self.increments, self._controls])
        lags = 1 + np.arange((len(dictionary.centre) - dictionary.present) // len(rest))
        past = np.where((depth[:, None] >= lags)[..., None], moves[(rows[:, None] - lags).clip(0)], rest)
        return past.reshape(len(rows), len(lags) * len(rest))
