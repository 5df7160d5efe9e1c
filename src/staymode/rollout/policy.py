"""What is flown: planned controls, with or without feedback and noise."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.rollout.setting import Setting

# The steps that one compiled call takes.
WINDOW = 20


@dataclass(frozen=True)
class Policy:
    """u = clip(controls + gains · (x − reference) + noise of `variances`), step by step, in scaled units.

    x is the full state, with its memory. With `rates`, a control is also clipped to within those of the last one.
    """

    controls: Float[np.ndarray, "T U"]
    gains: Float[np.ndarray, "T U X"]
    reference: Float[np.ndarray, "T X"]
    variances: Float[np.ndarray, "T U"]
    limits: Float[np.ndarray, "2 U"]
    rates: Float[np.ndarray, " U"] | None = None

    @classmethod
    def open_loop(cls, setting: Setting, controls: Floats) -> "Policy":
        """Scaled `controls`, flown exactly as they are."""
        steps, states = len(controls), len(setting.initial)
        limits = setting.controls.scaled(setting.control_limits)
        limits = np.array([np.minimum(limits[0], controls.min(axis=0)), np.maximum(limits[1], controls.max(axis=0))])
        gains = np.zeros((*controls.shape, states))
        return cls(controls, gains, np.zeros((steps, states)), np.zeros_like(controls), limits)

    @classmethod
    def unlimited(cls, setting: Setting, steps: int) -> "Policy":
        """A stand-in with no feedback and no limits, for controls that are only known in flight."""
        policy = cls.open_loop(setting, np.tile(setting.at_rest, (steps, 1)))
        return replace(policy, limits=policy.limits + np.array([[-np.inf], [np.inf]]))

    @property
    def steps(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.controls, self.gains, self.reference, self.variances
