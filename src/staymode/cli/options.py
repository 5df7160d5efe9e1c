"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from staymode.cli import values

if TYPE_CHECKING:
    from staymode.data import Schema


def add_output(parser: ArgumentParser, help: str, default: str | None = None) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", default=default, help=help)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same result (default 0)")


def add_start(parser: ArgumentParser, *, required: bool = False) -> None:
    help = "the first state: 0.5,-2 or x=0.5,y=-2" + ("" if required else " (default: the plan's)")
    parser.add_argument("--start", required=required, metavar="STATE", help=help)


def add_delta(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--delta", type=float, metavar="P", help="the most risk for the whole path (default 0.05)"
    )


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
    add("--context", metavar="VALUES", help="what the model's context columns will hold")


def setting(args: Namespace, schema: "Schema") -> dict[str, Any]:
    """Those of the options above that were given, under the library's names."""
    typed = vars(args)
    parsed = {
        "start": values.vector("--start", typed.get("start"), schema.state),
        "delta": typed.get("delta"),
        "desired": values.modes("--desired", typed.get("desired")),
        "control_limits": values.ranges("--control-limits", typed.get("control_limits"), schema.control),
        "state_limits": values.ranges("--state-limits", typed.get("state_limits"), schema.state),
        "context": values.vector("--context", typed.get("context"), schema.context),
    }
    return {name: value for name, value in parsed.items() if value is not None}
