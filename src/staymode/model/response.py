"""What a model's memory amounts to, in an engineer's words: lag, delay and tracker noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from staymode.data import Floats, Schema, numbers
from staymode.mixture import Mixture, Prediction

Predict = Callable[[Floats], Prediction]

# A response is followed for this many times the history.
_WATCHED = 4
# The size of the step in each control, as a share of half its range, and of the zigzag, as one of an output's spread.
_STEP, _ZIGZAG = 0.2, 0.01


@dataclass(frozen=True)
class MemorySummary:
    """`lag` and `delay` are those of the first-order system with dead time nearest to the response to a control.

    They are in seconds, or in steps if the log has no times, and None if it has no controls. `lag` is also None if
    the response keeps growing, as under commanded accelerations. `tracker_noise` is the most white noise that each
    state's measurement can hold, as a standard deviation.
    """

    steps: int
    unit: str
    lag: float | None
    delay: float | None
    tracker_noise: list[float]

    def __str__(self) -> str:
        found = ["momentum" if self.lag is None else f"lag {self.lag:.2g} {self.unit}"]
        found += [] if self.delay is None else [f"delay {self.delay:.2g} {self.unit}"]
        noise = f"tracker noise at most {numbers(self.tracker_noise, 2)}"
        return f"Memory: {self.steps} step{'s' * (self.steps > 1)}, showing {', '.join(found)} and {noise}"


def settled_drifts(mixture: Mixture, predict: Predict, inputs: Floats) -> tuple[Prediction, Floats]:
    """The prediction from rest, and each mode's increment (N, K, D) once it has had time to build up."""
    rows = _at_rest(mixture, inputs)
    prediction = predict(rows)
    if not mixture.history:
        return prediction, prediction.expert_means - inputs[:, None, : prediction.expert_means.shape[2]]
    return prediction, np.stack(
        [_increments(mixture, predict, rows, mode)[-1] for mode in range(mixture.modes)], axis=1
    )


def describe_memory(mixture: Mixture, schema: Schema, predict: Predict) -> MemorySummary:
    """For the mode with the most rows, at their centre."""
    mode = mixture.largest_mode
    centre, step = mixture.centroids[mode], schema.dt or 1.0
    lag, delay = _lag_and_delay(mixture, predict, centre, mode) if schema.control else (None, None)
    return MemorySummary(
        mixture.history,
        "s" if schema.dt else "steps",
        None if lag is None else round(lag * step, 3),
        None if delay is None else round(delay * step, 3),
        _tracker_noise(mixture, predict, centre, mode).tolist(),
    )


def _at_rest(mixture: Mixture, inputs: Floats) -> Floats:
    """`inputs` with the memory of having stood still under their own controls."""
    if not mixture.history:
        return inputs
    states, width = len(mixture.state_map.output_scale), mixture.state_map.remembered // mixture.history
    return np.hstack([inputs, np.tile(inputs[:, :width] * (np.arange(width) >= states), mixture.history)])


def _integrals(mixture: Mixture) -> list[int]:
    """The places and angles. A steady control moves them steadily, while the other states, the rates, settle."""
    return sorted({*mixture.places, *mixture.state_map.angles}) or list(range(len(mixture.state_map.output_scale)))


def _increments(mixture: Mixture, predict: Predict, rows: Floats, mode: int) -> Floats:
    """The increments (steps, N, D) that follow from these rows, with their controls, places and angles held."""
    states, present = len(mixture.state_map.output_scale), mixture.state_map.present
    width, rates = mixture.state_map.remembered // mixture.history, np.setdiff1d(np.arange(states), _integrals(mixture))
    # A model that runs away is stopped a little past what it has seen.
    most, rows, increments = 3 * mixture.state_map.input_scale[present : present + states], rows.copy(), []
    for _ in range(_WATCHED * max(mixture.history, 3)):
        increments.append(np.clip(predict(rows).expert_means[:, mode] - rows[:, :states], -most, most))
        rows[:, present:] = np.hstack([increments[-1], rows[:, states:width], rows[:, present:-width]])
        rows[:, rates] += increments[-1][:, rates]
    return np.array(increments)


def _lag_and_delay(mixture: Mixture, predict: Predict, centre: Floats, mode: int) -> tuple[float | None, float]:
    """In steps, from the responses to a small step in each control."""
    state_map, states = mixture.state_map, len(mixture.state_map.output_scale)
    controls = np.arange(states, state_map.remembered // mixture.history)
    rows = _at_rest(mixture, np.tile(centre, (1 + len(controls), 1)))
    rows[1:, controls] += _STEP * np.diag(state_map.input_scale[controls])
    moved = (_increments(mixture, predict, rows, mode) / state_map.output_scale)[:, :, _integrals(mixture)]
    responses = (moved[:, 1:] - moved[:, :1]).reshape(len(moved), -1)
    times = np.arange(len(responses) + 1.0)
    lags, delays = np.meshgrid(np.geomspace(0.02, len(times), 80), np.arange(0, mixture.history + 1, 0.05))
    # The distance covered by a speed that follows its command after a dead time, through a first-order lag.
    since = (times - delays.reshape(-1, 1)).clip(0)
    shapes = np.diff(since + lags.reshape(-1, 1) * np.expm1(-since / lags.reshape(-1, 1)), axis=1)
    best = (((shapes @ responses) ** 2).sum(axis=1) / (shapes**2).sum(axis=1)).argmax()
    lag = float(lags.ravel()[best])
    return None if lag > len(times) / 2 else lag, float(delays.ravel()[best])


def _tracker_noise(mixture: Mixture, predict: Predict, centre: Floats, mode: int) -> Floats:
    """White noise has the same power at every frequency, so it has no more than the states have at the highest."""
    state_map, states = mixture.state_map, len(mixture.state_map.output_scale)
    width, size = state_map.remembered // mixture.history, _ZIGZAG * state_map.output_scale
    # Each state in turn has zigzagged by a little at every step.
    rows = _at_rest(mixture, np.tile(centre, (states + 1, 1)))
    zigzag = np.kron((-1.0) ** np.arange(1, mixture.history + 1), np.eye(states, width) * size[:, None])
    rows[1:, state_map.present :] += zigzag
    rows[1:, :states] -= np.diag(size) / 2
    prediction = predict(rows)
    increments = prediction.expert_means[:, mode] - rows[:, :states]
    expected = np.diag(increments[1:] - increments[0]) / size
    return np.sqrt(prediction.noise_variances[mode]) / np.maximum(2 * np.abs(1 - expected), 1.0)
