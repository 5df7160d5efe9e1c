"""The annotations are true: every dtype and shape is checked at run time, through a fit, plans and flights."""

import ast
import subprocess
import sys
from pathlib import Path

import staymode as sm

SOURCE = Path(sm.__file__).parent
# Each of these takes a third of a second or more to import, so its package loads it only on demand.
SLOW_TO_IMPORT = {"exploration.environment", "exploration.explorer", "exploration.stock", "model.adam", "study.runner"}


def test_dtypes_and_shapes_hold_at_run_time():
    done = subprocess.run([sys.executable, Path(__file__).with_name("checked_run.py")], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.split() == ["certified"] * 3 + ["ok", "caught"]


def test_packages_import_one_another_and_not_their_insides():
    reaching = []
    for path in SOURCE.glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("staymode."):
                package, *inside = parts = node.module.split(".")[1:]
                if inside and package != path.relative_to(SOURCE).parts[0] and ".".join(parts) not in SLOW_TO_IMPORT:
                    reaching.append(f"{path.name}: {node.module}")
    assert reaching == []


def test_no_name_stands_for_any():
    aliases = [
        path.name
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Assign | ast.AnnAssign) and getattr(node.value, "id", None) == "Any"
    ]
    assert aliases == []
