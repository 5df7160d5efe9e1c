"""Results in files: the versioned format of `save` and `load`, and a plan as a timed table."""

from staymode.storage.archive import is_saved
from staymode.storage.exporting import export
from staymode.storage.mission_file import read_mission
from staymode.storage.plan_table import Schedule, clock_name, own_names, read_plan_table, write_plan_table
from staymode.storage.saving import load, save

__all__ = [
    "Schedule",
    "clock_name",
    "export",
    "is_saved",
    "load",
    "own_names",
    "read_mission",
    "read_plan_table",
    "save",
    "write_plan_table",
]
