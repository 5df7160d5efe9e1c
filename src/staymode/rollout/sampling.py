"""Flights through whole functions drawn from the posterior, with process noise."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from staymode.data import Floats, Indices, Mask
from staymode.gp import Draws
from staymode.mixture import BLUR, log_probabilities, scores
from staymode.numerics import Array, compiled
from staymode.rollout.controller import feedback, within_reach
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.policy import Policy
from staymode.rollout.setting import Setting

# The worlds, of which 1% is then five.
BATCH = 512
# Along a step, so that not even a patch's corner is hopped over.
_CHECKS_PER_RESOLUTION = 6
_MOST_CHECKS = 128
# A scaled state this far out has failed for being beyond the data, so the way there needn't be checked finely.
FAR_OUT = 1.5
# The flights at which the variance that the inducing points miss is found.
_PROBES = 8


class Flown(NamedTuple):
    """One batch of flights, time first. Step T stands still, so that the last state is judged as well."""

    states: Float[np.ndarray, "*T S D"]
    controls: Float[np.ndarray, "*T S U"]
    drew_desired: Bool[np.ndarray, "*T S"]  # the mode drawn at the state
    gate_leaves: Float[np.ndarray, "*T S"]  # how far along the step the gate first favours another mode, or infinity
    checks: Int[np.ndarray, "*T"]  # how many points of the step were checked


class Worlds(NamedTuple):
    """`BATCH` draws of all that the data leave unknown. Each stays the same through every flight in it."""

    gating: Draws
    functions: list[Any]  # each expert's own draws
    shift: Float[np.ndarray, "S F"]  # of the map, in resolutions of each feature
    noise_scales: Float[np.ndarray, "S D K"]
    bias: Float[np.ndarray, "S D"]  # in deviations of the noise: the lasting error that held-out rows showed
    safety: Floats | None  # normals for the safety function, or None


@runtime_checkable
class Law(Protocol):
    """Any controller other than a linear one. `begin` gives its scaled controls for a step and scaled states."""

    @property
    def steps(self) -> int: ...

    def begin(self, flights: int) -> Callable[[int, Floats], Floats]: ...


def draw_worlds(setting: Setting, steps: int, rng: np.random.Generator) -> Worlds:
    """For flights of so many steps."""
    dynamics, noise = setting.host, setting.noise
    gate_normals = rng.standard_normal((BATCH, *dynamics.gate.gp.mean.shape))
    normals = [rng.standard_normal((BATCH, *expert.draw_shape)) for expert in dynamics.experts]
    return Worlds(
        jax.device_put(dynamics.gate.gp.draw(gate_normals)),
        [expert.draw(own) for expert, own in zip(dynamics.experts, normals)],
        BLUR * rng.standard_normal((BATCH, len(dynamics.state_map.owners))),
        noise.draw_scales(BATCH, len(dynamics.state_map.owners), rng),
        noise.draw_biases(BATCH, steps, rng),
        None if setting.model.safety is None else rng.standard_normal((BATCH, *setting.model.safety.gp.mean.shape)),
    )


def fly(
    setting: Setting,
    law: Policy | Law,
    rng: np.random.Generator,
    worlds: Worlds | None = None,
    *,
    between_steps: bool = True,
) -> Flown:
    """One flight in each of the worlds. After leaving the desired modes a flight carries on as if it hadn't.

    Asking the gate `between_steps` is most of the work, and is needless if only the states are wanted.
    """
    policy = law if isinstance(law, Policy) else Policy.unlimited(setting, law.steps)
    dynamics, steps = setting.host, len(policy.controls) + 1
    worlds = worlds or draw_worlds(setting, steps - 1, rng)
    noises = setting.noise.draw(steps, worlds.noise_scales, worlds.bias, rng)
    dither = rng.standard_normal((steps, BATCH, policy.controls.shape[1]))
    roughness = rng.standard_normal((steps, BATCH, len(dynamics.gate.gp.mean)))
    gumbels = rng.gumbel(size=(steps, BATCH, dynamics.gate.classes))
    full, pilot = setting.draw_initial(BATCH, rng), None if isinstance(law, Policy) else law.begin(BATCH)
    parts, finest = list[Flown](), _finest(setting)
    shift = worlds.shift[:, dynamics.gate.columns] * finest
    for step in range(steps):
        states, moving = full[:, : dynamics.state_dim], step < steps - 1
        # The last step stands still under the last control, with no feedback and no dither.
        control = policy.controls[step - (not moving)]
        if pilot:
            control = pilot(step, states) if moving else parts[-1].controls
        limits = within_reach(policy.limits, policy.rates, dynamics.last_control(full, control.shape[-1]))
        with np.errstate(all="ignore"):  # A flight may diverge.
            if moving:
                dithered = control + np.sqrt(policy.variances[step]) * dither[step]
                controls = feedback(dithered, policy.gains[step], full - policy.reference[step], limits)
            else:
                controls = np.broadcast_to(np.clip(control, *limits), dither[step].shape)
            gating = partial(_gating, dynamics, worlds.gating, shift, roughness[step])
            values = gating(dynamics.gate_points(states, controls)[None])
            contest = log_probabilities(values[0]) + gumbels[step]
            chosen = contest[:, dynamics.modes].argmax(axis=1)
            after = _stepped(dynamics, worlds, full, controls, chosen, noises[:, step]) if moving else states
            leaves, checks = _leaving(
                dynamics, gating, values, (states, controls, after if between_steps else states), finest
            )
            full = dynamics.moved(full, controls, after)
        parts.append(Flown(states, controls, dynamics.desired[contest.argmax(axis=1)], leaves, np.array(checks)))
    return Flown(*map(np.stack, zip(*parts)))


@compiled
def _drawn(functions: Draws, points: Float[Array, "S G"]) -> Float[Array, "S H"]:
    """Most of a flight's work. It is quick to compile, and then runs several times faster than in NumPy."""
    return functions(points)


