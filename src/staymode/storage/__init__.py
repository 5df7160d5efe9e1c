"""Results in files: the versioned format of `save` and `load`, and a plan as a timed table."""

from staymode.storage.archive import is_saved
from staymode.storage.plan_table import Schedule, read_plan_table, write_plan_table
from staymode.storage.saving import load, save

__all__ = ["Schedule", "is_saved", "load", "read_plan_table", "save", "write_plan_table"]
