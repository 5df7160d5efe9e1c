"""The exploring loop (Algorithm 2) in ask-and-tell form, for hardware or any simulator."""

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.certificate import checked_delta
from staymode.data import Floats, Schema, Transitions, as_count, as_rows, as_vector
from staymode.errors import InputError
from staymode.exploration.criteria import CRITERIA, Criterion
from staymode.exploration.journal import Entry, Journal, closing_entry, entry_for, replay, task_of
from staymode.exploration.modelling import Fitting, calm_prior
from staymode.exploration.progress import all_cells
from staymode.exploration.records import Episode, Exploration, Status
from staymode.exploration.review import Wanted
from staymode.exploration.run import Run
from staymode.exploration.strategies import STRATEGIES, Strategy
from staymode.exploration.task import Task, chosen, no_data
from staymode.exploration.user_code import by_rows
from staymode.mixture import Experts, GatePrior, positive
from staymode.model import Nominal
from staymode.numerics import numerical
from staymode.obstacles import Avoid, Constraints
from staymode.planning import Plan, Target
from staymode.problem import UserCost
from staymode.rollout import Limits


class Explorer:
    """Learn, try for a certified plan, and explore while there is none.

    While not `done`: put the system at the start; until `episode_over`, `ask` for a control and `tell` what
    happened (or `ask_episode` for all the controls at once); then `finish_episode`.

    initial_data: transitions from around the start, in the desired mode. With None, or a `Schema` that only names the
        columns and angles, the explorer gathers its own.
    start: a state. Or (N, D) samples of a start that varies, to get a policy too; the plan is from the first.
    state_limits, control_limits: (low, high). The first set the size of the smallest patch, unless `resolution` does.
    delta: the whole-path risk that the result must be certified for.
    step_risk: the most risk, under the belief, that a step may take while exploring. None for no limit.
    episode_steps: the most steps in an episode. By default each is as long as its task needs.
    strategy: "adaptive", the thesis's open-loop "modeopt", or a `Strategy`.
    criterion: what counts as informative: "joint", "factorised", "indicator", "bald", "none", or a `Criterion`.
    max_noise: also allow a mode whose noise, as a standard deviation of each state, is found to be under this.
    journal: a file to which every transition is saved as it arrives. If it exists, the run resumes from it.
    horizon, tolerance, cost: for the result, as for `plan`.
    feedback: whether the plan is flown under feedback. By default it is, unless the system is a point with no memory.
    avoid, vehicle_radius, constraints, context: as for `plan`. Exploring steps keep to them too.
    resolution, history, experts, gate, nominal: as for `fit`. `experts` is for the desired mode.
    on_episode: called with each `Episode` as it finishes.

    >>> explorer = sm.Explorer(None, [0, 0], [2, 2], state_limits=(-3, 3), control_limits=([-1, -1], [1, 1]))
    >>> control = explorer.ask([0, 0])
    >>> explorer.tell([0, 0], control, 0.25 * control)
    >>> bool(np.abs(control).max() < 0.2), explorer.episode_over
    (True, False)
    """

    @numerical
    def __init__(
        self,
        initial_data: Transitions | Schema | None,
        start: ArrayLike,
        target: Target,
        *,
        state_limits: Limits = None,
        control_limits: Limits = None,
        delta: float = 0.2,
        step_risk: float | None = 0.2,
        episode_steps: int | None = None,
        max_episodes: int = 30,
        strategy: str | Strategy = "adaptive",
        criterion: str | Criterion = "joint",
        max_noise: ArrayLike | None = None,
        journal: str | os.PathLike[str] | None = None,
        horizon: int | None = None,
        feedback: bool | None = None,
        tolerance: ArrayLike | None = None,
        cost: UserCost | None = None,
        avoid: Avoid = None,
        vehicle_radius: float = 0.0,
        constraints: Constraints = None,
        context: ArrayLike | None = None,
        resolution: ArrayLike | None = None,
        history: int | str = "auto",
        experts: Experts = None,
        gate: GatePrior | None = None,
        nominal: Nominal | None = None,
        seed: int = 0,
        on_episode: Callable[[Episode], None] | None = None,
    ) -> None:
        starts = as_rows("start", start) if np.ndim(start) == 2 and np.size(start) else None
        start = start if starts is None else starts[0]
        data = initial_data if isinstance(initial_data, Transitions) else no_data(initial_data, start, control_limits)
        gate = gate or GatePrior()
        self._task = task = Task.of(
            data,
            start,
            target,
            state_limits=state_limits,
            control_limits=control_limits,
            context=context,
            step_risk=step_risk,
            criterion=chosen("criterion", criterion, CRITERIA, Criterion),
            avoid=avoid,
            vehicle_radius=vehicle_radius,
            resolution=gate.lengthscales if resolution is None else resolution,
            places=gate.inputs,
            history=history,
            nominal=nominal,
            max_noise=max_noise,
            constraints=constraints,
        )
        self.schema, self.start, self.target, self.step_risk = task.schema, task.start, task.target, task.step_risk
        self.strategy = chosen("strategy", strategy, STRATEGIES, Strategy)
        self.episode_steps = None if episode_steps is None else as_count("episode_steps", episode_steps, limits.HORIZON)
        self.max_episodes = as_count("max_episodes", max_episodes, 10_000, least=0)
        if cost is not None:
            # The plan comes last, so a faulty cost is better found before anything has been flown.
            by_rows(cost, "cost", task.start, task.rest)
        wanted = Wanted(
            task.start[None] if starts is None else starts,
            checked_delta(delta),
            None if horizon is None else as_count("horizon", horizon, limits.HORIZON),
            feedback,
            None if tolerance is None else positive("tolerance", tolerance, len(task.start)),
            cost,
        )
        fitting = Fitting(calm_prior(experts), gate, as_count("seed", seed, 2**63, least=0))
        self._initial_data, self._on_episode = data, on_episode
        self._run = Run(task, data, self.strategy, fitting, wanted, self.episode_steps)
        self._journal = None if journal is None else Journal(journal, task_of(data, self.target))
        replay(self._journal.entries if self._journal else [], self._run)
        # Until the next call shows whether an interrupted episode goes on, it is taken to have ended.
        self._in_flight = self._run.copy() if self._run.steps else None
        if self._in_flight:
            self._run.close(interrupted=True)

    @property
    @numerical
    def status(self) -> Status:
        return self._run.status(self.max_episodes)

    @property
    def done(self) -> bool:
        return self.status is not Status.UNFINISHED

    @property
    def episode_over(self) -> bool:
        return self._run.over

    @property
    def episodes(self) -> list[Episode]:
        """Those that are finished."""
        return list(self._run.episodes)

    @property
    def plan(self) -> Plan:
        """The best one, as of the last finished episode."""
        return self.result().plan

    @property
    def wants_first_start(self) -> bool:
        """Whether the starts vary, and the next episode should begin at the first again for the plan's sake."""
        return self._run.starts_vary and not self._run.has_plan

    @property
    def episode_bound(self) -> int | None:
        """The most episodes that the run can take after its first steps, whatever `max_episodes` is.

        It is None until those steps have shown which states are places.
        """
        return all_cells(self._run.belief) if self._run.belief else None

    @property
    def interrupted(self) -> Transitions | None:
        """The steps of the episode that a journal ends within, until `go_on` or a step has settled its fate."""
        return self._in_flight.data[-self._in_flight.steps :] if self._in_flight else None

    def go_on(self) -> None:
        """Take up the `interrupted` episode. Asking from the very state at which it broke off does so too."""
        self._run, self._in_flight = self._in_flight or self._run, None

    @numerical
    def result(self) -> Exploration:
        """Where matters stood after the last finished episode."""
        review = self._run.last_review()
        policy = review.policy if review.plan else None
        return Exploration(review.plan, review.model, self._run.episodes, self._initial_data, self.status, policy)

    @numerical
    def ask(self, state: ArrayLike) -> Floats:
        """The control to apply in the measured `state`."""
        here = self._settled(as_vector("state", state, len(self.start)))
        if not self._run.is_ready_for(here):
            self._run.decide(here)
            self._record({"asked": here, "whole": False})
        return self._run.control.copy()

    @numerical
    def ask_episode(self, state: ArrayLike | None = None) -> Floats:
        """A whole episode's controls (steps, U), to be flown open loop from `state` or the start."""
        here = self._settled(self.start if state is None else as_vector("state", state, len(self.start)))
        controls = self._run.decide_episode(here)
        self._record({"asked": here, "whole": True})
        return controls.copy()

    @numerical
    def tell(
        self,
        state: ArrayLike,
        control: ArrayLike,
        next_state: ArrayLike,
        *,
        unsafe: ArrayLike | None = None,
        context: ArrayLike | None = None,
    ) -> None:
        """Hand back one transition, or rows of them in the order that they happened.

        unsafe: whether it crashed, or otherwise went where it must not.
        context: as it was measured, if that isn't the value that the explorer was given.
        """
        task, size = self._task, len(self.start)
        states, controls = as_rows("state", state, size), as_rows("control", control, len(task.rest))
        held = (
            np.tile(task.context, (len(states), 1))
            if context is None
            else as_rows("context", context, len(task.context))
        )
        flags = np.atleast_1d(unsafe) if unsafe is not None and np.any(unsafe) else None
        after = as_rows("next_state", next_state, size)
        told = Transitions(states, controls, after, context=held, schema=self.schema, unsafe=flags)
        for row in range(len(told)):
            self._settled(states[row])
            self._record(entry_for(told[row]))
            self._run.learn(told[row])

    @numerical
    def finish_episode(self) -> Episode:
        """Try for a certified plan if the way is known well enough, and make ready for the next episode."""
        if not self._run.steps:
            raise InputError("There is no episode to finish: tell a transition first.")
        episode = self._run.close()
        self._record(closing_entry(episode))
        if self._on_episode:
            self._on_episode(episode)
        return episode

    def _settled(self, state: Floats) -> Floats:
        """An interrupted episode goes on if the system is just where it was, and otherwise has ended for good."""
        if self._in_flight and np.array_equal(state, self._in_flight.data.next_states[-1]):
            self.go_on()
        elif self._in_flight:
            self._in_flight = None
            self._record(closing_entry(self._run.episodes[-1], interrupted=True))
        return state

    def _record(self, entry: Entry) -> None:
        if self._journal:
            self._journal.append(entry)
