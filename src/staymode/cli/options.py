"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from staymode.cli import values

if TYPE_CHECKING:
    from staymode.data import Schema, Transitions

_READING = (
    *("state", "control", "context", "angles", "time", "dt", "time_unit", "max_gap", "episode"),
    *("where", "heading", "latlon", "body_frame", "unsafe"),
)


def add_output(parser: ArgumentParser, help: str, default: str | None = None) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", default=default, help=help)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same result (default 0)")


def add_start(parser: ArgumentParser, *, required: bool = False) -> None:
    help = "the first state: 0.5,-2 or x=0.5,y=-2 or lat=47.4,lon=8.5" + ("" if required else " (default: the plan's)")
    parser.add_argument("--start", required=required, metavar="STATE", help=help)


def add_delta(parser: ArgumentParser) -> None:
    parser.add_argument("--delta", type=float, metavar="P", help="the most risk for the whole path (default 0.05)")


def add_reading(parser: ArgumentParser, *, required: bool = True) -> None:
    """How `args.logs` become transitions."""
    add = parser.add_argument_group("reading the logs (NAMES are separated by commas)").add_argument
    add("--state", required=required, metavar="NAMES", help="the columns of the state")
    add("--control", metavar="NAMES", default="", help="the columns of the controls")
    add("--next", metavar="NAMES", default="", help="the next state, if each row has it (default: NAME_next)")
    add("--context", metavar="NAMES", default="", help="measured inputs that are neither state nor control")
    add("--angles", metavar="NAMES", default="", help="the states that wrap, in radians")
    add("--time", metavar="NAME", help="the column of times")
    add("--dt", type=float, metavar="SECONDS", help="the model's step (default: the log's period)")
    add("--time-unit", metavar="UNIT", help="days, s, ms, us or ns, if the times don't show it")
    add("--max-gap", type=float, metavar="SECONDS", help="the longest interval between rows to bridge")
    add("--episode", metavar="NAME", help="the column that tells runs in one file apart")
    add("--where", metavar="CONDITIONS", help="the rows to keep, such as 'armed and z < -0.5'")
    add("--unsafe", metavar="NAME", help="a column that flags the rows where something went wrong")
    add("--heading", metavar="NAMES", default="", help="a quaternion or an angle; it gives the column heading")
    add("--latlon", metavar="NAMES", default="", help="latitude and longitude; they give east and north, in metres")
    add("--origin", metavar="LAT,LON", help="where east and north are 0 (default: amid the first log)")
    add(
        "--body-frame", metavar="NAMES", default="", help="a forward and a sideways command; they give world_x, world_y"
    )


def read(args: Namespace) -> "Transitions":
    from staymode.logs import read_logs

    given = {name: getattr(args, name) for name in _READING}
    origin = values.vector("--origin", args.origin, ("lat", "lon"))
    return read_logs(args.logs, next_state=args.next, origin=origin, **given)


def as_flags(reading: Mapping[str, Any]) -> list[str]:
    """Arguments of `read_logs` as the words of a command line."""
    flags: list[str] = []
    for name, value in filter(itemgetter(1), reading.items()):
        flag = f"--{name.replace('_', '-')}"
        text = ",".join(value) if isinstance(value, list | tuple) else f"{value:g}" if name == "dt" else value
        flags += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return flags


def add_past(parser: ArgumentParser) -> None:
    parser.add_argument("--past", type=Path, metavar="LOG", help="a log that ends at the start (default: from rest)")


def add_setting(parser: ArgumentParser, *, state_limits: bool = True) -> None:
    """What a flight must keep to."""
    add = parser.add_argument
    add("--desired", metavar="MODES", help="the modes to stay in, such as 0,1 (default: the start's)")
    add(
        "--control-limits",
        metavar="RANGES",
        help="-5:5 for all, or vx=-5:5,vy=:2 (default: the data's range)",
    )
    if state_limits:
        add("--state-limits", metavar="RANGES", help="the same, for the states")
        add("--mission", type=Path, metavar="FILE", help="a TOML file of obstacles, waypoints and rate limits")
    add("--context", metavar="VALUES", help="what the model's context columns will hold")


def setting(args: Namespace, schema: "Schema") -> dict[str, Any]:
    """Those of the options above that were given, under the library's names."""
    from staymode.storage import read_mission

    typed = vars(args)
    parsed = {
        "start": values.place("--start", typed.get("start"), schema),
        "delta": typed.get("delta"),
        "desired": values.modes("--desired", typed.get("desired")),
        "control_limits": values.ranges("--control-limits", typed.get("control_limits"), schema.control),
        "state_limits": values.ranges("--state-limits", typed.get("state_limits"), schema.state),
        "context": values.vector("--context", typed.get("context"), schema.context),
    }
    parsed |= read_mission(args.mission) if typed.get("mission") else {}
    return {name: value for name, value in parsed.items() if value is not None}
