"""Finished runs: one small file each, named by the run's settings."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from staymode import __version__
from staymode.data import atomic_path
from staymode.errors import InputError
from staymode.study.jobs import METRICS, Metrics, Run


def key(run: Run) -> str:
    return f"{run.job}-{hashlib.sha256(json.dumps(asdict(run), sort_keys=True).encode()).hexdigest()[:20]}"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder} can't be used as a folder: {error.strerror}.") from None

    def get(self, run: Run) -> Metrics | None:
        """None if the run hasn't finished, or if its file is damaged."""
        try:
            metrics = json.loads(self._path(run).read_bytes())["metrics"]
            sound = all(name in METRICS and isinstance(x, int | float) for name, x in metrics.items())
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None
        return metrics if metrics and sound else None

    def put(self, run: Run, metrics: Metrics) -> None:
        with atomic_path(self._path(run)) as scratch:
            scratch.write_text(json.dumps({**asdict(run), "metrics": metrics, "staymode": __version__}))

    def _path(self, run: Run) -> Path:
        return self.folder / f"{key(run)}.json"
