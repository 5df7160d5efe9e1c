"""One exploration as it goes: the transitions so far, the episode in flight, and the verdict.

All of it follows from the calls that were made, in order, so a journal of those can restore it exactly.
"""

import time
from copy import copy
from dataclasses import replace

import numpy as np

from staymode import limits
from staymode.data import Floats, Transitions, as_vector
from staymode.errors import InputError
from staymode.exploration.belief import Belief
from staymode.exploration.modelling import Fitting
from staymode.exploration.progress import covered_cells
from staymode.exploration.records import BeliefMap, Episode, Status
from staymode.exploration.review import Review, Wanted
from staymode.exploration.strategies import Flight, ModeOpt, Situation, Strategy
from staymode.exploration.strategies.base import in_turn
from staymode.exploration.strategies.opening import first_belief, last_belief, opening_control
from staymode.exploration.task import Task
from staymode.planning import Plan
from staymode.problem import Reason

# A plan that has had this share of every control's range, and still falls short, needs more time and not more data.
_NEARLY_ALL = 0.9


class Run:
    """`review` is as of the last finished episode. It and `belief` are None until there are rows enough."""

    def __init__(
        self, task: Task, data: Transitions, strategy: Strategy, fitting: Fitting, wanted: Wanted, steps: int | None
    ) -> None:
        self._task, self._strategy, self._fitting, self._wanted, self._limit = task, strategy, fitting, wanted, steps
        self.data, self.belief = data, first_belief(task, data)
        self.episodes: tuple[Episode, ...] = ()
        self.review: Review | None = None
        self._flight: Flight | None = None
        self._state: Floats | None = None
        self._cells, self._stalled = 0, False
        self._take_stock(0)

    def copy(self) -> "Run":
        """One that can `close` its episode and leave this one in flight."""
        return copy(self)

    @property
    def steps(self) -> int:
        """In the episode so far."""
        return len(self.data) - self._first_row

    @property
    def over(self) -> bool:
        return self._over or self.steps >= (self._limit or limits.HORIZON)

    @property
    def has_plan(self) -> bool:
        """Whether a plan from the first start has been certified."""
        return any(episode.certified for episode in self.episodes)

    @property
    def starts_vary(self) -> bool:
        """Until there are scales to judge by, any difference counts."""
        return self.review.starts_vary if self.review else bool(np.ptp(self._wanted.starts, axis=0).any())

    def status(self, max_episodes: int) -> Status:
        review, spent = self.review, len(self.episodes) >= max_episodes
        if review is None:
            return Status.BUDGET if spent else Status.UNFINISHED
        if review.starts_vary and self.has_plan:
            if review.serves_the_starts or spent or self._stalled or not review.belief.way_is_open:
                return Status.CERTIFIED if review.plan else Status.BUDGET if spent else self._unless_stalled()
            return Status.UNFINISHED
        # The last word is the plan's, even where the corridor looked too narrow to try one.
        tried = review.plan if (spent or self._stalled) and review.belief.corridor else review.attempt
        if tried and (self.episodes or not review.starts_vary or spent or review.serves_the_starts):
            return Status.CERTIFIED
        if not review.belief.way_is_open:
            return Status.WALLED_OFF
        if tried is not None and tried.reason == Reason.OUT_OF_REACH and (self._stalled or self._lacks_time(tried)):
            return Status.OUT_OF_REACH
        return Status.BUDGET if spent else self._unless_stalled()

    def last_review(self) -> Review:
        """`review`, or one made of the few rows that the finished episodes hold."""
        return self.review or Review(last_belief(self._task, self.data[: self._first_row]), self._fitting, self._wanted)

    def _unless_stalled(self) -> Status:
        return Status.STALLED if self._stalled else Status.UNFINISHED

    def _lacks_time(self, tried: Plan) -> bool:
        ranges = np.ptp(tried.control_limits, axis=0), np.ptp(self._task.control_limits, axis=0)
        return self._wanted.horizon is not None and bool((ranges[0] >= _NEARLY_ALL * ranges[1]).all())

    def is_ready_for(self, state: Floats) -> bool:
        """Whether `control` is already the one for this state."""
        return self._state is not None and np.array_equal(state, self._state)

    def decide(self, state: Floats) -> None:
        """Set `control`."""
        task, self._state = self._task, state
        if self.belief is None:
            self.control = opening_control(task, self.data, self._fitting.seed)
            return
        situation = self._situation(self.belief, state)
        try:
            if self._flight is None:
                self._flight = self._strategy.episode(situation)
                control = next(self._flight)
            else:
                control = self._flight.send(situation)
        except StopIteration:
            # An episode has at least one step, or a loop that asks and tells would never end.
            control, self._over = task.rest, self.steps > 0
        self.control = as_vector("A strategy's control", control, len(task.rest)).clip(*task.control_limits)

    def decide_episode(self, state: Floats) -> Floats:
        """The (T, U) controls of a whole open-loop episode, which `decide` then hands out one by one."""
        if self.belief is None:
            raise InputError("A whole episode can't be chosen without initial data; ask for one step at a time first.")
        controls = ModeOpt().controls(self._situation(self.belief, state))
        self._flight = in_turn(controls)
        self._state, self.control = state, next(self._flight)
        return controls

    def _situation(self, belief: Belief, state: Floats) -> Situation:
        review = self.review
        plan = None if review is None or self.has_plan else review.attempt
        fresh = review if review and review.belief is belief else Review(belief, self._fitting, self._wanted)
        return Situation(state, belief, self._limit and self._limit - self.steps, plan, lambda: fresh.model, self._rng)

    def learn(self, step: Transitions) -> None:
        if self.belief is None:
            self.data += step
            self.belief = first_belief(self._task, self.data)
        else:
            self.belief = self.belief.updated(step)
            self.data = self.belief.data
        # The next control is chosen at once, since only the strategy can say whether the episode goes on.
        if self._state is not None and not self.over:
            self.decide(step.next_states[0])

    def close(self, recorded: Episode | None = None, *, interrupted: bool = False) -> Episode:
        """End the episode. One that was `recorded` keeps its figures, and one that was cut off can't stall the run."""
        rows, began, cells = slice(self._first_row, None), self._began, self._cells
        self._take_stock(len(self.episodes) + 1)
        self._stalled = self.review is not None and self._cells <= cells and not interrupted
        episode = recorded or replace(self._described(rows), seconds=time.perf_counter() - began)
        self.episodes += (episode,)
        return episode

    def _described(self, rows: slice) -> Episode:
        review, data = self.review, self.data[rows]
        if review is None:
            return Episode(data, np.zeros(len(data), bool), 0.0, False, data.states[:1], BeliefMap.blank(data), 0.0)
        # Once there is a plan, the episodes are for the policy, and the plan is made again only at the end.
        if self.has_plan and review.starts_vary:
            figures = self.episodes[-1].probability, True, self.episodes[-1].route
        else:
            tried = review.attempt
            figures = 0.0 if tried is None else tried.certificate.probability, bool(tried), review.route
        return Episode(data, review.belief.surprises[rows], *figures, BeliefMap.of(review.belief), 0.0)

    def _take_stock(self, finished: int) -> None:
        if self.belief is not None:
            before = self.review.shortfall if self.review else np.inf
            self.review, self._cells = (
                Review(self.belief, self._fitting, self._wanted, before),
                covered_cells(self.belief),
            )
        self._flight = self._state = None
        self._first_row, self._over, self._began = len(self.data), False, time.perf_counter()
        self._rng = np.random.default_rng([self._fitting.seed, 1, finished])
