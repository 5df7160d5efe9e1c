"""An append-only record of an exploration, one JSON object a line, from which a killed run resumes."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from staymode import limits
from staymode.data import Floats, Mask, Transitions, as_vector
from staymode.errors import InputError
from staymode.exploration.records import BeliefMap, Episode
from staymode.exploration.run import Run

VERSION = 2
Entry = dict[str, Any]


class Journal:
    """`entries` are those of earlier runs, after the header. A journal of another task is refused, untouched."""

    def __init__(self, path: str | os.PathLike[str], task: Entry) -> None:
        self.path = Path(path)
        header = json.loads(_line({"staymode_journal": VERSION, **task}))
        try:
            limits.require_within(
                "bytes in the journal",
                self.path.stat().st_size if self.path.exists() else 0,
                limits.MODEL_BYTES,
            )
            written = self.path.read_bytes() if self.path.exists() else b""
            # A kill can cut the last line short. Its transition was never acknowledged.
            whole = written[: written.rfind(b"\n") + 1]
            entries = [json.loads(line) for line in whole.splitlines()]
            self._check(entries[0] if entries else written, header)
            if len(whole) < len(written):
                os.truncate(self.path, len(whole))
            self.entries: list[Entry] = entries[1:]
            if not entries:
                self.append(header)
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
            raise InputError(f"{self.path} is not an exploration's journal, or is damaged.") from None
        except OSError as error:
            raise InputError(f"{self.path} can't be used as a journal: {error.strerror}.") from None

    def _check(self, found: Any, header: Entry) -> None:
        if isinstance(found, bytes) and _line(header).encode().startswith(found):
            return
        if not isinstance(found, dict) or "staymode_journal" not in found:
            raise InputError(f"{self.path} is not an exploration's journal.")
        if found["staymode_journal"] not in range(1, VERSION + 1):
            raise InputError(f"{self.path} was written by a newer staymode; upgrade to resume it.")
        for key, value in header.items():
            if key != "staymode_journal" and found.get(key) != value:
                raise InputError(f"{self.path} is the journal of an exploration with another {key}; name a new file.")

    def append(self, entry: Entry) -> None:
        """Returns once the entry is on the disk."""
        with self.path.open("a", encoding="utf-8") as file:
            file.write(_line(entry))
            file.flush()
            os.fsync(file.fileno())


def _line(entry: Entry) -> str:
    return json.dumps(entry, default=lambda array: np.asarray(array).tolist()) + "\n"


def task_of(data: Transitions, target: Floats) -> Entry:
    """What must be the same for a run to resume."""
    digest = hashlib.sha256(np.hstack([data.inputs, data.next_states]).tobytes()).hexdigest()
    return {"set of initial data": digest, "target": [None if np.isnan(value) else value for value in target]}


def entry_for(step: Transitions) -> Entry:
    flags = {"unsafe": True} if step.unsafe is not None and step.unsafe[0] else {}
    return {"inputs": step.inputs[0], "next": step.next_states[0], **flags}


def closing_entry(episode: Episode, *, interrupted: bool = False) -> Entry:
    figures = {name: getattr(episode, name) for name in ("probability", "certified", "route", "seconds")}
    return {"episode": figures, "belief": asdict(episode.belief), "surprises": episode.surprises, "cut": interrupted}


def replay(entries: list[Entry], run: Run) -> None:
    """Repeat an earlier run's calls. Only those of its unfinished episode need their decisions made again."""
    unfinished = max((number + 1 for number, entry in enumerate(entries) if "episode" in entry), default=0)
    # The first version had no flags for a whole episode, and kept each beside its step.
    surprises: list[bool] = []
    call: Callable[[], object]
    for number, entry in enumerate(entries):
        with _readable():
            if "episode" in entry:
                flags, surprises = np.array(entry.get("surprises", surprises), bool), []
                call = partial(
                    run.close, _episode(entry, run.data[-run.steps :], flags), interrupted=entry.get("cut", False)
                )
            elif "asked" in entry:
                ask = run.decide_episode if entry["whole"] else run.decide
                call = partial(ask, as_vector("state", entry["asked"], run.data.states.shape[1]))
            else:
                rows = np.array([entry["inputs"]]), np.array([entry["next"]])
                call = partial(
                    run.learn, Transitions.from_inputs(*rows, run.data.schema, entry.get("unsafe") and [True])
                )
                surprises.append(entry.get("surprise", False))
        if "asked" not in entry or number >= unfinished:
            call()


def _episode(entry: Entry, data: Transitions, surprises: Mask) -> Episode:
    figures, belief = entry["episode"], entry["belief"]
    arrays = np.array(belief["probability"]), np.array(belief["seen"])
    picture = BeliefMap(tuple(belief["axes"]), tuple(belief["extent"]), *arrays)
    return Episode(data, surprises, belief=picture, **{**figures, "route": np.array(figures["route"])})


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The journal is damaged: an entry can't be read ({error!r}).") from None
