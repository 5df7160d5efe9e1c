"""The solver against the closed form for linear dynamics, at horizons that fill its windows unevenly."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import staymode as sm
from staymode.numerics.runtime import numerical
from staymode.planning.solver import open_loop_curvature
from staymode.planning.tracking import improve
from staymode.problem import tracking_objective
from staymode.rollout.setting import Setting


@pytest.fixture(scope="module")
def still(room_model):
    """The room's model with its experts' functions replaced by next = state + 0.2 · control, in scaled units."""
    mixture, expert = room_model.mixture, room_model.mixture.experts[0]
    state_map = replace(mixture.state_map, output_centre=np.zeros(2), output_scale=mixture.state_map.input_scale[:2])
    mean = np.zeros_like(expert.gp.mean)
    mean[:, -2:] = 0.2 * np.eye(2)
    experts = replace(expert, gp=replace(expert.gp, mean=mean)), *mixture.experts[1:]
    return replace(room_model, mixture=replace(mixture, state_map=state_map, experts=experts))


@pytest.mark.parametrize("steps", [1, 7, 20, 21, 47])
@numerical
def test_tracking_matches_least_squares(still, steps):
    setting = Setting.of(still, [0.5, -2], desired=0)
    reference = setting.origin + np.random.default_rng(steps).normal(0, 0.05, (steps, 2))
    objective = tracking_objective(setting, reference, np.full(2, 30.0))
    found = improve(setting, objective, np.zeros((steps, 2)), 10, 1e-12)
    reach = 0.2 * np.tri(steps)
    normal = 30 * reach.T @ reach + np.eye(steps)
    best = np.linalg.solve(normal, 30 * reach.T @ (reference - setting.origin) + setting.at_rest)
    # It stops at a saving of 1e-9, which leaves about the root of that.
    assert found.controls == pytest.approx(best, abs=1e-4)
    assert found.states[1:] == pytest.approx(setting.origin + reach @ best, abs=1e-4)
    assert open_loop_curvature(setting.dynamics, objective, found)[:, 0] == pytest.approx(2 * np.diag(normal))


def test_a_new_horizon_compiles_nothing(room, room_model, room_plan, caplog):
    with jax.log_compiles():
        for horizon in (13, 33, 70):
            plan = sm.plan(room_model, room.start, room.target, horizon, feedback=True)
            assert plan.certificate.states.shape == plan.states.shape == (horizon + 1, 2)
    assert plan.certified
    assert "Compiling" not in caplog.text
