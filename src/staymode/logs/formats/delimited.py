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


def _numeric(sample: list[Row], width: int) -> list[int]:
    """The columns that nearly every row fills with a number."""
    rows = sample[:50]
    return [i for i in range(width) if sum(len(row) > i and is_number(row[i]) for row in rows) >= 0.9 * len(rows) > 0]


def _data(cells: str, width: int, sample: list[Row]) -> str:
    """SQL for the rows of data. In one that stops before its last number, the cell it stops in may be cut too."""
    too_long = f"CASE WHEN c{width} IS NOT NULL THEN if({trimmed(f'c{width}')} = '', NULL, '{_TOO_LONG}') END"
    columns = [f"c{index}" for index in range(width)]
    for index in range(max(_numeric(sample, width), default=0)):
        # A row's first cell, such as a plan's last time, often stands alone, so only a short one is doubted.
        is_short = "" if index else f" AND length(c0) < {min(len(row[0]) for row in sample[:-1] or sample)}"
        columns[index] = f"if(c{index + 1} IS NULL{is_short}, NULL, c{index})"
    return (
        f"SELECT {', '.join(f'coalesce({too_long}, {own})' for own in columns)} FROM ({cells}) WHERE {_is_row(width)}"
    )


def _as_it_stands(
    path: Path, delimiter: str, header: Header, sample: list[Row], lines: int, is_cut: bool
) -> Table | None:
    """The table, if DuckDB finds one row on every line and the header never changes."""
    width = len(header.names)
    cells = _cells(path, delimiter, width)
    # A header has a word where rows have their last number, or else runs on beyond the last column.
    cell = f"c{max(_numeric(sample, width), default=width - 1)}"
    is_word = f"CASE WHEN c{width} != '' THEN true WHEN {cell} BETWEEN '-' AND '.:' OR {cell} BETWEEN '0' AND ':' "
    is_word += f"THEN false ELSE regexp_matches({cell}, '\\pL') AND NOT {is_missing(cell)} END"
    body = f"{cells} OFFSET {header.rows}"
    counts = f"count(*) AS a, count(*) FILTER ({_is_row(width)}) AS b, count(*) FILTER ({is_word}) AS c"
    try:
        found, rows, worded = (int(count[0]) for count in query("", f"SELECT {counts} FROM ({body})").values())
    except InputError:
        return None
    if header.rows + found != lines:
        return None
    if worded:
        no_number = " AND ".join(f"NOT regexp_matches(coalesce(c{i}, ''), '^[-+ ]*\\d')" for i in range(width))
        known = ", ".join(literal(name.lower()) for name in header.names if name)
        has_name = " OR ".join(f"lower(trim(c{index})) IN ({known})" for index in range(1, width + 1))
        sql = f"SELECT DISTINCT * FROM ({body}) WHERE {is_word} AND (({no_number}) OR {has_name}) LIMIT {SAMPLE_ROWS}"
        for row in zip(*(column.tolist() for column in query(str(path), sql).values())):
            if sum(map(bool, row)) > 1 and row[:width] != header.names:
                return None
    body = f"{cells} LIMIT {found - 1} OFFSET {header.rows}" if is_cut else body
    return Table(str(path), header.names, _data(body, width, sample), counted=rows - is_cut)


def _copied(path: Path, rows: Iterator[Row], header: Header, sample: list[Row], is_cut: bool) -> Table:
    """The table, by way of a regular copy in which every cell stands under its own header's name."""
    names, scratch = list(header.names), _Scratch()
    for _ in islice(filter(None, rows), header.rows):
        pass
    try:
        with scratch.path.open("w", encoding="utf-8", newline="") as file:
            body = (row for row, _ in pairwise(rows)) if is_cut else rows
            csv.writer(file, lineterminator="\n").writerows(_aligned(body, names))
    except OSError as error:
        raise InputError(f"{path} needs a temporary copy, which can't be written: {error.strerror}.") from None
    sql = _data(_cells(scratch.path, ",", len(names)), len(names), sample)
    return Table(str(path), tuple(names), sql, scratch=scratch)


def _aligned(rows: Iterator[Row], names: list[str]) -> Iterator[Row]:
    """Rows in the order of `names`, to which any new names in later headers are added."""
    places: list[int] | None = None
    width, after_break = len(names), False
    for row, following in pairwise(chain(rows, [[]])):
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
