"""Fitting beside a probabilistic ensemble in PyTorch, SysIdentPy and jax-sysid, at equal held-out error.

The ensemble is charged only until its error first comes within 2% of its own best. Times are warm, on all cores.
"""

from itertools import product

import numpy as np
import torch
from common import data_folder, table, timed
from experts import TUNED
from hard import drive, systems
from hard.ensemble import Ensemble

import staymode as sm

NEAR = 1.02


def _race(name, seed):
    data, test = (systems.walker_log(name, 4000, seed + k) for k in range(2))

    def error(increments):
        return (np.sqrt(((increments - test.increments) ** 2).mean(axis=0)) / test.increments.std(axis=0)).mean()

    first = timed(sm.fit, data)[1]
    model, seconds = timed(sm.fit, data)
    ours, trace, peer = (
        error(model.predict(test.states, test.controls).mean - test.states),
        [],
        Ensemble(*TUNED, seed=seed),
    )
    checks = peer.training(data.inputs, data.increments)
    while (step := timed(next, checks, None))[0]:
        trace.append((step[1], error(peer.predict(test.inputs)[0])))
    times, errors = np.transpose(trace)
    theirs = times[: (errors <= NEAR * errors.min()).argmax() + 1].sum()
    return name, data.inputs.shape[1], ours, errors.min(), first, seconds, theirs, theirs / seconds


def _drive():
    """Each peer's settings are searched for free, and only the best one's fit is charged."""
    data, test = drive.emps_logs(data_folder())
    sm.fit(data)
    model, seconds = timed(sm.fit, data)
    yield "staymode", drive.our_error(model, test), seconds, 1.0
    peers = {
        "SysIdentPy": (drive.narx, product((1, 2), (1, 2, 4))),
        "jax-sysid": (drive.state_space, [(4, 0), (16, 0)]),
    }
    for name, (fit, settings) in peers.items():
        fits = (timed(fit, data.increments, data.controls, *each) for each in settings)
        error, took = min((drive.error(forecast, test), took) for forecast, took in fits)
        yield name, error, took, took / seconds


def fit_peers(seed):
    print("PyTorch", torch.__version__)
    header = "System", "Inputs", "Our error", "The peer's best", "Our first call, s", "Warm, s", "The peer, s", "Ratio"
    table("Walkers, 4,000 rows: one-step error", header, (_race(name, seed) for name in ("Hopper", "HalfCheetah")))
    table("EMPS: error 0.5 s ahead", ("Fit", "RMSE", "Seconds", "Ratio"), _drive())
