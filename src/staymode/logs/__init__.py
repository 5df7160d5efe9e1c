"""Files and data frames in, transitions out; and tables back out to files."""

from staymode.logs.describe import describe_log
from staymode.logs.reading import read_columns, read_like, read_logs
from staymode.logs.suggest import suggest_reading
from staymode.logs.writing import write_table

__all__ = ["describe_log", "read_columns", "read_like", "read_logs", "suggest_reading", "write_table"]
