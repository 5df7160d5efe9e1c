"""Memory, neural experts, missions, the alarm and policies, as Python calls and commands, on a drone's raw log."""

from pathlib import Path

import numpy as np
from ground.vehicles import Vehicle

import staymode as sm
from timings.jobs import first_and_warm

COLUMNS = {"state": "x,y", "control": "ux,uy", "time": "t", "episode": "flight"}
FLIGHTS = 20


def _drone(settings):
    return Vehicle(lag=0.3, delay=0.25, tracker_noise=0.005, dt=settings["dt"], seconds=settings["seconds"])


def prepare(settings):
    """Write the log, the missions, the model and the plan. Returns the commands, and what was found."""
    from staymode.logs import write_table

    drone, rng = _drone(settings), np.random.default_rng(settings["seed"])
    data, (start, target) = drone.log(settings["seed"], FLIGHTS), drone.task()
    flight, step = np.divmod(np.arange(len(data)), len(data) // FLIGHTS)
    write_table("log.csv", {"flight": flight, "t": step * drone.dt, **dict(zip(data.schema.inputs, data.inputs.T))})
    for count in (10, 100):
        # Posts along the far wall, which every flight is checked against, and one on the way round the jet.
        centres = [[-0.7, 0.0], *rng.uniform([-2.9, -2.9], [-2.2, 2.9], (count - 1, 2)).tolist()]
        Path(f"{count}.toml").write_text("".join(f"[[ball]]\ncentre = {own}\nradius = 0.1\n" for own in centres))
    sm.save(model := sm.fit(sm.read_logs("log.csv", **COLUMNS)), "model.npz")
    sm.save(plan := sm.plan(model, start, target, feedback=True), "plan.npz")
    fit = f"fit log.csv {' '.join(f'--{name} {value}' for name, value in COLUMNS.items())} -o out.npz"
    ends = f"--start {start[0]},{start[1]} --target {target['x']},{target['y']}"
    commands = {
        "fit, memory": fit,
        "fit, neural": f"{fit} --experts neural",
        "plan": f"plan model.npz {ends} --feedback -o out.csv",
        **{f"{n} obstacles": f"plan model.npz {ends} --feedback --mission {n}.toml -o out.csv" for n in (10, 100)},
        "alarm": "alarm model.npz log.csv",
        "policy": f"policy model.npz {ends}",
        "export": "export plan.npz",
    }
    return commands, f"{model.modes} modes and {model.history} steps of memory; {plan.reason or 'certified'}"


def measure(job, settings):
    model, plan, (start, target) = sm.load("model.npz"), sm.load("plan.npz"), _drone(settings).task()
    if job == "MPC step":
        controller = sm.MPC(model, plan)
        return first_and_warm(lambda: (controller.reset(), *map(controller.act, plan.states[:-1])), len(plan.controls))
    data = sm.read_logs("log.csv", **COLUMNS) if job.startswith(("fit", "alarm")) else None
    mission = sm.read_mission(f"{job.split()[0]}.toml") if job.endswith("obstacles") else {}
    calls = {
        "fit, memory": lambda: sm.fit(data),
        "fit, neural": lambda: sm.fit(data, experts="neural"),
        "alarm": lambda: sm.Alarm(model).scan(data),
        "policy": lambda: sm.learn_policy(model, target),
        "export": lambda: sm.export(plan, "out.onnx"),
    }
    return first_and_warm(calls.get(job, lambda: sm.plan(model, start, target, feedback=True, **mission)))
