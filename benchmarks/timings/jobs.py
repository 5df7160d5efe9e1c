"""Each feature as a Python call and as a command, on a system whose files lie in the current folder."""

from dataclasses import dataclass

import numpy as np
from common import peak_megabytes, timed
from worlds import five_mode_room, transitions

import staymode as sm
from staymode import envs
from staymode.catalogue import schema_of

METHODS = "inference", "energy", "geodesic"
WORLDS = {
    "Room 1": lambda seed: envs.room1(),
    "five modes": lambda seed: five_mode_room(),
    "12 states": lambda seed: envs.LinearSystem(12, 4, seed),
}


@dataclass(frozen=True)
class Case:
    world: str
    rows: int
    seed: int
    horizon: int = 20
    feedback: bool = False

    @property
    def env(self):
        return WORLDS[self.world](self.seed)

    def data(self):
        return sm.Transitions(*self.env.sample(self.rows, self.seed), schema=schema_of(self.env))

    def plan(self, model, method="inference"):
        env = self.env
        options = {"method": method, "desired": env.allowed, "feedback": self.feedback}
        return sm.plan(model, env.start, env.target, self.horizon, **options)


def prepare(settings):
    """Write the log, the model and the plan that the jobs start from. Returns the commands, and what was found."""
    from staymode.logs import write_table  # Not loaded for the jobs, whose first calls would gain by it.

    case = Case(**settings)
    data, env = case.data(), case.env
    names = [*data.schema.inputs, *(f"{name}_next" for name in env.state_names)]
    write_table("log.csv", dict(zip(names, np.hstack([data.inputs, data.next_states]).T)))
    model, test = sm.fit(data), transitions(env, 50_000, case.seed + 1)
    sm.save(model, "model.npz")
    sm.save(plan := case.plan(model), "plan.npz")
    stay = env.fly(env.start, plan.control, steps=case.horizon).stay_rate
    found = f"{model.modes} modes, held-out NLPP {-model.log_density(test).mean():.3f}"
    return _commands(case), f"{found}; the plan is {plan.reason or 'certified'}, and {stay:.1%} of its flights stay"


def _commands(case):
    env = case.env
    start, target, desired = (",".join(map(str, v)).replace("nan", "_") for v in (env.start, env.target, env.allowed))
    fit = f"fit log.csv --state {','.join(env.state_names)} --control {','.join(env.control_names)} -o out.npz"
    plan = f"plan model.npz --start {start} --target {target} --desired {desired} --horizon {case.horizon} -o out.csv"
    return {
        "help": "--help",
        "demo": "demo",
        "read": "columns log.csv",
        "fit, auto": fit,
        "fit, K given": f"{fit} --modes 2",
        "predict": "predict model.npz log.csv -o out.csv",
        **{f"plan, {m}": f"{plan} --method {m}" + " --feedback" * case.feedback for m in METHODS},
        "certify": "certify model.npz plan.npz",
        "report": "report model.npz plan.npz -o out.html",
        "explore": f"explore --env room1 --seed {case.seed} -o run-{{run}}",
    }


def _call(job, case):
    """The job's call, with all that it starts from loaded and nothing compiled."""
    env = case.env
    if job == "read":
        return lambda read=sm.read_logs: read("log.csv", state=env.state_names, control=env.control_names)
    if job == "explore":
        env = envs.room1(exploring=True)
        first = sm.Transitions(*env.sample_near_start(120, case.seed))
        return lambda explore=sm.explore: explore(env, first, env.target, seed=case.seed)
    model, plan = sm.load("model.npz"), sm.load("plan.npz")
    data = case.data() if job.startswith(("fit", "predict", "update")) else None
    if job == "MPC step":
        controller = sm.MPC(model, plan)
        return lambda: (controller.reset(), *map(controller.act, plan.states[:-1]))
    if job == "report":
        return lambda write=sm.write_report: write("out.html", model=model, plan=plan)
    return {
        "fit, auto": lambda: sm.fit(data),
        "fit, K given": lambda: sm.fit(data, 2),
        "update": lambda: model.update(data[: len(data) // 40]),
        "predict": lambda: model.predict(data.states, data.controls),
        **{f"plan, {method}": lambda method=method: case.plan(model, method) for method in METHODS},
        "certify": lambda: sm.certify(
            model, env.start, plan.controls, desired=env.allowed, gains=plan.gains, reference=plan.states
        ),
        "MPC, built": lambda: sm.MPC(model, plan),
        "save": lambda: sm.save(model, "out.npz"),
        "load": lambda: sm.load("model.npz"),
    }[job]


def measure(job, settings):
    """The first call's seconds, the median of up to five later calls', and the process's peak memory."""
    case = Case(**settings)
    return first_and_warm(_call(job, case), case.horizon if job == "MPC step" else 1)


def first_and_warm(call, steps=1):
    first, later = timed(call)[1], []
    while len(later) < 5 and sum(later) < 1:
        later.append(timed(call)[1])
    return first / steps, np.median(later) / steps, peak_megabytes()
