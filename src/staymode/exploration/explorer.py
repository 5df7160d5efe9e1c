"""The exploring loop (Algorithm 2) in ask-and-tell form, for hardware or any simulator."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.certificate.whole_path import checked_delta
from staymode.data import Floats, Transitions, as_count, as_probability, as_rows, as_vector
from staymode.errors import InputError, require_choice
from staymode.exploration.adaptive import Adaptive
from staymode.exploration.belief import Belief, World, bounds_for
from staymode.exploration.criteria import CRITERIA
from staymode.exploration.journal import Entry, Journal, task_of
from staymode.exploration.modeopt import open_loop_episode
from staymode.exploration.records import BeliefMap, Episode, Exploration
from staymode.exploration.scout import WALL, Scout
from staymode.exploration.strategy import Brief
from staymode.model import GatePrior
from staymode.model.priors import positive
from staymode.model.system import Nominal
from staymode.numerics.runtime import numerical
from staymode.obstacles.collection import Avoid, Obstacles
from staymode.planning.planner import METHODS, solve_problem
from staymode.planning.problem import Problem, Target, target_vector
from staymode.planning.roadmap import Roadmap
from staymode.problem import route_axes
from staymode.rollout.setting import Limits

STRATEGIES = ("adaptive", "modeopt")
# Episodes running in which the same obstacle must stand before it is the verdict.
_CONFIRMATIONS = 3


class Explorer:
    """Learn, try for a certified plan, and explore while there is none.

    While not `done`: put the system at the start; until `episode_over`, `ask` for a control and `tell` what
    happened (or `ask_episode` for all the controls at once); then `finish_episode`.

    state_limits, control_limits: (low, high). The gate takes its scale from the first.
    delta: the whole-path risk that the final plan must be certified for.
    step_risk: the most risk, under the belief, that a step may take while exploring. None for no limit.
    strategy: "adaptive" learns and replans at every step. "modeopt" is the thesis's, with open-loop episodes.
    criterion: what counts as informative: "joint", "factorised", "indicator", "bald" or "none".
    max_noise: also allow any mode whose noise, as a standard deviation of each state, is found to be under this.
    journal: a file to which every transition is saved as it arrives. If it exists, the run resumes from it.
    horizon, feedback, tolerance: for the final plan, as for `plan`. resolution, nominal: as for `fit`.
    avoid, vehicle_radius: known obstacles, as for `plan`. Exploring steps keep out of them too.
    on_episode: called with each `Episode` as it finishes.
    """

    @numerical
    def __init__(
        self,
        initial_data: Transitions,
        start: ArrayLike,
        target: Target,
        *,
        state_limits: Limits = None,
        control_limits: Limits = None,
        delta: float = 0.2,
        step_risk: float | None = 0.2,
        episode_steps: int = 15,
        max_episodes: int = 30,
        strategy: str = "adaptive",
        criterion: str = "joint",
        max_noise: ArrayLike | None = None,
        journal: str | os.PathLike[str] | None = None,
        horizon: int = 20,
        feedback: bool = False,
        tolerance: ArrayLike | None = None,
        resolution: ArrayLike | None = None,
        nominal: Nominal | None = None,
        avoid: Avoid = None,
        vehicle_radius: float = 0.0,
        seed: int = 0,
        on_episode: Callable[[Episode], None] | None = None,
    ) -> None:
        if (
            not isinstance(initial_data, Transitions)
            or initial_data.controls is None
            or initial_data.context is not None
        ):
            raise InputError("initial_data must be a staymode.Transitions with controls and without context.")
        require_choice("strategy", strategy, STRATEGIES)
        require_choice("criterion", criterion, CRITERIA)
        self.schema, self.strategy, self._criterion = initial_data.schema, strategy, CRITERIA[criterion]
        size = len(self.schema.state)
        self.start, self.target = as_vector("start", start, size), target_vector(target, self.schema)
        self.step_risk = 1.0 if step_risk is None else as_probability("step_risk", step_risk)
        self.episode_steps = as_count("episode_steps", episode_steps, limits.HORIZON)
        self.max_episodes = as_count("max_episodes", max_episodes, 10_000, least=0)
        self._planning: dict[str, Any] = dict(
            horizon=as_count("horizon", horizon, limits.HORIZON),
            delta=checked_delta(delta),
            feedback=feedback,
            tolerance=None if tolerance is None else positive("tolerance", tolerance, size),
            seed=as_count("seed", seed, 2**63, least=0),
        )
        self._on_episode = on_episode
        noise = None if max_noise is None else positive("max_noise", max_noise, size)
        span, walls, reach, finer = bounds_for(initial_data, self.start, self.target, state_limits, control_limits)
        gate = GatePrior(lengthscales=finer if resolution is None else resolution)
        obstacles = Obstacles.of(avoid, vehicle_radius, self.schema)
        world = World(initial_data, span, walls, reach, gate, nominal, noise, seed, obstacles)

        self.episodes: list[Episode] = []
        self._steps: list[tuple[Transitions, bool]] = []
        self._open_loop: Floats | None = None
        self._dead_ends: list[Floats] = []
        self._obstacles: list[str] = []
        self._journal = None if journal is None else Journal(journal, task_of(initial_data, self.target))
        self._belief = world.believe(self._replay(initial_data, self._journal.entries if self._journal else []))
        self._review()
        if self._steps:
            self.finish_episode()

    @property
    def status(self) -> str:
        """A key of `records.VERDICTS`."""
        recent = set(self._obstacles[-_CONFIRMATIONS:])
        if self.plan.certified:
            return "certified"
        if len(self._obstacles) >= _CONFIRMATIONS and len(recent) == 1 and "" not in recent:
            return recent.pop()
        return "unfinished" if len(self.episodes) < self.max_episodes else self._obstacles[-1] or "budget"

    @property
    def done(self) -> bool:
        return self.status != "unfinished"

    @property
    def episode_over(self) -> bool:
        return len(self._steps) >= (self.episode_steps if self._open_loop is None else len(self._open_loop))

    def result(self) -> Exploration:
        """Where matters stood after the last finished episode."""
        return Exploration(
            self.plan, self._reviewed, tuple(self.episodes), self._belief.world.initial_data, self.status
        )

    @numerical
    def ask(self, state: ArrayLike) -> Floats:
        """The control to apply in the measured `state`."""
        if self.strategy == "modeopt" and self._open_loop is None:
            self.ask_episode(state)
        if self._open_loop is not None:
            return self._open_loop[min(len(self._steps), len(self._open_loop) - 1)].copy()
        here, surprised = as_vector("state", state, len(self.start)), bool(self._steps and self._steps[-1][1])
        brief = self._brief(self._belief if surprised else self._belief.supposing_safe(here), here)
        return self._user(brief, self._adaptive.control(brief, surprised))

    @numerical
    def ask_episode(self, state: ArrayLike | None = None) -> Floats:
        """A whole episode's controls (steps, U), to be flown open loop from `state` or the start."""
        brief = self._brief(self._belief, self.start if state is None else as_vector("state", state, len(self.start)))
        self._open_loop = self._user(brief, open_loop_episode(brief, self.episode_steps, self._unproven))
        return self._open_loop.copy()

    @numerical
    def tell(self, state: ArrayLike, control: ArrayLike, next_state: ArrayLike) -> None:
        """Hand back one transition, or rows of them in the order that they happened."""
        size = len(self.start)
        rows = as_rows("state", state, size), as_rows("control", control, len(self.schema.control))
        data = Transitions(*rows, as_rows("next_state", next_state, size), schema=self.schema)
        verdicts = [self._belief.judge(data[row]) for row in range(len(data))]
        for row, (surprise, usable) in enumerate(verdicts):
            self._steps.append((data[row], surprise))
            self._record(
                {
                    "inputs": data.inputs[row],
                    "next": data.next_states[row],
                    "surprise": surprise,
                    "usable": usable,
                }
            )
        if (usable_rows := np.array([usable for _, usable in verdicts], dtype=bool)).any():
            self._belief = self._belief.updated(data[usable_rows])

    @numerical
    def finish_episode(self) -> Episode:
        """Refit, and try for a certified plan."""
        if not self._steps:
            raise InputError("There is no episode to finish: tell a transition first.")
        before, began = self._belief, self._began
        states = np.vstack([step.states for step, _ in self._steps])
        stalled = self._reviewed.seen(states, before.world.control_limits.mean(axis=0)[None]).all()
        probability = self.plan.certificate.probability
        self._belief = before.world.believe(before.data)
        self._review()
        setting, failure = self._belief.setting(self.start), self.plan.failure
        if failure and stalled and self.plan.certificate.probability < probability + 0.02:
            self._dead_ends.append(setting.states.scaled(failure.state))
        outcome = self.plan.certificate.probability, self.plan.certified, self.plan.states
        episode = self._close(*outcome, BeliefMap.of(setting), time.perf_counter() - began)
        figures = {name: getattr(episode, name) for name in ("probability", "certified", "route", "seconds")}
        self._record({"episode": figures, "belief": asdict(episode.belief), "dead_ends": self._dead_ends})
        if self._on_episode:
            self._on_episode(episode)
        return episode

    def _review(self) -> None:
        """Plan under the present belief, note what stands in the way, and make ready for an episode."""
        setting = self._belief.setting(self.start)
        problem = Problem.of(setting, self.target, **self._planning)
        self.plan, self._reviewed = solve_problem(problem, METHODS["inference"]), setting.model
        self._scout = Scout(Roadmap(setting, problem.target), self._dead_ends)
        worst = self._scout.prospect(setting, setting.origin).risks.max()
        known = worst < self.step_risk and self.plan.reason == "out_of_reach"
        self._obstacles.append("walled_off" if worst > WALL else "out_of_reach" if known else "")
        path = setting.states.scaled(self.plan.states)
        plausible = self._scout.trace(setting, path).risks.max() < min(self.step_risk, 0.3)
        self._unproven = path if plausible and self.plan.reason != "out_of_reach" else None
        self._adaptive = Adaptive(self._unproven)
        self._began = time.perf_counter()
        self._open_loop = None

    def _brief(self, belief: Belief, state: Floats) -> Brief:
        setting = belief.setting(state)
        moves = (self._belief.world.initial_data.increments / setting.states.scale)[:, route_axes(setting)]
        stride = max(float(np.quantile(np.linalg.norm(moves, axis=1), 0.75)), 0.5 * setting.survey.resolution.mean())
        rules = self.step_risk, self._planning["delta"], stride, self._planning["horizon"]
        return Brief(setting, self._scout, self._criterion, *rules)

    def _user(self, brief: Brief, controls: Floats) -> Floats:
        return np.clip(brief.setting.controls.user(controls), *brief.setting.control_limits)

    def _close(self, probability: float, certified: bool, route: Floats, belief: BeliefMap, seconds: float) -> Episode:
        steps, surprises = zip(*self._steps)
        self.episodes.append(
            Episode(sum(steps[1:], steps[0]), np.array(surprises), probability, certified, route, belief, seconds)
        )
        self._steps = []
        return self.episodes[-1]

    def _record(self, entry: Entry) -> None:
        if self._journal:
            self._journal.append(entry)

    def _replay(self, data: Transitions, entries: list[Entry]) -> Transitions:
        """Restore the episodes of an earlier run, and return all the data to learn from."""
        try:
            for entry in entries:
                if "episode" in entry:
                    figures, belief = entry["episode"], entry["belief"]
                    picture = BeliefMap(
                        tuple(belief["axes"]),
                        tuple(belief["extent"]),
                        np.array(belief["probability"]),
                        np.array(belief["seen"]),
                    )
                    self._close(**{**figures, "route": np.array(figures["route"])}, belief=picture)
                    self._dead_ends[:] = map(np.array, entry["dead_ends"])
                else:
                    step = Transitions.from_inputs(np.array([entry["inputs"]]), np.array([entry["next"]]), self.schema)
                    self._steps.append((step, entry["surprise"]))
                    data = data + step if entry["usable"] else data
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The journal is damaged: an entry can't be read ({error!r}).") from None
        return data
