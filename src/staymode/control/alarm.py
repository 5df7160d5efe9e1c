"""A running test of whether the last steps look like the desired mode."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from staymode.data import Floats, Transitions, as_count, as_probability, as_vector
from staymode.errors import InputError
from staymode.mixture import depths
from staymode.model import Model

# The chance at each calm step: about one alarm in 40 minutes at 4 Hz.
FALSE_ALARMS = 1e-4
# The rivals to the desired mode: errors this many times as large, and errors shifted by this many deviations.
_WIDER, _SHIFT = 4.0, 2.5
_OVERSHOOT = 1.166 * _SHIFT - np.log(_SHIFT**2 / 2)
# Relative to each output's own variance. Errors this small are the model's, and no surprise.
LEAST_NOISE = 1e-4


class CumulativeSums:
    """Page's test for errors that should be standard normal, with one sum of log likelihood ratios for each rival.

    A sum passes h less than once in eʰ steps (Lorden, 1971), so the rivals share the rate of `false_alarms`.
    For a shift that bound is loose by a known factor (Siegmund, 1985), and its threshold is lower by as much.
    """

    def __init__(self, size: int, false_alarms: float) -> None:
        self._sums = np.zeros(1 + 2 * size)
        self._threshold = np.log(len(self._sums) / false_alarms) - np.append(0, np.full(2 * size, _OVERSHOOT))

    def observe(self, errors: Floats) -> bool:
        errors = errors.clip(-1e3, 1e3)
        wider = (errors**2 * (1 - _WIDER**-2) / 2 - np.log(_WIDER)).sum()
        shifted = _SHIFT * np.append(errors, -errors) - _SHIFT**2 / 2
        # The sums are held just over the threshold, so that a few ordinary steps silence them again.
        self._sums = (self._sums + np.append(wider, shifted)).clip(0, self._threshold + _SHIFT**2 / 2)
        return self.sounding

    @property
    def sounding(self) -> bool:
        return bool((self._sums > self._threshold).any())


def inflation(model: Model) -> Floats:
    """How much faster each state's errors add up than independent ones would, as a factor on their deviation."""
    return np.sqrt((1 + model.persistence) / (1 - model.persistence))


class Alarm:
    """Notices that the last steps don't look like the `desired` mode, beside any controller or over a log.

    false_alarms: the most for each step, on average, while the mode holds and its errors are normal.

    For a model with memory, the first `model.history` steps of a run only fill that memory.

    >>> alarm = sm.Alarm(model)
    >>> alarm.observe([-2, 0], [0, 0], model.predict([[-2, 0]], [[0, 0]]).mean[0])
    False
    >>> alarm.observe([-2, 0], [0, 0], [-1, 0])
    True
    """

    def __init__(self, model: Model, desired: int | Sequence[int] = 0, false_alarms: float = FALSE_ALARMS) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model must be a staymode.Model, but it is a {type(model).__name__}.")
        self.model, self.false_alarms = model, as_probability("false_alarms", false_alarms)
        self._modes = [as_count("desired mode", mode, model.modes - 1, least=0) for mode in np.ravel(desired).tolist()]
        if not self._modes:
            raise InputError("desired must name at least one mode.")
        self.reset()

    def reset(self) -> None:
        """Forget the steps so far."""
        self._test = self._new_test()
        self._recent: Transitions | None = None

    @property
    def sounding(self) -> bool:
        return self._test.sounding

    def observe(
        self, state: ArrayLike, control: ArrayLike, next_state: ArrayLike, context: ArrayLike | None = None
    ) -> bool:
        """Take in one step of the model's length, and say whether the alarm sounds."""
        schema, size = self.model.schema, len(self.model.schema.state)
        held = np.reshape(control, (1, -1)), None if context is None else np.reshape(context, (1, -1))
        inputs = self.model.inputs(as_vector("state", state, size)[None], *held)
        step = Transitions.from_inputs(inputs, as_vector("next_state", next_state, size)[None], schema)
        if self.model.history and self._recent and (self._recent.next_states[-1] != step.states).any():
            raise InputError("This model has memory, so state must be the last next_state; call reset for a new run.")
        self._recent = step if self._recent is None else (self._recent + step)[-1 - self.model.history :]
        return self._test.observe(self._errors(self._recent)[-1])

    def scan(self, data: Transitions) -> NDArray[np.bool_]:
        """Whether it sounds after each of `model.steps(data)`. Each run is tested afresh."""
        steps, test, sounding = self.model.steps(data), self._new_test(), []
        for errors, depth in zip(self._errors(steps), depths(steps)):
            test = test if depth else self._new_test()
            sounding.append(test.observe(errors))
        return np.array(sounding, dtype=bool)

    def _new_test(self) -> CumulativeSums:
        return CumulativeSums(len(self.model.schema.state), self.false_alarms)

    def _errors(self, steps: Transitions) -> Floats:
        """Each step's error in deviations, under the desired mode that explains it best."""
        model, modes = self.model, self._modes
        predicted = model.predict_rows(model.rows(steps)[0])
        variances = (predicted.expert_variances + predicted.noise_variances)[:, modes]
        variances += LEAST_NOISE * model.mixture.state_map.output_scale**2
        errors = model.schema.difference(steps.next_states[:, None], predicted.expert_means[:, modes])
        errors /= np.sqrt(variances) * inflation(model)
        # Without its past, a step's error says more about the unknown motion than about the mode.
        errors[depths(steps) < model.history] = 0
        return errors[np.arange(len(errors)), (errors**2 + np.log(variances)).sum(axis=2).argmin(axis=1)]
