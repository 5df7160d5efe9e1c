"""Quaternions in logs: which columns make one, the sign that they may flip, and the heading that they give."""

import re
from collections.abc import Sequence

import numpy as np

from staymode.data import Floats
from staymode.errors import InputError
from staymode.logs.log import Column, Log
from staymode.logs.names import key, listed

_PART = re.compile(r"(.*?)([xyzw0-4])(\]?)", re.I | re.S)
_ROTATION = re.compile(r"(^|[\W_])q[\W_]*$|quat|orient|rot|att|q_d", re.I)
_SPELLINGS = ((".{}", "xyzw"), ("{}", "xyzw"), ("_{}", "xyzw"), ("[{}]", "0123"), ("{}", "0123"), ("{}", "1234"))
_W_FIRST = re.compile(r"(attitude|odometry)\w*\.q(_d)?\[0\]$|^(XKQ|NKQ|AHR2)\w*\.Q1$")
"""PX4's and ArduPilot's quaternions, whose order is known."""


def siblings(column: Column) -> list[int]:
    """The positions of the columns whose names make a quaternion with this one's. Their values must confirm it."""
    own = _PART.fullmatch(column.name)
    if not own:
        return []
    parts = {
        found[2].lower(): position
        for position, name in enumerate(column.table.names)
        if (found := _PART.fullmatch(name)) and (found[1], found[3]) == (own[1], own[3])
    }
    for letters in ("xyzw", "0123", "1234", "zw"):
        if own[2].lower() in letters and set(letters) <= set(parts) and ("w" in letters or _ROTATION.search(own[1])):
            return [parts[letter] for letter in letters]
    return []


def is_unit(parts: Floats) -> bool:
    """Whether nearly all the rows have length 1. A tracker that loses its body writes zeros."""
    lengths = np.linalg.norm(parts, axis=1)
    lengths = lengths[lengths > 0]
    return bool(len(lengths)) and bool(np.mean(np.abs(lengths - 1) < 0.02) > 0.95)


def steady_signs(parts: Floats) -> Floats:
    """±1 for each row, so that no quaternion is the opposite of the one before. q and −q are one rotation."""
    known = np.flatnonzero(np.linalg.norm(parts, axis=1) > 0)
    flips = np.einsum("ij,ij->i", parts[known[:-1]], parts[known[1:]]) < 0
    signs = np.full(len(parts), np.nan)
    signs[known] = 1 - 2 * (np.cumsum(np.r_[False, flips][: len(known)]) % 2)
    return signs


def find(log: Log, names: Sequence[str]) -> list[Column]:
    """The columns x, y, z and w, or z and w alone, from their names or from the one that they share.

    Names that don't end in those letters are taken with w first.
    """
    shared = names[0] if len(names) == 1 else None
    if shared:
        forms = [[shared + pattern.format(part) for part in parts] for pattern, parts in _SPELLINGS]
        names = next((form for form in forms if all(map(log.matches, form))), [shared])
    table, positions = log.find_together(names)
    columns = [Column(table, position) for position in positions]
    parts = [found[2].lower() if (found := _PART.fullmatch(key(column.name))) else "" for column in columns]
    if set(parts) in (set("xyzw"), set("zw")):
        return [columns[parts.index(part)] for part in "xyzw" if part in parts]
    if len(columns) != 4:
        raise InputError(f"heading must name an angle or a quaternion, but it names {listed(names)}.")
    if shared and not _W_FIRST.search(columns[0].name):
        raise InputError(f"Some programs put a quaternion's w first and some last; list {listed(names)} with w first.")
    return [*columns[1:], columns[0]]


def heading(parts: Floats) -> Floats:
    """The angle about z of the body's x axis, from rows of (x, y, z, w) or (z, w). NaN where they are no rotation."""
    from scipy.spatial.transform import Rotation

    parts = np.pad(parts, [(0, 0), (4 - parts.shape[1], 0)])
    sound = np.linalg.norm(parts, axis=1) > 0.5
    angles = np.full(len(parts), np.nan)
    if sound.any():
        forward = Rotation.from_quat(parts[sound]).apply([1, 0, 0])
        angles[sound] = np.arctan2(forward[:, 1], forward[:, 0])
    return angles
