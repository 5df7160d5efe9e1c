"""The promise for each plan, what it covers, and what it says when it fails."""

import numpy as np
import pytest
from ground import certificate_cases, edges, refusal_cases
from ground.points import START, TARGET, World, disc, straight
from scipy.special import ndtr, ndtri

import staymode as sm
from staymode.certificate.worlds import error_of_mean, worst_risk

CASES = [
    certificate_cases.speed_never_logged,
    certificate_cases.control_never_logged,
    certificate_cases.hole_beside_a_transit_leg,
    certificate_cases.hole_in_a_corridor,
    certificate_cases.hole_with_a_battery_and_a_current,
    certificate_cases.heavy_tails_in_a_corridor,
    certificate_cases.miss_under_drag_and_a_breeze,
    certificate_cases.logged_in_closed_loop,
    certificate_cases.cost_that_is_not_a_number,
    certificate_cases.mpc_keeps_the_cost,
    certificate_cases.failed_plan_says_so,
    refusal_cases.one_arc_flown_often,
    refusal_cases.unstable_system_needs_feedback,
    refusal_cases.no_advice_to_use_feedback_twice,
    refusal_cases.start_in_the_gusty_mode,
    refusal_cases.mpc_is_surprised,
]


@pytest.mark.parametrize("case", CASES)
def test_a_case_of_the_proving_ground(case):
    assert case(0)


@pytest.mark.parametrize("edge", [edges.cut_corners, edges.pass_the_logged_speed])
def test_no_path_just_past_the_maps_edge_is_certified(edge):
    assert not any(edges.false_certificates(edge, 1))


@pytest.mark.parametrize(("mean", "correlation"), [(0.02, 0.0), (0.02, 0.3), (0.005, 0.6), (0.1, 0.1)])
def test_the_worst_risk_is_that_of_the_worst_hundredth_of_worlds(mean, correlation):
    def risk(luck):
        return ndtr((ndtri(mean) + np.sqrt(correlation) * luck) / np.sqrt(1 - correlation))

    rng = np.random.default_rng(0)
    found = [worst_risk(rng.binomial(32, risk(rng.standard_normal(512))), 32) for _ in range(9)]
    assert 0.85 < np.median(found) / risk(ndtri(0.99)) < 1.6


def test_a_few_worlds_that_always_fail_break_a_promise_that_holds_on_average():
    assert worst_risk(np.repeat([8, 0], [10, 502]), 8) > 0.8
    assert worst_risk(np.repeat([1, 0], [80, 432]), 8) < 0.1


def test_the_error_of_the_mean_end_leaves_the_noise_out():
    rng = np.random.default_rng(0)
    ends = rng.normal(0, [0.5, 0], (512, 2)) + rng.standard_normal((8, 512, 2))
    assert error_of_mean(ends) == pytest.approx([0.5, 0], abs=0.05)


@pytest.fixture(scope="module")
def world():
    return World(disc(1, (0, 1.6)))


@pytest.fixture(scope="module")
def model(world):
    return sm.fit(world.log(0))


def test_a_function_of_the_users_is_certified_or_not_as_it_truly_flies(world, model):
    for target, safe in (([2, -0.5], True), ([1.8, 2.6], False)):

        def towards(state, target=target):
            return np.clip(target - state, -1.5, 1.5)

        assert sm.certify(model, START, towards, horizon=20).certified == safe
        assert world.flights(towards, START, 20, 200, 0)[2].mean() == safe
    assert sm.certify(model, START, lambda step, state: [9.0 * (step == 1), 0], horizon=3).reason == "control_limits"


def test_mpc_is_certified_with_a_copy_for_each_flight(model):
    plan = sm.plan(model, START, [-1.4, 0], horizon=3)
    certificate = sm.certify(model, START, sm.MPC(model, plan))
    assert certificate.certified and certificate.feedback
    assert certificate.deviations[-1] == pytest.approx([0.01, 0.01], rel=0.4)


def test_a_spread_of_starts_is_carried_along_and_can_break_the_promise(model):
    narrow = sm.certify(model, START, straight(), start_deviation=0.05)
    assert narrow.certified
    assert narrow.deviations[-1] == pytest.approx(np.full(2, np.sqrt(0.05**2 + 20 * 0.01**2)), rel=0.12)
    listed = sm.certify(model, [START, [-2, 1.6]], straight())
    assert listed.probability == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("law", "options", "cause"),
    [
        (lambda state: [0, 0], {}, "horizon"),
        (lambda state: [np.nan, 0], {"horizon": 2}, "NaN"),
        (lambda state: [0, 0, 0], {"horizon": 2}, "shape"),
        (straight(), {"start_deviation": -1}, "start_deviation"),
    ],
)
def test_a_bad_law_names_the_cause(model, law, options, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.certify(model, START, law, **options)


def test_too_little_data_to_arrive_open_loop_asks_for_feedback():
    world = World(calm=lambda x, u, rng: rng.normal(x + 0.2 * u, 0.03))
    model = sm.fit(world.log(0))
    assert sm.plan(model, START, TARGET, tolerance=0.015).reason == "imprecise"
    assert sm.plan(model, START, TARGET, tolerance=0.015, feedback=True).certified


def test_a_lone_jolt_among_dense_calm_rows_does_not_bar_the_way():
    """It looks just like a gust, but the calm rows all around leave no room for a patch."""
    world, rng = World(disc(0.7, (0, 2))), np.random.default_rng(0)
    jolted = World(disc(9.0)).rows(np.zeros((1, 2)), np.ones((1, 2)), 0)
    dense = world.rows(rng.uniform(-0.4, 0.4, (200, 2)), rng.uniform(-3, 3, (200, 2)), 1)
    model = sm.fit(world.log(0) + dense + jolted)
    assert sm.certify(model, START, straight()).certified
    assert not sm.certify(model, [-2, 2], straight()).certified
