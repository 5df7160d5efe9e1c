"""Errors one and ten steps ahead on a walker's log, for any model that predicts increments."""

import numpy as np

from staymode.mixture.runs import depths

AHEAD = 10


def scores(predict, test):
    """Mean RMSE over the states one step ahead and ten, in deviations of the true change, and 90% intervals' cover.

    `predict(states, controls)` gives the next states' mean and standard deviation. Ten steps follow the mean.
    """
    mean, deviation = predict(test.states, test.controls)
    firsts = np.flatnonzero(depths(test) >= AHEAD - 1) - (AHEAD - 1)
    states = test.states[firsts]
    for step in range(AHEAD):
        states = predict(states, test.controls[firsts + step])[0]
    ends = test.next_states[firsts + AHEAD - 1]
    return (
        _error(mean - test.next_states, test.increments),
        _error(states - ends, ends - test.states[firsts]),
        (np.abs(mean - test.next_states) < 1.645 * deviation).mean(),
    )


def _error(errors, changes):
    return (np.sqrt((errors**2).mean(axis=0)) / changes.std(axis=0)).mean()
