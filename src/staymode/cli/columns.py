"""List a log's columns or topics, with their rates and ranges.

examples:
  staymode columns flight.csv
  staymode columns flight.ulg --json
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from staymode.cli.output import Result

COMPILES = False


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="files, patterns or folders")
    parser.add_argument("--time", metavar="NAME", help="the column of times (default: guessed by name)")


def run(args: Namespace) -> Result:
    from staymode.logs import describe_log

    tables = describe_log(args.logs, time=args.time)
    return Result({"tables": tables}, "\n\n".join(map(_listing, tables)))


def _listing(table: dict[str, Any]) -> str:
    title = table["log"] if table["table"] == table["log"] else f"{table['table']} in {table['log']}"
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
