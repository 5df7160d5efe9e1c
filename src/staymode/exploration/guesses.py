"""Where the planner begins. Its own route may cut across ground that it knows nothing of, so it gets the corridor."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from staymode import limits
from staymode.data import Floats
from staymode.exploration.belief import Belief
from staymode.exploration.corridor import Corridor
from staymode.exploration.criteria import Greedy
from staymode.exploration.strategies.adaptive import ARRIVED
from staymode.exploration.strategies.lookahead import Lookahead
from staymode.exploration.strategies.steering import decide, progress, resting
from staymode.planning import RESTING, USUAL, FirstGuess, Problem, follow

# A guess uses this share of the controls' range, and a plan this share of the fastest pace that was flown for long.
# The rest is left to feedback.
_THROTTLE, _PACE = 0.9, 0.6
# The fastest pace that was flown for long is that of the fastest so many steps.
_FAST_STEPS = 20
# Horizons. An imagined flight that hasn't arrived by then never will.
_LONGEST = 6


@dataclass(frozen=True, eq=False)
class Along(FirstGuess):
    """The controls that best follow a line of observations."""

    line: Floats

    def controls(self, problem: Problem) -> Floats:
        setting = problem.setting
        line = setting.states.scaled(np.vstack([setting.start, self.line]))
        line[1:] = line[0] + setting.state_map.difference(line[1:], line[:-1]).cumsum(axis=0)
        return setting.controls.user(follow(problem, line)[0].controls)


def steps_along(belief: Belief, corridor: Corridor) -> int:
    """The steps that a vehicle needs for the corridor, with time to start and to stop."""
    moves = belief.coordinates.offsets(belief.rows.ends, belief.rows.points)[belief.judgement.trusted]
    pace = _PACE * np.sort(np.linalg.norm(moves, axis=1))[-_FAST_STEPS:].mean()
    return int(np.clip(corridor.length / pace + 3 * RESTING, USUAL, limits.HORIZON))


def swinging(belief: Belief, corridor: Corridor, rng: np.random.Generator) -> Floats | None:
    """The (T, U) controls of a flight along the corridor as the forecast expects it, or None if it needs no swing."""
    task = belief.task
    throttled = task.rest + _THROTTLE * (task.control_limits - task.rest)
    ahead = Lookahead(belief, task.start, corridor.routes)
    ahead.task = replace(task, control_limits=throttled, criterion=Greedy())
    scale, arrivals, left = ahead.time_scale(), 0, [corridor.length]
    best, controls = resting(ahead, scale), list[Floats]()
    while arrivals <= scale // 2 and len(controls) < min(_LONGEST * max(len(best), USUAL), limits.HORIZON):
        best = decide(ahead, partial(progress, ahead, 0.0), best, rng)
        ahead = ahead.after(best[0])
        controls.append(best[0])
        left.append(float(ahead.remaining(ahead.state)))
        arrivals += left[-1] < ARRIVED or arrivals > 0
    return np.array(controls) if (left - np.minimum.accumulate(left)).max() > 2 * ARRIVED else None
