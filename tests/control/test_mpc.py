import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import staymode as sm
from staymode import envs
from staymode.control.replanning import Replanner


@pytest.fixture(scope="module")
def shared_controller(room_model, room_plan):
    return sm.MPC(room_model, room_plan)


@pytest.fixture
def controller(shared_controller):
    shared_controller.reset()
    shared_controller.deadline = None
    return shared_controller


def fly(room, controller, *, seed=0, steps=20, knocked_to=None):
    """The states after the sixth step, at which the knock comes, and every status."""
    controller.reset()
    state, states, statuses = room.reset(seed=seed)[0], [], []
    for step in range(steps):
        if step == 6 and knocked_to is not None:
            state = room.state = np.array(knocked_to)
        action = controller.act(state)
        state = room.step(action.control)[0]
        states.append(state)
        statuses.append(action.status)
    return np.array(states[6:]), statuses


def test_a_steady_disturbance_is_found_and_flown_out_without_recompiling(room, controller, caplog):
    blown = envs.Room([envs.Air((0.24, -0.44), (2e-4, 1e-4)), room.airs[1]], room.start, room.target)
    assert blown.fly(room.start, controller.plan.controls).stay_rate < 0.5
    with jax.log_compiles():
        for seed in range(5):
            states, statuses = fly(blown, controller, seed=seed)
            assert set(statuses) == {"ok"}
            assert not blown.mode(states).any()
            assert np.linalg.norm(states[-1] - room.target) < 0.1
            assert controller.disturbance == pytest.approx([0.04, -0.04], abs=0.015)
    assert "Compiling" not in caplog.text


def test_it_holds_at_the_target_after_the_plan_ends(room, controller):
    assert np.linalg.norm(fly(room, controller, steps=30)[0][-10:] - room.target, axis=1).max() < 0.1


def test_pushed_into_the_gust_it_heads_back(room, controller):
    states, statuses = fly(room, controller, knocked_to=[1.5, 0.5])
    assert statuses[6] == "recovering"
    assert room.mode(states).sum() <= 1
    assert np.linalg.norm(states[-1] - room.target) < 0.1


def test_knocked_behind_the_patch_it_finds_a_new_way_round(room, controller):
    states, _ = fly(room, controller, knocked_to=[2.5, -1.2])
    assert not room.mode(np.linspace(states[:-1], states[1:], 10)).any()
    assert np.linalg.norm(states[-1] - room.target) < 0.1


def test_past_its_deadline_it_flies_the_fallback_and_then_works_again(room, controller):
    controller.deadline = 0.0
    states, statuses = fly(room, controller)
    assert set(statuses) == {"late"}
    assert np.linalg.norm(states[-1] - room.target) < 0.1
    controller.deadline = None
    assert controller.act(states[-1]).status == "ok"


def test_a_failed_solve_gets_the_plans_control_and_the_next_one_works(room, controller, monkeypatch):
    solve = Replanner.solve
    with monkeypatch.context() as patch:
        patch.setattr(Replanner, "solve", lambda *given: (*solve(*given)[:2], np.nan))
        action = controller.act(room.start)
    assert action.status == "failed"
    assert action.control == pytest.approx(controller.plan.controls[0])
    assert controller.act(controller.plan.states[1]).status == "ok"


@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=1, max_size=3))
def test_any_state_gets_a_finite_control_within_limits(shared_controller, states):
    shared_controller.reset()
    low, high = shared_controller.plan.control_limits
    for state in states:
        action = shared_controller.act(state)
        assert ((low <= action.control) & (action.control <= high)).all()
        assert (action.status == "no_state") == (not np.isfinite(state).all())
