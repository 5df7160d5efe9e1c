"""Missions, alarms, policies and exported controllers, judged in the true simulator."""

import json

import numpy as np
import onnxruntime
import pytest
from ground import manoeuvre_cases
from ground.points import START, TARGET, World, disc, straight
from ground.vehicles import Vehicle

import staymode as sm
from staymode import envs
from staymode.cli import main
from staymode.control.alarm import CumulativeSums

WORLD = World(disc(0.6, (0, -2)))
WALL = sm.Box([-0.2, -1], [0.2, 0.6])
MISSION = dict(avoid=[WALL], vehicle_radius=0.1, via=[[-1, 1.5], {"x0": 1, "x1": 1}], rate_limits=0.4)


@pytest.fixture(scope="module")
def model():
    return sm.fit(WORLD.log(0))


@pytest.fixture(scope="module")
def plan(model):
    return sm.plan(model, START, TARGET, feedback=True, **MISSION)


@pytest.fixture(scope="module")
def policy(model):
    return sm.learn_policy(model, TARGET, avoid=[WALL], vehicle_radius=0.1)


def flown(controller, steps, flights=1, start=START, world=WORLD):
    controller.reset()
    return world.flights(lambda x: np.atleast_2d(controller.act(x.squeeze()).control), start, steps, flights, 0)


def clears_the_wall(path):
    points = np.linspace(path[:-1], path[1:], 10)
    return np.linalg.norm(points - points.clip(WALL.low, WALL.high), axis=-1).min() > 0.1


def test_a_mission_flies_as_promised_by_its_own_law_and_by_mpc(model, plan):
    assert plan.certified
    for controller, flights in ((plan.controller(), 200), (sm.MPC(model, plan), 1)):
        path, controls, stayed = flown(controller, len(plan.controls), flights)
        assert stayed.all() and clears_the_wall(path)
        assert np.abs(np.diff(controls, axis=0, prepend=0)).max() <= 0.4 + 1e-9
        assert path.mean(axis=1)[[*plan.via_steps, -1]] == pytest.approx(
            np.array([[-1, 1.5], [1, 1], TARGET]), abs=0.075
        )


def test_the_certificate_finds_a_thin_wall_and_a_sudden_control(model):
    assert sm.certify(model, START, straight()).certified
    assert sm.certify(model, START, straight(), avoid=sm.Box([0.1, -1], [0.1001, 1])).reason == "obstacle"
    assert sm.certify(model, START, straight(), avoid=sm.Ball([0, 1], 0.5), vehicle_radius=0.5).reason == "obstacle"
    assert sm.certify(model, START, straight(), rate_limits=0.5).reason == "rate_limits"


def test_impossible_missions_say_why(model):
    with pytest.raises(sm.InputError, match=r"target .* inside the obstacle Ball"):
        sm.plan(model, START, TARGET, avoid=[sm.Ball(TARGET, 0.3)])
    with pytest.raises(sm.InputError, match=r"Waypoint 2 .* another mode"):
        sm.plan(model, START, TARGET, via=[[0, 1], [0, -2]])
    shut = sm.Box({"x0": 0}, {"x0": 0.1})
    assert sm.plan(model, START, TARGET, 20, feedback=True, avoid=[shut], rate_limits=1).reason == "walled_in"


