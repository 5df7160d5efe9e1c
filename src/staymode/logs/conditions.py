"""Filters on rows as they are typed, such as `armed and z < -0.5 and mode in (AUTO, GUIDED)`."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from staymode.data import Floats
from staymode.errors import InputError

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_AND = re.compile(r"""\s+and\s+(?=(?:[^"']*["'][^"']*["'])*[^"']*$)|\s*&&?\s*""", re.I)
_COMPARISON = re.compile(r"([^<>=!]+?)\s*(<=|>=|==|!=|<|>|=|\s(?:not\s+)?in(?=\s*[(\[]))\s*([^<>=!]+)", re.I)
_TRUTHS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Condition:
    """The column `name` compared with one value, or tested for being among several; the reverse if `negated`."""

    name: str
    relation: str
    values: tuple[str, ...]
    negated: bool = False

    @classmethod
    def parse(cls, text: str) -> "Condition":
        negated = bool(re.match(r"not\s|!", text, re.I))
        clause = re.sub(r"^(not\s+|!\s*)", "", text, flags=re.I)
        found = _COMPARISON.fullmatch(clause)
        if not clause or re.search(r"\sor\s|\|", clause, re.I) or (not found and set(clause) & set("<>=!")):
            raise InputError(f"where must be conditions such as 'armed and z < 2 and mode in (3, 4)', not {text!r}.")
        if not found:
            return cls(clause, "in", ("0",), not negated)
        name, relation = found[1], found[2].strip().lower()
        cells = found[3].strip("()[] ").split(",") if relation.endswith("in") else [found[3]]
        values = tuple(cell.strip().strip("'\"") for cell in cells)
        condition = cls(name, relation if relation in _COMPARISONS else "in", values, negated ^ (relation[0] in "!n"))
        if relation in _COMPARISONS and condition.numbers is None:
            raise InputError(f"where compares {name!r} with {values[0]!r}, which is not a number.")
        return condition

    @property
    def numbers(self) -> list[float] | None:
        """The values, unless they are text."""
        try:
            return [float(_TRUTHS.get(value.lower(), value.replace("−", "-"))) for value in self.values]
        except ValueError:
            return None

    def test(self, column: Floats) -> Floats:
        """1 where a column of numbers passes, 0 where it fails, and NaN where it is missing."""
        numbers = self.numbers or [1.0]  # A column of text arrives as whether it is among the values.
        holds = np.isin(column, numbers) if self.relation == "in" else _COMPARISONS[self.relation](column, numbers[0])
        return np.where(np.isnan(column), np.nan, holds != self.negated)


def clauses(where: str | Sequence[str] | None) -> tuple[str, ...]:
    """The conditions one by one, checked."""
    texts = [where] if isinstance(where, str) else where or ()
    found = tuple(clause.strip() for text in texts if str(text).strip() for clause in _AND.split(str(text)))
    for clause in found:
        Condition.parse(clause)
    return found


def held(values: Floats) -> Floats:
    """Each missing value replaced by the last known one, as a status holds until it is logged again."""
    return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]
