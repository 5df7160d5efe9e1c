"""The top of a delimited file: its delimiter, its titles, the names of its columns and their units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from staymode.errors import InputError
from staymode.logs.formats.text import is_comment
from staymode.logs.names import from_spreadsheet_text, key

Row = list[str]

_TITLE_ROWS = 100
_NOT_WORD = re.compile(r"[-+−.,:/\d\s]*(e[-+]?\d+)?|nan?|n/a|null|-?inf")
_NUMBER = re.compile(r"[-+−]?[.,]?\d[-+.,:/\d\sTZeE]*")
_UNIT = re.compile(
    r"((kilo|centi|milli|micro|nano|[kcmuµμnh])?(s|sec(ond)?|m|met(er|re)|rad(ian)?|g|n|nm|v|a|w|pa|hz)s?"
    r"|deg(ree)?s?|°c?|%|rpm|pwm|min|h|days?|ft|in|kts?|mph|mps|px|units?|unitless)([/*·^²\d ].*)?"
)


@dataclass(frozen=True)
class Header:
    """`rows` counts the rows before the data, and `skipped` those among them that look like data."""

    names: tuple[str, ...]
    units: dict[int, str]
    rows: int
    skipped: int
    stacked: bool


def delimiter_of(lines: list[str], wanted: Sequence[str]) -> str:
    """The one that sets the wanted names apart, else that most lines hold. A comma may be a decimal one."""
    keys = _keys(wanted)
    bare = [re.sub(r'"[^"]*"|\[[^\]]*\]', '""', line) for line in lines if not line.startswith("#")]

    def score(delimiter: str) -> tuple[int, bool, bool]:
        rows = ([_name(cell.strip('" \n')) for cell in line.split(delimiter)] for line in lines[:_TITLE_ROWS])
        usual = 2 * sum(delimiter in line for line in bare) > len(bare)
        return max(len(keys & set(map(key, row))) for row in rows), usual, not usual and delimiter == ","

    return max("\t;|, ", key=score)


def find_header(path: Path, rows: list[Row], wanted: Sequence[str]) -> Header:
    """The first row with the most of the wanted names, then with the most words; titles have fewer."""
    keys = _keys(wanted)
    named = [[cell for cell in map(_name, row) if _is_word(cell) or cell in wanted] for row in rows]
    if not any(named):
        raise InputError(f"{path} has no header; add a first row that names the columns.")
    scores = [(len(keys & set(map(key, row))), len(row)) for row in named]
    is_data = [_is_data(row) for row in rows]
    first_data = next((i for i in range(1, len(rows) - 1) if is_data[i] and is_data[i + 1]), len(rows))
    # A fuller header further down mustn't turn the rows above it into a title.
    best = max(scores[:first_data])
    at = scores.index(best if 2 * best[0] >= max(scores)[0] and best[1] > 1 else max(scores))
    units = _units(rows[at + 1]) if at + 1 < len(rows) else {}
    plain = _names(rows[at], rows[at + 1 :])
    names = _qualified(plain, rows[:at])
    skipped = sum(is_data[i] and used_width(rows[i]) == len(names) for i in range(first_data - 1, at))
    return Header(names, units, at + 1 + bool(units), skipped, names != plain)


def later_header(row: Row, names: Sequence[str], *, after_break: bool) -> tuple[str, ...] | None:
    """The names in a row that heads a further table: one that shares a name, or follows an empty line."""
    cells, known = [cell.strip() for cell in row[: used_width(row)]], set(map(key, names))
    # A logger that lost power within a row, and then starts again, writes its header straight after the cut.
    cut = max((index for index, cell in enumerate(cells) if re.match(r"[-+.]?\d", cell)), default=None)
    if cut is not None:
        cells = list(filter(None, [cells[cut].lstrip("-+.,0123456789"), *cells[cut + 1 :]]))
        if 2 * len(known & set(map(key, cells))) <= len(known):
            return None
    if not all(_is_word(cell) for cell in cells if cell):
        return None
    own = tuple(name for name in map(_name, cells) if name != "#")
    keys = set(map(key, own))
    if len(keys) < max(len(own), 2):
        return None
    return own if (keys <= known if is_comment(row) else after_break or keys & known) else None


def used_width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def is_number(cell: str) -> bool:
    """Whether a cell is a number or a date, in any spelling."""
    return bool(_NUMBER.fullmatch(cell))


def _keys(wanted: Sequence[str]) -> set[str]:
    """`pose.x`, `x[0]` and `x#2` may all stand for a column headed `x`."""
    return {key(form) for name in wanted for form in (name, re.sub(r".*\.|\[\d+\]$|#\d+$", "", name)) if form}


def _is_word(cell: str) -> bool:
    return bool(cell) and not _NOT_WORD.fullmatch(cell.lower())


def _is_data(row: Row) -> bool:
    numbers = sum(map(is_number, row))
    return numbers > 1 and 2 * numbers >= sum(map(bool, row)) and not is_comment(row)


def _name(cell: str) -> str:
    return from_spreadsheet_text(re.sub(r"^#\s+", "", cell.lstrip("\ufeff")))


def _units(row: Row) -> dict[int, str]:
    """Each column's unit, if this is a row of units. A dash or a 1 marks a column that has none."""
    units = {index: re.sub(r"^[\[(](.*)[\])]$", r"\1", _name(cell)).lower() for index, cell in enumerate(row) if cell}
    ones = sum(unit == "1" for unit in units.values())
    known = sum(bool(_UNIT.fullmatch(unit.removeprefix("1/"))) for unit in units.values())
    has_numbers = any(re.match(r"[-+−.]*\d(?!/[a-z])", unit) for unit in units.values() if unit != "1")
    only_dashes = set(units.values()) <= {"-", "–", "—"}
    return units if only_dashes or (known > ones and not has_numbers) else {}


def _names(header: Row, rows: list[Row]) -> tuple[str, ...]:
    names = tuple(map(_name, header[: used_width(header)]))
    rows = [row for row in rows if any(row) and not is_comment(row)]
    if names[0] == "#" and all(used_width(row) < len(names) for row in rows):  # numpy.savetxt's "# x y"
        return names[1:]
    # R's write.table gives its column of row names no cell in the header.
    if len(names) > 1 and {used_width(row) for row in rows} == {len(names) + 1}:
        firsts = {row[0] for row in rows if row[0].isdigit() or _is_word(row[0])}
        if len(firsts) == len(rows):
            return ("", *names)
    return names


def _qualified(names: tuple[str, ...], above: list[Row]) -> tuple[str, ...]:
    """Repeated names told apart by the rows above them, as in a tracker's `Rotation.X` and `Position.X`."""
    repeated = [index for index, name in enumerate(names) if name and names.count(name) > 1]
    if not repeated:
        return names
    paths: list[tuple[str, ...]] = [() for _ in names]

    def distinct(paths: list[tuple[str, ...]]) -> int:
        return len({(paths[index], names[index]) for index in repeated})

    for row in above:
        cells = ["" if i < repeated[0] or i >= len(row) else row[i] for i in range(len(names))]
        # A heading over several columns is written above the first of them only.
        headings = accumulate(cells, lambda before, cell: cell or before, initial="")
        longer = [(*path, heading) if heading else path for path, heading in zip(paths, [*headings][1:])]
        is_heading = len(row) > repeated[0] and (len(row) >= len(names) or not row[0])
        if is_heading and distinct(longer) > distinct(paths):
            paths = longer
    return tuple(".".join([*path, name]) if name else "" for path, name in zip(paths, names))
