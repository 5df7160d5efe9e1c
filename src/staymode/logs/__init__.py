"""Files and data frames in, transitions out; and tables back out to files."""

from staymode.logs.cells import time_unit
from staymode.logs.describe import describe_log
from staymode.logs.names import as_names, key, listed
from staymode.logs.reading import read_columns, read_like, read_logs
from staymode.logs.sources import open_logs
from staymode.logs.suggest import suggest_reading
from staymode.logs.writing import write_table

__all__ = [
    "as_names",
    "describe_log",
    "key",
    "listed",
    "open_logs",
    "read_columns",
    "read_like",
    "read_logs",
    "suggest_reading",
    "time_unit",
    "write_table",
]
