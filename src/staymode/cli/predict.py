"""Give each row's mode probabilities and next state.

A table of states alone gets the modes. One that has outcomes also gets their log density.

examples:
  staymode predict model.npz points.csv -o predictions.csv
  staymode predict model.npz later_flight.csv --as-log --json
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import staymode as sm
from staymode.cli import options
from staymode.cli.output import Result, notice

if TYPE_CHECKING:
    from staymode.data import Floats, Schema


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a saved model")
    parser.add_argument("table", type=Path, metavar="TABLE", help="rows under the model's column names")
    parser.add_argument("--as-log", action="store_true", help="make transitions of TABLE first, as fit did")
    options.add_output(parser, "a .csv, .tsv or .parquet table (default: CSV on standard output)")


def run(args: Namespace) -> Result:
    from staymode.cli.inputs import load_model
    from staymode.logs import read_like, write_table
    from staymode.storage import own_names

    model = load_model(args.model)
    schema = model.schema
    rows: sm.Transitions | None
    if args.as_log:
        data = model.steps(read_like(args.table, schema))
        states, controls, context, rows = data.states, data.controls, data.context, data
    else:
        states, controls, context, outcomes = _read(args.table, schema)
        model.inputs(states, controls, context, gate_only=outcomes is None)
        rows = (
            outcomes if outcomes is None else sm.Transitions(states, controls, outcomes, context=context, schema=schema)
        )
    results: dict[str, Any] = {}
    densities = None
    if controls is None and schema.control and rows is None:
        notice(f"{args.table} has no controls ({', '.join(schema.control)}), so only the modes are given.")
        chances = model.mode_probabilities(states, controls, context)
    else:
        prediction, densities = (model.predict(states, controls, context), None) if rows is None else model.assess(rows)
        chances, results = prediction.mode_probabilities, {"mean": prediction.mean, "sd": prediction.variance**0.5}
    by_row = {"mode": chances.argmax(axis=1), "seen": model.seen(states, controls, context)}
    totals: dict[str, Any] = {"rows": len(states), "seen_share": by_row["seen"].mean(), "nlpp": None}
    text = f"{len(states):,} rows, {totals['seen_share']:.1%} of them on seen ground"
    if densities is not None:
        by_row["log_density"] = densities
        totals["nlpp"] = -by_row["log_density"].mean()
        text += f"; NLPP {totals['nlpp']:.3f} nats"

    added = {f"p_mode_{mode}": column for mode, column in enumerate(chances.T)}
    for kind, matrix in results.items():
        added |= {f"{name}_next_{kind}": column for name, column in zip(schema.state, matrix.T)}
    added |= by_row | {"seen": by_row["seen"].astype(int)}
    table: dict[str, Any] = {}
    for names, matrix in ((schema.state, states), (schema.control, controls), (schema.context, context)):
        table |= {} if matrix is None else dict(zip(names, matrix.T))
    table |= dict(zip(own_names(schema, *added), added.values()))
    if args.output:
        write_table(args.output, table)
        notice(f"Wrote {args.output}.")
        return Result(totals, f"{text}.")
    return Result({**totals, "state_names": schema.state, "mode_probabilities": chances, **results, **by_row}, table)


def _read(path: Path, schema: "Schema") -> "tuple[Floats, Floats | None, Floats | None, Floats | None]":
    """States, controls, context and outcomes. Each group but the first may be absent, but only as a whole."""
    import numpy as np

    from staymode.logs import read_columns

    groups = (
        schema.control,
        schema.context,
        schema.next_state or tuple(f"{name}_next" for name in schema.state),
    )
    found = read_columns(path, schema.state, [name for group in groups for name in group])

    def matrix(names: tuple[str, ...]) -> Any:
        present = [found[name] for name in names if name in found]
        if present and len(present) < len(names):
            read_columns(path, names)  # Raises the error that suggests the nearest names.
        return np.column_stack(present) if present else None

    return matrix(schema.state), matrix(groups[0]), matrix(groups[1]), matrix(groups[2])
