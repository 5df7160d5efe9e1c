"""A machine that fails, or a fault of ours, ends a command with one line and no traceback."""

import subprocess
import sys
from pathlib import Path

import jax
import pytest

from staymode.cli import main

PROGRAM = [sys.executable, "-m", "staymode"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
@pytest.mark.parametrize("words", [["--help"], ["columns", "log.csv"]])
def test_a_full_disk_on_standard_output(tmp_path, words):
    (tmp_path / "log.csv").write_text(",".join(f"x{i}" for i in range(200)) + "\n" + "1," * 200 + "\n")
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*PROGRAM, *words], stdout=full, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "staymode: The output can't be used: No space left on device.\n")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), "enough memory"),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes."), "enough memory"),
        (PermissionError(13, "Permission denied", "log.csv"), "log.csv can't be used: Permission denied"),
        (KeyError("two\nlines"), "KeyError"),
    ],
)
def test_any_failure_is_one_line(monkeypatch, capsys, error, expected):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("staymode.logs.describe_log", fail)
    monkeypatch.delenv("STAYMODE_TRACEBACK", raising=False)
    assert main(["columns", "log.csv"]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and expected in err
    monkeypatch.setenv("STAYMODE_TRACEBACK", "1")
    with pytest.raises(type(error)):
        main(["columns", "log.csv"])


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STAYMODE_CACHE", "off")
    assert main(["simulate", "--env", "room1", "--rows", "20", "-o", "~x.csv"]) == main(["columns", "~x.csv"]) == 0
    assert "~x.csv: 20 rows" in capsys.readouterr().out
