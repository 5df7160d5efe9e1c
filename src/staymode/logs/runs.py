"""Which logs were recorded side by side, and so make one run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from staymode.data import Schema
from staymode.errors import InputError
from staymode.logs import channels, dropped
from staymode.logs.dropped import Dropped
from staymode.logs.log import Log
from staymode.logs.names import listed, words
from staymode.logs.signals import Clock
from staymode.logs.sources import Source, one_run, open_logs

_ADVICE = "give each run's files as a list within the list, or joined by + as in pose.csv+drive.csv"
_NOT_MEASURED = re.compile(r"\b(setpoints?|sp|cmd|commands?|targets?|desired|references?|goals?)\b")


def runs(source: Source, schema: Schema, left_out: Dropped, *, is_first: bool) -> Iterator[Log]:
    """The logs one by one; but those that each hold some of the columns are joined with their partners.

    Unless they are the `is_first` of their kind, they may hold worked-out columns in place of the logged ones.
    """
    needed = channels.needed(schema)
    wanted = [*needed, *channels.optional(schema)]
    partial: dict[tuple[str, ...], list[Log]] = defaultdict(list)
    others: list[Log] = []
    complete: list[tuple[str, ...]] = []
    for log in open_logs(source, wanted):
        held = tuple(filter(log.holds, needed))
        if len(held) == len(needed) or (not is_first and all(map(log.holds, channels.used(schema)))):
            complete.append(log.paths)
            yield log
        elif held and any(channels.is_timed(table, schema) for table in log.tables):
            partial[held].append(log)
        else:
            others.append(log)
    if {name for held in partial for name in held} == set(needed):
        yield from (one_run(group, wanted) for group in _partners(list(partial.values())))
    else:
        lacking = [log for logs in partial.values() for log in logs]
        lacking += [] if any(_is_companion(log, complete) for log in others) else others
        for log in lacking[:1]:
            log = log if complete or len(partial) < 2 else one_run(lacking, wanted)
            log.find(next(name for name in needed if not log.holds(name)))  # Raises, with the nearest names.
    left_out[dropped.OTHER_FILES] += sum(t.rows for log in others for t in log.tables if t.sql and t.counted != 0)


def _is_companion(log: Log, complete: list[tuple[str, ...]]) -> bool:
    """Whether a file without the columns is another stream of a run that was read, as `imu_7` is of `pose_7`."""

    def numbers(paths: Iterable[str]) -> list[str]:
        return [word for path in paths for word in words(path) if word.isdigit()]

    is_numbered = bool(numbers(Path(path).stem for path in log.paths))
    return is_numbered and numbers(log.paths) in map(numbers, complete)


def _partners(kinds: list[list[Log]]) -> list[list[Log]]:
    """One log of each kind for every run, matched by the part of the path that differs within a kind."""
    if all(len(logs) == 1 for logs in kinds):
        return [[logs[0] for logs in kinds]]
    if not all(log.paths for logs in kinds for log in logs):
        raise InputError(f"Several logs hold the same few of the columns; {_ADVICE}.")
    groups: dict[tuple[str, ...], list[Log]] = defaultdict(list)
    for logs in kinds:
        paths = [words(log.paths[0]) for log in logs]
        start, end = (_alike_for(ways) for ways in (paths, [path[::-1] for path in paths]))
        names = [tuple(path[start : len(path) - end]) for path in paths]
        if len(set(names)) < len(names):
            raise InputError(f"{listed(log.label for log in logs)} can't be told apart by their names; {_ADVICE}.")
        for name, log in zip(names, logs):
            groups[name].append(log)
    if alone := [log.label for group in groups.values() if len(group) < len(kinds) for log in group]:
        raise InputError(f"{listed(alone)} can't be matched by name with files that hold the other columns; {_ADVICE}.")
    return list(groups.values())


def _alike_for(paths: list[list[str]]) -> int:
    """How many words all the paths start with."""
    return len(list(takewhile(lambda same: len(set(same)) == 1, zip(*paths))))


class Span(NamedTuple):
    """When a file's rows were logged, and what kind of file it is."""

    label: str
    kind: tuple[str, ...]
    names: frozenset[str]
    start: int
    end: int

    @classmethod
    def of(cls, log: Log, clock: Clock) -> "Span":
        table = log.tables[0]
        kind = tuple(word for word in words(table.stem) if not word.isdigit())
        return cls(log.label, kind, frozenset(table.names), int(clock.stamps[0]), int(clock.stamps[-1]))


def require_separate(span: Span, earlier: Sequence[Span], state: str) -> None:
    """Refuse two streams of one run that share their columns' names, and would pass for two runs."""
    for other in earlier:
        if other.kind == span.kind:
            continue
        length = max(span.end, other.end) - min(span.start, other.start)
        at_once = min(span.end, other.end) - max(span.start, other.start) > 0.9 * length
        roles = {bool(_NOT_MEASURED.search(" ".join(own.kind))) for own in (span, other)}
        # Clocks that all start from zero overlap anyway.
        if at_once and (len(roles) > 1 or (span.names != other.names and span.start > 0.1 * length)):
            names = [f"{'_'.join(own.kind)}.{state}" for own in (other, span)]
            raise InputError(
                f"{other.label} and {span.label} cover the same time, so they look like streams of one run; "
                f"name each column with its file, as in {names[0]!r} or {names[1]!r}, or read them apart."
            )
