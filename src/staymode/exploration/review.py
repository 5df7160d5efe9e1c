"""Between episodes: fit the full model, and try for a certified plan, and for a policy if the starts vary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from staymode import limits
from staymode.control import FeedbackPolicy, learn_policy
from staymode.data import Floats
from staymode.errors import InputError
from staymode.exploration.belief import Belief
from staymode.exploration.guesses import Along, steps_along, swinging
from staymode.exploration.modelling import Fitting
from staymode.exploration.progress import rows_wanted
from staymode.model import Model
from staymode.planning import Plan, plan
from staymode.problem import Reason, UserCost

# As for any plan, the end must be within this share of each state's span. The data's own range may be far narrower.
_TOLERANCE = 0.0125
# A corridor is tried once this few resolutions of it are too narrow, or once an episode has left this share of those.
_NEGLIGIBLE, _SLOWING = 3.0, 0.7
# In resolutions. Starts that all lie this close together are one start, measured with noise.
_SAME_START = 0.25


@dataclass(frozen=True)
class Wanted:
    """What the user asks of the result, as `plan` takes it. `starts` are (N, D), and the first is the plan's."""

    starts: Floats
    delta: float
    horizon: int | None
    feedback: bool | None
    tolerance: Floats | None
    cost: UserCost | None


@dataclass(frozen=True)
class Review:
    """Each part is worked out when it is first asked for. `shortfall_before` is the corridor's, an episode ago."""

    belief: Belief
    fitting: Fitting
    wanted: Wanted
    shortfall_before: float = np.inf

    @property
    def shortfall(self) -> float:
        return self.belief.corridor.shortfall if self.belief.corridor else np.inf

    @cached_property
    def _fitted(self) -> tuple[Model, tuple[int, ...]]:
        return self.fitting.model(self.belief)

    @property
    def model(self) -> Model:
        return self._fitted[0]

    @cached_property
    def _conditions(self) -> dict[str, Any]:
        """What both a plan and a policy are made under."""
        task, (model, desired) = self.belief.task, self._fitted
        shapes = task.obstacles and dict(avoid=task.obstacles.shapes, vehicle_radius=task.obstacles.vehicle_radius)
        return dict(
            delta=self.wanted.delta,
            seed=self.fitting.seed,
            tolerance=self._tolerance() if self.wanted.tolerance is None else self.wanted.tolerance,
            desired=desired,
            # Only controls that were tried can be certified, so feedback is clipped to those.
            control_limits=model.control_limits.clip(*task.control_limits),
            state_limits=task.state_limits,
            context=task.context if len(task.context) else None,
            constraints=task.constraints,
            **(shapes or {}),
        )

    def _tolerance(self) -> Floats:
        coordinates, flown = self.belief.coordinates, np.ptp(self.belief.data.states, axis=0) + 1e-9
        # A column that follows the angles, as a fingertip does, gets the span that a whole turn of those would give it.
        turned = np.ptp(np.unwrap(coordinates.states(self.belief.data.states), axis=0), axis=0)[coordinates.is_angle]
        spans = flown * 2 * np.pi / (turned.max() if len(turned) else 2 * np.pi)
        spans[coordinates.plain] = np.ptp(coordinates.span, axis=0)[: len(coordinates.plain)]
        spans[coordinates.circles] = 2 * np.pi
        return _TOLERANCE * np.maximum(spans, flown)

    @cached_property
    def plan(self) -> Plan:
        belief, wanted, corridor = self.belief, self.wanted, self.belief.corridor
        feedback = belief.has_momentum if wanted.feedback is None else wanted.feedback

        def planned(horizon: int | None, guess: Along | Floats | None) -> Plan:
            ends = belief.task.start, belief.task.target
            return plan(
                self.model, *ends, horizon, guess=guess, feedback=feedback, cost=wanted.cost, **self._conditions
            )

        if corridor is None:
            return planned(wanted.horizon, None)
        # Where forces act, the way may have to swing, which a line of places can't show.
        rng = np.random.default_rng([self.fitting.seed, 2])
        if belief.coordinates.has_rates and (controls := swinging(belief, corridor, rng)) is not None:
            return planned(wanted.horizon, None if wanted.horizon else controls)
        guess = Along(belief.terrain.observed(corridor.middle))
        if wanted.horizon or not belief.has_momentum:
            return planned(wanted.horizon, guess)
        steps = steps_along(belief, corridor)
        first = planned(steps, guess)
        return planned(min(2 * steps, limits.HORIZON), guess) if first.reason == Reason.OUT_OF_REACH else first

    @cached_property
    def attempt(self) -> Plan | None:
        """The plan, if the corridor is wide enough for one to stand a chance, or has stopped getting wider."""
        hopeful = self.shortfall < _NEGLIGIBLE or _SLOWING * self.shortfall_before < self.shortfall < np.inf
        return self.plan if hopeful and len(self.belief.data) >= rows_wanted(self.belief) else None

    @property
    def route(self) -> Floats:
        """The plan's states, or else the optimistic route's."""
        terrain = self.belief.terrain
        return terrain.observed(self.belief.routes.way(terrain.home)) if self.attempt is None else self.plan.states

    @cached_property
    def starts_vary(self) -> bool:
        coordinates, starts = self.belief.coordinates, self.wanted.starts
        apart = coordinates.difference(coordinates.states(starts), coordinates.states(starts[0]))
        return bool((np.abs(apart) > _SAME_START * coordinates.resolution).any())

    @cached_property
    def policy(self) -> FeedbackPolicy | None:
        """None if the starts don't vary, or if this is no system that a policy can be made for."""
        if not self.starts_vary:
            return None
        try:
            return learn_policy(self.model, self.belief.task.target, **self._conditions)
        except InputError:
            return None

    @cached_property
    def serves_the_starts(self) -> bool:
        """Whether the policy is certified from all but `delta` of the starts, leaving aside any in another mode."""
        belief, starts = self.belief, self.wanted.starts
        points = belief.coordinates.located(belief.coordinates.states(starts))
        possible = np.array([belief.routes.is_open(point) for point in points])
        spare = int(self.wanted.delta * possible.sum())
        # A certificate takes a second, so the corridors are looked at first.
        corridors = map(belief.corridor_from, points[possible])
        if sum(not corridor or corridor.shortfall > _NEGLIGIBLE for corridor in corridors) > spare:
            return False
        for start in starts[possible] if self.policy else ():
            spare -= not self.policy.certified(start[None])[0]  # type: ignore[union-attr]
            if spare < 0:
                return False
        return True
