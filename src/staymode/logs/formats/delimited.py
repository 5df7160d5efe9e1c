"""CSV, TSV and other delimited text.

DuckDB parses the file, but is told the delimiter and where the header is: its own sniffer splits
`0,5;1,5` at the commas, and reads a file with one short row as a single column. After a stray quote it drops
rows without a word, so its count is checked against the file's lines. A file that it can't take as it
stands is first copied, row by row, into a regular one.
"""

import csv
import re
import shutil
import statistics
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from staymode.errors import InputError
from staymode.logs import dropped
from staymode.logs.cells import file_literal, is_missing, literal, trimmed
from staymode.logs.database import query
from staymode.logs.formats import text
from staymode.logs.formats.header import Header, Row, delimiter_of, find_header, is_number, later_header, used_width
from staymode.logs.names import key
from staymode.logs.nesting import unpacked
from staymode.logs.table import SAMPLE_ROWS, Table

_TOO_LONG = "a row with more cells than the header"
_COMMENT = f"coalesce(starts_with(c0, '#') AND NOT regexp_full_match(c0, '{text.SPREADSHEET_ERROR}'), false)"


class _Scratch:
    """A file that lasts as long as any table refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="staymode-"), "rows.csv")
        weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    with text.opened(path) as file:
        lines = list(islice((line for line in file if line != "\n"), SAMPLE_ROWS))
        if not any(map(str.strip, lines)):
            raise InputError(f"{path} is empty.")
        delimiter = delimiter_of(lines, wanted)
        width = statistics.median_high(len(row) for line in lines for row in text.rows([line], delimiter, 0))
        head = [[cell.strip() for cell in row] for row in text.rows(lines, delimiter, width) if row]
        header = find_header(path, head, wanted)
        sample = [row for row in head[header.rows :] if any(row) and not text.is_comment(row)]
        survey = text.survey(path)
        is_cut = _is_cut(next(text.rows([survey.unfinished], delimiter, 0), []), sample[:-1])
        table = None
        if delimiter != " " and not survey.mixed_endings and _splits_plainly(lines, delimiter, head):
            table = _as_it_stands(path, delimiter, header, sample, survey.lines, is_cut)
        if table is None:
            file.seek(0)
            table = _copied(path, text.rows(file, delimiter, width), header, sample, is_cut)
    left_out = {dropped.CUT_SHORT: int(is_cut), dropped.ABOVE_HEADER: header.skipped}
    table = replace(
        table, units=header.units, nested=header.stacked, commas_are_decimal=delimiter == ";", dropped=left_out
    )
    return [unpacked(table)]


def _splits_plainly(lines: list[str], delimiter: str, head: list[Row]) -> bool:
    plain = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return list(map(len, plain)) == list(map(len, head))


def _is_cut(last: Row, sample: list[Row]) -> bool:
    """Whether a last line without an ending stops early. A logger that loses power stops even within a number."""
    if not (used_width(last) and sample) or text.is_comment(last):
        return False
    if len(last) < statistics.median_low(map(len, sample)):
        return True
    column = len(last) - 1
    decimals = {_decimals(row[column]) for row in sample if len(row) > column and is_number(row[column])}
    return len(sample) > 9 and len(decimals) == 1 and is_number(last[-1]) and _decimals(last[-1]) < min(decimals)


def _decimals(number: str) -> int:
    return len(re.sub(r"^[^.,]*", "", number.strip()))


def _cells(path: Path, delimiter: str, width: int) -> str:
    """SQL for every row as `width` cells of text, and one more. Only a cell that the row lacks is NULL."""
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width + 1))
    return (
        f"FROM read_csv({file_literal(path)}, delim={literal(delimiter)}, quote='\"', escape='\"', "
        f"columns={{{columns}}}, header=false, auto_detect=false, null_padding=true, strict_mode=false, "
        f"nullstr='\x1f', parallel=false, hive_partitioning=false)"
    )


def _is_row(width: int) -> str:
    """SQL that is false for an empty row or a comment. Most rows start with a digit, which is quick to see."""
    filled = " OR ".join(f"{trimmed(f'c{index}')} != ''" for index in range(width))
    return f"CASE WHEN c0 BETWEEN '-' AND 'z' THEN true ELSE ({filled}) AND NOT {_COMMENT} END"


def _last_numeric(sample: list[Row], width: int) -> int:
    """The last of the columns that nearly every row fills with a number, or else the first column."""
    rows = sample[:50]
    counts = (sum(len(row) > index and is_number(row[index]) for row in rows) for index in range(width))
    return max((index for index, count in enumerate(counts) if count >= 0.9 * len(rows) > 0), default=0)


class _Census(NamedTuple):
    """Of the records that DuckDB finds, how many are rows of data, of the wrong length, and perhaps headers."""

    records: int
    rows: int
    misshapen: int
    worded: int

    @classmethod
    def of(cls, label: str, cells: str, width: int, last: int) -> "_Census":
        tests = "true", _is_row(width), f"c{width} != '' OR c{last} IS NULL", _may_be_header(width, last)
        counts = ", ".join(f"count(*) FILTER ({test}) AS {name}" for name, test in zip(cls._fields, tests))
        return cls(*(int(count[0]) for count in query(label, f"SELECT {counts} FROM ({cells})").values()))


def _may_be_header(width: int, last: int) -> str:
    """SQL for a row that has a word where others have their `last` number, or runs on beyond the last column."""
    is_number = f"c{last} BETWEEN '0' AND ':' OR c{last} BETWEEN '-' AND '.:'"
    is_word = f"regexp_matches(c{last}, '\\pL') AND NOT {is_missing(f'c{last}')}"
    return f"CASE WHEN c{width} != '' THEN true WHEN {is_number} THEN false ELSE {is_word} END"


def _data(cells: str, width: int, sample: list[Row], census: _Census) -> str:
    """SQL for the rows of data. In one that stops before its last number, the cell it stops in may be cut too."""
    columns = [f"c{index}" for index in range(width)]
    if census.misshapen:
        for index in range(_last_numeric(sample, width)):
            # A row's first cell, such as a plan's last time, often stands alone, so only a short one is doubted.
            is_short = "" if index else f" AND length(c0) < {min(len(row[0]) for row in sample[:-1] or sample)}"
            columns[index] = f"if(c{index + 1} IS NULL{is_short}, NULL, c{index})"
        too_long = f"CASE WHEN c{width} != '' THEN {trimmed(f'c{width}')} != '' END"
        columns = [f"if({too_long}, '{_TOO_LONG}', {column})" for column in columns]
    kept = _is_row(width) if census.rows < census.records else "true"
    return f"SELECT {', '.join(columns)} FROM ({cells}) WHERE {kept}"


def _as_it_stands(
    path: Path, delimiter: str, header: Header, sample: list[Row], lines: int, is_cut: bool
) -> Table | None:
    """The table, if DuckDB finds one row on every line and the header never changes."""
    width = len(header.names)
    cells, last = _cells(path, delimiter, width), _last_numeric(sample, width)
    records, body = lines - header.rows, f"{cells} OFFSET {header.rows}"
    try:
        census = _Census.of(str(path), body, width, last)
    except InputError:
        return None
    if census.records != records or (census.worded and _has_other_header(path, body, header.names, last)):
        return None
    whole = f"{cells} LIMIT {records - 1} OFFSET {header.rows}" if is_cut else body
    return Table(str(path), header.names, _data(whole, width, sample, census), counted=census.rows - is_cut)


def _has_other_header(path: Path, body: str, names: tuple[str, ...], last: int) -> bool:
    """Whether any row may be one. `later_header` decides."""
    width, known = len(names), ", ".join(literal(name.lower()) for name in names if name)
    no_number = " AND ".join(f"NOT regexp_matches(coalesce(c{i}, ''), '^[-+ ]*\\d')" for i in range(width))
    has_name = " OR ".join(f"lower(trim(c{index})) IN ({known})" for index in range(1, width + 1))
    sql = f"SELECT DISTINCT * FROM ({body}) WHERE {_may_be_header(width, last)} AND (({no_number}) OR {has_name})"
    rows = zip(*(column.tolist() for column in query(str(path), sql).values()))
    return any(sum(map(bool, row)) > 1 and row[:width] != names for row in rows)


def _copied(path: Path, rows: Iterator[Row], header: Header, sample: list[Row], is_cut: bool) -> Table:
    """The table, by way of a regular copy in which every cell stands under its own header's name."""
    names, scratch, last = list(header.names), _Scratch(), _last_numeric(sample, len(header.names))
    for _ in islice(filter(None, rows), header.rows):
        pass
    try:
        with scratch.path.open("w", encoding="utf-8", newline="") as file:
            body = (row for row, _ in pairwise(rows)) if is_cut else rows
            csv.writer(file, lineterminator="\n").writerows(_aligned(body, names, last))
    except OSError as error:
        raise InputError(f"{path} needs a temporary copy, which can't be written: {error.strerror}.") from None
    cells = _cells(scratch.path, ",", len(names))
    census = _Census.of(str(path), cells, len(names), last)
    return Table(
        str(path), tuple(names), _data(cells, len(names), sample, census), counted=census.rows, scratch=scratch
    )


def _aligned(rows: Iterator[Row], names: list[str], last: int) -> Iterator[Row]:
    """Rows in the order of `names`, to which any new names in later headers are added."""
    places: list[int] | None = None
    width, after_break = len(names), False
    for row, following in pairwise(chain(rows, [[]])):
        if places is None and len(row) == width and row[last][:2].lstrip("-")[:1].isdigit() and row[0][:1] != "#":
            after_break = False
            yield row  # Nearly every row leaves here, which keeps a long file quick.
            continue
        own = later_header(row, names, after_break=after_break) if row and not row[-1][:1].isdigit() else None
        if own and (len(own) == used_width(following) or len(set(own) & set(names)) > 1):
            names += [name for name in own if key(name) not in map(key, names)]
            keys = list(map(key, names))
            places = [names.index(name) if name in names else keys.index(key(name)) for name in own]
            width, row = len(own), list(own)
        after_break = not any(row)
        if after_break or text.is_comment(row):
            continue
        if len(row) > width and used_width(row) > width:
            yield [_TOO_LONG] * len(names)
        elif places is None:
            yield row[:width]
        else:
            cells = dict(zip(places, row))
            yield [cells.get(index, "") for index in range(len(names))]
