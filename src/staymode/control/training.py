"""Training a policy's network in the model, for systems that linear feedback about rest can't steer.

Short-horizon actor-critic (Xu et al., 2022): the cost of a few steps is differentiated through the model and through
the very law that will be flown, and a critic, learned alongside, gives the cost of all that comes after them.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from staymode.control.guidance import GuidanceLaw, PolicyNetwork, perceptron
from staymode.control.routes import Routes
from staymode.data import Floats
from staymode.numerics import Array, Scalar, compiled, jnp, pytree, to_numpy
from staymode.planning import Problem, brisk_step
from staymode.problem import (
    Objective,
    UncertainPath,
    UsersConstraint,
    WithinHull,
    impose,
    route_axes,
    state_box,
    tracking_objective,
)
from staymode.rollout import Dynamics, Field

# The networks' hidden units, and the flights and steps of one update. Small ones train in seconds.
_WIDTH, _FLIGHTS, _STEPS = 48, 64, 16
# Training takes this many rounds of so many updates. Before each update, this share of the flights begin afresh.
_ROUNDS, _UPDATES, _AFRESH = 120, 10, 0.25
# For each of the actor's, so that the critic keeps up with it.
_CRITIC_UPDATES = 2
# Costs count for about 70 steps ahead, and the critic learns from λ-returns.
_DISCOUNT, _TRACE_DECAY = 0.985, 0.95
_LEARNING_RATE = 6e-3
# In scaled units, how far ahead on the route the aim lies that the network sees.
_LEAD = 0.15
# The network's outputs span this much of the controls' range, so that it can stand on a limit. A control that is
# clipped has no gradient, so the last layer's values pay for passing the one that all but reaches the limit.
_REACH, _SATURATED = 1.1, 2.0
# A policy keeps this many deviations of the logged steps inside their hull.
_HULL_ROOM = 0.3
# Costs for a step, where being half the states' range from the target costs about 1.
_NEARNESS, _RISK, _EFFORT = 0.15, 2.0, 0.03
# The weight on risk begins so many times lower, and ends so many times higher.
_RISK_GROWTH = 2.5
# The risk for a unit length that a policy starts to mind. Its cost grows with the logarithm from there.
_SMALL_RISK = 0.02

_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(0.8, 0.98))
# Flights are held, and risks tabulated, within this of the middle. The log spans ±1.
_EDGE = 1.1
# The share of the learning rate that its cosine schedule ends on.
_LAST_RATE = 0.02


@pytree
class _Task:
    """What compiled code needs of a problem, in scaled units. `law` has its arrays as leaves."""

    dynamics: Dynamics
    law: GuidanceLaw
    target: Array
    tolerance: Array
    aimed: Array
    detours: Field | None
    box: Array
    noise: Array
    risks: Field
    risk_weight: Scalar
    objective: Objective


class _Learner(NamedTuple):
    actor: tuple[Array, ...]
    critic: tuple[Array, ...]
    moments: Any


class _Flights(NamedTuple):
    full: Array
    memory: Array


def trained(problem: Problem, routes: Routes, starts: Floats) -> GuidanceLaw:
    """A law with a network in place of a gain, for flights that begin at these full `starts`."""
    rng, setting = np.random.default_rng([problem.seed, 2]), problem.setting
    law = _untrained(problem, routes.law(_LEAD), rng)
    assert law.network is not None
    task = jax.device_put(_task(problem, replace(law, rates=None), routes.detours))
    critic = _layers(len(law.network.layers[0]) - 1, 1, rng)
    learner = _Learner(law.network.layers, critic, (_OPTIMISER.init(law.network.layers), _OPTIMISER.init(critic)))
    flights = _Flights(rng.choice(starts, _FLIGHTS), np.zeros((_FLIGHTS, law.memory_size)))
    for round_ in range(_ROUNDS):
        rate = _LEARNING_RATE * (_LAST_RATE + np.cos(np.pi / 2 * round_ / _ROUNDS) ** 2)
        normals = rng.standard_normal((_UPDATES, _STEPS, _FLIGHTS, len(setting.start)))
        afresh = rng.choice(starts, (_UPDATES, _FLIGHTS)), rng.random((_UPDATES, _FLIGHTS, 1)) < _AFRESH
        # A network that minds risk too early settles for never setting off.
        weighed = replace(task, risk_weight=_RISK * _RISK_GROWTH ** (2 * round_ / _ROUNDS - 1))
        learner, flights = _round(weighed, learner, flights, (normals, *afresh), rate)
    return replace(law, network=replace(law.network, layers=tuple(map(np.nan_to_num, to_numpy(learner.actor)))))


def _layers(inputs: int, outputs: int, rng: np.random.Generator) -> tuple[Floats, ...]:
    """Glorot's initial weights, with the last layer's near zero."""
    layers = [rng.normal(0, n**-0.5, (n + 1, m)) for n, m in pairwise((inputs, _WIDTH, _WIDTH, outputs))]
    return (*layers[:-1], 0.01 * layers[-1])


def _untrained(problem: Problem, law: GuidanceLaw, rng: np.random.Generator) -> GuidanceLaw:
    setting, is_angle = problem.setting, np.array(problem.model.schema.is_angle)
    states, (low, high) = setting.states.scale, law.limits
    past = np.tile(np.append(states * (brisk_step(setting) + 1e-6), setting.controls.scale), setting.history)
    # An angle that is free matters only through its cosine and sine.
    named = ~is_angle | (problem.aimed > 0)
    scales = np.concatenate([named / states, problem.aimed / (3 * problem.tolerance * states), 1 / past])
    angles = np.eye(len(states))[:, is_angle] if is_angle.any() else None
    network = PolicyNetwork(scales, angles, (), (low + high) / 2 - law.trim, _REACH * (high - low) / 2)
    inputs = network.features(*law.observed(law.target[None], np.zeros((1, law.memory_size)))).shape[1]
    return replace(law, gain=0 * law.gain, network=replace(network, layers=_layers(inputs, len(low), rng)))


def _task(problem: Problem, law: GuidanceLaw, detours: Field | None) -> _Task:
    setting, axes = problem.setting, route_axes(problem.setting)[:4]
    axes = axes if len(axes) else np.zeros(1, int)

    def risks(states: Floats) -> Floats:
        states = np.array(setting.host.on_circles(states))
        states = np.vstack([setting.origin, states])
        at_target, *elsewhere = sum((own.route_risk(states) for own in problem.constraints), np.zeros(len(states)))
        # Ground that is no riskier than the target itself is free, or flights would stop short.
        return np.log1p(np.maximum(np.array(elsewhere) - 2 * min(at_target, 10 * _SMALL_RISK), 0) / _SMALL_RISK)

    field = Field.of(risks, setting.origin, axes.tolist(), np.outer([-_EDGE, _EDGE], np.ones(len(axes))), coarse=True)
    noise = setting.state_map.increment_scale * np.sqrt(setting.host.experts[-1].noise)
    # The hull and the user's constraints bear on the controls too, so they aren't left to the table of places.
    here = setting.origin[None]
    objective = tracking_objective(setting, here, np.zeros(len(noise)))
    on_controls = [own for own in problem.constraints if isinstance(own, WithinHull | UsersConstraint)]
    path = UncertainPath.steady(setting, here, objective.stages.rest, 2 * noise, here)
    objective = impose(on_controls, objective, path, {own.name: problem.first_multiplier for own in on_controls})
    assert objective.covered is not None
    at_rest = (
        objective.stages.bounds
        - objective.covered.normals @ setting.host.hull_points(here, path.policy.controls, here)[0]
    )
    objective = objective.staged(bounds=objective.stages.bounds - np.clip(at_rest / 2, 0, _HULL_ROOM))
    return _Task(
        setting.host,
        law,
        setting.origin,
        problem.tolerance,
        problem.aimed,
        detours,
        state_box(setting),
        noise,
        field,
        0.0,
        objective,
    )


def _measured(task: _Task, full: Array) -> Array:
    return task.dynamics.unscaled(full[:, : task.dynamics.state_dim], jnp.zeros((len(full), len(task.law.trim))))[0]


def _step(task: _Task, law: GuidanceLaw, flights: _Flights, normals: Array) -> tuple[_Flights, tuple[Array, Array]]:
    """The flights a step later, with what the network saw and what the step cost."""
    dynamics, objective, size = task.dynamics, task.objective, task.dynamics.state_dim
    assert law.network is not None and objective.covered is not None
    here, measured = flights.full[:, :size], _measured(task, flights.full)
    offset, error, past = law.observed(measured, flights.memory)
    applied, memory = law.step(measured, flights.memory)
    centre, scale = dynamics.state_map.input_centre, dynamics.state_map.input_scale
    controls = (applied - centre[size:][: len(law.trim)]) / scale[size:][: len(law.trim)]
    after = dynamics.on_circles(dynamics.step(flights.full, controls) + task.noise * normals)
    placed = dynamics.state_map.difference(after, 0)
    # Far past the log the model means nothing, so flights are held at its edge.
    after += jnp.clip(placed, -_EDGE, _EDGE) - placed

    miss = dynamics.state_map.difference(after, task.target) * task.aimed
    cost = jnp.sqrt((miss**2).sum(axis=1) + 1e-4) + (0 if task.detours is None else task.detours.at(placed))
    cost += _NEARNESS * jnp.log1p((4 * (miss / task.tolerance) ** 2).sum(axis=1))
    cost += task.risk_weight * task.risks.at(placed) + 100 * ((placed - jnp.clip(placed, *task.box)) ** 2).sum(axis=1)
    passed = dynamics.hull_points(here, controls, after) @ objective.covered.normals.T - objective.stages.bounds[0]
    cost += task.risk_weight * jnp.log1p(objective.hull * (jnp.maximum(passed, 0) ** 2).sum(axis=1))
    for name, margin in objective.margins.items():
        wanted, weight = objective.stages.clearances[name][0]
        cost += task.risk_weight * jnp.log1p(
            weight * jnp.maximum(wanted - margin.at(dynamics, after, controls), 0) ** 2
        )
    cost += _EFFORT * ((controls - objective.stages.rest[0]) ** 2).sum(axis=1)
    if dynamics.remembered:
        change = controls - dynamics.last_control(flights.full, len(law.trim))
        cost += 5 * _EFFORT * (change**2).sum(axis=1)
        if objective.rates is not None:
            cost += task.risk_weight * (jnp.maximum(jnp.abs(change) / objective.rates - 1, 0) ** 2).sum(axis=1) / 10
    features = law.network.features(offset, error, past)
    cost += _EFFORT * (jnp.maximum(jnp.abs(perceptron(law.network.layers, features)) - _SATURATED, 0) ** 2).sum(axis=1)
    following = _Flights(dynamics.moved(flights.full, controls, after), memory)
    return following, (features, cost)


def _value(critic: tuple[Array, ...], features: Array) -> Array:
    return perceptron(critic, features)[..., 0] / (1 - _DISCOUNT)


@compiled
def _round(task: _Task, learner: _Learner, flights: _Flights, draws: Any, rate: Scalar) -> tuple[_Learner, _Flights]:
    network = task.law.network
    assert network is not None

    def descended(weights: Any, slopes: Any, moments: Any) -> tuple[Any, Any]:
        steps, moments = _OPTIMISER.update(jax.tree.map(jnp.nan_to_num, slopes), moments)
        return jax.tree.map(lambda weight, step: weight - rate * step, weights, steps), moments

    def update(carry: tuple[_Learner, _Flights], drawn: Any) -> tuple[tuple[_Learner, _Flights], None]:
        (learner, (full, memory)), (normals, starts, afresh) = carry, drawn
        afresh |= ~jnp.isfinite(full).all(axis=1, keepdims=True)
        first = _Flights(jnp.where(afresh, starts, full), jnp.where(afresh, 0, memory))

        def actor_cost(actor: tuple[Array, ...]) -> tuple[Array, Any]:
            law = replace(task.law, network=replace(network, layers=actor))
            last, steps = jax.lax.scan(partial(_step, task, law), first, normals)
            seen, costs = steps
            seen = jnp.vstack([seen, network.features(*law.observed(_measured(task, last.full), last.memory))[None]])
            total = _DISCOUNT ** np.arange(_STEPS) @ costs + _DISCOUNT**_STEPS * _value(learner.critic, seen[-1])
            return total.mean() / _STEPS, (last, seen, costs)

        slopes, (last, seen, costs) = jax.grad(actor_cost, has_aux=True)(learner.actor)
        actor, actor_moments = descended(learner.actor, slopes, learner.moments[0])

        def look_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            return 2 * (now[0] + _DISCOUNT * (_TRACE_DECAY * later + (1 - _TRACE_DECAY) * now[1]),)

        values = _value(learner.critic, seen[1:])
        returns = jax.lax.scan(look_back, values[-1], (costs, values), reverse=True)[1]

        def critic_error(critic: tuple[Array, ...], steps: slice) -> Array:
            return optax.huber_loss((_value(critic, seen[:-1][steps]) - returns[steps]) * (1 - _DISCOUNT)).mean()

        critic, critic_moments = learner.critic, learner.moments[1]
        for first_step in range(_CRITIC_UPDATES):
            slopes = jax.grad(critic_error)(critic, slice(first_step, None, _CRITIC_UPDATES))
            critic, critic_moments = descended(critic, slopes, critic_moments)
        return (_Learner(actor, critic, (actor_moments, critic_moments)), last), None

    return jax.lax.scan(update, (learner, flights), draws)[0]
