"""Transitions, their column names, and the checks on what users hand in."""

from staymode.data.arrays import (
    Floats,
    Indices,
    Mask,
    as_count,
    as_probability,
    as_rows,
    as_vector,
    unmasked,
    wrap_angle,
)
from staymode.data.files import atomic_path, joined_paths, user_path
from staymode.data.frames import HEADING, LOCAL, WORLD, as_latlon
from staymode.data.printing import Printable, numbers
from staymode.data.transitions import Schema, Transitions

__all__ = [
    "HEADING",
    "LOCAL",
    "WORLD",
    "Floats",
    "Indices",
    "Mask",
    "Printable",
    "Schema",
    "Transitions",
    "as_count",
    "as_latlon",
    "as_probability",
    "as_rows",
    "as_vector",
    "atomic_path",
    "joined_paths",
    "numbers",
    "unmasked",
    "user_path",
    "wrap_angle",
]
