from pathlib import Path

import pytest

from staymode.cli import main
from staymode.study.spec import read_spec
from staymode.study.store import key


def test_lists_expand_to_a_grid_and_a_job_overrides_what_is_shared():
    fits = {"rows": [100, 200], "modes": [1, "auto"]}
    explorations = [{"env": "car", "seeds": [7], "step_risk": "none"}, {"seeds": 1}]
    runs = read_spec({"env": ["room1", "room2"], "seeds": 3, "fit": fits, "explore": explorations})
    assert [run.job for run in runs] == ["fit"] * 24 + ["explore"] * 3
    assert len(set(map(key, runs))) == 27
    found = [(run.env, run.seed, run.settings["step_risk"]) for run in runs[24:]]
    assert found == [("car", 7, None), ("room1", 0, 0.2), ("room2", 0, 0.2)]


def test_a_key_depends_on_the_settings_and_not_on_how_they_are_written():
    tables = [{"resolution": 1}, {"resolution": [1.0], "rows": 4000}, {"resolution": 2}]
    first, same, other = map(key, read_spec({"env": "room1", "fit": tables}))
    assert first == same != other


def test_the_example_covers_every_job():
    runs = read_spec(Path(__file__).parents[2] / "examples" / "study.toml")
    assert {run.job for run in runs} == {"fit", "plan", "explore"}


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("seed = 3\n[fit]", "", "did you mean 'seeds'?"),
        ("[fit]\nstrategy = 1", "", "no key 'strategy' for [fit]; the keys are"),
        ("[plan]\nmethod = ['energy', 'magic']", "", "method in [plan] must be one of"),
        ("[explore]\ndelta = 2", "", "between 0 and 1"),
        ("[fit]\nrows = [[1]]", "", "whole number"),
        ("[fit]\nrows = []", "", "empty list"),
        ("[fit]\nresolution = nan", "", "positive number"),
        ("[fit]\nseeds = 100000\nrows = [10, 20]", "", "the limit is 100,000"),
        ("[fit]\nenv = 'room9'", "", "room1, room2"),
        ("[plan]\ntarget = 'top'", "", "free state"),
        ("fit = 3", "", "must be a table"),
        ("", "", "no job"),
        ("[fit", "", "not valid TOML"),
        ("[fit]", "--workers 0", "workers must be"),
        ("[fit]", "--workers 2 --scheduler here", "can't go with workers"),
        ("[fit]", "-o study.toml", "can't be used as a folder"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, monkeypatch, capsys, text, flags, expected):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(f"env = 'room1'\n{text}")
    assert main(["study", "study.toml", *flags.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and expected in err
    assert list(Path().iterdir()) == [Path("study.toml")]
