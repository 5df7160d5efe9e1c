"""Whatever a user can fly, as a law that the certificate can fly: controls with gains, a controller, or a function."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.data import Floats, as_count, as_rows
from staymode.errors import InputError
from staymode.rollout import Controller, Policy, Setting, moments


def linear_law(setting: Setting, controls: Floats, gains: ArrayLike | None, reference: ArrayLike | None) -> Policy:
    """The user's controls, and their feedback if there are `gains`, in the model's units."""
    policy = Policy.open_loop(setting, setting.controls.scaled(controls))
    if gains is None:
        return policy
    steps, width, full = policy.gains.shape
    if np.shape(gains) not in (policy.gains.shape, (steps, width, len(setting.start))):
        raise InputError(f"gains must have shape {policy.gains.shape}, but its shape is {np.shape(gains)}.")
    checked = as_rows("gains", np.reshape(gains, (steps * width, -1)))
    checked = np.pad(checked, [(0, 0), (0, full - checked.shape[1])]).reshape(policy.gains.shape)
    path = moments(setting, policy, "linearised")[0][:-1]
    if reference is not None:
        given = setting.states.scaled(as_rows("reference", reference, len(setting.start)))
        if len(given) < len(path):
            raise InputError(f"reference needs a state for each of {len(path)} steps, but it has {len(given)}.")
        # Each angle is taken the short way from the one before, since an unstable open-loop path is no guide.
        before = np.vstack([setting.origin, given[: len(path) - 1]])
        path = setting.origin + setting.state_map.difference(given[: len(path)], before).cumsum(axis=0)
    full_path = setting.with_memory(path, policy.controls)
    return replace(policy, gains=checked / setting.gain_units, reference=full_path, rates=setting.rates)


@dataclass(frozen=True)
class AnyLaw:
    """A `controller` that is called from Python for `steps` steps, with a copy of its own for each flight."""

    setting: Setting
    controller: Any
    steps: int

    @classmethod
    def of(cls, setting: Setting, controller: Any, horizon: int | None) -> "AnyLaw":
        horizon = getattr(controller, "steps", None) if horizon is None else horizon
        if horizon is None:
            raise InputError("Give the horizon, in steps, for which this controller is to be certified.")
        return cls(setting, controller, as_count("horizon", horizon, limits.HORIZON))

    def begin(self, flights: int) -> Callable[[int, Floats], Floats]:
        """The scaled controls at a step, for the scaled states of so many fresh flights."""
        setting, together = self.setting, isinstance(self.controller, Controller)
        pilots = [_pilot(self.controller) for _ in range(1 if together else flights)]

        def controls(step: int, states: Floats) -> Floats:
            measured = setting.user_states(np.nan_to_num(states).clip(-1e6, 1e6))
            given = (
                pilots[0](step, measured)
                if together
                else [np.ravel(pilot(step, own)) for pilot, own in zip(pilots, measured)]
            )
            return setting.controls.scaled(as_rows("The controller's result", given, setting.control_limits.shape[1]))

        return controls


def is_controller(given: object) -> bool:
    return callable(given) or hasattr(given, "act")


def _pilot(controller: Any) -> Callable[[int, Floats], Any]:
    """`controller` as a function of the step and the state, ready for a flight of its own."""
    own = controller if inspect.isroutine(controller) else copy.deepcopy(controller)
    if hasattr(own, "reset"):
        own.reset()
    act = getattr(own, "act", own)
    needed = [p for p in inspect.signature(act).parameters.values() if p.default is p.empty]

    def pilot(step: int, state: Floats) -> Any:
        action = act(step, state) if len(needed) > 1 else act(state)
        return getattr(action, "control", action)

    return pilot
