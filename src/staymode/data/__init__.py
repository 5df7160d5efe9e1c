"""Transitions, their column names, and the checks on what users hand in."""

from staymode.data.arrays import Floats, as_count, as_probability, as_rows, as_vector, wrap_angle
from staymode.data.files import atomic_path, user_path
from staymode.data.transitions import Schema, Transitions

__all__ = [
    "Floats",
    "Schema",
    "Transitions",
    "as_count",
    "as_probability",
    "as_rows",
    "as_vector",
    "atomic_path",
    "user_path",
    "wrap_angle",
]
