"""Parquet files."""

import base64
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import flatbuffers
from flatbuffers.number_types import Int16Flags, Uint8Flags

from staymode.errors import InputError
from staymode.logs.cells import file_literal
from staymode.logs.database import query
from staymode.logs.nesting import unpacked
from staymode.logs.table import Table

# From Message.fbs and Schema.fbs of Arrow's format. A table's nth field has the slot 4 + 2n.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_KIND, _FIELD_TYPE, _DURATION_UNIT = 8, 6, 8, 10, 4
_DURATION, _TIME_UNITS = 18, ("s", "ms", "us", "ns")


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    file = file_literal(path)
    sql = f"FROM read_parquet({file}, hive_partitioning=false)"
    return [unpacked(Table(str(path), tuple(_names(path)), sql, units=_duration_units(path)))]


def _names(path: Path) -> Iterator[str]:
    """The columns' names as written. DuckDB would rename one of `x` and `X`."""
    nodes = query(str(path), f"SELECT name, coalesce(num_children, 0) FROM parquet_schema({file_literal(path)})")
    within = 0
    for name, children in list(zip(*nodes.values()))[1:]:
        if not within:
            yield name
        within = max(within - 1, 0) + children


def _duration_units(path: Path) -> dict[int, str]:
    """Parquet has no durations. pandas and Polars write whole numbers, with the unit in Arrow's schema."""
    sql = f"SELECT value FROM parquet_kv_metadata({file_literal(path)}) WHERE key = 'ARROW:schema'"
    units = {}
    try:
        for stored in query(str(path), sql)["value"]:
            message = base64.b64decode(stored).removeprefix(b"\xff" * 4)[4:]
            root = flatbuffers.Table(message, struct.unpack_from("<I", message)[0])
            schema = _child(root, root.Pos + root.Offset(_MESSAGE_HEADER))
            fields = schema.Offset(_SCHEMA_FIELDS)
            for position in range(schema.VectorLen(fields)):
                field = _child(schema, schema.Vector(fields) + 4 * position)
                if field.GetSlot(_FIELD_KIND, 0, Uint8Flags) == _DURATION:
                    duration = _child(field, field.Pos + field.Offset(_FIELD_TYPE))
                    units[position] = _TIME_UNITS[duration.GetSlot(_DURATION_UNIT, 1, Int16Flags)]
    except InputError:
        raise
    except (ValueError, TypeError, IndexError, struct.error):
        raise InputError(f"{path} can't be read: the description of its columns is damaged.") from None
    return units


def _child(parent: flatbuffers.Table, pointer: int) -> flatbuffers.Table:
    return flatbuffers.Table(parent.Bytes, parent.Indirect(pointer))
