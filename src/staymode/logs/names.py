"""Column names as people type them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache

Names = str | Sequence[str]

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_names(names: Names | None) -> tuple[str, ...]:
    """The names in a list or in a comma-separated string. A comma within brackets belongs to its name."""
    if isinstance(names, str):
        return tuple(name.strip() for name in re.split(r",(?![^(\[]*[)\]])", names) if name.strip())
    return () if names is None else tuple(map(str, names))


def _is_formula(text: str) -> bool:
    return text.lstrip("'").lstrip().startswith(_FORMULA_STARTS)


def as_spreadsheet_text(text: str) -> str:
    return f"'{text}" if _is_formula(text) else text


def from_spreadsheet_text(text: str) -> str:
    return text.removeprefix("'") if _is_formula(text) else text


@lru_cache(2**16)
def key(name: str) -> str:
    """What is left of a name without letter case and stray spaces. `/odom/x` and `odom.x` are alike."""
    words = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()
    return " ".join(words).lstrip("/").replace("/", ".")


def label_key(label: str) -> tuple[int, Decimal, str]:
    """The same for labels that a person would call the same, such as 1 and 1.0. Numbers sort before words."""
    text = unicodedata.normalize("NFKC", label).casefold().rstrip(". ")
    if re.fullmatch(r"[-+]?\d+(\.\d+)?(e[-+]?\d{1,3})?", text):
        return 0, Decimal(text), ""
    return 1, Decimal(len(text)), text


def words(name: str) -> list[str]:
    """The runs of letters and the numbers in a file's name, so that `Run_07` and `run7` are alike."""
    return [word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", name.casefold())]


def is_field(typed: str, name: str) -> bool:
    """Whether `typed` is the whole or the end of a topic's field, such as `position.x`."""
    return f".{key(name)}".endswith(f".{key(typed)}")


def listed(names: Iterable[str], most: int = 8) -> str:
    # A long path keeps its end, which is the file's name.
    shown = [repr(name if len(name) <= 80 else f"{name[:30]}…{name[-49:]}") for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def suggestion(typed: str, names: Sequence[str]) -> str:
    """The end of a sentence about a name that isn't among `names`."""
    by_key = {key(name): name for name in names if name}
    near = difflib.get_close_matches(key(typed), by_key) or [k for k in by_key if key(typed) in k]
    if near:
        return f"the nearest names are {listed(by_key[k] for k in near)}"
    return f"its columns are {listed(by_key.values())}" if by_key else "it has no named columns"
