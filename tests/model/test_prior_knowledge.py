import jax.numpy as jnp
import numpy as np
import pytest
from worlds import transitions

import staymode as sm


def test_each_expert_keeps_its_own_frozen_values(room):
    calm = sm.ExpertPrior(noise_variance=[3e-4, 2e-4], frozen=["noise_variance"])
    gusty = sm.ExpertPrior(lengthscales=2.0, signal_variance=0.1, frozen=["lengthscales", "signal_variance"])
    gate = sm.GatePrior(lengthscales=0.7, signal_variance=25, inducing=256, frozen=["signal_variance"])
    model = sm.fit(transitions(room, 2000), experts=[calm, gusty], gate=gate)
    state_map, gp = model.mixture.state_map, model.mixture.experts[1].gp
    assert np.square(model.summary().modes[0].noise_std) == pytest.approx([3e-4, 2e-4])
    assert gp.basis.lengthscales * state_map.input_scale == pytest.approx(np.full(4, 2.0))
    assert gp.signal_variance * state_map.output_scale**2 == pytest.approx([0.1, 0.1])
    assert list(model.summary().resolution.values()) == pytest.approx([0.7, 0.7])
    assert model.gating([[50, 50]])[1][0, 0] == pytest.approx(25)


@pytest.mark.parametrize(("mean", "far_away"), [("zero", 0), ("constant", 1), ("linear", 51)])
def test_far_from_the_data_an_expert_follows_its_mean_function(mean, far_away):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (100, 1))
    prior = sm.ExpertPrior(kernel="matern52", mean=mean, lengthscales=0.5, frozen="lengthscales")
    fitted = sm.MixtureRegressor(modes=1, experts=prior).fit(x, 1 + x[:, 0] + rng.normal(0, 0.01, 100))
    assert fitted.predict([[50.0]])[0] == pytest.approx(far_away, abs=0.3, rel=0.05)


def test_with_nominal_physics_only_the_residual_is_learned(room):
    def physics(state, control):
        return state + 0.25 * control + 0.3 * jnp.sin(9 * state[::-1])

    states, controls, after = room.sample(2000)
    model = sm.fit(sm.Transitions(states, controls, after + 0.3 * np.sin(9 * states[:, ::-1])), nominal=physics)
    assert model.summary().modes[0].noise_std == pytest.approx(np.sqrt([2e-4, 1e-4]), rel=0.1)
    expected = np.array([-1, -2]) + [0.45, -0.15] + 0.3 * np.sin([-18, -9])
    assert model.predict([-1, -2], [1, 1]).mean[0] == pytest.approx(expected, abs=0.005)
    assert sm.roll_out(model, [-1, -2], [[1, 1]]).states[1] == pytest.approx(expected, abs=0.005)


def test_the_gate_can_use_controls_and_measured_context():
    rng = np.random.default_rng(0)
    state, throttle, current = rng.uniform(-1, 1, (3, 2000, 1))
    slipping = throttle + current > 0.8
    after = state + 0.1 * throttle + rng.normal(0, np.where(slipping, 0.05, 0.002))
    model = sm.fit(sm.Transitions(state, throttle, after, context=current), gate=sm.GatePrior(inputs=["u0", "c0"]))
    assert (model.mode_probabilities(state, throttle, current).argmax(axis=1) == slipping[:, 0]).mean() > 0.98
    with pytest.raises(sm.InputError, match="needs controls"):
        model.mode_probabilities(state)
    # Ten steps at a throttle of 0.6 are safe at a low current, and slip at a high one.
    assert sm.plan(model, [-0.3], [0.3], horizon=10, context=[-0.5]).certified
    assert not sm.plan(model, [-0.3], [0.3], horizon=10, context=[0.7]).certified
