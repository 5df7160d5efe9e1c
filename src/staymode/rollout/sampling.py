"""Flights through whole functions drawn from the posterior, with process noise."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from staymode.data import Floats
from staymode.gp.sparse import Draws
from staymode.model.gate import log_probabilities, scores
from staymode.numerics.blocking import joined, pad, windows
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array
from staymode.rollout.controller import feedback, within_reach
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.policy import Policy
from staymode.rollout.setting import Setting

BATCH = 512
# A smooth gate rounds off a patch's corners and can't know that it has. So each flight meets the gate
# displaced at random, with this standard deviation in resolutions.
BLUR = 0.04
_CHECKS_PER_RESOLUTION = 6
_MOST_CHECKS = 128
_PROBES = 8
_JOLT_SPREAD = 0.3
# Steps here are dear, so the windows are short. Three hold the 21 states of the default horizon.
_WINDOW = 7


class Flown(NamedTuple):
    """One batch of flights, time first. Step T stands still, so that the last state is judged as well."""

    states: Array  # (T + 1, S, D)
    controls: Array  # (T + 1, S, U)
    drew_desired: Array  # (T + 1, S): the mode drawn at the state
    gate_leaves: Array  # (T + 1, S): how far along the step the gate first favours another mode, or infinity
    checks: Array  # (T + 1,): how many points of the step were checked


class Worlds(NamedTuple):
    """`BATCH` draws of all that the data leave unknown. Each stays the same through every flight in it."""

    gating: Draws
    functions: list[Any]  # each expert's own draws
    shift: Array  # of the gate
    noise_scales: Array
    bias: Array  # in deviations of the noise: the lasting error that held-out rows showed
    safety: Array  # normals for the safety function, or None


class Law(Protocol):
    """A controller that compiled code can't hold. `begin` gives its scaled controls for a step and scaled states."""

    @property
    def steps(self) -> int: ...

    def begin(self, flights: int) -> Callable[[int, Floats], Floats]: ...


def draw_worlds(setting: Setting, steps: int, rng: np.random.Generator) -> Worlds:
    """For flights of so many steps."""
    dynamics, states, residuals = setting.host, len(setting.start), setting.residuals
    # The noise variance is an estimate too, with about as many degrees of freedom as it has rows.
    inputs = len(dynamics.scaling.owners)
    freedom = np.array([1e9 if e.noise_frozen else max(e.count - inputs, 2) for e in dynamics.experts])
    gate_normals = rng.standard_normal((BATCH, *dynamics.gate.gp.mean.shape))
    normals = [rng.standard_normal((BATCH, *expert.draw_shape)) for expert in dynamics.experts]
    lasting = 0.0 if residuals is None else residuals.lasting_variance(steps, setting.model.persistence)
    return Worlds(
        *_draw(setting.dynamics, gate_normals, normals),
        rng.standard_normal((BATCH, len(dynamics.gate.columns))) * BLUR * _finest(setting),
        np.sqrt(freedom / rng.chisquare(freedom, (BATCH, states, len(freedom)))),
        rng.standard_normal((BATCH, states)) * np.sqrt(lasting),
        None if setting.model.safety is None else rng.standard_normal((BATCH, *setting.model.safety.gp.mean.shape)),
    )


