"""Explore an environment safely, until a plan to the target is certified.

Every transition is saved as it arrives, and the same command resumes a run that was stopped. Without a
certified plan the results are written all the same, with exit status 3.

examples:
  staymode explore --env room1 -o run
  staymode explore --env MountainCarContinuous-v0 --target 0.45,_ -o run
  staymode explore --env mylab:Drone-v0 --logs hover.csv --state x,y --control vx,vy --target 1,2 -o run
"""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import staymode as sm
from staymode import limits
from staymode.cli import options, values
from staymode.cli.output import NOT_CERTIFIED, Result, notice, progress, resumable
from staymode.errors import InputError

if TYPE_CHECKING:
    from staymode.data import Schema, Transitions
    from staymode.envs import ModalEnv
    from staymode.exploration import Exploration

_JOURNAL, _POLICY = "journal.jsonl", "policy.npz"
_RESULTS = ("exploration.npz", "model.npz", "plan.csv", "transitions.csv", "episodes.csv", "exploration.gif")
_PASSED_ON = (
    "delta",
    "strategy",
    "criterion",
    "max_episodes",
    "episode_steps",
    "horizon",
    "feedback",
    "history",
    "experts",
    "seed",
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--env", required=True, metavar="NAME", help="a built-in simulator, a Gymnasium id, or module:Id")
    add("--target", metavar="STATE", help="1.2,2.8, or y=2.8 to leave x free (default: a built-in's own)")
    add("-o", "--output", dest="folder", default="exploration", help="for the results (default %(default)s)")
    add("--logs", nargs="+", type=Path, metavar="LOG", help="transitions from around the start")
    add("--rows", type=int, metavar="N", help="how many a built-in samples there (default 120; 0: explore with none)")
    add("--delta", type=float, metavar="P", help="the most risk for the final plan's path (default 0.2)")
    add("--mission", type=Path, metavar="FILE", help="a TOML file of obstacles to keep out of")
    add("--step-risk", type=float, metavar="P", help="the most for an exploring step (default 0.2; 1: any)")
    add("--strategy", help="adaptive (the default), or the thesis's modeopt")
    add("--criterion", help="what is informative: joint (the default), factorised, indicator, bald or none")
    add("--episodes", dest="max_episodes", type=int, metavar="N", help="the most episodes (default 30)")
    add(
        "--steps", dest="episode_steps", type=int, metavar="N", help="the most steps in an episode (default: as needed)"
    )
    add("--horizon", type=int, metavar="STEPS", help="the steps of the final plan (default: as needed)")
    add("--feedback", action=BooleanOptionalAction, help="plan for flight under feedback (default: if it has momentum)")
    add("--tolerance", metavar="WIDTHS", help="how near the target the plan must end")
    add("--held-context", metavar="VALUES", help="the value that the logs' --context columns will hold")
    add("--resolution", metavar="WIDTHS", help="the narrowest patch that matters, in the states' units")
    add("--gate-inputs", metavar="NAMES", help="the states that decide the mode (default: the places)")
    add("--history", type=int, metavar="STEPS", help="past steps to remember (default: as needed)")
    add("--experts", metavar="FAMILY", help="auto (the default), gp or neural")
    add("--max-noise", metavar="SDS", help="also allow any mode whose noise is under this, for each state")
    options.add_seed(parser)
    options.add_reading(parser, required=False)


def run(args: Namespace) -> Result:
    from staymode.catalogue import make_env
    from staymode.envs import ModalEnv

    with resumable(args.folder, [_JOURNAL, _POLICY, *_RESULTS], args.logs or []) as folder:
        with make_env(args.env, exploring=True, flat=False) as env:
            own = env.unwrapped if isinstance(env.unwrapped, ModalEnv) else None
            data = _initial_data(args, env, own)
            result = _explore(env, data, folder / _JOURNAL, _settings(args, data, own))
        _write(folder, result, own)
    notice(f"Wrote {', '.join([*_RESULTS, *[_POLICY] * bool(result.policy)])} in {folder}.")
    return Result(result.to_dict(), str(result), 0 if result.certified else NOT_CERTIFIED)


def _initial_data(args: Namespace, env: Any, own: "ModalEnv | None") -> "Transitions | Schema":
    from staymode.catalogue import schema_of
    from staymode.data import Transitions, as_count
    from staymode.exploration.stock import Stock

    if args.logs:
        if not (args.state and args.control) or args.rows is not None:
            raise InputError("--logs needs --state and --control, and can't go with --rows.")
        return options.read(args).arranged_as(schema_of(own)) if own else options.read(args)
    if args.state or args.control or (own is None and args.rows):
        raise InputError(f"Give --logs, with a few dozen transitions from around the start of {args.env}.")
    rows = as_count("--rows", 120 if args.rows is None else args.rows, limits.ROWS, least=0)
    seed = as_count("--seed", args.seed, 2**63, least=0)
    if own is None:
        return Stock(env, seed).checked(None)
    return Transitions(*own.sample_near_start(rows, seed), schema=schema_of(own)) if rows else schema_of(own)


def _settings(args: Namespace, data: "Transitions | Schema", own: "ModalEnv | None") -> dict[str, Any]:
    """The options that were given, under `explore`'s names."""
    from staymode.logs import as_names

    schema = data if isinstance(data, sm.Schema) else data.schema
    states = schema.state
    settings = {name: getattr(args, name) for name in _PASSED_ON if getattr(args, name) is not None}
    if args.step_risk is not None:
        settings["step_risk"] = None if args.step_risk == 1 else args.step_risk
    if args.target is not None:
        settings["target"] = values.place("--target", args.target, schema, free=True)
    elif own:
        settings["target"] = own.target
    gated = [states[index] for index in values.positions("--gate-inputs", as_names(args.gate_inputs), states)]
    settings |= {
        "gate": sm.GatePrior(inputs=gated or None),
        "resolution": values.vector("--resolution", args.resolution, gated or states, shared=True),
        "tolerance": values.vector("--tolerance", args.tolerance, states, shared=True),
        "context": values.vector("--held-context", args.held_context, schema.context),
    }
    mission = sm.read_mission(args.mission) if args.mission else {}
    for name in sorted(mission.keys() & {"via", "rate_limits"}):
        raise InputError(f"Exploring keeps only to obstacles, so take {name} out of {args.mission}.")
    return settings | mission | {"max_noise": values.vector("--max-noise", args.max_noise, states, shared=True)}


def _explore(env: Any, data: "Transitions | Schema", journal: Path, settings: dict[str, Any]) -> "Exploration":
    resumed, steps = journal.exists(), count(1)
    with progress(60) as stage:
        stage(f"resuming from {journal}" if resumed else "learning from the initial data")
        try:
            return sm.explore(
                env,
                data,
                journal=journal,
                on_step=lambda: stage(f"exploring: step {next(steps)}"),
                on_episode=lambda episode: notice(f"Finished an episode: {episode}"),
                **settings,
            )
        except InputError:
            # A journal with only its header would tie the folder to the task that was just refused.
            if not resumed and journal.exists() and journal.read_bytes().count(b"\n") <= 1:
                journal.unlink()
            raise


def _write(folder: Path, result: "Exploration", own: "ModalEnv | None") -> None:
    from staymode.logs import write_table
    from staymode.report import animate_exploration
    from staymode.storage import write_plan_table

    whole, model, plan, transitions, episodes, animation = (folder / name for name in _RESULTS)
    sm.save(result, whole)
    sm.save(result.model, model)
    if result.policy:
        sm.save(result.policy, folder / _POLICY)
    write_plan_table(plan, result.plan)
    write_table(transitions, _transitions(result, own))
    rows = [{"episode": number, **episode.to_dict()} for number, episode in enumerate(result.episodes, 1)]
    names = "episode", "steps", "surprises", "probability", "certified", "seconds"
    write_table(episodes, {name: [row[name] for row in rows] for name in names})
    animate_exploration(result, animation)


def _transitions(result: "Exploration", own: "ModalEnv | None") -> dict[str, Any]:
    """A log that `fit` can read. The initial data are episode 0."""
    import numpy as np

    from staymode.storage import own_names

    data, schema = result.data, result.data.schema
    surprises = [np.zeros(len(result.initial_data)), *(episode.surprises for episode in result.episodes)]
    episode, surprise, true_mode = own_names(schema, "episode", "surprise", "true_mode")
    return {
        episode: np.repeat(np.arange(len(surprises)), list(map(len, surprises))),
        **dict(zip(schema.inputs, data.inputs.T)),
        **{f"{name}_next": column for name, column in zip(schema.state, data.next_states.T)},
        surprise: np.concatenate(surprises).astype(int),
        **({true_mode: own.mode(data.states)} if own else {}),
    }
