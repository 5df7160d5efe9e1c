from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import staymode as sm
from staymode.logs import read_columns, write_table

PLAN = "plan model.npz --start 0.5,-2 --target 1.7,2.8"


def test_from_a_sampled_log_to_a_plan_that_flies(run):
    assert run("simulate --env ROOM1 -o log.csv").status == 0
    (table,) = run("columns log.csv --json").json["tables"]
    assert table["rows"] == 4000
    assert "x_next" in run("columns log.csv").out
    # The columns are in another order than the simulator's.
    fitted = run("fit log.csv --state y,x --control vy,vx --dt 0.25 --modes 2 -o model.npz --json").json
    assert_allclose(fitted["modes"][0]["drift"], [-0.4, 0.2], atol=0.01)
    planned = run("plan model.npz --start x=0.5,y=-2 --target 2.8,1.7 -o plan.csv --json")
    assert planned.status == 0 and planned.json["certified"]
    assert run("certify model.npz plan.csv").out.startswith("Certified.")
    for files, axes in (("plan.csv", [1.7, 2.8]), ("model.npz plan.csv", [2.8, 1.7])):
        flown = run(f"simulate {files} --env staymode/Room1-v0 --json").json
        assert flown["stay_rate"] > 0.95
        assert_allclose(flown["mean_end"], axes, atol=0.1)


def test_fit_passes_its_options_on(run, monkeypatch, small_model):
    calls = []
    monkeypatch.setattr("staymode.model.fit", lambda *args, **kwargs: calls.append((args, kwargs)) or small_model)
    Path("log.csv").write_text("run,t,a,b,u,c\n" + "".join(f"{i // 5},{100 * i},{i},0,1,2\n" for i in range(10)))
    outcome = run(
        "fit log.csv --state a,b --control u --context c --angles b --time t --time-unit ms --dt 0.2 "
        "--max-gap 1 --episode run --modes 3 --gate-inputs C,a --resolution a=0.5,c=2 --kernel matern52 "
        "--objective tight --seed 7"
    )
    assert outcome.status == 0 and "wasn't saved" in outcome.err
    (((data, modes), given),) = calls
    assert data.schema == sm.Schema(("a", "b"), ("u",), ("c",), ("b",), 0.2, "t", "run", (), "ms", 1.0, True)
    assert (modes, given["seed"], given["objective"], given["resolution"]) == (3, 7, "tight", [2, 0.5])
    assert given["gate"] == sm.GatePrior(kernel="matern52", inputs=["c", "a"])
    assert given["experts"].kernel == "matern52"


@pytest.mark.parametrize("output", ["plan.csv", "plan.npz"])
def test_feedback_survives_the_file(run, output):
    planned = run(f"{PLAN} --feedback -o {output} --json").json
    checked = run(f"certify model.npz {output} --json").json
    assert checked["feedback"]
    assert_allclose(checked["deviations"], planned["certificate"]["deviations"], atol=1e-6)
    for place in ("--env room1", "model.npz"):
        flown = run(f"simulate {output} {place} --start 0.6,-2.1 --flights 50 -o flights.csv --json").json
        assert_allclose(flown["mean_end"], [1.7, 2.8], atol=0.03)
        assert max(flown["end_sd"]) < 0.03 and flown["stay_rate"] > 0.9
        assert read_columns("flights.csv", "time")["time"][[20, -1]].tolist() == [5, 5]


def test_a_saved_plan_brings_its_own_setting(run):
    options = "--delta 0.2 --control-limits -3:3 --state-limits x=-2.5: --tolerance 0.1"
    assert run(f"plan model.npz --start -2,-2 --target y=2 {options} -o plan.npz").status == 0
    plan = sm.load("plan.npz")
    assert np.isnan(plan.target[0]) and plan.state_limits[0, 0] == -2.5
    assert plan.control_limits.tolist() == [[-3, -3], [3, 3]]
    assert run("certify model.npz plan.npz --json").json["delta"] == 0.2
    assert run("certify model.npz plan.npz --desired 1 --json").json["desired"] == [1]
    narrowed = run("certify model.npz plan.npz --control-limits -.5,.5 --json")
    assert (narrowed.status, narrowed.json["failure"]["reason"]) == (3, "control_limits")