def fly(setting: Setting, law: Policy | Law, rng: np.random.Generator, worlds: Worlds | None = None) -> Flown:
    """One flight in each of the worlds. After leaving the desired modes a flight carries on as if it hadn't."""
    policy = law if isinstance(law, Policy) else Policy.unlimited(setting, law.steps)
    dynamics, steps = setting.host, len(policy.controls) + 1
    worlds = worlds or draw_worlds(setting, steps - 1, rng)
    chance = (
        *_noise(setting, steps, rng),
        rng.standard_normal((steps, BATCH, policy.controls.shape[1])),
        rng.standard_normal((steps, BATCH, len(dynamics.gate.gp.mean))),
        rng.gumbel(size=(steps, BATCH, dynamics.gate.classes)),
        np.arange(steps) < steps - 1,
    )
    # The last step stands still under the last control, with no feedback and no dither.
    planned = np.vstack([policy.controls, policy.controls[-1:]]), *(pad(array, steps) for array in policy.steps[1:])
    parts: list[Flown] = []
    here = setting.draw_initial(BATCH, rng)
    pilot = None if isinstance(law, Policy) else law.begin(BATCH)
    for step, ((own, normals), _) in enumerate(windows((planned, chance), 1 if pilot else _WINDOW)):
        if pilot:
            controls = (
                pilot(step, np.array(here)[:, : len(setting.start)])[None] if step < steps - 1 else parts[-1].controls
            )
            own = controls, *own[1:]
        here, part = _fly(
            setting.dynamics, here, (own, normals), (policy.limits, policy.rates), _finest(setting), worlds
        )
        parts.append(part)
    return joined(parts, steps)


def _finest(setting: Setting) -> Floats:
    return np.minimum(setting.survey.resolution, setting.host.gate.gp.basis.lengthscales)


def _noise(setting: Setting, steps: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Standard normals that persist as the log's errors did, and its rare jolts, in deviations of the noise."""
    noise, kept = rng.standard_normal((steps, BATCH, len(setting.start))), setting.model.persistence
    for step in range(1, steps if kept.any() else 0):
        noise[step] = kept * noise[step - 1] + np.sqrt(1 - kept**2) * noise[step]
    jolts, residuals = np.zeros_like(noise), setting.residuals
    if residuals and (count := (struck := rng.random((steps, BATCH)) < residuals.tail_rate).sum()):
        # A log shows only so many jolts, so each stands for others somewhat larger and smaller, and of either sign.
        sizes = rng.lognormal(0, _JOLT_SPREAD, (count, 1)) * rng.choice([-1, 1], (count, noise.shape[2]))
        jolts[struck] = rng.choice(residuals.tails, count) * sizes
    return noise, jolts


@compiled
def _draw(dynamics: Dynamics, gate_normals: Array, normals: list[Array]) -> tuple[Draws, list[Any]]:
    return dynamics.gate.gp.draw(gate_normals), [expert.draw(own) for expert, own in zip(dynamics.experts, normals)]


@compiled
def _fly(
    dynamics: Dynamics, first: Array, window: Any, bounds: tuple[Array, Array], finest: Array, worlds: Worlds
) -> tuple[Array, Flown]:
    gate, desired, gating, functions = dynamics.gate.gp, dynamics.desired, worlds.gating, worlds.functions
    mixers = [jnp.linalg.cholesky(expert.noise_covariance).T for expert in dynamics.experts]

    def step(full: Array, now: tuple[tuple[Array, ...], tuple[Array, ...]]) -> tuple[Array, Flown]:
        (control, gain, reference, variance), (noise, jolts, dither, rough, gumbel, moving) = now
        limits = within_reach(*bounds, dynamics.last_control(full, len(control)))
        controls = feedback(control + jnp.sqrt(variance) * dither, gain, full - reference, limits)
        states, features = full[:, : dynamics.state_dim], dynamics.features(full, controls)

        def gating_at(points: Array) -> Array:
            # What the inducing inputs miss is costly to find and varies slowly, so a few flights probe it.
            missed = gate.basis.features(points[:_PROBES])[1].max() * gate.signal_variance
            return gating(points + worlds.shift) + jnp.sqrt(missed) * rough

        here = features[:, dynamics.gate.columns]
        contest = log_probabilities(gating_at(here)) + gumbel
        chosen = contest[:, dynamics.modes].argmax(axis=1)
        change = 0.0
        for k, (expert, function) in enumerate(zip(dynamics.experts, functions)):
            own = expert.evaluate(function, features) + noise @ mixers[k] * worlds.noise_scales[..., k]
            own += (jolts + worlds.bias) * jnp.sqrt(expert.noise)
            change += (chosen == k)[:, None] * own
        after = jnp.where(
            moving, dynamics.on_circles(dynamics.baseline(states, controls) + dynamics.gain * change), states
        )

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
