"""The default strategy: the most informative way along an optimistic route, within a pessimistic safe set."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from staymode.data import Floats
from staymode.exploration.corridor import DEEP, DEEPER
from staymode.exploration.strategies.base import Flight, Situation, Strategy
from staymode.exploration.strategies.lookahead import Lookahead
from staymode.exploration.strategies.steering import decide, progress, resting, surveying, tracking
from staymode.problem import InMode, OnLoggedGround, Reason

# In resolutions: this near the target has arrived, and this far from every row is new ground.
ARRIVED, _NEW = 0.5, 0.25
# Beyond one time scale, the steps spent round the target. Three rows can ring it.
_STAY = 3
# Horizons. An episode that has come no nearer the target and found no new ground for so long is over.
_PATIENCE = 3
# A system that hasn't left another mode after so many steps is better carried back to the start.
_LOST = 20
# In resolutions. A flight that is farther than this from its plan is no longer a rehearsal of it.
_ASTRAY = 1.5
# Once it has arrived, the system aims to stay within this share of the tolerance, so that noise doesn't take it out.
_WELL_WITHIN = 0.8


@dataclass(frozen=True)
class Adaptive(Strategy):
    """Goal-oriented safe exploration (Turchetta et al., 2019) by model predictive control.

    At every step it looks among control sequences that stay within the safe set for a whole horizon, so that a way to
    stop or turn back is always kept. Of those it takes the one that minimises the distance left along the optimistic
    route, less the criterion's information. Once the way is known, the route runs beside it, where the certificate
    needs rows. If a plan lacks evidence of its speeds or controls, the explorer flies that plan.
    """

    def episode(self, situation: Situation) -> Flight:
        ahead = Lookahead(situation.belief, situation.state)
        scale, corridor = ahead.time_scale(), situation.belief.corridor_from(ahead.point)
        best = resting(ahead, scale)
        if _worth_rehearsing(situation, ahead):
            situation, best, whole = yield from _rehearsal(situation, best)
            if whole:
                return
            corridor = None
        depth = DEEP if situation.plan is None else DEEPER
        routes, needs = (corridor.second_pass(depth), corridor.needs(depth)) if corridor else (None, None)
        known = situation.belief.safe_set
        if not corridor and ahead.task.step_risk == 1 and known.calm[situation.belief.routes.goals].min() < ARRIVED:
            # With no safe set to shorten its steps, a flight that reached the target has left gaps to fill.
            needs = (known.calm > _NEW).astype(np.float64)
        nearest, idle, arrivals = np.inf, 0, 0
        for step in count():
            routes = None if step and situation.belief.surprises[-1] else routes
            ahead = Lookahead(situation.belief, situation.state, routes)
            left = float(ahead.remaining(ahead.state))
            new = ahead.belief.safe_set.distances(ahead.point[None])[0][0] > _NEW
            nearest, idle = (left, 0) if new or left < nearest - _NEW else (nearest, idle + 1)
            arrivals += left < ARRIVED or arrivals > 0
            if arrivals > _STAY + scale or idle > _PATIENCE * max(len(best), _STAY) or (step and _shut_in(ahead)):
                return
            if arrivals or needs is None:
                aim = partial(progress, ahead, _WELL_WITHIN * ARRIVED if arrivals else 0.0)
            else:
                aim = partial(surveying, ahead, needs)
            best = decide(ahead, aim, best, situation.rng)
            situation = yield best[0]


def _shut_in(ahead: Lookahead) -> bool:
    """Whether the system can't get out of another mode, or is out and has no way left."""
    belief = ahead.belief
    if belief.surprises[-1]:
        return bool(belief.surprises[-_LOST:].all())
    return not (belief.routes.is_open(ahead.point) or belief.way_is_open)


def _worth_rehearsing(situation: Situation, ahead: Lookahead) -> bool:
    """Whether the plan begins here, arrives, keeps clear of hazards, and lacks evidence that only flying it gives."""
    plan, belief = situation.plan, situation.belief
    if plan is None or plan.certified or plan.reason == Reason.OUT_OF_REACH:
        return False
    calm, hazard = belief.safe_set.distances(belief.coordinates.located(belief.coordinates.states(plan.states)))
    risks = plan.certificate.risks
    of_places = sum(risks.get(kind.__name__, 0) for kind in (OnLoggedGround, InMode)) > sum(risks.values()) / 2
    # With one place there is no side to survey.
    return bool((calm < hazard).all()) and not (of_places and len(ahead.point) > 1)


def _rehearsal(situation: Situation, best: Floats) -> Generator[Floats, Situation, tuple[Situation, Floats, bool]]:
    """Fly the plan. Also returns whether that went on to its end."""
    plan, coordinates = situation.plan, situation.belief.coordinates
    assert plan is not None
    states = coordinates.states(plan.states)
    for step in range(len(plan.controls) + 1):
        ahead, times = Lookahead(situation.belief, situation.state), step + np.arange(len(best))
        astray = np.linalg.norm(coordinates.offsets(ahead.point, coordinates.located(states[step]))) > _ASTRAY
        if astray or (step and situation.belief.surprises[-1]):
            return situation, best, False
        aim = partial(tracking, ahead, states[np.minimum(times + 1, len(states) - 1)])
        best = decide(ahead, aim, best, situation.rng, plan.controls[np.minimum(times, len(plan.controls) - 1)])
        situation = yield best[0]
    return situation, best, True
