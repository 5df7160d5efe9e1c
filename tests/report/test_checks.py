from dataclasses import replace

import numpy as np
import pytest

import staymode as sm
from staymode import report
from staymode.certificate.result import Failure
from staymode.mixture.runs import stretch_numbers
from staymode.report.forecasts import forecast
from staymode.report.runs import at_most, followed
from staymode.report.verdict import Checks, conclude
from staymode.report.words import describe_modes, describe_places


@pytest.fixture(scope="module")
def checks(model, data):
    return Checks.of(model, data)


@pytest.fixture(scope="module")
def windy(data):
    """Flights in the room's calm corner, each with a steady wind of its own that the state doesn't show."""
    rng = np.random.default_rng(1)
    controls = rng.normal((-0.8, 1.6), 0.2, (40, 20, 2))
    steps = 0.25 * controls + (0.2, -0.4) + rng.normal(0, 0.02, (40, 1, 2)) + rng.normal(0, 0.005, (40, 20, 2))
    path = np.concatenate([np.full((40, 1, 2), -1.5), steps], axis=1).cumsum(axis=1)
    return sm.Transitions(*(a.reshape(-1, 2) for a in (path[:, :-1], controls, path[:, 1:])), schema=data.schema)


def test_stretches_end_at_breaks_and_at_their_longest():
    states = np.array([0, 1, 2, 3, 4, 9, 20, 21.0])
    rows = sm.Transitions(states, None, states + 1)
    assert stretch_numbers(rows, 3).tolist() == [0, 0, 0, 1, 1, 2, 3, 3]


def test_a_large_log_is_thinned_in_whole_flights(data):
    fewer = at_most(data, 600)
    assert 400 < len(fewer) < 800 and len(followed(fewer)) == 19 * len(fewer) / 20


def test_whole_flights_are_held_out_and_the_refit_never_sees_them(checks, data):
    flight = {tuple(state): row // 20 for row, state in enumerate(data.states)}
    held = checks.held_out
    tested, fitted = ({flight[tuple(state)] for state in rows.states} for rows in (held.test, held.refit.sample))
    assert len(tested) == 12 and not tested & fitted


def test_the_modes_beat_a_single_gp_and_are_calibrated(checks):
    held = checks.held_out
    assert held.gain > 1
    assert held.mixture.coverage(0.5) == pytest.approx(0.5, abs=0.1)
    assert held.single.coverage(0.5) > 0.7
    assert checks.forecasts.steps == 20 and checks.forecasts.coverage.mean() > 0.75


def test_a_good_model_passes_and_the_headline_follows_the_plan(checks, plan):
    assert conclude(checks, None, None)[:2] == ("pass", "The model passes its checks.")
    failed = replace(plan, failure=Failure("unseen", 7, plan.states[7]))
    level, headline, findings = conclude(checks, failed, None)
    assert (level, headline) == ("fail", "The plan is not certified.")
    assert "unseen ground, at step 7" in findings[0].detail


def test_a_hidden_state_overrules_a_certified_plan(checks, model, plan, windy):
    correlations, forecasts = report.residual_correlations(model, windy), forecast(model, windy)
    assert correlations.min() > 0.5 and np.abs(checks.correlations).max() < 0.15
    suspect = replace(checks, correlations=correlations, forecasts=forecasts)
    level, headline, findings = conclude(suspect, replace(plan, failure=None), None)
    assert (level, headline) == ("fail", "Don't trust certificates from this model.")
    failed = [finding.title for finding in findings if finding.level == "fail"]
    assert failed == ["Errors carry over from step to step.", "Predictions 20 steps ahead are overconfident."]


def test_modes_are_put_in_words(model):
    calm, gusty = describe_modes(model)
    assert "most" in calm.where and "one patch" in gusty.where
    assert "times as noisy as mode 0" in gusty.how and "drift differs by -2." in gusty.how


def test_the_gusts_are_found_without_the_model_in_any_units(data, room):
    place = report.find_disturbance(data).places[0]
    assert room.mode(place.centre) == 1 and place.peak > 10
    moved = sm.Transitions(1000 * data.states + 5e6, data.controls, 1000 * data.next_states + 5e6)
    assert report.find_disturbance(moved).places[0].centre == pytest.approx(1000 * place.centre + 5e6, abs=1)


def test_evenly_noisy_flights_have_no_rough_place(windy):
    assert report.find_disturbance(windy).places == []


@pytest.mark.parametrize("dt", [None, 0.25])
def test_the_fan_is_found_in_the_raw_tello_logs(outside_data, dt):
    logs = sm.read_logs(str(outside_data / "tello/vicon-*.csv"), state="vicon_x,vicon_y", time="time", dt=dt)
    found = report.find_disturbance(logs)
    jet = found.places[0]
    assert np.linalg.norm(jet.centre - (2.5, 0)) < 0.8
    assert jet.bounds[0, 0] < 0.5 and np.abs(jet.bounds[:, 1]).max() < 1.6
    assert describe_places(found)[0].startswith("around vicon_x = ")
