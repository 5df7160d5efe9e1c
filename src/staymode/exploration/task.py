"""What stays the same throughout an exploration, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.data import Floats, Schema, Transitions, as_count, as_probability, as_vector
from staymode.errors import InputError, require_choice
from staymode.exploration.criteria import Criterion
from staymode.exploration.user_code import ByRows, by_rows
from staymode.mixture import positive
from staymode.model import Nominal
from staymode.obstacles import Avoid, Constraint, Constraints, Obstacles, TracedMargin, as_constraints
from staymode.planning import Target, target_vector
from staymode.rollout import Limits, checked_limits

T = TypeVar("T")

# Environments often stand the largest float32 in for infinity.
_ENDLESS = 1e30


@dataclass(frozen=True)
class Task:
    """All in the user's units. Limits are (2, ·) arrays, and a state's may be infinite.

    target: NaN for a state that is left free.
    step_risk: 1 if there is no constraint.
    resolution, places: the user's own, if any: a width for each state or NaN, and the states that decide the mode.
    history: the past steps that matter, or None to find out.
    """

    schema: Schema
    start: Floats
    target: Floats
    state_limits: Floats
    control_limits: Floats
    context: Floats
    step_risk: float
    criterion: Criterion
    obstacles: Obstacles | None
    resolution: Floats | None
    places: tuple[int, ...] | None
    history: int | None
    nominal: Nominal | None
    max_noise: Floats | None
    constraints: tuple[Constraint, ...]

    @classmethod
    def of(
        cls,
        data: Transitions,
        start: ArrayLike,
        target: Target,
        *,
        state_limits: Limits,
        control_limits: Limits,
        context: ArrayLike | None,
        step_risk: float | None,
        criterion: Criterion,
        avoid: Avoid,
        vehicle_radius: float,
        resolution: ArrayLike | None,
        places: Sequence[str | int] | None,
        history: int | str,
        nominal: Nominal | None,
        max_noise: ArrayLike | None,
        constraints: Constraints,
    ) -> "Task":
        schema, size = data.schema, len(data.schema.state)
        if data.controls is None:
            raise InputError("initial_data must have controls.")
        if schema.context and context is None:
            raise InputError(f"Give the context that will hold while exploring: {', '.join(schema.context)}.")
        start, target = as_vector("start", start, size), target_vector(target, schema)
        walls = checked_limits("state_limits", state_limits, np.outer([-np.inf, np.inf], np.ones(size)))
        walls = np.where(np.abs(walls) < _ENDLESS, walls, [[-np.inf], [np.inf]])
        if ((target < walls[0]) | (target > walls[1])).any():
            raise InputError(f"The target {target.tolist()} lies outside the state limits {walls.tolist()}.")
        tried = np.array([data.controls.min(axis=0, initial=np.inf), data.controls.max(axis=0, initial=-np.inf)])
        reach = checked_limits("control_limits", control_limits, tried) if control_limits is not None else tried
        if not (np.abs(reach) < _ENDLESS).all():
            raise InputError("With no initial data, exploring needs finite control_limits.")
        obstacles = Obstacles.of(avoid, vehicle_radius, schema)
        for what, place in (("start", start), ("target", target)):
            if obstacles and (shape := obstacles.holding(place)):
                raise InputError(f"The {what} is inside the obstacle {shape}.")
        columns = None if places is None else _columns(places, schema)
        widths = None
        if resolution is not None:
            widths, own = np.full(size, np.nan), list(columns or range(size))
            widths[own] = positive("resolution", resolution, len(own))
        auto = isinstance(history, str) and history == "auto"
        return cls(
            schema,
            start,
            target,
            walls,
            reach,
            as_vector("context", () if context is None else context, len(schema.context))
            if schema.context
            else np.zeros(0),
            1.0 if step_risk is None else as_probability("step_risk", step_risk),
            criterion,
            obstacles,
            widths,
            columns,
            None if auto else as_count('history (unless "auto")', history, limits.HISTORY, least=0),
            nominal,
            None if max_noise is None else positive("max_noise", max_noise, size),
            as_constraints(constraints),
        )

    @cached_property
    def known_step(self) -> ByRows | None:
        """`nominal`, for rows."""
        return self.nominal and by_rows(self.nominal, "nominal", self.start, self.rest)

    @cached_property
    def margins(self) -> list[ByRows]:
        """Those of the user's constraints, for rows."""
        example = self.start, self.rest
        return [by_rows(TracedMargin.of(own, *example), "margin", *example) for own in self.constraints]

    @property
    def rest(self) -> Floats:
        """The control nearest to zero."""
        return np.clip(0, *self.control_limits)


def _columns(places: Sequence[str | int], schema: Schema) -> tuple[int, ...]:
    lookup = {key: index for index, name in enumerate(schema.state) for key in (name, index)}
    if not len(places) or any(key not in lookup for key in places):
        raise InputError(
            f"An explorer's gate must have inputs among {list(schema.state)}, but they are {list(places)}."
        )
    return tuple(lookup[key] for key in places)


def no_data(schema: Schema | None, start: ArrayLike, control_limits: Limits) -> Transitions:
    """Transitions with no rows: under `schema`, or else as wide as the start and the control limits."""
    if schema is not None and not isinstance(schema, Schema):
        raise InputError(
            f"initial_data must be a staymode.Transitions, a Schema or None, not a {type(schema).__name__}."
        )
    if schema is None and control_limits is None:
        raise InputError("With no initial data, exploring needs control_limits with a value for each control.")
    states = len(schema.state) if schema else np.size(start)
    controls = len(schema.control) if schema else max(map(np.size, control_limits))  # type: ignore[arg-type]
    context = np.empty((0, len(schema.context))) if schema else None
    return Transitions(*(np.empty((0, width)) for width in (states, controls, states)), context=context, schema=schema)


def chosen(name: str, given: str | T, named: Mapping[str, T], kind: type) -> T:
    """An object of the abstract type `kind`, or the one that a string names."""
    if isinstance(given, kind):
        return given  # type: ignore[return-value]
    require_choice(name, given, named)
    return named[str(given)]
