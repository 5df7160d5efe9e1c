"""One contract for every constraint and every first guess, the users' own among them."""

import jax.numpy as jnp
import numpy as np
import pytest
from ground.points import START, TARGET, World, disc, straight

import staymode as sm
from staymode.numerics.runtime import numerical
from staymode.problem import constraints_of
from staymode.rollout.setting import Setting

WORLD = World(disc(0.6, (0, -2)))


class KeepOut(sm.Constraint):
    def __init__(self, radius):
        self.radius = radius

    def margin(self, state, control):
        return ((state - jnp.array([0.0, 0.1])) ** 2).sum() - self.radius**2


class SpeedLimit(sm.Constraint):
    def margin(self, state, control):
        return 1.3 - jnp.abs(control)


@pytest.fixture(scope="module")
def model():
    """A patch to the south, flags to the north-east, and no rows to the north-west."""
    log = WORLD.log(0, without=disc(0.8, (-2, 2)))
    return sm.fit(sm.Transitions(log.states, log.controls, log.next_states, unsafe=disc(0.6, (2, 2))(log.states)))


def through(place):
    return np.vstack([straight(START, place), straight(place, TARGET)])


GENTLE = through([0, -0.7])
# For each constraint: what brings it in, controls that break it alone, and the reason that is then given.
CASES = {
    "InMode": ({}, through([0, -2]), "other_mode"),
    "OnLoggedGround": ({}, through([-2, 2]), "unseen"),
    "Unflagged": ({}, through([2, 2]), "unsafe"),
    "WithinHull": ({"control_limits": (-9, 9)}, straight(steps=4), "unseen"),
    "StateLimits": ({"state_limits": (-3, [3, 0.5])}, through([0, 1]), "state_limits"),
    "RateLimits": ({"rate_limits": 0.6}, straight(), "rate_limits"),
    "ClearOfObstacles": ({"avoid": sm.Ball([0, 0.1], 0.3)}, straight(), "obstacle"),
    "0 KeepOut": ({"constraints": KeepOut(0.3)}, straight(), "constraint"),
    "0 SpeedLimit": ({"constraints": [SpeedLimit()]}, straight(steps=10), "constraint"),
}


@pytest.mark.parametrize("name", CASES)
@numerical
def test_a_margin_and_the_certificate_agree_on_what_breaks_a_constraint(model, name):
    where, breaking, reason = CASES[name]
    setting = Setting.of(model, START, **where)
    (constraint,) = (own for own in constraints_of(setting) if own.name == name)

    def least_margin(controls):
        states = setting.states.scaled(np.vstack([START, 0.2 * controls]).cumsum(axis=0))[:, None]
        return constraint.margins(states[:-1], setting.controls.scaled(controls)[:, None], states[1:]).min()

    assert least_margin(breaking) < 0 < least_margin(GENTLE)
    refused = sm.certify(model, START, breaking, **where)
    assert refused.reason == reason and refused.risks[name] > 0.9
    assert sm.certify(model, START, GENTLE, **where).risks[name] < 0.01


def test_a_plan_its_mpc_and_its_file_keep_to_the_users_constraints(model, tmp_path):
    constraints = [KeepOut(0.5), SpeedLimit()]
    plan = sm.plan(model, START, TARGET, feedback=True, constraints=constraints)
    assert plan.certified
    sm.save(plan, tmp_path / "plan.npz")
    with pytest.raises(sm.InputError, match=r"KeepOut, SpeedLimit.*load\(path, constraints="):
        sm.MPC(model, sm.load(tmp_path / "plan.npz"))
    with pytest.raises(sm.InputError, match="was made under"):
        sm.load(tmp_path / "plan.npz", constraints=constraints[:1])
    mpc = sm.MPC(model, sm.load(tmp_path / "plan.npz", constraints=constraints))
    for controller, flights in ((plan.controller(), 200), (mpc, 1)):
        law = lambda x, own=controller: np.atleast_2d(own.act(x.squeeze()).control)  # noqa: E731
        path, controls, _ = WORLD.flights(law, START, len(plan.controls), flights, 0)
        kept = (np.linalg.norm(path - [0, 0.1], axis=2).min(axis=0) > 0.5) & (np.abs(controls).max(axis=(0, 2)) < 1.3)
        assert kept.mean() >= 0.95 and path[-1].mean(axis=0) == pytest.approx(TARGET, abs=0.075)


def test_a_constraint_that_has_changed_is_not_judged_as_it_was(model):
    constraint = KeepOut(0.3)
    assert sm.certify(model, START, GENTLE, constraints=constraint).certified
    constraint.radius = 1.0
    assert not sm.certify(model, START, GENTLE, constraints=constraint).certified


@pytest.mark.parametrize(
    ("margin", "cause"), [(lambda x: np.sin(x).sum(), "jax.numpy"), (lambda x: x[0] > 0, "how far it holds")]
)
def test_a_bad_margin_names_the_cause(model, margin, cause):
    bad = type("Bad", (sm.Constraint,), {"margin": lambda self, state, control: margin(state)})
    with pytest.raises(sm.InputError, match=cause):
        sm.certify(model, START, GENTLE, constraints=bad())


class Straight(sm.FirstGuess):
    def controls(self, problem):
        return straight(problem.start, problem.goal, problem.horizon)


@pytest.mark.parametrize("guess", [sm.FollowRoute(), sm.CrossEntropy(), Straight(), straight()])
def test_every_first_guess_leads_to_a_plan_that_flies(room, room_model, guess):
    plan = sm.plan(room_model, [-2, -2], [2, -2], guess=guess)
    flights = room.fly([-2, -2], plan.controls)
    assert plan.certified and flights.stay_rate > 0.99 and flights.mean_end == pytest.approx([2, -2], abs=0.075)


def test_a_guess_of_the_wrong_length_is_refused(room_model):
    with pytest.raises(sm.InputError, match="horizon is 7, but guess has controls for 20"):
        sm.plan(room_model, [-2, -2], [2, -2], 7, guess=straight())
