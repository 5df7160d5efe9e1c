"""Minari's data sets of episodes, through Minari."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from staymode import limits
from staymode.errors import InputError
from staymode.logs.formats import arrays
from staymode.logs.formats.libraries import library, reading_as
from staymode.logs.table import Table


def data_folder(path: Path) -> Path | None:
    """Where the data set at `path` keeps its episodes, or None if it is no data set."""
    for folder in (path / "data", path):
        if (folder / "metadata.json").is_file() and any((folder / n).exists() for n in ("main_data.hdf5", "0")):
            return folder
    return None


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    minari, folder = library("minari", "minari", path), data_folder(path) or path
    with reading_as(path, "Minari data set"):
        # Without its spaces Minari would build the environment, and so run whatever code the file names.
        if not {"observation_space", "action_space"} <= set(json.loads((folder / "metadata.json").read_bytes())):
            raise InputError(f"{path} doesn't record its spaces; if you trust it, pass minari.load_dataset(...).")
        return from_dataset(str(path), minari.MinariDataset(folder))


def from_dataset(label: str, dataset: Any) -> list[Table]:
    """Columns such as `observations[0]`, `observations.goal[0]`, `actions[0]` and `rewards`."""
    limits.require_within(f"steps in {label}", dataset.total_steps, limits.ROWS)
    parts = ("observations", "actions", "rewards", "terminations", "truncations")
    episodes = ({part: _named(getattr(episode, part)) for part in parts} for episode in dataset.iterate_episodes())
    return arrays.from_episodes(label, episodes)


def _named(value: Any) -> Any:
    """A Tuple space's members go by their numbers."""
    if isinstance(value, Mapping | tuple):
        members = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {name: _named(member) for name, member in members}
    return value
