"""The files that commands are given: saved results and tables of controls."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from staymode.certificate import Certificate, certify
from staymode.cli import options
from staymode.data import Schema, Transitions
from staymode.errors import InputError
from staymode.exploration import Exploration
from staymode.logs import read_like
from staymode.model import Model
from staymode.planning import Plan
from staymode.storage import Schedule, is_saved, load, read_plan_table


def load_model(path: Path) -> Model:
    """A saved model, or the one in a saved exploration."""
    saved = load(path)
    model = getattr(saved, "model", saved)
    if not isinstance(model, Model):
        raise InputError(f"{path} holds a {type(saved).__name__.lower()}, but a model is needed here.")
    return model


def read_past(path: Path, model: Model | None) -> Transitions:
    if model is None:
        raise InputError("--past needs a model, which says how to read it.")
    return read_like(path, model.schema)


@dataclass(frozen=True)
class Inputs:
    """At most one of each. An exploration brings its own model and plan, unless others are given."""

    model: Model | None = None
    plan: Plan | None = None
    exploration: Exploration | None = None
    table: Path | None = None

    @classmethod
    def of(cls, paths: Sequence[Path], model: Model | None = None) -> "Inputs":
        found: dict[str, Any] = {"model": model} if model else {}
        for path in paths:
            if not path.exists():
                raise InputError(f"{path} doesn't exist.")
            item = load(path) if is_saved(path) else path
            kind = "table" if item is path else type(item).__name__.lower()
            if kind == "feedbackpolicy":
                raise InputError(f"{path} holds a policy, but a model, a plan or an exploration is needed here.")
            if kind in found or {kind, *found} >= {"plan", "table"}:
                what = "plan or table" if kind in ("plan", "table") else kind
                raise InputError(f"Only one {what} can be used, and {path} is a second.")
            found[kind] = item
        if explored := found.get("exploration"):
            found = {"model": explored.model, "plan": None if "table" in found else explored.plan} | found
        inputs = cls(**found)
        if inputs.model and inputs.plan:
            _require_same_system(inputs.model.schema, inputs.plan.schema)
        return inputs

    def flight(self, args: Namespace, names: Schema) -> tuple[Schedule, dict[str, Any]]:
        """What to fly, and its start and setting: as the options say, or else as the plan does."""
        known: dict[str, Any] = {}
        if self.table:
            schedule = read_plan_table(self.table, names)
            known = {} if schedule.control_limits is None else dict(control_limits=schedule.control_limits)
            known |= dict(rate_limits=schedule.rate_limits)
        elif self.plan:
            schedule, known = Schedule.of(self.plan), dict(delta=self.plan.certificate.delta, **self.plan.conditions)
        else:
            raise InputError("A plan or a table of controls is needed too.")
        known |= dict(start=schedule.start, context=schedule.context) | options.setting(args, schedule.schema)
        known.pop("via", None)  # A certificate is about staying, wherever the path leads.
        if getattr(args, "past", None):
            known["past"] = read_past(args.past, self.model)
        if known["start"] is None:
            raise InputError(f"{self.table} has no columns {', '.join(names.state)} to start from; give --start.")
        return schedule, known


def certified(model: Model, schedule: Schedule, setting: dict[str, Any], seed: int) -> Certificate:
    feedback: dict[str, Any] = dict(gains=schedule.gains, reference=schedule.reference)
    return certify(model, controls=schedule.controls, seed=seed, **feedback, **setting)


def _require_same_system(model: Schema, plan: Schema) -> None:
    if (model.state, model.control, model.context) != (plan.state, plan.control, plan.context):
        raise InputError(f"The plan is for ({', '.join(plan.inputs)}), but the model has ({', '.join(model.inputs)}).")
    if model.dt and plan.dt and abs(plan.dt / model.dt - 1) > 0.02:
        raise InputError(f"The plan's step is {plan.dt:g} s, but the model's is {model.dt:g} s.")
