"""An append-only record of an exploration, one JSON object a line, from which a killed run resumes."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from staymode import limits
from staymode.data import Floats, Transitions
from staymode.errors import InputError

VERSION = 1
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
        if found["staymode_journal"] != VERSION:
            raise InputError(f"{self.path} was written by a newer staymode; upgrade to resume it.")
        for key, value in header.items():
            if found.get(key) != value:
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