def _gating(dynamics: Dynamics, functions: Draws, shift: Floats, roughness: Floats, points: Floats) -> Floats:
    """Each world's gating functions at its own of each set of (sets, S, G) points."""
    gate, drawn = dynamics.gate.gp, [_drawn(functions, own + shift) for own in points]
    # What the inducing inputs miss is costly to find and varies slowly, so a few flights probe it.
    missed = gate.basis.features(np.concatenate(points[:, :_PROBES]))[1].reshape(len(points), -1).max(axis=1)
    return np.array(drawn) + np.sqrt(missed[:, None, None] * gate.signal_variance) * roughness


def _stepped(
    dynamics: Dynamics, worlds: Worlds, full: Floats, controls: Floats, chosen: Indices, noise: Floats
) -> Floats:
    """The next states, each under its world's function for the `chosen` one of the desired modes."""
    features, change = dynamics.features(full, controls), np.zeros_like(noise[0])
    for k, (expert, function) in enumerate(zip(dynamics.experts, worlds.functions)):
        own = np.asarray(expert.evaluate(function, features)) + noise[k]
        change[chosen == k] = own[chosen == k]
    return dynamics.on_circles(dynamics.baseline(full, controls) + dynamics.state_map.increment_scale * change)


def _leaving(
    dynamics: Dynamics,
    gating: Callable[[Floats], Floats],
    values: Floats,
    step: tuple[Floats, Floats, Floats],
    finest: Floats,
) -> tuple[Floats, int]:
    """How far along the step the gate first favours another mode, and the points checked. `values` are at its start."""
    states, controls, after = step
    ends = np.array([dynamics.gate_points(own, controls) for own in (states, after)])
    checks = checks_along(ends / finest, (np.abs(ends) < FAR_OUT).all(axis=(0, 2)), _CHECKS_PER_RESOLUTION)
    along = np.arange(checks)[:, None] / checks
    if checks > 1:
        later = [dynamics.gate_points(states + share * (after - states), controls) for share in along[1:]]
        values = np.concatenate([values, gating(np.array(later))])
    return np.where(dynamics.desired[scores(values).argmax(axis=2)], np.inf, along).min(axis=0), checks


def checks_along(ends: Floats, counted: Mask, density: float) -> int:
    """The points to check on a step between (2, S, ·) `ends`, at this `density` on the longest that is `counted`."""
    longest = np.linalg.norm(ends[1, counted] - ends[0, counted], axis=1).max(initial=0)
    return int(np.clip(np.ceil(density * longest), 1, _MOST_CHECKS))


def _finest(setting: Setting) -> Floats:
    return np.minimum(setting.coverage.resolution, setting.host.gate.gp.basis.lengthscales)
