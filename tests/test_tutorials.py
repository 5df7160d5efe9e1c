"""The manual's tutorials run as they stand."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize("page", ["tutorial-logs.md", "vehicles.md", "tutorial-gymnasium.md", "regression.md"])
def test_a_tutorials_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.M | re.S)
    exec(compile("\n".join(blocks), page, "exec"), {})
    assert capsys.readouterr().out
