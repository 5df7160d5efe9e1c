"""The three ways to carry uncertainty along a path, behind one call."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from staymode.data import Floats, Transitions
from staymode.errors import require_choice
from staymode.model import Model
from staymode.numerics import numerical
from staymode.rollout.gaussian import propagate
from staymode.rollout.policy import Policy
from staymode.rollout.sampling import fly
from staymode.rollout.setting import Desired, Limits, Setting

PROPAGATIONS = ("linearised", "moment", "sampled")
_BATCHES = 4


@dataclass(frozen=True)
class Rollout:
    """The state's mean (T + 1, D) and covariance (T + 1, D, D), given that the desired modes hold.

    >>> sm.roll_out(model, room.start, plan.controls[:3]).covariances.shape
    (4, 2, 2)
    """

    states: Float[np.ndarray, "T D"]
    covariances: Float[np.ndarray, "T D D"]

    @property
    def deviations(self) -> Floats:
        return np.sqrt(np.einsum("tii->ti", self.covariances))


def moments(setting: Setting, policy: Policy, method: str, seed: int = 0) -> tuple[Floats, Floats]:
    """Scaled means and covariances under `policy`."""
    require_choice("propagation", method, PROPAGATIONS)
    if method == "sampled":
        rng = np.random.default_rng(seed)
        states = np.concatenate(
            [fly(setting, policy, rng, between_steps=False).states for _ in range(_BATCHES)], axis=1
        )
        centred = states - states.mean(axis=1, keepdims=True)
        return states.mean(axis=1), np.swapaxes(centred, 1, 2) @ centred / (states.shape[1] - 1)
    return propagate(setting.dynamics, setting.initial, policy, exact=method == "moment")


@numerical
def roll_out(
    model: Model,
    start: ArrayLike,
    controls: ArrayLike,
    *,
    propagation: str = "linearised",
    seed: int = 0,
    desired: Desired = None,
    context: ArrayLike | None = None,
    past: Transitions | Floats | None = None,
    control_limits: Limits = None,
    state_limits: Limits = None,
) -> Rollout:
    """Predict the states under (T, U) `controls`, flown open loop.

    propagation: "linearised", "moment" (moment matching) or "sampled". Only sampling keeps one draw of the dynamics
        for a whole flight; the others take each step's epistemic error as independent. Moments are exact for a GP with
        the "se" kernel, and come from cubature for other experts.
    desired, context, past, control_limits, state_limits: as for `certify`.

    >>> sm.roll_out(model, room.start, plan.controls).deviations.shape
    (21, 2)
    """
    setting = Setting.of(
        model,
        start,
        desired=desired,
        context=context,
        past=past,
        control_limits=control_limits,
        state_limits=state_limits,
    )
    policy = Policy.open_loop(setting, setting.controls.scaled(setting.checked_controls(controls)))
    means, covariances = moments(setting, policy, propagation, seed)
    return Rollout(setting.user_states(means), covariances * np.outer(setting.states.scale, setting.states.scale))
