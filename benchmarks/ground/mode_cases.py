"""Logs that tempt a fit to find too many modes or too few. Each case takes a seed, and says whether it is right."""

import numpy as np
from worlds import DIFFERENCES, room_with_modes, transitions

import staymode as sm
from staymode import envs

CALM = envs.Room(envs.room1().airs[:1], (0, 0), (0, 0))


def _finds(modes, seed):
    return sm.fit(transitions(room_with_modes(modes, seed, DIFFERENCES[seed % 4]), 2000, seed)).modes == modes


def one_mode(seed):
    return _finds(1, seed)


def three_modes(seed):
    return _finds(3, seed)


def four_modes(seed):
    return _finds(4, seed)


def rare_mode_beside_a_noisy_one(seed):
    """One row in 800 is the rare mode's, and the noisy mode could explain them all."""
    patch = envs.Air((0.6, 0.4), (0.003, 0.003), [envs.ellipse((-2, -1), (0.12, 0.12))])
    modes = sm.fit(transitions(envs.Room([*envs.room1().airs, patch], (0, 0), (0, 0)), 80_000, seed)).summary().modes
    found = [value for mode in modes[1:] for value in (*mode.drift, *mode.centre)][:6]
    return len(modes) == 3 and np.allclose(found, [0.6, 0.4, -2, -1, -2, -0.4], atol=0.05)


def heavy_tails_in_a_large_log(seed):
    states, controls, _ = CALM.sample(100_000, seed)
    noise = 0.01 * np.random.default_rng(seed).standard_t(4, states.shape)
    return sm.fit(sm.Transitions(states, controls, states + 0.25 * controls + noise)).modes == 1


def jumps_that_fall_together_by_chance(seed):
    states, controls, after = CALM.sample(100_000, seed)
    after[::250] += np.random.default_rng(seed).normal(0, 0.5, after[::250].shape)
    return bool(sm.fit(sm.Transitions(states, controls, after)).seen(states[::20]).all())


def jumps_in_a_small_log(seed):
    states, controls, after = CALM.sample(3000, seed)
    after[::150] += np.random.default_rng(seed).normal(0, 0.5, after[::150].shape)
    return bool(sm.fit(sm.Transitions(states, controls, after)).seen(states).mean() > 0.995)


CASES = (
    one_mode,
    three_modes,
    four_modes,
    rare_mode_beside_a_noisy_one,
    heavy_tails_in_a_large_log,
    jumps_that_fall_together_by_chance,
    jumps_in_a_small_log,
)
