"""Plans, roll-outs and controllers for vehicles with memory, against their true flights."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ground.trial import try_vehicle
from ground.vehicles import Fleet, Vehicle

import staymode as sm
from staymode.cli import main
from staymode.logs import write_table
from staymode.storage import read_plan_table


def assert_flies(vehicle, plan):
    fleet = vehicle.fly(plan)
    assert plan.certified
    assert fleet.stay_rate >= 0.95
    assert fleet.position.mean(axis=0) == pytest.approx(plan.target, abs=0.075)
    assert np.abs(fleet.velocity.mean(axis=0)).max() < 0.05


def test_the_plan_finds_its_own_horizon_goes_round_and_stops(drone, drone_model, drone_plan):
    assert_flies(drone, drone_plan)
    assert sm.plan(drone_model, *drone.task(), horizon=20, feedback=True).reason == "out_of_reach"


@pytest.mark.parametrize("method", ["energy", "geodesic"])
def test_the_other_planners(drone, drone_model, method):
    assert_flies(drone, sm.plan(drone_model, *drone.task(), method=method, feedback=True))


def test_a_plan_that_need_not_stop_arrives_at_speed(drone, drone_model):
    plan = sm.plan(drone_model, *drone.task(), horizon=36, feedback=True, stop=False)
    assert np.linalg.norm(drone.fly(plan).velocity.mean(axis=0)) > 0.3


def test_a_wheeled_robot():
    assert try_vehicle(Vehicle(wheeled=True, lag=0.3, delay=0.1, tracker_noise=0.005), 0).right


def test_a_log_at_100_hz_plans_as_well(drone, drone_model):
    fast = replace(drone, dt=0.01, seconds=800)
    log = fast.log(0)
    model = sm.fit(log, history=drone_model.history)
    assert model.schema.dt == 0.25
    assert model.responsibilities(log[:1000]).shape == (1000, 2)
    assert_flies(fast, sm.plan(model, *fast.task(), feedback=True))
    chosen = log[:8000].arranged_as(replace(log.schema, fixed_dt=True))
    assert sm.fit(chosen, history=drone_model.history).schema.dt == 0.01


@pytest.mark.parametrize("propagation", ["linearised", "moment", "sampled"])
def test_roll_outs_from_the_past_hold_the_logged_flights(drone, drone_model, propagation):
    fresh, misses = replace(drone, jet=None).log(5), []
    for row in range(50, 4000, 200):
        given = dict(past=fresh[row - 20 : row], desired=0, propagation=propagation)
        rollout = sm.roll_out(drone_model, fresh.states[row], fresh.controls[row : row + 8], **given)
        misses.append((rollout.states[-1] - fresh.states[row + 8]) / rollout.deviations[-1])
        assert rollout.deviations[-1].max() < 0.1
    assert 0.4 < np.std(misses) < 1.3


def test_a_plan_from_a_moving_start_flies(drone, drone_model):
    fleet = Fleet(drone, np.tile([-2.0, -2.0], (200, 1)), np.random.default_rng(0))
    states = [fleet.measure()[0], *(fleet.advance([0.8, 0], drone.dt)[0] for _ in range(10))]
    past = sm.Transitions(states[:-1], [[0.8, 0]] * 10, states[1:])
    plan = sm.plan(drone_model, states[-1], [-1.5, 1.5], past=past, feedback=True)
    controller, measured, path = plan.controller(), fleet.measure(), []
    for _ in plan.controls:
        path.append((measured := fleet.advance(controller.act(measured).control, drone.dt)).mean(axis=0))
    assert plan.certified
    assert np.array(path) == pytest.approx(plan.states[1:], abs=0.08)


def test_the_controller_is_the_law_that_was_certified(drone_model, drone_plan):
    start = drone_plan.states[0]
    compiled = sm.certify(
        drone_model, start, drone_plan.controls, gains=drone_plan.full_gains, reference=drone_plan.states
    )
    called = sm.certify(drone_model, start, drone_plan.controller())
    assert called.certified
    assert called.deviations == pytest.approx(compiled.deviations, abs=1e-6)


def test_the_controller_holds_the_end_and_rides_out_a_lost_measurement(drone, drone_plan):
    fleet, controller = Fleet(drone, drone_plan.states[:1], np.random.default_rng(0)), drone_plan.controller()
    measured, statuses = fleet.measure(), []
    for step in range(len(drone_plan.controls) + 30):
        action = controller.act(measured[0] * (np.nan if step == 10 else 1))
        measured = fleet.advance(action.control, drone.dt)
        statuses.append(action.status)
    assert (statuses[9:12], statuses[-1]) == (["ok", "no_state", "ok"], "finished")
    assert fleet.position[0] == pytest.approx(drone_plan.target, abs=0.08)


def test_mpc(drone, drone_model, drone_plan):
    fleet, mpc = Fleet(drone, drone_plan.states[:1], np.random.default_rng(0)), sm.MPC(drone_model, drone_plan)
    measured = fleet.measure()
    for _ in range(len(drone_plan.controls) + 10):
        action = mpc.act(measured[0])
        measured = fleet.advance(action.control, drone.dt)
        assert action.status == "ok"
    assert fleet.stay_rate == 1
    assert fleet.position[0] == pytest.approx(drone_plan.target, abs=0.08)


def test_a_call_that_lacks_the_past_says_so(drone_log, drone_model, drone_plan):
    with pytest.raises(sm.InputError, match="controller"):
        drone_plan.control(0, drone_plan.states[0])
    with pytest.raises(sm.InputError, match="must end with"):
        sm.roll_out(drone_model, drone_log.states[1], [[0, 0]], past=drone_log[:1])
    with pytest.raises(sm.InputError, match="lead to the start"):
        sm.roll_out(drone_model, drone_log.states[50] + 1, [[0, 0]], past=drone_log[:50])


def test_files_keep_the_memory(drone_log, drone_model, drone_plan, tmp_path):
    sm.save(drone_model, tmp_path / "model.npz")
    sm.save(drone_plan, tmp_path / "plan.npz")
    assert np.array_equal(sm.load(tmp_path / "model.npz").log_density(drone_log), drone_model.log_density(drone_log))
    assert np.array_equal(sm.load(tmp_path / "plan.npz").full_gains, drone_plan.full_gains)


def test_from_a_log_to_a_report_on_the_command_line(drone, drone_log, drone_plan, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STAYMODE_CACHE", "off")
    columns = dict(zip(drone_log.schema.inputs, drone_log.inputs.T))
    write_table("log.csv", columns | {"t": np.arange(4000) % 200 * drone.dt, "flight": np.arange(4000) // 200})
    write_table(
        "past.csv",
        {name: values[:30] for name, values in columns.items()} | {"t": np.arange(30) / 4, "flight": np.zeros(30)},
    )

    def run(command):
        status = main([*command.split(), "--json"])
        return status, json.loads(capsys.readouterr().out)

    assert run("fit log.csv --state x,y --control ux,uy --time t --episode flight -o model.npz")[1]["history"] > 0
    status, plan = run("plan model.npz --start 1.3,-1.9 --target 1.3,1.9 --feedback -o plan.csv")
    schedule = read_plan_table("plan.csv", drone_log.schema)
    assert status == 0 and np.array_equal(schedule.gains, np.concatenate([plan["gains"], plan["memory_gains"]], axis=2))
    assert run("certify model.npz plan.csv")[0] == 0
    flown = run("simulate model.npz plan.csv --flights 100")[1]
    assert (
        flown["stay_rate"] > 0.95
        and flown["mean_end"] == pytest.approx([1.3, 1.9], abs=0.03)
        and max(flown["end_sd"]) < 0.05
    )
    assert run("predict model.npz log.csv --as-log -o rows.csv")[1]["nlpp"] < -4.5
    assert main(["certify", "model.npz", "plan.csv", "--past", "past.csv"]) == 2
    assert run("report model.npz plan.csv")[0] == 0
    assert "Memory: " in (tmp_path / "report.html").read_text()
