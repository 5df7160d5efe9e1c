"""Parquet files."""

from collections.abc import Sequence
from pathlib import Path

from staymode.logs.cells import file_literal
from staymode.logs.table import Table, query


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    sql = f"FROM read_parquet({file_literal(path)}, hive_partitioning=false)"
    return [Table(str(path), tuple(query(str(path), f"DESCRIBE {sql}")["column_name"]), sql)]
