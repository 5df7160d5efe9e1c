"""Each step's label, from how well the calm forecasts explain it. All the steps are judged afresh after every one."""

from dataclasses import dataclass

import numpy as np

from staymode.data import Floats, Indices, Mask
from staymode.exploration.forecast import HISTORY, Dictionary, Forecast
from staymode.exploration.rows import Rows
from staymode.exploration.surprises import evidence, quiet

CALM, TOLERATED, DISTURBED = range(3)
# The evidence updates that a first fit takes. Later fits start from the last, and take one.
_FIRST_SWEEPS = 12
# If the present predicts all but this share of an increment, the past could only mend the regression's own faults.
_NEAR_ENOUGH = 0.02
# As multiples of the evidence that makes a surprise: a row that teaches the forecast nothing, and one that is no
# fault of the forecast's wherever it lies.
_DOUBTFUL, _WILD = 0.7, 30.0
# In resolutions, how near a calm row must be to speak for a surprise's ground.
_SAME_GROUND = 0.4
# Under lag a push shows late and lingers, so the rows this many steps before and after a surprise prove nothing.
_BEFORE, _AFTER = 2, 3


@dataclass(frozen=True)
class Judgement:
    """labels: `CALM`; `TOLERATED`, for another mode that is quiet enough to allow; or `DISTURBED`.

    trusted: the rows that are so plainly calm that the forecasts learn from them.
    clears_ground: the rows that show their ground to be in a desired mode.
    forecast: the calm dynamics. from_commands: the same from the commands alone, for a system with memory.
    """

    labels: Indices
    trusted: Mask
    clears_ground: Mask
    forecast: Forecast
    from_commands: Forecast | None

    @classmethod
    def first(cls, rows: Rows) -> "Judgement":
        """The first rows are taken to be calm. They decide whether there is memory."""
        task, coordinates = rows.terrain.task, rows.terrain.grid.coordinates
        context = np.vstack([rows.inputs[:, len(task.rest) :], task.context])
        inputs = np.hstack([task.control_limits, [context.min(axis=0), context.max(axis=0)]])
        usual = np.sqrt((rows.increments**2).mean(axis=0)) + 1e-12
        steps = np.append(3 * usual, np.abs(task.control_limits).max(axis=0))
        physics, usable = rows.terrain.known_increments if task.known_step else None, ~rows.stopped
        for history in (0, HISTORY) if task.history is None else (task.history,):
            forecast = Forecast.prior(Dictionary.of(coordinates, inputs, steps, history), physics, usual)
            forecast = forecast.refitted(*rows.regression(forecast), usable, _FIRST_SWEEPS)[0]
            if (forecast.noise < (_NEAR_ENOUGH * usual) ** 2).all():
                break
        second = None
        if forecast.remembers and not coordinates.has_rates:
            second = forecast.from_commands()
            second = second.refitted(*rows.regression(second), usable, _FIRST_SWEEPS)[0].anchored()
            forecast = forecast.anchored()
        return _judged(rows, usable, forecast, second)

    def following(self, rows: Rows) -> "Judgement":
        """For the same rows and one more, which is held out until it has been judged."""
        return _judged(rows, np.append(self.trusted, False), self.forecast, self.from_commands)


def _judged(rows: Rows, trusted: Mask, forecast: Forecast, from_commands: Forecast | None) -> Judgement:
    forecast, proof, misses = _tested(rows, trusted, forecast)
    if from_commands:
        from_commands, pushed, _ = _tested(rows, trusted, from_commands)
        proof = np.maximum(proof, pushed)
    labels = DISTURBED * (proof > 1)
    # Rows at home always teach the forecast, or a poor first fit could go on rejecting the rows that would mend it.
    trusted = ((proof < _DOUBTFUL) | (rows.at_home & (proof < _WILD))) & ~rows.stopped
    if forecast.remembers:
        labels[_outvoted(rows.points, proof, ~_beside(proof > _DOUBTFUL))] = CALM
    if (max_noise := rows.terrain.task.max_noise) is not None:
        coordinates, own = forecast.dictionary.coordinates, np.flatnonzero(labels)
        labels[own[quiet(misses[own], max_noise[np.append(coordinates.plain, coordinates.circles[:, 0])])]] = TOLERATED
    disturbed = (labels == DISTURBED) & ~rows.at_home
    clears_ground = (~(_beside(disturbed) if forecast.remembers else disturbed) | rows.at_home) & ~rows.unsafe
    return Judgement(labels, trusted if trusted.any() else ~trusted, clears_ground, forecast, from_commands)


def _tested(rows: Rows, trusted: Mask, forecast: Forecast) -> tuple[Forecast, Floats, Floats]:
    """The forecast refitted to the trusted rows, each row's evidence against it, and each row's miss."""
    design, y = rows.regression(forecast)
    forecast, errors = forecast.refitted(design, y, trusted)
    misses = y - design @ forecast.weights.T
    # A limit can only shorten a step, so one that was expected to go farther is no surprise.
    errors[rows.at_limits * misses < 0] = 0
    return forecast, evidence(errors, rows.depths > 0, trusted), misses


def _beside(marked: Mask) -> Mask:
    """The marked rows, and those just before and after them."""
    return np.convolve(marked, np.ones(_BEFORE + 1 + _AFTER))[_BEFORE : _BEFORE + len(marked)] > 0


def _outvoted(points: Floats, proof: Floats, voters: Mask) -> Mask:
    """The slight surprises on ground that two other rows found calm. With memory, errors outlast what caused them."""
    outvoted = (proof > 1) & (proof < _WILD)
    outvoted[outvoted] = (np.linalg.norm(points[outvoted, None] - points[voters], axis=2) < _SAME_GROUND).sum(
        axis=1
    ) >= 2
    return outvoted
