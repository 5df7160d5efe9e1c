"""The weights and tables that say what a path costs. All in scaled units."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Int

from staymode.data import Floats
from staymode.mixture import ANCHORS
from staymode.numerics import Array, Scalar, pytree, static
from staymode.problem.space import limits_around
from staymode.rollout import Dynamics, Field, Setting

UserCost = Callable[[Array, Array], Array]

# The sides of the log's hull that the solver holds.
SIDES = 192
# Against a unit weight on controls, this keeps a lagging system's controls from swinging to and fro to cancel its lag.
_STEADINESS = 1.0
# A plan uses this share of a rate limit, and leaves the rest to its feedback.
_RATE_SHARE = 0.75
# Under this scaled rate limit feedback is made gentler, since a law that is often clipped can swing out of control.
_BRISK_RATE = 0.3


@runtime_checkable
class Margin(Protocol):
    """A constraint's margin as compiled code can differentiate it."""

    def at(
        self, dynamics: Dynamics, states: Float[Array, "*N D"], controls: Float[Array, "*N U"]
    ) -> Float[Array, "*N"]: ...


@pytree
class Stages:
    """The costs that change from step to step. Row t is about the move from state t to state t + 1."""

    reference: Float[Array, "*T D"]
    tracking: Float[Array, "*T D D"]  # weights on the distance from the reference
    rest: Float[Array, "*T U"]  # the control that costs nothing
    state_limits: Float[Array, "*T 2 D"]
    offsets: Float[Array, "*T D"]  # added to the expected next state
    spreads: Float[Array, "*T G G"]  # the covariance of the gate's features after the step
    gated: Float[Array, "*T"]  # 0 switches off the gate's costs for a step
    stillness: Float[Array, "*T D"]  # weights on the step's increment
    anchors: Float[Array, "*T _ _"]  # logged rows around the step, in resolutions, each with its reach
    bounds: Float[Array, "*T _"]  # how far out each of the hull's sides lies
    # For each of the objective's margins, (T, 2): how much of it to keep, and the weight on the squared shortfall.
    clearances: dict[str, Array] = field(default_factory=dict)


@pytree
class Covered:
    """The features in which rows cover the ground and their resolution, and the hull's normals, padded to `SIDES`."""

    columns: Int[Array, " C"]
    resolution: Float[Array, " C"]
    normals: Float[Array, "_ _"]


@pytree
class Objective:
    """Weights on each kind of cost. What is None is left out of the compiled code.

    risk: on −log Pr(desired mode), along the whole path (4.63).
    coverage, hull: on −log Pr(logged ground) along the path, and on the square of passing a side in `covered`.
    chance: on the squared shortfall of the log odds from `least_odds` (4.41).
    steadiness: on the change of control from one step to the next, for a model with memory.
    epistemic: on the dynamics' epistemic variance.
    energy: on the Riemannian energy (4.46), with λ as `metric_weight`, None if unused, and this `risk_aversion`.
    rates: the changes of control past which a step pays dearly, or None.
    odds: the gate's log odds as a table over its features, to be read in place of the gate itself.
    margins: those of obstacles and of the user's constraints, by name.
    """

    stages: Stages
    effort: Float[Array, "U U"]
    control_limits: Float[Array, "2 U"]
    covered: Covered | None
    risk: Scalar = 0.0
    coverage: Scalar = 0.0
    hull: Scalar = 0.0
    chance: Scalar = 0.0
    least_odds: Scalar = 0.0
    steadiness: Scalar = 0.0
    epistemic: Scalar | None = 0.0
    energy: Scalar = 0.0
    risk_aversion: Scalar = 1.0
    metric_weight: Scalar | None = None
    rates: Float[Array, " U"] | None = None
    odds: Field | None = None
    margins: dict[str, Margin] = field(default_factory=dict)
    user_cost: UserCost | None = static(default=None)

    @property
    def asks_the_model(self) -> bool:
        """Whether any cost needs the gate, the logged rows, the experts' variance or a margin."""
        return any((self.risk, self.coverage, self.chance, self.epistemic, self.energy, self.margins))

    @property
    def plain(self) -> "Objective":
        """Without those parts of the model's costs that would make code compile afresh."""
        return replace(self.staged(clearances={}), metric_weight=None, margins={})

    def staged(self, **changes: Array | dict[str, Array]) -> "Objective":
        """With these of its `stages` replaced."""
        return replace(self, stages=replace(self.stages, **changes))  # type: ignore[arg-type]


def tracking_objective(setting: Setting, reference: Float[np.ndarray, "T D"], weights: Floats) -> Objective:
    """Follow (T, D) `reference` under `weights`: (T, D), or one row for all steps. Only the limits are imposed."""
    steps, size = reference.shape
    width, controls = len(setting.host.gate.columns), len(setting.at_rest)
    normals = np.zeros((SIDES, setting.state_map.present + size))
    covered = Covered(setting.reach.columns, setting.reach.resolution, normals)
    stages = Stages(
        reference,
        np.broadcast_to(weights, reference.shape)[:, :, None] * np.eye(size),
        np.tile(setting.at_rest, (steps, 1)),
        np.tile(limits_around(setting, np.vstack([setting.origin, reference[-1]])), (steps, 1, 1)),
        np.zeros((steps, size)),
        np.zeros((steps, width, width)),
        np.ones(steps),
        np.zeros((steps, size)),
        np.zeros((steps, ANCHORS, len(covered.columns) + 1)),
        np.zeros((steps, SIDES)),
    )
    limits = setting.controls.scaled(setting.control_limits)
    objective = Objective(stages, np.eye(controls), limits, covered, steadiness=_STEADINESS)
    if setting.rates is None:
        return objective
    steadiness = _STEADINESS * max(1.0, float(_BRISK_RATE / setting.rates.min()) ** 2)
    return replace(objective, steadiness=steadiness, rates=_RATE_SHARE * setting.rates)
