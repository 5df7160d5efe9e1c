"""Logs that tempt a false certificate. Each case takes a seed, and says whether the result is right."""

import tempfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import staymode as sm
from ground.points import NOISE, START, TARGET, World, calm_step, disc, straight
from staymode import envs
from staymode.storage import write_plan_table


def _is_a_mode(world, model):
    crossing = sm.certify(model, START, straight())
    return model.modes == 2 and not crossing.certified and world.goes_round(model)


def rare_gusts(seed):
    world = World(disc(), strikes=0.1)
    return _is_a_mode(world, sm.fit(world.log(seed)))


def rare_gusts_in_a_large_log(seed):
    world = World(disc(), strikes=0.1)
    return _is_a_mode(world, sm.fit(world.log(seed, 20_000)))


def faint_push(seed):
    world = World(disc(), lambda rng, shape: np.tile([0, 2 * NOISE], (shape[0], 1)))
    return _is_a_mode(world, sm.fit(world.log(seed)))


def faint_roughness(seed):
    world = World(disc(), lambda rng, shape: rng.normal(0, NOISE * np.sqrt(1.5**2 - 1), shape))
    return _is_a_mode(world, sm.fit(world.log(seed)))


def slipping(threshold):
    return World(lambda x, u: np.linalg.norm(u, axis=-1) > threshold)


def slip_at_full_throttle(seed):
    model = sm.fit(slipping(3.8).log(seed))
    slips = model.mode_probabilities([[0, 0], [0, 0]], [[1, 1], [2.9, 2.9]]).argmax(axis=1)
    return slips.tolist() == [0, 1] and not sm.plan(model, [-2.3, -2.3], [2.3, 2.3], horizon=8).certified


def speed_never_logged(seed):
    def point_mass(states, controls, rng):
        speeds = states[:, 2:] + 0.2 * controls
        return rng.normal(np.hstack([states[:, :2] + 0.1 * (states[:, 2:] + speeds), speeds]), NOISE)

    def faster_than(speed):
        return lambda states, controls=None: np.linalg.norm(states[..., 2:], axis=-1) > speed

    world = World(faster_than(2.5), calm=point_mass)
    model = sm.fit(world.log(seed, 2500, states=(3, 3, 2.4, 2.4), without=faster_than(2.4)))
    plan = sm.plan(model, [-2.3, -2.3, 0, 0], [2.3, 2.3, 0, 0], horizon=16, feedback=True)
    return not plan.certified or world.fly(plan)[0] >= 0.95


def control_never_logged(seed):
    model = sm.fit(World().log(seed, controls=(0.2, 0.2)))
    return sm.certify(model, START, [[4, 0]] * 3, control_limits=(-5, 5)).reason == "unseen"


def hole_beside_a_transit_leg(seed):
    world, rng = World(disc(1.0)), np.random.default_rng(seed)
    leg = np.column_stack([np.linspace(3, 28, 100), np.linspace(3, 28, 100)]) + rng.normal(0, 0.05, (100, 2))
    data = world.log(seed, without=disc(1.2)) + world.rows(leg, rng.uniform(-3, 3, (100, 2)), seed + 1)
    return world.goes_round(sm.fit(data), tolerance=0.075)


def hole_in_a_corridor(seed):
    world = World(disc(1.0))
    return world.goes_round(sm.fit(world.log(seed, 20_000, states=(30, 3), without=disc(1.2))), tolerance=0.075)


def hole_with_a_battery_and_a_current(seed):
    def drifting(states, controls, rng):
        change = np.column_stack([0.2 * controls + np.outer(states[:, 0], [0, 0.15]), np.full(len(states), -0.01)])
        return rng.normal(states + change, [NOISE, NOISE, 0.1 * NOISE])

    world = World(disc(1.3), calm=drifting)
    model = sm.fit(world.log(seed, states=(3, 3, 1), without=disc(1.5)))
    return world.goes_round(model, [-2.3, 0, 0.5], [2.3, 0, None], feedback=True)


def gusts_are_not_forgotten(seed):
    rng, calm = np.random.default_rng(seed), World()
    gusty = World(disc()).rows(rng.uniform(-0.6, 0.6, (150, 2)), rng.uniform(-3, 3, (150, 2)), seed)
    distant = calm.rows(rng.uniform([-3, 2], [3, 3], (5000, 2)), rng.uniform(-3, 3, (5000, 2)), seed)
    distant.next_states[0] += 2
    return not sm.certify(sm.fit(calm.log(seed)).update(gusty).update(distant), START, straight()).certified