def test_every_kind_of_obstacle_is_saved_drawn_and_certified_from_the_command_line(
    model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STAYMODE_CACHE", "off")
    sm.save(model, "model.npz")
    (tmp_path / "mission.toml").write_text(
        "via = [[-1, 1.5]]\nrate_limits = 0.4\n[[box]]\nlow = [-0.2, -1]\nhigh = [0.2, 0.6]\n"
        "[[ball]]\ncentre = [2, 2]\nradius = 0.2\n[[polygon]]\npoints = [[-2, -2], [-1, -2], [-2, -1]]\n"
        "[[map]]\ngrid = [[true]]\nresolution = 0.2\norigin = [2, -2, 0]\nunknown = 'free'\n"
    )
    (tmp_path / "later.toml").write_text("[[ball]]\ncentre = [-1, 1.5]\nradius = 0.2")

    def run(line):
        return main([*line.split(), "--json"]), json.loads(capsys.readouterr().out)

    assert run("plan model.npz --start -2,0 --target 2,0 --feedback --mission mission.toml -o plan.npz")[0] == 0
    saved = sm.load("plan.npz")
    assert [type(shape) for shape in saved.obstacles.shapes] == [sm.Box, sm.Ball, sm.Polygon, sm.OccupancyMap]
    assert {"obstacle", "waypoint"} <= {text.get_text() for text in sm.plot_plan(saved, model).legends[0].texts}
    sm.storage.write_plan_table("plan.csv", saved)
    assert (
        run("certify model.npz plan.npz")[0] == run("certify model.npz plan.csv")[0] == run("export plan.npz")[0] == 0
    )
    assert run("certify model.npz plan.npz --mission later.toml")[1]["failure"]["reason"] == "obstacle"


def test_a_policy_flies_from_the_starts_that_it_certifies(policy, tmp_path):
    sm.save(policy, tmp_path / "policy.npz")
    starts = np.array([START, [-1, -2], [0, 0], [0, -2]])
    assert sm.load(tmp_path / "policy.npz").certified(starts).tolist() == [True, True, False, False]
    for start in starts[:2]:
        path, _, stayed = flown(policy.controller(), policy.horizon, 200, start)
        assert stayed.all() and clears_the_wall(path) and path[-1].mean(axis=0) == pytest.approx(TARGET, abs=0.075)
    assert len(sm.plot_policy(policy, side=2).axes[0].lines[0].get_xdata()) == 4


@pytest.mark.parametrize("kind", ["plan", "policy", "mpc"])
def test_every_controller_keeps_one_contract(model, plan, policy, kind):
    controller = sm.MPC(model, plan) if kind == "mpc" else {"plan": plan, "policy": policy}[kind].controller()
    first = flown(controller, 5)[1]
    assert np.array_equal(flown(controller, 5)[1], first), "reset forgets all"
    for state, status in (([np.nan, 0], "no_state"), ([1e200, -1e200], None), (START, None)):
        action = controller.act(state)
        assert isinstance(action.status, sm.Status) and status in (None, action.status)
        assert (np.clip(action.control, *model.control_limits) == action.control).all()
    with pytest.raises(sm.InputError, match="state must"):
        controller.act([0, 0, 0])


def test_exported_controllers_give_the_librarys_controls(plan, policy, tmp_path):
    states = np.random.default_rng(0).normal(0, 1, (len(plan.controls) + 5, 1, 2))
    states[3, 0, 0], states[5, 0, 1] = np.nan, np.inf
    for result in (plan, policy):
        sm.export(result, tmp_path / "controller.onnx")
        session, controller = onnxruntime.InferenceSession(tmp_path / "controller.onnx"), result.controller()
        memory = np.zeros(session.get_inputs()[1].shape)
        for state in states:
            control, memory = session.run(None, {"state": state, "memory": memory})
            assert control == pytest.approx(controller.act(state).control, abs=1e-9)


def test_an_uncertified_controller_is_exported_only_on_demand(model, tmp_path):
    failed = sm.plan(model, START, [0, -2])
    with pytest.raises(sm.InputError, match="isn't certified"):
        sm.export(failed, tmp_path / "controller.onnx")
    sm.export(failed, tmp_path / "controller.onnx", allow_uncertified=True)
    assert (
        onnxruntime.InferenceSession(tmp_path / "controller.onnx").get_modelmeta().custom_metadata_map["certified"]
        == "false"
    )


def test_the_alarm_is_quiet_in_calm_air_and_hears_a_steady_push(model):
    pushed, alarm = World(lambda x, u: x[..., 0] > 0.1, lambda rng, shape: np.array([0, 0.04])), sm.Alarm(model)
    calm, met = (world.logged_flights(lambda x: 0 * x + [1, 0], START, 20, 200, 0) for world in (WORLD, pushed))
    assert alarm.scan(calm).reshape(200, 20).any(axis=1).mean() <= 0.01
    sounding = alarm.scan(met).reshape(200, 20)
    assert sounding[:, 13].mean() >= 0.95
    assert list(map(alarm.observe, met.states[:20], met.controls, met.next_states)) == sounding[0].tolist()


@pytest.mark.parametrize("size", [1, 3])
def test_normal_errors_sound_the_alarm_no_more_often_than_stated(size):
    test, alarms = CumulativeSums(size, 0.005), 0
    for errors in np.random.default_rng(size).standard_normal((20_000, size)):
        if test.observe(errors):
            test, alarms = CumulativeSums(size, 0.005), alarms + 1
    assert 0.001 < alarms / 20_000 < 0.005


def test_the_alarm_does_not_blame_the_mode_for_a_past_that_it_lacks():
    vehicle = Vehicle(lag=0.5, delay=0.5, jet=None)
    log = vehicle.log(1, flights=100)
    assert sm.Alarm(sm.fit(vehicle.log(0), modes=1)).scan(log).reshape(100, -1).any(axis=1).mean() <= 0.02


def test_mpc_backs_out_of_a_new_patch_and_goes_round(model):
    mpc, world = sm.MPC(model, sm.plan(model, START, TARGET)), World(disc(0.5), lambda rng, shape: np.array([0, 0.1]))
    path = flown(mpc, 90, world=world)[0][:, 0]
    assert len(mpc.marks) and disc(0.7)(mpc.marks).all()
    met = world.patch(path).argmax()
    assert path[met : met + 6, 0].min() < path[met, 0] - 0.2
    assert world.patch(path).sum() <= 4 and path[-1] == pytest.approx(TARGET, abs=0.075)


def test_flags_on_calm_ground_are_gone_round_and_never_certified_across(tmp_path):
    log = WORLD.log(0)
    flagged = sm.Transitions(log.states, log.controls, log.next_states, unsafe=disc(0.6)(log.states))
    sm.save(sm.fit(flagged), tmp_path / "model.npz")
    model = sm.load(tmp_path / "model.npz")
    assert sm.certify(model, START, straight()).reason == "unsafe"
    assert World(disc(0.6), strikes=0).goes_round(model)


def test_the_first_flags_may_come_with_an_update(model):
    log = WORLD.log(1, 600)
    updated = model.update(sm.Transitions(log.states, log.controls, log.next_states, unsafe=disc(0.8)(log.states)))
    assert sm.certify(updated, START, straight()).reason == "unsafe"


@pytest.mark.parametrize("timing", [{}, {"time": "t"}])
def test_a_flag_on_a_runs_last_row_is_kept(timing):
    table = {"t": np.arange(8.0), "x": np.arange(8.0), "u": np.ones(8), "crashed": np.isin(np.arange(8), [2, 7])}
    data = sm.read_logs(table, state="x", control="u", unsafe="crashed", **timing)
    assert np.flatnonzero(data.unsafe).tolist() == [2, 6] and data.schema.control == ("u",)
    assert (data[1:3] + data).unsafe[:2].tolist() == [False, True]


def test_first_controls_choose_the_way_round(model):
    for side in (-1, 1):
        guess = np.column_stack([np.ones(20), side * np.repeat([0.4, -0.4], 10)])
        plan = sm.plan(model, START, TARGET, guess=guess, avoid=[sm.Ball([0, 0], 0.3)], feedback=True, rate_limits=2)
        assert plan.certified and side * plan.states[10, 1] > 0.3


def test_a_pendulum_swings_up_away_from_a_patch():
    assert manoeuvre_cases.pendulum_by_angle(1)[1]


def test_a_policy_swings_a_pendulum_up_and_runs_in_onnx(tmp_path):
    world = World(calm=manoeuvre_cases.swing)
    log = world.log(0, 3000, states=(np.pi, 7.3), controls=(2,))
    model = sm.fit(sm.Transitions(log.states, log.controls, log.next_states, angles=[0]), modes=1)
    sm.save(sm.learn_policy(model, [0, 0], delta=0.2), tmp_path / "policy.npz")
    policy, hanging = sm.load(tmp_path / "policy.npz"), np.array([3.1, 0.0])
    assert policy.certified([hanging]).all()
    sm.export(policy, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    path, controls, _ = flown(policy.controller(), policy.horizon, start=hanging, world=world)
    assert np.abs(path[-1]).max() < 0.2
    memory = np.zeros(session.get_inputs()[1].shape)
    for state, expected in zip(path, controls):
        control, memory = session.run(None, {"state": state, "memory": memory})
        assert control == pytest.approx(expected, abs=1e-9)


def test_exploring_keeps_out_of_a_known_obstacle():
    room, pillar = envs.room1(exploring=True), sm.Ball([0.6, -1.8], 0.3)
    result = sm.explore(room, sm.Transitions(*room.sample_near_start(120)), room.target, avoid=[pillar], max_episodes=3)
    steps = [np.linspace(episode.data.states, episode.data.next_states, 10) for episode in result.episodes]
    assert 0 < pillar.distance(np.hstack(steps).reshape(-1, 2)).min() < 0.6
    assert result.plan.obstacles.shapes == (pillar,)


def test_the_policy_and_alarm_commands(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STAYMODE_CACHE", "off")
    sm.save(model, "model.npz")
    (tmp_path / "log.csv").write_text("x0,x1,u0,u1\n0,0,1,0\n0.2,0,1,0\n0.4,0.3,1,0\n")
    assert main(["alarm", "model.npz", "log.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["onsets"] == [1]
    assert main(["policy", "model.npz", "--target", "2,0", "--start", "0,-2"]) == 3
    assert "another mode" in capsys.readouterr().out
    assert main(["export", "policy.npz"]) == 0
