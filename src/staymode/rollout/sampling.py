"""Flights through whole functions drawn from the posterior, with process noise."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from staymode.gp.blocking import joined, windows
from staymode.gp.compiling import compiled
from staymode.gp.runtime import Array
from staymode.gp.sparse import Draws
from staymode.model.gate import log_probabilities, scores
from staymode.rollout.controller import feedback
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.policy import Policy
from staymode.rollout.setting import Setting

BATCH = 512
# A smooth gate rounds off a patch's corners and can't know that it has. So each flight meets the gate
# displaced at random, with this standard deviation in resolutions.
BLUR = 0.08
_CHECKS_PER_RESOLUTION = 6
_MOST_CHECKS = 128
_PROBES = 8
# Steps here are dear, so the windows are short. Three hold the 21 states of the default horizon.
_WINDOW = 7


class Flown(NamedTuple):
    """One batch of flights, time first. Step T stands still, so that the last state is judged as well."""

    states: Array  # (T + 1, S, D)
    controls: Array  # (T + 1, S, U)
    drew_desired: Array  # (T + 1, S): the mode drawn at the state
    gate_leaves: Array  # (T + 1, S): how far along the step the gate first favours another mode, or infinity
    checks: Array  # (T + 1,): how many points of the step were checked


class _Luck(NamedTuple):
    """What stays the same all through each flight."""

    gating: Draws
    functions: list[Draws]
    shift: Array
    missed: Array
    noise_scales: Array


def fly(setting: Setting, policy: Policy, rng: np.random.Generator) -> Flown:
    """`BATCH` flights. After leaving the desired modes a flight carries on as if it hadn't."""
    dynamics, steps = setting.host, len(policy.controls) + 1
    states, functions = len(setting.start), len(dynamics.gate.gp.mean)
    # The noise variance is an estimate too, with about as many degrees of freedom as it has rows.
    freedom = np.array(
        [1e9 if e.noise_frozen else max(e.count - e.gp.basis.inducing.shape[1], 2) for e in dynamics.experts]
    )
    finest = np.minimum(setting.survey.resolution, dynamics.gate.gp.basis.lengthscales)
    noise, kept = rng.standard_normal((steps, BATCH, states)), setting.model.persistence
    for step in range(1, steps if kept.any() else 0):
        noise[step] = kept * noise[step - 1] + np.sqrt(1 - kept**2) * noise[step]
    gate_normals = rng.standard_normal((BATCH, *dynamics.gate.gp.mean.shape))
    shift = rng.standard_normal((BATCH, len(finest))) * BLUR * finest
    normals = [rng.standard_normal((BATCH, *expert.gp.mean.shape)) for expert in dynamics.experts]
    luck = _Luck(
        *_draw(setting.dynamics, gate_normals, normals),
        shift,
        rng.standard_normal((BATCH, states)),
        np.sqrt(freedom / rng.chisquare(freedom, (BATCH, states, len(freedom)))),
    )
    chance = (
        noise,
        rng.standard_normal((steps, BATCH, policy.controls.shape[1])),
        rng.standard_normal((steps, BATCH, functions)),
        rng.gumbel(size=(steps, BATCH, dynamics.gate.classes)),
        np.arange(steps) < steps - 1,
    )
    planned = tuple(np.concatenate([array, array[-1:] * (array is policy.controls)]) for array in policy.steps)
    here, parts = np.tile(setting.initial, (BATCH, 1)), []
    for window, _ in windows((planned, chance), _WINDOW):
        here, part = _fly(setting.dynamics, here, window, policy.limits, finest, luck)
        parts.append(part)
    return joined(parts, steps)


@compiled
def _draw(dynamics: Dynamics, gate_normals: Array, normals: list[Array]) -> tuple[Draws, list[Draws]]:
    return dynamics.gate.gp.draw(gate_normals), [expert.gp.draw(own) for expert, own in zip(dynamics.experts, normals)]


@compiled
def _fly(
    dynamics: Dynamics, first: Array, window: Any, limits: Array, finest: Array, luck: _Luck
) -> tuple[Array, Flown]:
    gate, desired, gating, functions = dynamics.gate.gp, dynamics.desired, luck.gating, luck.functions
    mixers = [jnp.linalg.cholesky(expert.noise_covariance).T for expert in dynamics.experts]

    def step(full: Array, now: tuple[tuple[Array, ...], tuple[Array, ...]]) -> tuple[Array, Flown]:
        (control, gain, reference, variance), (noise, dither, rough, gumbel, moving) = now
        controls = feedback(control + jnp.sqrt(variance) * dither, gain, full - reference, limits)
        states, features = full[:, : dynamics.state_dim], dynamics.features(full, controls)

        def gating_at(points: Array) -> Array:
            # What the inducing inputs miss is costly to find and varies slowly, so a few flights probe it.
            missed = gate.basis.features(points[:_PROBES])[1].max() * gate.signal_variance
            return gating(points + luck.shift) + jnp.sqrt(missed) * rough

        here = features[:, dynamics.gate.columns]
        contest = log_probabilities(gating_at(here)) + gumbel
        chosen = contest[:, dynamics.modes].argmax(axis=1)
        change = 0.0
        for k, (expert, function) in enumerate(zip(dynamics.experts, functions)):
            # An expert's missed part is held for the whole flight: a bias, the worst that it can be.
            missed = expert.gp.basis.features(features)[1][:, None] * expert.gp.signal_variance
            own = function(features) + jnp.sqrt(missed) * luck.missed + noise @ mixers[k] * luck.noise_scales[..., k]
            change += (chosen == k)[:, None] * own
        after = jnp.where(moving, dynamics.baseline(states, controls) + dynamics.gain * change, states)

        length = jnp.linalg.norm((dynamics.gate_points(after, controls) - here) / finest, axis=1).max()
        checks = jnp.clip(jnp.ceil(_CHECKS_PER_RESOLUTION * jnp.nan_to_num(length)), 1, _MOST_CHECKS).astype(int)

        def check(index: Array, leaves: Array) -> Array:
            along = index / checks
            favoured = scores(gating_at(dynamics.gate_points(states + along * (after - states), controls))).argmax(
                axis=1
            )
            return jnp.where(desired[favoured], leaves, jnp.minimum(leaves, along))

        leaves = jax.lax.fori_loop(0, checks, check, jnp.full(len(states), jnp.inf))
        flown = Flown(states, controls, desired[contest.argmax(axis=1)], leaves, checks)
        return dynamics.moved(full, controls, after), flown

    return jax.lax.scan(step, first, window)