def test_a_plan_that_fails_is_written_with_its_reason(run):
    outcome = run("plan model.npz --start 0.5,-2 --target 1.5,0.5 -o plan.csv")
    assert outcome.status == 3
    assert "target is in another mode" in outcome.out and "isn't certified" in outcome.err
    assert len(Path("plan.csv").read_text().splitlines()) == 22


def test_bare_controls_through_the_gust(run):
    Path("controls.csv").write_text("vy,vx\n" + "2.5,-0.8\n" * 20)
    assert "give --start" in run("certify model.npz controls.csv").err
    outcome = run("certify model.npz controls.csv --start 1.5,-2 --json")
    assert (outcome.status, outcome.json["failure"]["reason"]) == (3, "other_mode")
    for place in ("--env room1", "model.npz"):
        assert run(f"simulate controls.csv {place} --start 1.5,-2 --flights 50 --json").json["stay_rate"] == 0


def test_predict_agrees_with_the_library(run, small_model):
    rows = small_model.sample[:20]
    (x, y), (vx, vy), (x_next, y_next) = rows.states.T, rows.controls.T, rows.next_states.T
    write_table("rows.csv", dict(vy=vy, y_next=y_next, y=y, x=x, vx=vx, x_next=x_next))
    expected = small_model.predict(rows.states, rows.controls)
    for flag in ("", "--as-log"):
        given = run(f"predict model.npz rows.csv {flag} --json").json
        assert_array_equal(given["mean"], expected.mean)
        assert_array_equal(given["log_density"], small_model.log_density(rows))
    assert "NLPP" in run("predict model.npz rows.csv -o out.csv").out
    written = read_columns("out.csv", "p_mode_1,y_next_sd")
    assert_array_equal(written["p_mode_1"], expected.mode_probabilities[:, 1])
    assert_allclose(written["y_next_sd"] ** 2, expected.variance[:, 1])

    Path("places.csv").write_text("x,y\n1.5,0.5\n30,30\n")
    header, gust, far = run("predict model.npz places.csv").out.splitlines()
    assert header == "x,y,p_mode_0,p_mode_1,mode,seen"
    assert gust.endswith(",1,1") and far.endswith(",0")
    Path("half.csv").write_text("x,y,vx,vyy\n0,0,0,0\n")
    assert "nearest names are 'vyy'" in run("predict model.npz half.csv").err


def test_any_gymnasium_environment(run):
    sampled = run("simulate --env Pendulum-v1 --rows 60 --state c,s,w --json").json["columns"]
    assert sampled["w"][1:50] == sampled["w_next"][:49] and sampled["w"][50] != sampled["w_next"][49]
    Path("controls.csv").write_text("u0\n1\n-1\n")
    outcome = run("simulate controls.csv --env Pendulum-v1 --start 1,0,0 --flights 3 --json")
    assert outcome.json["stay_rate"] is None and "its own start" in outcome.err


def test_report_takes_a_model_a_table_and_logs(run, monkeypatch):
    calls = []
    monkeypatch.setattr("staymode.report.write_report", lambda path, **given: calls.append(given))
    planned = run(f"{PLAN} -o plan.csv --json").json
    run("simulate --env room1 --rows 100 -o log.csv")
    assert run("report plan.csv model.npz --logs log.csv --delta 0.1").status == 0
    assert calls[0]["plan"].controls.tolist() == planned["controls"]
    assert (calls[0]["plan"].certificate.delta, len(calls[0]["data"]), calls[0]["model"].modes) == (
        0.1,
        100,
        2,
    )


def test_report_writes_a_page(run):
    run(f"{PLAN} -o plan.npz")
    assert run("report plan.npz -o page.html --json").json == {"report": "page.html"}
    assert "certified" in Path("page.html").read_text(encoding="utf-8").lower()


def test_the_demo_keeps_its_promise(run):
    outcome = run("demo --json")
    assert outcome.status == 0
    assert outcome.json["observed"]["stay_rate"] >= 1 - outcome.json["plan"]["certificate"]["delta"]
    assert Path("staymode-demo.png").read_bytes().startswith(b"\x89PNG")
