"""The manual's tutorials run as they stand."""

import pytest
import tutorials


@pytest.mark.parametrize("page", tutorials.PAGES)
def test_a_tutorials_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tutorials.run(page)
    assert capsys.readouterr().out
