"""Keeping clear of obstacles, of ground that the log flags as unsafe, and of what the user's constraints forbid."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import jax
import numpy as np

from staymode import limits
from staymode.data import Floats, Mask
from staymode.numerics import Array, compiled, jnp, map_rows, namespace, pytree, static
from staymode.obstacles import TracedMargin
from staymode.problem.constraints.base import ChanceConstraint, UncertainPath
from staymode.problem.constraints.flags import flagged_steps
from staymode.problem.flights import Flights
from staymode.problem.objective import Margin, Objective
from staymode.problem.reasons import Reason
from staymode.rollout import Dynamics, Field

T = TypeVar("T")

# A plan keeps this many deviations of its flights away, and this share of half the states' range besides.
_DEVIATIONS, _SPARE = 4.5, 0.02
# The multiplier that asks for just that. Each tenfold of it asks for a third as much again.
_USUAL_MULTIPLIER = 20.0
# The risk of a unit length of route that grazes the edge. It falls by e with each `_SPARE` farther out.
_GRAZING = 0.5
# The points of each step at which the certificate asks a constraint of the user's.
_CHECKS = 8
# Margins are tabulated this far out, where the data span ±1.
_TABLE_REACH = 1.1


@dataclass(frozen=True)
class Clearance(ChanceConstraint):
    """A margin that is known exactly, so that a plan need only leave room for its flights' scatter."""

    @property
    @abstractmethod
    def compiled_margin(self) -> Margin: ...

    @abstractmethod
    def linearised(self, states: Floats, controls: Floats) -> tuple[Floats, Floats, Floats]:
        """At (N, ·) rows: the margin; its change for a unit move the steepest way; and, at most, for each state's."""

    def margins(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        values, steepest, _ = self.linearised(np.concatenate(states), np.concatenate(controls))
        return np.tanh(values / steepest / _SPARE).reshape(states.shape[:2])

    def shortfalls(self, states: Floats, controls: Floats, after: Floats) -> Floats:
        """Flights scatter, so coming near counts too."""
        return np.minimum(1 - self.margins(states, controls, after), 1)

    def route_risk(self, places: Floats) -> Floats:
        values, steepest, _ = self.linearised(places, np.tile(self.setting.at_rest, (len(places), 1)))
        return _GRAZING * np.exp(-np.nan_to_num(values / steepest / _SPARE, nan=-np.inf).clip(-3))

    def spread(self, slopes: Floats, path: UncertainPath) -> Floats:
        """The deviation of the margin after each step."""
        return (np.abs(slopes) * path.deviations).max(axis=1)

    def imposed(self, objective: Objective, path: UncertainPath, multiplier: float) -> Objective:
        states, controls = path.means[1:], path.policy.controls
        _, steepest, slopes = self.linearised(states, controls)
        # Where a margin is flat, as at the middle of what it forbids, the rest of the path shows its scale.
        steepest = np.maximum(steepest, steepest.mean() / 10)
        wider = 1 + np.log10(max(multiplier / _USUAL_MULTIPLIER, 1)) / 3
        wanted = usual = (_DEVIATIONS * self.spread(slopes, path) + _SPARE * steepest) * wider
        # The path must visit its ends, so around those no more is asked for than they have.
        for end in path.ends:
            step = np.nansum((states - end) ** 2, axis=1).argmin()
            visited = np.where(np.isnan(end), states[step], end)
            had = self.linearised(visited[None], self.setting.at_rest[None])[0].clip(0)
            wanted = np.minimum(wanted, had + np.linalg.norm((states - visited) * slopes, axis=1) / 2)
        asked = np.nan_to_num(np.column_stack([wanted, multiplier / usual**2]))
        objective = replace(objective, margins={**objective.margins, self.name: self.compiled_margin})
        return objective.staged(clearances={**objective.stages.clearances, self.name: asked})


@pytree
class _Tabulated:
    field: Field

    def at(self, dynamics: Dynamics, states: Array, controls: Array) -> Array:
        return self.field.at(states)


@dataclass(frozen=True)
class _Distance(Clearance):
    """A margin that is a distance, in the user's units, over a few states."""

    @property
    @abstractmethod
    def axes(self) -> list[int]: ...

    @abstractmethod
    def distances(self, states: Floats) -> Floats: ...

    @cached_property
    def compiled_margin(self) -> Margin:
        """Tabulated over a little more than the logged states."""
        limits.require_within("states in which obstacles or unsafe ground lie", len(self.axes), limits.OBSTACLE_STATES)
        box = np.outer([-_TABLE_REACH, _TABLE_REACH], np.ones(len(self.axes)))
        return _Tabulated(Field.of(self.distances, self.setting.origin, self.axes, box))

    def linearised(self, states: Floats, controls: Floats) -> tuple[Floats, Floats, Floats]:
        scale = self.setting.states.scale * np.isin(np.arange(states.shape[1]), self.axes)
        return self.distances(states), np.full(len(states), scale[self.axes].mean()), np.tile(scale, (len(states), 1))


@dataclass(frozen=True)
class ClearOfObstacles(_Distance):
    """The vehicle touches no obstacle on the straight line between states."""

    reason = Reason.OBSTACLE

    @property
    def axes(self) -> list[int]:
        assert self.setting.obstacles
        return self.setting.obstacles.axes

    def distances(self, states: Floats) -> Floats:
        assert self.setting.obstacles
        return self.setting.obstacles.clearance(self.setting.states.user(states))

    def broken(self, flights: Flights) -> Mask:
        starts, ends = np.concatenate(flights.states), np.concatenate(flights.states + flights.moves)
        return self.setting.obstructed(starts, ends).reshape(flights.states.shape[:2])


@dataclass(frozen=True)
class Unflagged(_Distance):
    """The world's safety function flags no step."""

    reason = Reason.UNSAFE

    @property
    def axes(self) -> list[int]:
        assert self.setting.model.safety
        return list(self.setting.model.safety.axes)

    def distances(self, states: Floats) -> Floats:
        assert self.setting.model.safety
        return self.setting.model.safety.clearance(states) * self.setting.states.scale[self.axes].mean()

    def broken(self, flights: Flights) -> Mask:
        safety = self.setting.model.safety
        assert safety and flights.worlds.safety is not None
        return flagged_steps(safety, flights.worlds.safety, flights.states, flights.moves, flights.rng)


@pytree
class _Computed:
    function: TracedMargin = static()

    def at(self, dynamics: Dynamics, states: Array, controls: Array) -> Array:
        if namespace(states) is np:
            rows = (each.reshape(-1, each.shape[-1]) for each in (states, controls))
            return map_rows(_values, (self, dynamics), *rows).reshape(states.shape[:-1])
        return jnp.vectorize(self.function, signature="(d),(u)->()")(*dynamics.unscaled(states, controls))


@compiled
def _values(shared: tuple[_Computed, Dynamics], states: Array, controls: Array) -> Array:
    return shared[0].at(shared[1], states, controls)


@compiled
def _slopes(shared: tuple[_Computed, Dynamics], states: Array, controls: Array) -> tuple[Array, tuple[Array, Array]]:
    return jax.vmap(jax.value_and_grad(shared[0].at, (1, 2)), (None, 0, 0))(shared[1], states, controls)


@dataclass(frozen=True)
class UsersConstraint(Clearance):
    """The setting's `Constraint` of this `number`."""

    number: int

    reason = Reason.CONSTRAINT

    @property
    def name(self) -> str:
        return f"{self.number} {type(self.setting.constraints[self.number]).__name__}"

    @cached_property
    def compiled_margin(self) -> _Computed:
        setting = self.setting
        constraint = setting.constraints[self.number]
        return _Computed(TracedMargin.of(constraint, setting.start, setting.controls.user(setting.at_rest)))

    def _each(self, function: Callable[..., T], states: Floats, controls: Floats) -> T:
        return map_rows(function, (self.compiled_margin, self.setting.dynamics), states, controls)

    def linearised(self, states: Floats, controls: Floats) -> tuple[Floats, Floats, Floats]:
        values, slopes = self._each(_slopes, states, controls)
        slopes = np.nan_to_num(np.hstack(slopes))
        return values, np.linalg.norm(slopes, axis=1) + 1e-12, slopes[:, : states.shape[1]]

    def spread(self, slopes: Floats, path: UncertainPath) -> Floats:
        """Feedback makes the controls scatter too."""
        in_controls = np.nan_to_num(self._each(_slopes, path.means[1:], path.policy.controls)[1][1])
        through_feedback = np.einsum("tu,tud->td", in_controls, path.policy.gains[:, :, : slopes.shape[1]])
        return np.linalg.norm((np.abs(slopes) + np.abs(through_feedback)) * path.deviations, axis=1)

    def broken(self, flights: Flights) -> Mask:
        states, moves, controls = map(np.concatenate, (flights.states, flights.moves, flights.flown.controls))
        holds = [self._each(_values, states + share * moves, controls) >= 0 for share in np.linspace(0, 1, _CHECKS)]
        return ~np.all(holds, axis=0).reshape(flights.states.shape[:2])

    def advice(self, flights: Flights) -> str:
        return f"Leave {self.name.split()[1]} more room there, or accept a larger delta"
