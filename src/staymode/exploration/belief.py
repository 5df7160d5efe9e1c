"""What an explorer believes: a model that is updated after every step and refitted after every episode."""

from dataclasses import dataclass, replace

import numpy as np

from staymode.data import Floats, Transitions
from staymode.errors import InputError
from staymode.model import GatePrior, Model
from staymode.model.gating import regate
from staymode.model.learning import fit_system
from staymode.model.system import Nominal
from staymode.obstacles import Obstacles
from staymode.rollout.setting import Limits, Setting, checked_limits

# The rows that a mode needs before its noise is known well enough to allow it.
_ENOUGH_TO_JUDGE = 4


@dataclass(frozen=True)
class World:
    """What stays the same throughout. `span` is the (2, inputs) range that sets the gate's scale."""

    initial_data: Transitions
    span: Floats
    state_limits: Floats
    control_limits: Floats
    gate: GatePrior
    nominal: Nominal | None
    max_noise: Floats | None
    seed: int
    obstacles: Obstacles | None = None

    def believe(self, data: Transitions) -> "Belief":
        """Fit afresh. There is always an undesired mode, if only an empty one, for the next surprise."""
        modes: int | str = "auto"
        while True:
            model = fit_system(
                data, self.nominal, modes=modes, seed=self.seed, gate=self.gate, span=self.span, wary=True
            )
            desired = _like_home(model, data, int(model.responsibilities(self.initial_data).sum(axis=0).argmax()))
            for mode, expert in enumerate(model.mixture.experts if self.max_noise is not None else []):
                noise = np.sqrt(expert.noise) * model.mixture.scaling.output_scale
                if expert.count >= _ENOUGH_TO_JUDGE - 0.5 and (noise <= self.max_noise).all():
                    desired.add(mode)
            if len(desired) < model.modes:
                return Belief(self, model, data, tuple(sorted(desired)))
            modes = model.modes + 1


def _like_home(model: Model, data: Transitions, home: int) -> set[int]:
    """The start's mode, and any whose rows it would have predicted as well as its own: a quieter kind of calm."""
    prediction, modes = model.predict(data.states, data.controls), model.responsibilities(data).argmax(axis=1)
    errors = data.schema.difference(data.next_states, prediction.expert_means[:, home]) ** 2
    errors /= prediction.noise_variances[home]
    return {home} | {int(mode) for mode in set(modes) if errors[modes == mode].mean(axis=0).max() < 1.5}


@dataclass(frozen=True)
class Belief:
    world: World
    model: Model
    data: Transitions
    desired: tuple[int, ...]

    def setting(self, state: Floats) -> Setting:
        world = self.world
        bounds = world.control_limits, world.state_limits
        return Setting(self.model, state, self.desired, *bounds, np.zeros(0), obstacles=world.obstacles)

    def judge(self, step: Transitions) -> tuple[bool, bool]:
        """Whether a transition looks like an undesired mode, and whether it can be learned from.

        A step that a wall cut short shows nothing of the dynamics, unless it is a surprise even so.
        """
        walls = self.world.state_limits
        stopped = np.isclose(step.next_states, walls, rtol=0, atol=1e-7 * np.ptp(self.model.state_limits, axis=0)).any(
            axis=0
        )
        stopped &= ~np.array(self.model.schema.is_angle)
        if stopped.any():
            expected = self.model.predict(step.states, step.controls).expert_means[:, self.desired[0]]
            # Where the desired mode would have gone past the wall too, the wall is no surprise.
            past = stopped & ((expected < walls[0]) | (expected > walls[1]))
            step = Transitions.from_inputs(step.inputs, np.where(past, expected, step.next_states), step.schema)
        shares = self.model.mixture.explain(*self.model.rows(step))[1][0]
        surprise = bool(shares[list(self.desired)].sum() < 0.5)
        return surprise, surprise or not stopped.any()

    def supposing_safe(self, state: Floats) -> "Belief":
        """The belief if `state` is in the desired mode, which only the step from it will show.

        The chance constraint (4.41) is conditional on that.
        """
        mixture = self.model.mixture
        inputs = np.concatenate([state, np.clip(0, *self.world.control_limits)])[None]
        shares = np.append(self.model.mode_probabilities(*np.hsplit(inputs, [len(state)])), 0)
        shares *= np.isin(np.arange(len(shares)), self.desired)
        if shares.sum() < 0.5:
            return self
        mixture = regate(mixture, mixture.scaling.features(inputs), shares[None] / shares.sum(), extend=True)
        return replace(self, model=replace(self.model, mixture=mixture))

    def updated(self, step: Transitions) -> "Belief":
        other = max(set(range(self.model.modes)) - set(self.desired))
        return replace(self, model=self.model.update(step, surprises=other), data=self.data + step)


def bounds_for(
    data: Transitions, start: Floats, target: Floats, state_limits: Limits, control_limits: Limits
) -> tuple[Floats, Floats, Floats, Floats | None]:
    """The span to scale by, the state limits, the control limits, and a resolution if the usual one won't do.

    A tenth of a range that is unbounded, or vast beside the task, would hide every patch on the way. Such a state
    takes its span and resolution from the task's size.
    """
    if not len(data):
        raise InputError("initial_data has no rows; exploring starts from a few dozen transitions near the start.")
    walls = checked_limits("state_limits", state_limits, np.outer([-np.inf, np.inf], np.ones(len(start))))
    # Environments often stand the largest float32 in for infinity.
    walls = np.where(np.abs(walls) < 1e30, walls, [[-np.inf], [np.inf]])
    if ((target < walls[0]) | (target > walls[1])).any():
        raise InputError(f"The target {target.tolist()} lies outside the state limits {walls.tolist()}.")
    known = np.vstack([data.states, start, target])
    low, high = np.nanmin(known, axis=0), np.nanmax(known, axis=0)
    widths = walls[1] - walls[0]
    units = np.where(np.isfinite(widths), widths, np.ptp(data.states, axis=0)) + 1e-12
    # The task's size, as the side of a box that has the limits' proportions, or else the first data's.
    shares = (high - low) / units
    size = units * np.where(np.isfinite(widths), shares[np.isfinite(widths)].max(initial=0), shares.max())
    vast = (widths > 4 * size) & ~np.array(data.schema.is_angle)
    span = np.where(vast, np.clip((low + high) / 2 + np.outer([-1.5, 1.5], size), *walls), walls)
    span = np.where(np.isfinite(span), span, [[-np.pi], [np.pi]])
    controls = data.inputs[:, len(start) :]
    reach = checked_limits("control_limits", control_limits, np.array([controls.min(axis=0), controls.max(axis=0)]))
    resolution = np.where(vast, size / 8, np.ptp(span, axis=0) / 10) if vast.any() else None
    return np.hstack([span, reach]), walls, reach, resolution
