"""A study's results: a row for each run, and a summary over seeds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from staymode.data import Printable
from staymode.study.jobs import METRICS, Metrics, Run

Row = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """What a run measured, or else why it failed."""

    run: Run
    metrics: Metrics
    error: str = ""

    def __str__(self) -> str:
        figures = ", ".join(f"{name} {value:.3g}" for name, value in self.metrics.items())
        what = f"failed with {_words(self.run.settings)}: {self.error}" if self.error else figures
        return f"{self.run.job} {self.run.env}, seed {self.run.seed}: {what}"


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seeds. `label` names the settings that vary within the job."""

    label: str
    outcomes: Sequence[Outcome]

    @property
    def run(self) -> Run:
        return self.outcomes[0].run

    @property
    def values(self) -> dict[str, list[float]]:
        """Each metric, over the runs that finished."""
        found = {name: [o.metrics[name] for o in self.outcomes if name in o.metrics] for name in METRICS}
        return {name: values for name, values in found.items() if values}


def estimate(metric: str, values: Sequence[float]) -> Row:
    """The mean with its 95% interval: Wilson's for the share certified, and otherwise Student's."""
    count, mean, low, high = len(values), float(np.mean(values)), np.nan, np.nan
    if metric == "certified":
        low, high = stats.binomtest(int(sum(values)), count).proportion_ci(method="wilson")
    elif count > 1:
        half = stats.t.ppf(0.975, count - 1) * np.std(values, ddof=1) / np.sqrt(count)
        low, high = np.clip([mean - half, mean + half], *METRICS[metric])
    return dict(runs=count, mean=mean, low=float(low), high=float(high), median=float(np.median(values)))


@dataclass(frozen=True, repr=False)
class Study(Printable):
    """Every run's outcome, in the spec's order. `runs` and `summary` are tables, as lists of rows."""

    outcomes: tuple[Outcome, ...]

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.error]

    @property
    def groups(self) -> list[Group]:
        alike: dict[tuple, list[Outcome]] = {}
        seen: dict[tuple[str, str], set] = {}
        for outcome in self.outcomes:
            run = outcome.run
            alike.setdefault((run.job, run.env, *run.settings.values()), []).append(outcome)
            for name, value in run.settings.items():
                seen.setdefault((run.job, name), set()).add(value)

        def label(run: Run) -> str:
            varied = {name: value for name, value in run.settings.items() if len(seen[run.job, name]) > 1}
            return f"{run.env} {_words(varied)}".strip()

        return [Group(label(outcomes[0].run), outcomes) for outcomes in alike.values()]

    @property
    def runs(self) -> list[Row]:
        return _aligned(
            (_named(o.run) | {"seed": o.run.seed} for o in self.outcomes),
            ({name: o.metrics[name] for name in METRICS if name in o.metrics} for o in self.outcomes),
            ({"error": o.error} for o in self.outcomes),
        )

    @property
    def summary(self) -> list[Row]:
        found = [(group.run, *item) for group in self.groups for item in group.values.items()]
        return _aligned(
            (_named(run) for run, _, _ in found),
            ({"metric": metric, **estimate(metric, values)} for _, metric, values in found),
        )

    def to_dict(self) -> dict[str, Any]:
        return {"failed": len(self.failures), "runs": self.runs, "summary": self.summary}

    def __str__(self) -> str:
        lines = []
        for group in self.groups:
            finished = sum(not outcome.error for outcome in group.outcomes)
            lines.append(f"{group.run.job} {group.label}: {finished} of {len(group.outcomes)} runs")
            for metric, values in group.values.items():
                row = estimate(metric, values)
                interval = "" if np.isnan(row["low"]) else f"95%: {row['low']:.3g} to {row['high']:.3g}"
                lines.append(f"  {metric:16}mean {row['mean']:<10.3g}{interval:28}median {row['median']:.3g}")
        return "\n".join([*lines, *map(str, self.failures)])


def columns(rows: Sequence[Row]) -> dict[str, Any]:
    """Rows as `write_table` takes them. Objects, so that a number beside text or a gap stays as it is."""
    return {name: np.array([row[name] for row in rows], object) for name in (rows[0] if rows else ["job"])}


def _named(run: Run) -> Row:
    return {"job": run.job, "env": run.env, **run.settings}


def _words(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={str(value).lower()}" for name, value in settings.items())


def _aligned(*blocks: Iterable[Row]) -> list[Row]:
    """The blocks side by side, with None where a row's job has no such column."""
    listed = [list(block) for block in blocks]
    blank = dict.fromkeys(name for block in listed for row in block for name in row)
    return [blank | {name: value for part in parts for name, value in part.items()} for parts in zip(*listed)]