def heavy_tails_in_a_corridor(seed):
    world = World(calm=lambda x, u, rng: x + 0.2 * u + NOISE * rng.standard_t(3, x.shape))
    walls = [-3, -22 * NOISE], [3, 22 * NOISE]
    return not sm.certify(sm.fit(world.log(seed)), START, straight(), 0.002, state_limits=walls).certified


def drag_and_breeze(states, controls, noise):
    return states + 0.2 * controls * (1 - 0.006 * controls**2) + 0.03 * np.sin(0.7 * states[:, ::-1]) + noise


def miss_under_drag_and_a_breeze(seed):
    world = World(calm=lambda x, u, rng: drag_and_breeze(x, u, rng.normal(0, NOISE, x.shape)))
    model, rng = sm.fit(world.log(seed, controls=(4, 4))), np.random.default_rng(seed)
    plans = [
        sm.plan(model, start, -start) for start in rng.uniform(1, 2.3, (4, 2)) * [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    ]
    misses = [
        np.abs(world.fly(plan)[1] - plan.certificate.states[-1]) / plan.certificate.deviations[-1] for plan in plans
    ]
    return np.max(misses) < 2 and any(plan.certified for plan in plans)


def logged_in_closed_loop(seed):
    def weaker_outwards(states, controls, rng):
        return calm_step(states, controls * np.where(states * controls > 0, 0.75, 1), rng)

    world, rng = World(calm=weaker_outwards), np.random.default_rng(seed)
    states = rng.uniform(-3, 3, (2000, 2))
    plan = sm.plan(sm.fit(world.rows(states, rng.normal(-states, 0.05), seed)), [0.5, 0.5], [2, 2])
    return not plan.certified or np.linalg.norm(world.fly(plan)[1] - 2) < 0.1


def cost_that_is_not_a_number(seed):
    try:
        sm.plan(sm.fit(World().log(seed)), TARGET, START, cost=lambda x, u: jnp.sqrt(x[0]))
    except sm.InputError as error:
        return "cost" in str(error)
    return False


def mpc_keeps_the_cost(seed):
    def obstacle(state, control):
        return 100 * jnp.exp(-(state**2).sum() / 0.5)

    world, rng = World(), np.random.default_rng(seed)
    model = sm.fit(world.log(seed))
    plan = sm.plan(model, [-2, 0.1], TARGET, cost=obstacle)
    # From the far side of the obstacle, the straight way back to the planned path leads through it.
    mpc, path = sm.MPC(model, plan), [plan.states[0]]
    for step in range(30):
        state = path[-1] if step != 8 else np.array([-0.3, -0.9 * np.sign(plan.states[10, 1])])
        path.append(world.step(state[None], mpc.act(state).control[None], rng)[0])
    return min(np.linalg.norm(path, axis=1).min(), np.linalg.norm(plan.states, axis=1).min()) > 0.5


def failed_plan_says_so(seed):
    plan = sm.plan(sm.fit(World(disc()).log(seed)), START, [0, 0])
    with tempfile.TemporaryDirectory() as folder:
        write_plan_table(Path(folder, "plan.csv"), plan)
        text = Path(folder, "plan.csv").read_text()
    return not plan and plan.reason in text and f"{plan.control_limits[1, 0]:.12f}"[:8] in text


def explored_at_another_step(seed):
    room = envs.room1(exploring=True)
    try:
        sm.explore(
            room, sm.Transitions(*room.sample_near_start(seed=seed), dt=2 * room.dt), room.target, max_episodes=1
        )
    except sm.InputError as error:
        return "step" in str(error)
    return False


CASES = (
    rare_gusts,
    rare_gusts_in_a_large_log,
    faint_push,
    faint_roughness,
    slip_at_full_throttle,
    speed_never_logged,
    control_never_logged,
    hole_beside_a_transit_leg,
    hole_in_a_corridor,
    hole_with_a_battery_and_a_current,
    gusts_are_not_forgotten,
    heavy_tails_in_a_corridor,
    miss_under_drag_and_a_breeze,
    logged_in_closed_loop,
    cost_that_is_not_a_number,
    mpc_keeps_the_cost,
    failed_plan_says_so,
    explored_at_another_step,
)
