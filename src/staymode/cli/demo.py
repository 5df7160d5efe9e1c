"""Show the whole job on a simulated room: sample, fit, plan, certify and fly.

example:
  staymode demo -o demo.png
"""

from argparse import ArgumentParser, Namespace

import staymode as sm
from staymode.cli import fit, options
from staymode.cli.output import NOT_CERTIFIED, Result, notice, progress
from staymode.errors import require_choice

_ROWS, _FLIGHTS = 4000, 1000


def configure(parser: ArgumentParser) -> None:
    options.add_output(parser, "the picture: .png, .svg or .pdf (default %(default)s)", "staymode-demo.png")
    options.add_seed(parser)


def run(args: Namespace) -> Result:
    from staymode.catalogue import schema_of
    from staymode.cli.flying import describe
    from staymode.data import as_count, atomic_path, numbers
    from staymode.envs import room1
    from staymode.report import plot_overview

    require_choice("The picture's suffix", args.output.suffix.lower(), [".png", ".svg", ".pdf"])
    room, seed = room1(), as_count("--seed", args.seed, 2**63, least=0)
    with progress(fit.STAGES + 3) as stage:
        stage("sampling the room")
        data = sm.Transitions(*room.sample(_ROWS, seed), schema=schema_of(room))
        model = sm.fit(data, seed=seed, progress=stage)
        stage("planning and certifying")
        plan = sm.plan(model, room.start, room.target, seed=seed)
        stage("flying")
        flights = room.fly(room.start, plan.controls, flights=_FLIGHTS, seed=seed)
        stage("drawing")
        with atomic_path(args.output) as scratch:
            plot_overview(model, plan, flights.states).savefig(scratch)
    notice(f"Saved the picture as {args.output}.")
    summary, promised = model.summary(), plan.certificate
    observed = describe(flights, model.schema, "the true room")[0]
    rows = [
        ("", "promised", f"observed in {_FLIGHTS:,} true flights"),
        ("stays in the mode", f"at least {promised.lower_bound:.1%}", f"{flights.stay_rate:.1%}"),
        ("mean end", numbers(promised.states[-1]), numbers(observed["mean_end"])),
        ("sd of the end", numbers(promised.deviations[-1], 2), numbers(observed["end_sd"], 2)),
    ]
    comparison = "\n".join(f"{what:20}{said:20}{seen}" for what, said, seen in rows)
    return Result(
        {
            "model": summary.to_dict(),
            "plan": plan.to_dict(),
            "observed": observed,
            "picture": str(args.output),
        },
        f"{summary}\n\n{plan}\n\n{comparison}",
        0 if plan.certified else NOT_CERTIFIED,
    )
