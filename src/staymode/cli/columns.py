"""List a log's columns or topics, with their rates and ranges, and suggest a fit command.

examples:
  staymode columns flight.csv
  staymode columns flight.ulg --json
"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from staymode.cli import options
from staymode.cli.output import Result
from staymode.errors import InputError

COMPILES = False


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="files, patterns or folders")
    parser.add_argument("--time", metavar="NAME", help="the column of times (default: guessed by name)")


def run(args: Namespace) -> Result:
    from staymode.logs import describe_log, suggest_reading

    tables = describe_log(args.logs, time=args.time)
    listing, reading = "\n\n".join(map(_listing, tables)), suggest_reading(tables)
    if reading is None:
        return Result({"tables": tables, "suggestion": None}, f"{listing}\n\nNo column holds numbers that change.")
    logs = [f"./{path}" if str(path).startswith("-") else str(path) for path in args.logs]
    command = shlex.join(["staymode", "fit", *logs, *options.as_flags(reading), "-o", "model.npz"])
    return Result({"tables": tables, "suggestion": command}, f"{listing}\n\n{_verdict(args.logs, reading)}\n{command}")


def _verdict(logs: list[Path], reading: dict[str, Any]) -> str:
    from staymode.logs import read_logs

    try:
        data = read_logs(logs, **reading)
    except InputError as error:
        return f"This guess from the names needs changing. {error}"
    step = f" of {data.schema.dt:g} s" if data.schema.dt else ""
    return f"This guess from the names gives {len(data):,} transitions{step}. Check it, then run:"


def _listing(table: dict[str, Any]) -> str:
    title = table["log"] if table["table"] == table["log"] else f"{table['table']} in {table['log']}"
    if table["problem"]:
        return f"{title} can't be read: {table['problem']}."
    title += f": {table['rows']:,} rows"
    if table["rate"]:
        title += f", {table['duration']:.6g} s at {table['rate']:.4g} Hz"
        title += f" by {table['time']}" if table["time"] else ""
    formats = {"min": ".6g", "max": ".6g", "rate": ".4g", "missing": ",", "text": ","}
    rows = [["column", "min", "max", "Hz", "missing", "text"]] + [
        [column["name"], *("-" if column[k] is None else format(column[k], f) for k, f in formats.items())]
        for column in table["columns"]
    ]
    first, *widths = (max(map(len, cells)) for cells in zip(*rows))
    lines = ("  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
    return "\n".join([title, *lines])
