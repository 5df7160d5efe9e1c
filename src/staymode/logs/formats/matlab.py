"""MATLAB's files, through SciPy."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from staymode import limits
from staymode.errors import InputError
from staymode.logs.formats import arrays
from staymode.logs.formats.libraries import reading_as
from staymode.logs.table import Table

_OBJECTS = "MATLAB's tables and time series are readable only by MATLAB; save their columns as plain arrays"


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    """Variables and the fields of structs, as `log.x`. An array of structs that hold vectors is a set of runs."""
    from scipy.io import matlab

    with reading_as(path, "MATLAB file"), path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            raise InputError(f"{path} is in MATLAB's format 7.3, which isn't read; save it with the option -v7.")
        size = sum(8 * np.prod(shape, dtype=float) for _, shape, _ in _variables(file))
        limits.require_within(f"bytes in {path} once unpacked", size, limits.LOG_BYTES)
        variables = matlab.loadmat(file, simplify_cells=True)
    has_objects = any(isinstance(value, matlab.MatlabOpaque) for value in variables.values())
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    runs = {name: value for name, value in variables.items() if _holds_runs(value)}
    tables = arrays.from_mapping(str(path), _plain({n: v for n, v in variables.items() if n not in runs}), wanted)
    for name, value in runs.items():
        tables += arrays.from_episodes(f"{name} in {path}", ({name: _plain(run)} for run in value))
    return tables + [Table(f"An object in {path}", (), problem=_OBJECTS)] * has_objects


def _variables(file: Any) -> list[tuple[str, tuple[int, ...], str]]:
    from scipy.io import matlab

    try:
        return list(matlab.whosmat(file))
    except TypeError:  # It can't list objects, which `loadmat` passes over.
        return []


def _is_structs(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _holds_runs(value: Any) -> bool:
    """Whether each struct holds many samples, and not one sample with a position or a quaternion."""
    return _is_structs(value) and any(max(np.shape(field), default=0) > 4 for field in _plain(value[0]).values())


def _plain(struct: dict[str, Any]) -> dict[str, Any]:
    """The arrays of real numbers, each with a row for every sample: MATLAB's users store them either way."""
    fields: dict[str, Any] = {}
    for name, value in struct.items():
        if _is_structs(value):
            items = [_plain(item) for item in value]
            if _holds_runs(value):  # Such as Simulink's `signals`.
                fields |= {f"{name}[{i}].{own}": v for i, item in enumerate(items) for own, v in item.items()}
            else:
                even = [own for own in items[0] if len({np.shape(item.get(own, ())) for item in items}) == 1]
                fields |= {f"{name}.{own}": np.array([item[own] for item in items]) for own in even}
        elif isinstance(value, dict):
            fields |= {f"{name}.{own}": field for own, field in _plain(value).items()}
        elif isinstance(value, int | float | np.ndarray) and np.asarray(value).dtype.kind in "biuf":
            fields[name] = value
    lengths = Counter(len(value) for value in fields.values() if np.ndim(value) == 1)
    for name, value in fields.items():
        if np.ndim(value) == 2:
            rows, columns = ((length > 4 and length in lengths, length) for length in value.shape)
            fields[name] = value.T if columns > rows else value
    return fields
