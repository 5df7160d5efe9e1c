"""CSV, TSV and other delimited text.

DuckDB parses the file, but is told the delimiter and where the header is: its own sniffer splits
`0,5;1,5` at the commas, and reads a file with one short row as a single column.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from staymode.errors import InputError
from staymode.logs.cells import file_literal, literal, trimmed
from staymode.logs.names import from_spreadsheet_text, key
from staymode.logs.table import SAMPLE_ROWS, Table, query

_WHOLE_LINE = "\x1f"
_TITLE_ROWS = 100


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    lines = [row[0] for row in _head(path, _cells(path, _WHOLE_LINE, 1)) if row[0]]
    if not lines:
        raise InputError(f"{path} is empty.")
    delimiter = _delimiter(lines, wanted)
    width = 1 + max(len(line.split() if delimiter == " " else line.split(delimiter)) for line in lines)
    sql = _cells(path, delimiter, width)
    rows = _head(path, sql)
    at = _header_row(path, rows, wanted)
    names = _names(rows[at], rows[at + 1 :])
    fault = _fault(path, delimiter, len(names))
    columns = ", ".join(f"coalesce({fault}, c{index})" for index in range(len(names)))
    filled = " OR ".join(f"{trimmed(f'c{index}')} != ''" for index in range(len(names)))
    remark = "coalesce(starts_with(c0, '#') AND NOT regexp_matches(c0, '^#[A-Z/0]+[!?]?$'), false)"
    start = at + 1 + _is_units(rows[at + 1 : at + 2])
    sql = f"SELECT {columns} FROM ({sql} OFFSET {start}) WHERE ({filled}) AND NOT {remark}"
    return [Table(str(path), names, sql, commas_are_decimal=delimiter == ";")]


def _fault(path: Path, delimiter: str, width: int) -> str:
    """SQL for the words that replace the cells of a row which can't be trusted; NULL for a sound row."""
    cases = f"WHEN {trimmed(f'c{width}')} != '' THEN 'a row with more cells than the header'"
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        unfinished = re.split(r"[\r\n]", file.read().decode(errors="replace"))[-1].split(delimiter)
    # A logger that loses power stops in the middle of a row, perhaps in the middle of a number.
    if unfinished[0] and len(unfinished) < width and all(cell.isprintable() for cell in unfinished):
        same = [f"coalesce(c{index}, '') = {literal(cell)}" for index, cell in enumerate(unfinished)]
        cases += f" WHEN c{width - 1} IS NULL AND {' AND '.join(same)} THEN 'a row that was cut short'"
    return f"CASE {cases} END"


def _cells(path: Path, delimiter: str, width: int) -> str:
    """SQL for every row as `width` cells of text."""
    if delimiter == " ":
        words = """regexp_extract_all(c0, '"[^"]*"|\\S+')"""
        columns = ", ".join(f"""trim(words[{index + 1}], '"') AS c{index}""" for index in range(width))
        return f"SELECT {columns} FROM (SELECT {words} AS words FROM ({_cells(path, _WHOLE_LINE, 1)}))"
    quote = literal("" if delimiter == _WHOLE_LINE else '"')
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
    return (
        f"FROM read_csv({file_literal(path)}, delim={literal(delimiter)}, quote={quote}, escape={quote}, "
        f"columns={{{columns}}}, header=false, auto_detect=false, null_padding=true, strict_mode=false, "
        f"parallel=false, hive_partitioning=false)"
    )


def _head(path: Path, sql: str) -> list[list[str]]:
    columns = query(str(path), f"{sql} LIMIT {SAMPLE_ROWS}").values()
    return [[(cell or "").strip() for cell in row] for row in zip(*(column.tolist() for column in columns))]


def _delimiter(lines: list[str], wanted: Sequence[str]) -> str:
    """The one that sets the wanted names apart, else that most lines hold. A comma may be a decimal one."""
    keys = set(map(key, wanted))
    bare = [re.sub(r'"[^"]*"', '""', line) for line in lines if not line.startswith("#")]

    def score(delimiter: str) -> tuple[int, bool, bool]:
        rows = ([_name(cell.strip('" ')) for cell in line.split(delimiter)] for line in lines[:_TITLE_ROWS])
        usual = 2 * sum(delimiter in line for line in bare) > len(bare)
        return max(len(keys & set(map(key, row))) for row in rows), usual, not usual and delimiter == ","

    return max("\t;|, ", key=score)


def _is_word(cell: str) -> bool:
    return bool(cell) and not re.fullmatch(r"[-+−.,:/\d\s]*(e[-+]?\d+)?|nan?|n/a|null|-?inf", cell.lower())


def _header_row(path: Path, rows: list[list[str]], wanted: Sequence[str]) -> int:
    """The first row with the most of the wanted names, then with the most words; titles have fewer."""
    keys = set(map(key, wanted))
    named = [[cell for cell in map(_name, row) if _is_word(cell) or cell in wanted] for row in rows]
    scores = [(len(keys & set(map(key, row))), len(row)) for row in named]
    if not any(named):
        raise InputError(f"{path} has no header; add a first row that names the columns.")
    return scores.index(max(scores))


def _is_units(rows: list[list[str]]) -> bool:
    filled = [cell for row in rows for cell in row if cell]
    return len(filled) > 1 and all(_is_word(cell) and not cell[0].isdigit() for cell in filled)


def _name(cell: str) -> str:
    return from_spreadsheet_text(re.sub(r"^#\s+", "", cell))


def _used_width(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _names(header: list[str], rows: list[list[str]]) -> tuple[str, ...]:
    names = tuple(map(_name, header[: _used_width(header)]))
    rows = [row for row in rows if any(row)]
    if names[0] == "#" and all(_used_width(row) < len(names) for row in rows):  # numpy.savetxt's "# x y"
        return names[1:]
    # R's write.table gives its column of row names no cell in the header.
    if len(names) > 1 and {_used_width(row) for row in rows} == {len(names) + 1}:
        firsts = {row[0] for row in rows if row[0].isdigit() or _is_word(row[0])}
        if len(firsts) == len(rows):
            return ("", *names)
    return names
