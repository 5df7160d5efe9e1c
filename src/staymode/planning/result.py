"""The one result type that every planner returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from staymode.certificate.result import Certificate, Failure, Judged
from staymode.data import Floats, Schema
from staymode.data.printing import numbers


@dataclass(frozen=True, repr=False)
class Plan(Judged):
    """Controls (T, U) and the states (T + 1, D) that they are expected to give, in the user's units.

    certificate: the evidence for staying in the mode, from the model and the controls alone.
    failure: None if the certificate holds and the expected end is at the target; else why not, and where.
    target: NaN for a state that was left free.
    gains: (T, U, D), if the plan was made to be flown with feedback. `control` applies them.
    control_variances: (T, U), for Gaussian controls. `controls` are their means, and are what is certified.
    curve: the continuous-time path, finely sampled, for the geodesic planner.
    indicators: the four of the thesis's section 5.2.3.
    converged: the solver's own opinion, on which the certificate does not rest.
    """

    controls: Floats
    states: Floats
    certificate: Certificate
    failure: Failure | None
    method: str
    target: Floats
    schema: Schema
    control_limits: Floats
    state_limits: Floats
    context: Floats
    gains: Floats | None
    control_variances: Floats | None
    curve: Floats | None
    indicators: dict[str, float]
    converged: bool

    @property
    def times(self) -> Floats:
        """Seconds at each state, or step numbers if the model has no time step."""
        return (self.schema.dt or 1.0) * np.arange(len(self.states), dtype=np.float64)

    def control(self, step: int, state: ArrayLike) -> Floats:
        """The control to apply at `step` from the measured state, or from each of several."""
        miss = self.schema.difference(np.asarray(state, dtype=float), self.states[step])
        gain = np.zeros((self.controls.shape[1], miss.shape[-1])) if self.gains is None else self.gains[step]
        return np.clip(self.controls[step] + miss @ gain.T, *self.control_limits)

    def __str__(self) -> str:
        return (
            f"{self.verdict}\n{self.certificate.evidence}\n"
            f"{len(self.controls)} steps by {self.method}, from {numbers(self.states[0])} to "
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
            "indicators": self.indicators,
            "certificate": self.certificate.to_dict(),
        }
