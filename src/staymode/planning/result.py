"""The one result type that every planner returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from staymode.certificate import Certificate, Failure, Judged
from staymode.data import Floats, Schema, numbers
from staymode.errors import InputError
from staymode.obstacles import Constraint, Obstacles, require_restored
from staymode.problem import UserCost
from staymode.rollout import Controller, TrackingLaw, feedback


@dataclass(frozen=True, repr=False)
class Plan(Judged):
    """Controls (T, U) and the states (T + 1, D) that they are expected to give, in the user's units.

    certificate: the evidence for staying in the mode, from the model and the controls alone.
    failure: None if the certificate holds and the expected end is at the target; else why not, and where.
    target: NaN for a state that was left free.
    gains: (T, U, D), if the plan was made to be flown with feedback. `controller` applies them.
    control_variances: (T, U), for Gaussian controls. `controls` are their means, and are what is certified.
    curve: the continuous-time path, finely sampled, for the geodesic planner.
    indicators: the four of the thesis's section 5.2.3.
    converged: the solver's own opinion, on which the certificate does not rest.
    memory_gains: (T, U, history · (D + U)), the feedback on each past step's increment and control, latest first.
    past: (history, D + U), the increments and controls that led to the start, or None if it starts from rest.
    stops: whether it ends at rest.
    cost: the user's own, which MPC keeps to. A file can't hold it.
    obstacles: those that it avoids, with the vehicle's radius.
    via, via_steps: the (K, D) waypoints, with NaN for a free state, and the step at which each is passed.
    rate_limits, control_before: the most that each control changes in a step, and the control before the first.
    constraints, constraint_names: the user's own. A file holds only their names, and `load` takes them again.

    `certified`, `reason` and `verdict` say how it came out, and a plan that isn't certified is false in an `if`.

    >>> print(plan.controller().act(room.start).status)
    ok
    """

    controls: Float[np.ndarray, "T U"]
    states: Float[np.ndarray, "T+1 D"]
    certificate: Certificate
    failure: Failure | None
    method: str
    target: Float[np.ndarray, " D"]
    schema: Schema
    control_limits: Float[np.ndarray, "2 U"]
    state_limits: Float[np.ndarray, "2 D"]
    context: Floats
    gains: Float[np.ndarray, "T U D"] | None
    control_variances: Floats | None
    curve: Floats | None
    indicators: dict[str, float]
    converged: bool
    memory_gains: Floats | None = None
    past: Floats | None = None
    stops: bool = False
    cost: UserCost | None = None
    obstacles: Obstacles | None = None
    via: Floats | None = None
    via_steps: tuple[int, ...] = ()
    rate_limits: Floats | None = None
    control_before: Floats | None = None
    constraints: tuple[Constraint, ...] = ()
    constraint_names: tuple[str, ...] = ()

    @property
    def conditions(self) -> dict[str, Any]:
        """All that it was certified under, as `certify` takes it."""
        kept = {name: getattr(self, name) for name in ("control_limits", "state_limits", "past", "rate_limits")}
        kept["constraints"] = require_restored(self.constraints, self.constraint_names)
        walls = self.obstacles and dict(avoid=self.obstacles.shapes, vehicle_radius=self.obstacles.vehicle_radius)
        return dict(desired=self.certificate.desired, context=self.context, **kept, **(walls or {}))

    @property
    def times(self) -> Floats:
        """Seconds at each state, or step numbers if the model has no time step."""
        return (self.schema.dt or 1.0) * np.arange(len(self.states), dtype=np.float64)

    @property
    def full_gains(self) -> Floats | None:
        """`gains` and `memory_gains` side by side, as `certify` takes them."""
        if self.gains is None or self.memory_gains is None:
            return self.gains
        return np.concatenate([self.gains, self.memory_gains], axis=2)

    def controller(self) -> Controller:
        """The very law that was certified. Give its `act` the measured state once a step; it keeps its own memory."""
        hold = self.controls[-1] if self.stops else np.clip(0, *self.control_limits)
        law = self.controls, self.states, self.full_gains, self.control_limits, hold
        return Controller(self.schema, TrackingLaw.of(self.schema, *law, self.rate_limits, self.control_before))

    def control(self, step: int, state: ArrayLike) -> Floats:
        """The control to apply at `step` from the measured state, or from each of several."""
        if self.memory_gains is not None:
            raise InputError("This plan's feedback needs the past steps too, so fly it with plan.controller().")
        miss = self.schema.difference(np.asarray(state, dtype=float), self.states[step])
        gain = np.zeros((self.controls.shape[1], miss.shape[-1])) if self.gains is None else self.gains[step]
        return feedback(self.controls[step], gain, miss, self.control_limits)

    def __str__(self) -> str:
        each = f" of {self.schema.dt:g} s" if self.schema.dt else ""
        return (
            f"{self.verdict}\n{self.certificate.evidence}\n"
            f"{len(self.controls)} steps{each} by {self.method}, from {numbers(self.states[0])} to "
            f"{numbers(self.certificate.states[-1])} ± {numbers(self.certificate.deviations[-1], 2)}."
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "certified": self.certified,
            "failure": self.failure and self.failure.to_dict(),
            "method": self.method,
            "state_names": list(self.schema.state),
            "control_names": list(self.schema.control),
            "target": [None if np.isnan(value) else value for value in self.target.tolist()],
            "times": self.times.tolist(),
            "controls": self.controls.tolist(),
            "states": self.states.tolist(),
            "gains": None if self.gains is None else self.gains.tolist(),
            "memory_gains": None if self.memory_gains is None else self.memory_gains.tolist(),
            "via_steps": list(self.via_steps),
            "indicators": self.indicators,
            "certificate": self.certificate.to_dict(),
        }
