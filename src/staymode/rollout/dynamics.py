"""A model's desired modes as a system that compiled code can step.

States and controls are scaled here, and angles run on past ±π so that paths stay continuous.
A *full* state is the logged one followed by the memory: each past step's increment and control, latest first.
"""

from functools import partial

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from staymode.gp import Compact, mean_jacobian
from staymode.mixture import Expert, Gate, StateMap, expected_log_probabilities
from staymode.model import Nominal
from staymode.numerics import Array, compiled, log_softmax, log_sum_exp, map_rows, namespace, pytree, static
from staymode.rollout.controller import remember


@pytree
class Dynamics:
    """The `experts` of the desired `modes`, and the gate. Methods take (N, ·) rows.

    `remembered` is the size of the memory. Limits on the controls' rates need a step of it, even if the model has none.
    `circles` are the pairs of states that are one angle's cosine and sine.
    """

    state_map: StateMap
    experts: tuple[Expert, ...]
    gate: Gate
    compact_gate: Compact
    modes: Int[Array, " K"]
    context: Float[Array, " C"]
    nominal: Nominal | None = static()
    remembered: int = static()
    circles: tuple[tuple[int, int], ...] = static()

    @property
    def state_dim(self) -> int:
        return len(self.state_map.output_scale)

    @property
    def desired(self) -> Bool[Array, " _"]:
        """Which of the gate's classes are desired."""
        return (self.modes == np.arange(self.gate.classes)[:, None]).any(axis=1)

    def features(self, states: Float[Array, "*N X"], controls: Float[Array, "*N U"]) -> Float[Array, "*N F"]:
        """What the experts see of full states."""
        memory = states[..., self.state_dim :][..., : self.state_map.remembered]
        return self.state_map.embed(self._inputs(states[..., : self.state_dim], controls, memory))

    def gate_points(self, states: Float[Array, "*N X"], controls: Float[Array, "*N U"]) -> Float[Array, "*N G"]:
        return self.present(states[..., : self.state_dim], controls)[..., self.gate.columns]

    def present(self, states: Float[Array, "*N D"], controls: Float[Array, "*N U"]) -> Float[Array, "*N F"]:
        """The first of the `features`, which need no memory. Places are among them."""
        return self.state_map.embedded_present(self._inputs(states, controls))

    def _inputs(self, states: Array, controls: Array, *rest: Array) -> Array:
        xp = namespace(states, controls, self.context)
        context = xp.broadcast_to(self.context, (*states.shape[:-1], len(self.context)))
        return xp.concatenate([states, controls, context, *rest], axis=-1)

    def gate_slopes(self, states: Float[Array, "N D"]) -> Float[Array, "N G D"]:
        """∂(gate's features)/∂state: (N, G, D). A feature is a state, an angle's cosine or sine, or no state's."""
        xp, size, angles = namespace(states), self.state_dim, np.array(self.state_map.angles, dtype=int)
        plain = xp.where(np.isin(np.arange(size), angles), -np.pi * xp.sin(np.pi * states), 1.0)
        slopes = [
            plain,
            np.zeros((len(states), self.state_map.present - size)),
            np.pi * xp.cos(np.pi * states[:, angles]),
        ]
        owners = self.state_map.owners[: self.state_map.present + len(angles), None]
        return (xp.concatenate(slopes, axis=1)[:, :, None] * (owners == np.arange(size)))[:, self.gate.columns]

    def hull_points(
        self, states: Float[Array, "*N D"], controls: Float[Array, "*N U"], after: Float[Array, "*N D"]
    ) -> Float[Array, "*N _"]:
        """Steps as the log's hull sees them: the inputs, and then the increment."""
        return self._inputs(states, controls, after - states)

    def moved(
        self, full: Float[Array, "*N X"], controls: Float[Array, "*N U"], after: Float[Array, "*N D"]
    ) -> Float[Array, "*N X"]:
        """The full states once the controls have taken the logged ones to `after`."""
        if not self.remembered:
            return after
        size, scale = self.state_dim, self.state_map.input_scale
        increments = after - full[..., :size]
        if self.state_map.remembered:
            increments = increments * scale[:size] / scale[self.state_map.present :][:size]
        return namespace(full, after).concatenate([after, remember(full[..., size:], increments, controls)], axis=-1)

    def last_control(self, full: Float[Array, "*N X"], width: int) -> Float[Array, "*N U"]:
        """The latest of the controls in full states' memory."""
        return full[..., 2 * self.state_dim :][..., :width]

    def unscaled(
        self, states: Float[Array, "*N D"], controls: Float[Array, "*N U"]
    ) -> tuple[Float[Array, "*N D"], Float[Array, "*N U"]]:
        """In the user's units, with angles wrapped."""
        both = namespace(states, controls).concatenate([self.state_map.difference(states, 0), controls], axis=-1)
        both = both * self.state_map.input_scale[: both.shape[-1]] + self.state_map.input_centre[: both.shape[-1]]
        return both[..., : self.state_dim], both[..., self.state_dim :]

    def baseline(self, states: Float[Array, "N X"], controls: Float[Array, "N U"]) -> Float[Array, "N D"]:
        """The next logged states if the experts' scaled outputs were zero."""
        states, scale = states[..., : self.state_dim], self.state_map.input_scale[: self.state_dim]
        if self.nominal is not None:
            here, held = self.unscaled(states, controls)
            states = states + self.state_map.difference(
                (_known_next_states(self.nominal, here, held) - here) / scale, 0
            )
        return states + self.state_map.output_centre / scale

    def weights(self, features: Float[Array, "N F"]) -> Float[Array, "N K"]:
        """Each desired mode's probability, given that one of them holds."""
        if len(self.experts) == 1:
            return np.ones((len(features), 1))
        gating = self.compact_gate.predict(features[:, self.gate.columns])
        return namespace(*gating).exp(log_softmax(expected_log_probabilities(*gating)[:, self.modes]))

    def step(self, states: Float[Array, "N X"], controls: Float[Array, "N U"]) -> Float[Array, "N D"]:
        """The expected next logged states, from full ones."""
        features = self.features(states, controls)
        weights = self.weights(features)
        outputs = sum(weights[:, k, None] * expert.mean(features) for k, expert in enumerate(self.experts))
        return self.on_circles(self.baseline(states, controls) + self.state_map.increment_scale * outputs)

    def on_circles(self, states: Float[Array, "*N D"]) -> Float[Array, "*N D"]:
        """With each cosine and sine put back on their circle, off which the log says nothing of the dynamics."""
        centre, scale = self.state_map.input_centre[: self.state_dim], self.state_map.input_scale[: self.state_dim]
        for pair in self.circles:
            paired, values = np.isin(np.arange(self.state_dim), pair), states * scale + centre
            radius = ((paired * values**2).sum(axis=-1, keepdims=True) + 1e-24) ** 0.5
            states = states + paired * values * (1 / radius - 1) / scale
        return states

    def epistemic_variance(self, states: Float[Array, "N X"], controls: Float[Array, "N U"]) -> Float[Array, "N D"]:
        """The next states' variance other than process noise: from the experts, and from which one holds."""
        features = self.features(states, controls)
        weights = self.weights(features).T[:, :, None]
        means, variances = (
            namespace(features).stack(part) for part in zip(*(e.predict(features) for e in self.experts))
        )
        return self.state_map.increment_scale**2 * (
            weights * (variances + (means - (weights * means).sum(axis=0)) ** 2)
        ).sum(axis=0)

    def log_odds(self, points: Float[Array, "N G"], spread: Float[Array, "#N G G"] | None = None) -> Float[Array, " N"]:
        """The log odds that a desired mode holds (4.42) at gate points with covariance `spread`."""
        mean, variance = self.compact_gate.predict(points)
        if spread is not None:
            slopes = mean_jacobian(self.gate.gp, points)
            if slopes.shape[1] > 1:
                # Where two modes meet, one function falls as the other rises, which doubles the effect.
                slopes = np.sqrt(2) * (slopes - slopes.mean(axis=1, keepdims=True))
            variance += (slopes[..., None] * spread[:, None] * slopes[..., None, :]).sum(axis=(2, 3))
        xp, log_chances = namespace(mean), expected_log_probabilities(mean, variance)
        inside, outside = (log_sum_exp(xp.where(mask, log_chances, -1e4)) for mask in (self.desired, ~self.desired))
        # Even if every mode is desired, ground that the gate knows nothing of is best avoided.
        unknown = 8 * (1 - variance.mean(axis=1) / self.gate.gp.signal_variance[0])
        return xp.where(self.desired.all(), unknown, inside - outside)


def _known_next_states(
    nominal: Nominal, states: Float[Array, "N D"], controls: Float[Array, "N U"]
) -> Float[Array, "N D"]:
    """The user's function for (N, ·) rows, in compiled code or outside it."""
    if namespace(states, controls) is np:
        return map_rows(partial(_compiled_nominal, nominal=nominal), (), states, controls)
    return jax.vmap(nominal)(states, controls)


@compiled
def _compiled_nominal(
    _: tuple[()], states: Float[Array, "N D"], controls: Float[Array, "N U"], *, nominal: Nominal
) -> Float[Array, "N D"]:
    return _known_next_states(nominal, states, controls)
