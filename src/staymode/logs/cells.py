"""SQL that reads a cell as a number or a time, and the units of time."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from staymode.data import Floats
from staymode.errors import InputError

Stamps = NDArray[np.int64]
"""Times in whole nanoseconds, which a float can't hold for today's dates."""

NO_STAMP = np.iinfo(np.int64).min
SECOND = 10**9
UNITS = {"days": 86_400 * SECOND, "s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}

_UNIT_WORDS = {
    "s": r"s|secs?|seconds",
    "ms": r"ms|msecs?|millis|milliseconds",
    "us": r"[uµμ]s|usecs?|micros|microseconds",
    "ns": r"ns|nsecs?|nanos|nanoseconds",
}
_SLOWEST_STEP = 10
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", "-", "--", "–", "—", "?", ".")
_GROUPED = {mark: rf"[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d*)?" for mark, group in ((".", ","), (",", "."))}
_AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_DURATION = r"(\d+ days? )?\d+:\d\d:\d\d[\d.]*|\d+ days?"
_CLOCKS = (" %H:%M:%S.%n", " %H:%M:%S", " %H:%M", " %I:%M:%S.%n %p", " %I:%M:%S %p", " %I:%M %p", "")
_DAYS = (
    ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"),
    ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"),
    ("%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)


def literal(text: object) -> str:
    """`text` as an SQL string."""
    return "'" + str(text).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """A path that DuckDB takes neither for a pattern nor for a URL."""
    return literal(glob.escape(str(path.absolute())))


def trimmed(cell: str) -> str:
    return f"trim(coalesce({cell}::VARCHAR, ''), ' \t\u00a0')"


def is_missing(cell: str) -> str:
    return f"lower({trimmed(cell)}) IN ({', '.join(map(literal, _MISSING))})"


def is_ambiguous(cell: str) -> bool:
    """Whether the mark in a number such as 1,234 could be a decimal one or a thousands separator."""
    return bool(re.fullmatch(_AMBIGUOUS, cell))


def decimal_mark(sample: Iterable[str]) -> str | None:
    """The one decimal mark that these cells prove, if any."""
    marks = set()
    for cell in map(str.strip, sample):
        found = re.fullmatch(r"[-+−]?\d*([.,])\d+([eE][-+]?\d+)?", cell)
        if found and not is_ambiguous(cell):
            marks.add(found[1])
        elif "," in cell and "." in cell:
            marks |= {mark for mark, grouped in _GROUPED.items() if re.fullmatch(grouped, cell)}
    return marks.pop() if len(marks) == 1 else None


def plain_number(cell: str, mark: str | None, *, commas_are_decimal: bool) -> str:
    """The text of a number with a decimal point, an ASCII sign and no thousands separators."""
    text = f"translate({cell}::VARCHAR, '−－．０１２３４５６７８９', '--.0123456789')"
    spaced = r"(\d)[ ''’\x{a0}\x{202f}](\d{3})"
    for _ in range(2):  # Neighbouring groups share a digit, so one pass takes every other separator.
        text = rf"regexp_replace({text}, '{spaced}', '\1\2', 'g')"
    text = trimmed(text)
    if mark:
        ungrouped = f"replace({text}, '{'.' if mark == ',' else ','}', '')"
        text = f"if(regexp_full_match({text}, '{_GROUPED[mark]}'), {ungrouped}, {text})"
    elif not commas_are_decimal:
        text = f"if(regexp_full_match({text}, '{_AMBIGUOUS}'), NULL, {text})"
    # Nearly every cell takes the first branch, which needs no regular expression.
    easy = f"{cell}::VARCHAR"
    if mark == ",":
        easy = f"if(contains({easy}, '.'), NULL, replace({easy}, ',', '.'))"
    return f"if(try_cast({easy} AS DOUBLE) IS NOT NULL, {easy}, replace({text}, ',', '.'))"


def whole_and_fraction(number: str) -> tuple[str, str]:
    """The text of a number in two parts, so that no digit of an epoch time is lost."""
    value = f"try_cast({number} AS DOUBLE)"
    simple = f"NOT regexp_matches({number}, '[eE-]') AND {value} >= 1"
    whole = f"try_cast(if({simple}, split_part({number}, '.', 1), {number}) AS BIGINT)"
    fraction = f"if({simple}, try_cast('0.' || split_part({number}, '.', 2) AS DOUBLE), {value} - {whole})"
    return whole, fraction


def date_readings(cell: str) -> list[str]:
    """Nanoseconds by each way of writing a date or a time of day; NULL where it doesn't fit."""
    text = rf"regexp_replace({trimmed(cell)}, '(:\d\d),(\d)', '\1.\2')"
    # TIMESTAMPTZ honours the offset but stops at microseconds.
    nanoseconds = rf"rpad(regexp_extract({text}, '\.\d{{6}}(\d{{1,3}})', 1), 3, '0')::BIGINT"
    iso = f"epoch_ns(try_cast({text} AS TIMESTAMPTZ)) + {nanoseconds}"
    readings = [
        rf"if(regexp_matches({text}, '^\d{{4}}[-/]'), {iso}, NULL)",
        rf"if(regexp_full_match({text}, '{_DURATION}'), epoch_ns(try_cast({text} AS INTERVAL)), NULL)",
    ]
    for days in (*_DAYS, ("",)):
        formats = [(day + clock).strip() for day in days for clock in _CLOCKS if day or "%p" in clock]
        readings.append(f"epoch_ns(try_strptime({text}, [{', '.join(map(literal, formats))}]))")
    return [f"try({reading})" for reading in readings]


def as_stamps(counts: NDArray[Any], unit: str) -> Stamps:
    """Whole numbers of `unit` as nanoseconds, with NO_STAMP for one that is too large to be a time."""
    fits = np.abs(counts) < np.iinfo(np.int64).max // UNITS[unit]
    return np.where(fits, np.where(fits, counts, 0).astype(np.int64) * UNITS[unit], NO_STAMP)


def named_unit(name: str) -> str | None:
    """The unit of time that a name ends in, as in `time_ms` or `t (us)`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return next((u for u, ways in _UNIT_WORDS.items() if re.search(rf"(^|[\W_])({ways})\W*$", words)), None)


def time_unit(name: str, values: Floats, *, stated: str | None = None, trust_seconds: bool = True) -> str:
    """The unit that a time column's size shows (epoch times), else the `stated` one or its name's, else seconds.

    Unless `trust_seconds`, rows that would be many seconds apart are refused: most are in a smaller unit.
    """
    size = np.median(np.abs(values))
    for unit, least in (("ns", 1e17), ("us", 1e14), ("ms", 1e11)):
        if 3 * least <= size < 50 * least:
            return unit
    if named := named_unit(stated or "") or named_unit(name):
        return named
    step = usual_step(values)
    # Spreadsheets count dates in days from 1900, but these could also be the seconds since midnight.
    if 36_000 < size < 60_000 and 0 < step < 2e-4:
        raise InputError(f"Column {name!r} may be a spreadsheet's dates; give time_unit as 'days' or 's'.")
    is_epoch = 3e8 <= size < 5e9
    if not trust_seconds and step >= (1000 if is_epoch else _SLOWEST_STEP):
        raise InputError(
            f"The times in column {name!r} are {step:g} apart, which is long for seconds; give time_unit as "
            f"'s', 'ms', 'us' or 'ns'."
        )
    return "s"


def usual_step(times: Floats) -> float:
    """The median interval among the first times, in whatever order they come."""
    steps = np.diff(np.unique(times[:10_000]))
    return float(np.median(steps)) if len(steps) else 0.0
