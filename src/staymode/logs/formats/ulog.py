"""PX4 flight logs, through pyulog."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from staymode.errors import InputError
from staymode.logs.cells import UNITS
from staymode.logs.table import Table


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    """A table for each topic, with columns `topic.field`; `topic_1.field` for a second instance."""
    try:
        from pyulog import ULog
    except ImportError:
        raise InputError(f"Reading {path} needs pyulog: pip install 'staymode[px4]'.") from None
    try:
        with path.open("rb") as file, redirect_stdout(sys.stderr):  # pyulog prints its warnings.
            log = ULog(file)
    except Exception as error:  # What a damaged file raises differs between pyulog's versions.
        raise InputError(f"{path} isn't a readable ULog file ({error}).") from None
    tables = []
    for topic in log.data_list:
        name = f"{topic.name}_{topic.multi_id}" if topic.multi_id else topic.name
        columns = {f"{name}.{field}": values for field, values in topic.data.items()}
        clock = topic.data["timestamp"].astype(np.int64) * UNITS["us"]
        tables.append(Table.from_arrays(f"{name} in {path}", columns, clock))
    return tables
