import csv

import pytest
from scipy import stats

from staymode.logs import write_table
from staymode.report.style import png
from staymode.study.jobs import Run
from staymode.study.plot import plot_study
from staymode.study.table import Outcome, Study, columns, estimate


def test_intervals():
    values = [3, 5, 4, 9]
    row = estimate("episodes", values)
    assert (row["low"], row["high"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert (row["runs"], row["mean"], row["median"]) == (4, 5.25, 4.5)
    # With no failure, Wilson's lower end is n / (n + z²).
    assert estimate("certified", [1] * 20)["low"] == pytest.approx(20 / (20 + 1.95996**2))
    assert estimate("stay_rate", [1, 1, 0.5])["high"] == 1


def test_jobs_share_a_table_and_names_stay_text(tmp_path):
    name = r"=$\oops$"
    study = Study(
        (
            Outcome(Run("fit", name, 0, {"rows": 10}), {"nlpp": -1.5}),
            Outcome(Run("fit", name, 1, {"rows": 10}), {}, "@broke"),
            Outcome(Run("plan", "room1", 0, {"rows": 10, "delta": 0.1}), {"certified": 1}),
            Outcome(Run("plan", "room1", 0, {"rows": 10, "delta": 0.2}), {"certified": 0}),
        )
    )
    assert [group.label for group in study.groups] == [name, "room1 delta=0.1", "room1 delta=0.2"]
    assert [(row["runs"], row["mean"]) for row in study.summary] == [(1, -1.5), (1, 1), (1, 0)]
    write_table(tmp_path / "runs.csv", columns(study.runs))
    rows = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    assert [row["nlpp"] for row in rows] == ["-1.5", "", "", ""]
    assert (rows[1]["env"], rows[1]["error"]) == (f"'{name}", "'@broke")
    for drawn in (study, Study(study.outcomes[1:2])):
        assert png(plot_study(drawn)).startswith(b"\x89PNG")
