"""One contract for every planner, then what is particular to each. Plans are judged by true flights."""

import numpy as np
import pytest
from worlds import transitions

import staymode as sm
from staymode import envs

METHODS = pytest.mark.parametrize("method", ["inference", sm.Inference(gaussian=True), "energy", "geodesic"], ids=str)


def assert_flies(env, plan, least=0.99):
    assert plan.certified, plan
    flights = env.fly(plan.states[0], plan.control, steps=len(plan.controls))
    assert flights.stay_rate >= least
    assert np.linalg.norm(np.nan_to_num(plan.schema.difference(flights.states[:, -1], plan.target)).mean(axis=0)) < 0.1


@METHODS
def test_plans_fly_repeat_and_agree_with_certify(room, room_model, method):
    plan = sm.plan(room_model, room.start, room.target, method=method)
    assert_flies(room, plan)
    assert (plan.controls.shape, plan.states.shape) == ((20, 2), (21, 2))
    assert plan.controls.dtype == plan.states.dtype == np.float64
    assert np.array_equal(plan.controls, sm.plan(room_model, room.start, room.target, method=method).controls)
    assert sm.certify(room_model, room.start, plan.controls).probability == pytest.approx(
        plan.certificate.probability, abs=0.01
    )
    assert plan.indicators["mode_probability"] == pytest.approx(21, abs=0.01)
    assert plan.indicators["state_variance"] == pytest.approx(3e-4 * 20 * 21 / 2, rel=0.25)


@METHODS
def test_limits_are_kept(room, room_model, method):
    plan = sm.plan(room_model, room.start, room.target, method=method, control_limits=(-2.5, 3), state_limits=(-2.5, 3))
    assert_flies(room, plan)
    assert -2.5 <= plan.controls.min() <= plan.controls.max() <= 3


@METHODS
def test_the_users_weights_are_used(room, room_model, method):
    def flown(**weights):
        return sm.plan(room_model, room.start, room.target, horizon=20, method=method, **weights)

    usual, hurried = flown(), flown(Q=20.0, R=0.01, H=1e3)
    assert_flies(room, hurried, 0.95)
    assert np.linalg.norm(hurried.states - room.target) < np.linalg.norm(usual.states - room.target) - 0.1
    assert np.square(flown(R=10.0, H=1.0).controls).sum() < 0.95 * np.square(usual.controls).sum()


@METHODS
def test_a_target_on_one_state(room, room_model, method):
    assert_flies(room, sm.plan(room_model, room.start, {"x1": 2.4}, method=method))


@METHODS
def test_a_target_at_the_start(room, room_model, method):
    assert_flies(room, sm.plan(room_model, room.start, room.start, method=method))


@METHODS
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"target": [1.5, 0.5]}, "target_mode"),
        ({"start": [1.5, 0.5], "desired": 0}, "start_mode"),
        ({"control_limits": (-1, 1.9), "horizon": 20}, "out_of_reach"),
        ({"state_limits": ([0.4, -3], 3)}, "blocked"),
    ],
)
def test_a_failed_plan_says_why(room, room_model, method, change, reason):
    plan = sm.plan(room_model, **{"start": room.start, "target": room.target, **change}, method=method)
    assert (plan.certified, plan.reason) == (False, reason)
    assert np.isfinite(plan.controls).all()
    assert str(plan.failure) in str(plan)


def test_gaussian_controls_have_variance_and_keep_at_least_as_clear(room, room_model, room_plan):
    plan = sm.plan(room_model, room.start, room.target, method=sm.Inference(gaussian=True))
    assert (plan.control_variances > 0).all()
    assert plan.states[:, 0].min() < room_plan.states[:, 0].min()


def test_the_geodesic_is_a_continuous_path_that_the_controls_follow(room, room_model):
    plan = sm.plan(room_model, room.start, room.target, method="geodesic")
    assert plan.converged
    assert np.linalg.norm(plan.states[:, None] - plan.curve, axis=2).min(axis=1).max() < 0.03
    straight = np.linspace(room.start, room.target, len(plan.curve))
    assert sm.geometry(room_model, plan.curve).length < 0.2 * sm.geometry(room_model, straight).length


def test_the_users_cost_function_bends_the_plan(room, room_model):
    westward = sm.plan(room_model, room.start, room.target, cost=lambda state, control: (state[0] + 2) ** 2)
    assert_flies(room, westward, 0.95)
    assert westward.states[10, 0] == pytest.approx(-2, abs=0.1)


@pytest.mark.parametrize("method", ["inference", "energy"])
def test_chance_constraints_hold_against_a_cost_that_pulls_the_other_way(room, room_model, method):
    def worst(**options):
        plan = sm.plan(room_model, room.start, room.target, delta=0.9, method=method, Q=3e3, **options)
        return room_model.mode_probabilities(plan.states)[:, 1].max()

    assert worst(step_risk=1e-9) < 1e-9 < worst()


def test_feedback_certifies_what_open_loop_cannot():
    room = envs.room1()
    room.airs = [envs.Air((0.2, -0.4), (0.01, 0.01)), room.airs[1]]
    room.target = np.array([1.7, 2.3])
    model = sm.fit(transitions(room, 2000))
    assert not sm.plan(model, room.start, room.target).certified
    plan = sm.plan(model, room.start, room.target, feedback=True)
    assert_flies(room, plan, 0.95)
    assert sm.certify(model, room.start, plan.controls, gains=plan.gains, reference=plan.states).certified


def test_feedback_stays_stable_over_a_long_path(room, room_model):
    rollout = sm.plan(room_model, room.start, room.target, horizon=120, feedback=True)
    assert_flies(room, rollout)


@pytest.mark.parametrize("make", [envs.Quadcopter, envs.Car, envs.three_mode_room])
def test_other_systems_with_the_same_defaults(make):
    env = make()
    model = sm.fit(transitions(env, 3000))
    assert model.mixture.gate_inputs == (0, 1)
    plan = sm.plan(model, env.start, env.target, desired=env.allowed)
    assert_flies(env, plan, 0.95)
    assert set(env.mode(plan.states)) == set(env.allowed)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "magic"}, "method"),
        ({"horizon": 10**6}, "horizon"),
        ({"target": [np.nan, np.nan]}, "finite"),
        ({"target": {"z": 1}}, "name in target"),
        ({"cost": lambda state, control: np.sin(state).sum()}, "jax.numpy"),
        ({"method": sm.Energy(-1)}, "metric_weight"),
        ({"Q": -1}, "semi-definite"),
        ({"R": np.eye(3)}, "matrix"),
    ],
)
def test_bad_input_names_the_cause(room, room_model, change, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.plan(room_model, **{"start": room.start, "target": room.target, **change})
