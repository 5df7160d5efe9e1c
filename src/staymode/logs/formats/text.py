"""The lines of a delimited file, and the rows of cells that they make."""

import csv
import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from staymode.errors import InputError

SPREADSHEET_ERROR = "#[A-Z/0]+[!?]?"
"""A cell such as #N/A, which is a value and doesn't start a comment."""

_LINES_IN_A_CELL = 200
_OPENS_VECTOR = re.compile(r"\s*([A-Za-z_][\w.]*\()?[\[(]+\s*(np\.|[-+\d.]|nan|$)")


class Survey(NamedTuple):
    """How many lines aren't empty, whether their endings differ, and the last one if it has no ending."""

    lines: int
    mixed_endings: bool
    unfinished: str


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} isn't UTF-8 text; save it as CSV in UTF-8.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is cut short or damaged; `gunzip -c` recovers the rows before that.") from None
    except csv.Error as error:
        raise InputError(f"{path} can't be read ({error}).") from None


def survey(path: Path) -> Survey:
    lines, last = 0, "\n"
    with opened(path) as file:
        while block := file.readlines(2**16):
            lines, last = lines + len(block) - block.count("\n"), block[-1]
        return Survey(lines, isinstance(file.newlines, tuple), "" if last.endswith("\n") else last)


def is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not re.fullmatch(SPREADSHEET_ERROR, row[0])


def rows(lines: Iterable[str], delimiter: str, width: int) -> Iterator[list[str]]:
    """The cells of each row, in a file whose rows have about `width`. An empty line gives no cells."""
    source = iter(lines)
    ahead: deque[str] = deque()
    pending: list[str] = []
    # One reader serves every line, since making one takes longer than a line does. The quote closes an open one.
    reader = csv.reader(
        iter(lambda: pending.pop() if pending else '"', None), delimiter=delimiter, skipinitialspace=True
    )

    def split(text: str) -> list[str]:
        pending.append(text)
        return next(reader)

    while line := ahead.popleft() if ahead else next(source, ""):
        if '"' not in line:
            cells = line.split() if delimiter == " " else line.rstrip("\n").split(delimiter) if line != "\n" else []
        elif delimiter == " ":
            cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
        else:
            cells = split(line.rstrip("\n") + "\n")
            if cells[-1].endswith("\n"):  # The line ended inside quotes.
                ahead.extend(islice(source, _LINES_IN_A_CELL - len(ahead)))
                alone = [*cells[:-1], *cells[-1].rstrip("\n").split(delimiter)]
                more = 0 if is_comment(cells) else _continuation(line, ahead, delimiter, width, len(alone) >= width)
                cells = split("".join([line, *(ahead.popleft() for _ in range(more))])) if more else alone
        yield _with_vectors_whole(cells, delimiter) if "[" in line or "(" in line else cells


def _continuation(line: str, ahead: Iterable[str], delimiter: str, width: int, is_whole_row: bool) -> int:
    """How many further lines an open quote takes into its cell. A stray one, which would swallow rows, takes 0."""
    following = list(ahead)
    reader = csv.reader([line, *following], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        next(reader)
    except csv.Error:
        return 0
    taken = following[: reader.line_num - 1]
    whole_rows = sum(other.count(delimiter) + 1 >= width for other in taken)
    return 0 if whole_rows + is_whole_row > 1 and width > 1 else len(taken)


def _with_vectors_whole(cells: list[str], delimiter: str) -> list[str]:
    """`[0.1, 0.2]` is one cell even when it was printed without quotes."""
    joined: list[str] = []
    depth = 0
    for cell in cells:
        if depth > 0:
            joined[-1] += delimiter + cell
        else:
            joined.append(cell)
        if depth > 0 or _OPENS_VECTOR.match(cell):
            depth = max(depth + sum(map(cell.count, "[(")) - sum(map(cell.count, "])")), 0)
    return cells if depth else joined
