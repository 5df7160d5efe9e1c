"""A running test of whether the last steps look like the desired mode."""

import numpy as np

from staymode.data import Floats

# The rival to the desired mode has errors this many times as large.
_WIDER = 5.0
# Under normal errors, a false alarm comes at most once in this many steps.
_STEPS_BETWEEN_FALSE_ALARMS = 100_000


class Alarm:
    """Page's cumulative sum of the log likelihood ratio, for errors that should have these `deviations`."""

    def __init__(self, deviations: Floats) -> None:
        self._deviations, self._threshold = deviations, np.log(_STEPS_BETWEEN_FALSE_ALARMS)
        self._evidence = 0.0

    def observe(self, error: Floats) -> None:
        squares = np.clip(error / self._deviations, -1e3, 1e3) ** 2
        ratio = float((squares * (1 - _WIDER**-2) / 2 - np.log(_WIDER)).sum())
        # The sum is held just over the threshold, so that a few ordinary steps silence it again.
        self._evidence = float(np.clip(self._evidence + ratio, 0, self._threshold + 2 * len(squares)))

    @property
    def sounding(self) -> bool:
        return self._evidence > self._threshold
