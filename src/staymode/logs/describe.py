"""What a log holds, as plain data."""

import re
from typing import Any

import numpy as np

from staymode.errors import InputError
from staymode.logs.cells import NO_STAMP, SECOND, Stamps
from staymode.logs.log import Log
from staymode.logs.signals import Clock
from staymode.logs.sources import Source, open_logs
from staymode.logs.table import Table
from staymode.logs.timeline import strays

_TIME_NAME = re.compile(r"(t|%?times?|time ?stamp|stamp|date|date ?time|secs?|seconds)([\W_].*|[mun]s)?", re.I)
_COLUMNS_AT_ONCE = 16


def describe_log(source: Source, *, time: str | None = None) -> list[dict[str, Any]]:
    """One dictionary for each table or topic, ready for JSON.

    Its keys are `log`, `table`, `rows`, `time` (the column used as the clock; by default one whose name
    suggests it), `duration` in seconds, `rate` in hertz and `columns`. Each column has `name`, `numbers`,
    `missing` and `text` (counts of cells), `min`, `max` and `rate`. What is unknown is None. `problem` says
    why a topic can't be read; it then has no rows or columns.
    """
    return [_describe(log, table, time) for log in open_logs(source) for table in log.tables]


def _describe(log: Log, table: Table, time: str | None) -> dict[str, Any]:
    heading = {"log": log.label, "table": table.label.removesuffix(f" in {log.label}"), "problem": table.problem}
    if table.problem:
        return heading | {"rows": 0, "time": None, "duration": None, "rate": None, "columns": []}
    time, stamps = _clock(table, time)
    named = [index for index, name in enumerate(table.names) if name]
    columns = []
    for start in range(0, len(named), _COLUMNS_AT_ONCE):
        batch = named[start : start + _COLUMNS_AT_ONCE]
        numbers = table.numbers(batch)
        for index, values, is_text in zip(batch, numbers.values.T, numbers.is_text.T):
            known = ~np.isnan(values)
            columns.append(
                {
                    "name": table.names[index],
                    "numbers": int(known.sum()),
                    "missing": int((~known & ~is_text).sum()),
                    "text": int(is_text.sum()),
                    "min": float(values[known].min()) if known.any() else None,
                    "max": float(values[known].max()) if known.any() else None,
                    "rate": _rate(stamps[known]),
                }
            )
    timed = stamps[stamps != NO_STAMP]
    timed = timed[~strays(timed)] if len(timed) else timed
    return heading | {
        "rows": table.rows,
        "time": time,
        "duration": int(np.ptp(timed)) / SECOND if len(timed) else None,
        "rate": _rate(timed),
        "columns": columns,
    }


def _clock(table: Table, time: str | None) -> tuple[str | None, Stamps]:
    if table.clock is not None and not (time and Log.of(table).matches(time)):
        return None, table.clock
    if time:
        return time, table.stamps(Log.of(table).find(time).position)
    for index, name in enumerate(table.names):
        if _TIME_NAME.fullmatch(name):
            try:
                return name, table.stamps(index)
            except InputError:  # Only its name made it look like a time.
                continue
    return None, np.full(table.rows, NO_STAMP)


def _rate(stamps: Stamps) -> float | None:
    stamps = stamps[stamps != NO_STAMP]
    distinct = np.unique(stamps)
    period = Clock(distinct, np.ones(len(distinct), bool)[1:]).period
    return SECOND / period if period else None
