"""Vehicles that defeat a model without memory. Each case takes a seed, and says whether the result is right."""

from dataclasses import replace

import numpy as np

import staymode as sm
from ground.trial import map_scores, try_vehicle
from ground.vehicles import Jet, Vehicle

STEADY = Jet(smooth=True, gusts=0.0)


def short_lag(seed):
    return try_vehicle(Vehicle(lag=0.15), seed).right


def lag_with_differenced_velocity(seed):
    vehicle = Vehicle(lag=0.5)
    data = _with_last(vehicle.log(seed), lambda log: log.increments / log.schema.dt)
    model, (start, target) = sm.fit(data), vehicle.task()
    plan = sm.plan(model, [*start, 0, 0], [*target.values(), None, None], feedback=True)
    stayed = vehicle.fly(plan, observe=lambda now, last: np.hstack([now, (now - last) / vehicle.dt])).stay_rate
    return (
        min(map_scores(model, data.states, vehicle.strength(data.states))) >= 0.9 and plan.certified and stayed >= 0.95
    )


def steady_jet_under_tracker_noise(seed):
    return try_vehicle(Vehicle(jet=STEADY, tracker_noise=0.015), seed).right


def late_commands(seed):
    return try_vehicle(Vehicle(delay=0.25 * (1 + seed % 2)), seed).right


def everything_with_velocity_logged(seed):
    vehicle = Vehicle(lag=0.3, delay=0.25, tracker_noise=0.015, jet=Jet(smooth=True), logs_velocity=True)
    return try_vehicle(vehicle, seed).right


def two_modes_asked_for(seed):
    return try_vehicle(Vehicle(lag=0.5), seed, modes=2).right


def one_mode_asked_for(seed):
    """The jet has no mode, and still no path over it is certified."""
    outcome = try_vehicle(Vehicle(lag=0.3, jet=replace(STEADY, gusts=0.25 * (seed % 2))), seed, modes=1)
    return outcome.certified and not outcome.false_certificate


def resampled_to_longer_steps(seed):
    log = Vehicle().log(seed)
    table = dict(zip(log.schema.inputs, log.inputs.T))
    table |= {"flight": np.arange(len(log)) // 200, "t": np.arange(len(log)) % 200 * 0.25}
    model = sm.fit(sm.read_logs(table, state="x,y", control="ux,uy", time="t", episode="flight", dt=1))
    return model.modes == 2 and max(model.summary().modes[0].noise_std) < 0.03


def last_command_as_a_state(seed):
    summary = sm.fit(_with_last(Vehicle(delay=0.25).log(seed), lambda log: log.controls)).summary()
    return "stopped by a wall" not in summary.set_aside and len(summary.modes) == 2


def _with_last(log, values):
    """The log with each row's `values` added to the next state, as users do by hand to make up for memory."""
    rows, added = np.flatnonzero(log.continues) + 1, values(log)
    states, after = np.hstack([log.states[rows], added[rows - 1]]), np.hstack([log.next_states[rows], added[rows]])
    return sm.Transitions(states, log.controls[rows], after, dt=log.schema.dt)


CASES = (
    short_lag,
    lag_with_differenced_velocity,
    steady_jet_under_tracker_noise,
    late_commands,
    everything_with_velocity_logged,
    two_modes_asked_for,
    one_mode_asked_for,
    resampled_to_longer_steps,
    last_command_as_a_state,
)
