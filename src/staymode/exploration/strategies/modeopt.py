"""ModeOpt as published (6.2): open-loop episodes that trade information against nearness to the target."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from staymode.data import Floats
from staymode.exploration.corridor import DEEP, DEEPER
from staymode.exploration.criteria import Gating
from staymode.exploration.strategies.base import Flight, Situation, Strategy, in_turn
from staymode.exploration.strategies.lookahead import Lookahead
from staymode.exploration.strategies.shooting import improved
from staymode.gp import correlation
from staymode.numerics import scatter
from staymode.rollout import roll_out

# The thesis's episodes are this long.
_STEPS = 15
# The search is restarted from the best so far so often.
_RESTARTS, _ROUNDS = 3, 10
# In the route's own costs: those of a nat at each step, of a unit of risk too many, and of the longest detour.
_NAT, _TRESPASS, _DETOUR = 1.0, 1000.0, 20.0
# The search aims at this share of the risk allowed, so that its answer passes the finer check that follows.
_AIM = 0.9
_FARTHEST = 5.0
_CHECKED_DRAWS = 128


@dataclass(frozen=True)
class ModeOpt(Strategy):
    """The thesis's Algorithm 2. It refits the full model, and chooses all of an episode's controls beforehand.

    They maximise the criterion less the cost left along the optimistic route (6.2b). The chance that each step
    lands in another mode, under the model's gate and the spread of open-loop flights, is at most the step risk (6.2d).
    """

    def episode(self, situation: Situation) -> Flight:
        return in_turn(self.controls(situation))

    def controls(self, situation: Situation) -> Floats:
        """The (T, U) controls. They end early if no whole episode is safe enough."""
        search = _Search(situation)
        ahead, task = search.ahead, situation.belief.task
        best = search.holding(situation.steps or _STEPS)
        scale, deviations = np.ptp(ahead.control_limits, axis=0) / 2, search.moments(best)[1]
        for restart in range(_RESTARTS):
            # The last restarts only polish, since the edge of what is allowed must be met closely.
            best = improved(
                partial(search.cost, deviations),
                best[:, None],
                ahead.allowed,
                scale / 2**restart,
                _ROUNDS,
                situation.rng,
            )
        states, deviations = search.moments(best)
        draws = ndtri(scatter(_CHECKED_DRAWS, states.shape[1]))
        too_risky = search.risks(states[:, None] + deviations[:, None] * draws).mean(axis=1) > task.step_risk
        return best[: max(int(too_risky.argmax()), 1)] if too_risky.any() else best


class _Search:
    def __init__(self, situation: Situation) -> None:
        belief, self._start = situation.belief, situation.state
        corridor = belief.corridor_from(belief.coordinates.located(belief.coordinates.states(situation.state)))
        routes = corridor.second_pass(DEEP if situation.plan is None else DEEPER) if corridor else belief.routes
        self.ahead = Lookahead(belief, situation.state)
        # Closed ground is only somewhat dearer than the start, or it would swamp the cost of the ground beside it.
        self._left = np.minimum(routes.onward, routes.onward[routes.entry(self.ahead.point)] + _DETOUR)
        self._model, self._task, self._coordinates = situation.model(), belief.task, belief.coordinates
        self._rng = situation.rng

    @cached_property
    def _context(self) -> Floats | None:
        return self._task.context if len(self._task.context) else None

    def holding(self, steps: int) -> Floats:
        """Controls that keep the system near where it is, against any drift."""
        ahead = self.ahead

        def strayed(controls: Floats) -> Floats:
            return np.abs(self._coordinates.located(ahead.fly(controls)) - ahead.point).sum(axis=(0, 2))

        rest, scale = np.tile(self._task.rest, (steps, 1, 1)), np.ptp(ahead.control_limits, axis=0) / 2
        return improved(strayed, rest, ahead.allowed, scale, _ROUNDS, self._rng)

    def moments(self, controls: Floats) -> tuple[Floats, Floats]:
        """The model's mean and deviation of the observation after each control."""
        flown = roll_out(self._model, self._start, controls, propagation="sampled", context=self._context)
        return flown.states[1:], flown.deviations[1:]

    def risks(self, observations: Floats) -> Floats:
        """The last mode is the undesired one."""
        rows = observations.reshape(-1, observations.shape[-1])
        return self._model.mode_probabilities(rows)[:, -1].reshape(observations.shape[:-1])

    @cached_property
    def _risks_at_nodes(self) -> Floats:
        """The search asks so often that it reads the risks from a grid."""
        terrain = self.ahead.belief.terrain
        return self.risks(terrain.observed(terrain.grid.nodes))

    def cost(self, deviations: Floats, controls: Floats) -> Floats:
        ahead, task = self.ahead, self._task
        paths = ahead.fly(controls)
        observations = self._coordinates.observed(paths[1:], self._start)
        # Only a step from a place shows its mode, so the last state teaches nothing.
        information = task.criterion.information(self._gating(observations[:-1].swapaxes(0, 1))) / len(controls)
        left = ahead.belief.terrain.grid.read(self._left, self._coordinates.located(paths[1:]))
        # The next episode can go only a little past the farthest step of this one, so that counts the most.
        cost = left.mean(axis=0) + _FARTHEST * left[:-1].min(axis=0)
        cost += -_NAT * information + _TRESPASS * ahead.outside(paths, controls)
        if task.step_risk == 1:
            return cost
        columns = list(self._coordinates.place_columns)
        axes = np.sqrt(len(columns)) * np.eye(len(self._start))[columns]
        spread = observations + np.vstack([axes, -axes])[:, None, None] * deviations[:, None]
        points = self._coordinates.located(self._coordinates.states(spread))
        risks = ahead.belief.terrain.grid.read(self._risks_at_nodes, points)
        return cost + _TRESPASS * (risks.mean(axis=0) - _AIM * task.step_risk).clip(0).sum(axis=0)

    def _gating(self, observations: Floats) -> Gating:
        """The first gating function's joint posterior (6.5) along (S, T, D) paths."""
        mixture, (count, steps, size) = self._model.mixture, observations.shape
        assert mixture.gate is not None
        gp, basis = mixture.gate.gp, mixture.gate.gp.basis
        inputs = self._model.inputs(observations.reshape(-1, size), None, None, gate_only=True)
        points = mixture.state_map.features(inputs)[:, mixture.gate.columns]
        features, deviation = basis.features(points)[0].T, np.sqrt(gp.signal_variance[0])
        prior = [correlation(basis.kernel, basis.lengthscales, own, own) for own in points.reshape(count, steps, -1)]
        captured, left = (
            own.reshape(count, steps, own.shape[1])
            for own in (features[:, : basis.size], features @ gp.root[0] / deviation)
        )
        covariance = prior - captured @ captured.swapaxes(1, 2) + left @ left.swapaxes(1, 2)
        return Gating((features @ gp.mean[0]).reshape(count, steps) / deviation, covariance)
