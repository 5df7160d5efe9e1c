"""The largest inputs accepted. Past them the answer is a quick refusal, before memory runs out."""

from staymode.errors import InputError

ROWS = 20_000_000
DIMENSIONS = 64
MODES = 10
INDUCING_POINTS = 1024
HORIZON = 1000
HISTORY = 32
OBSTACLES = 1000
OBSTACLE_STATES = 4
POLYGON_POINTS = 1000
MAP_CELLS = 25_000_000
WAYPOINTS = 100
SMALLEST_DELTA = 1e-4
LOG_BYTES = 8 * 2**30
MODEL_BYTES = 512 * 2**20


def require_within(what: str, size: float, limit: int) -> None:
    """Refuse `size` of `what` (a plural noun) when it is over `limit`."""
    if size > limit:
        raise InputError(f"There are {size:,.0f} {what}, and the limit is {limit:,}.")
