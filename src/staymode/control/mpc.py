"""Flying a plan with feedback: replan from the measured state at every step."""

import copy
import time

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.control.alarm import FALSE_ALARMS, LEAST_NOISE, CumulativeSums, inflation
from staymode.control.detours import Detours
from staymode.control.escape import Escape
from staymode.control.replanning import Horizon, Replanner
from staymode.data import Floats, as_count, as_probability
from staymode.errors import InputError
from staymode.model import Model
from staymode.numerics import numerical
from staymode.planning import Plan, Roadmap, along, travelled, with_feedback
from staymode.problem import (
    UserCost,
)
from staymode.rollout import Action, Setting, Status, feedback, within_reach

# Each call takes one step from the last call's answer, or a few after a new route.
_AFRESH = 3
# The steps over which a steady disturbance is averaged. Fewer would chase the noise.
_MEMORY = 6
# How much more firmly the end of the path and its waypoints are held than the way between.
_AT_THE_END = 40.0
# A surprise of more than this share of a state's range is a knock, not a steady disturbance.
_KNOCK = 0.05
# No patch moves a system this far in a step, in scaled units, so such a jump marks no place.
_JUMP = 0.4
# A scaled state this large lies outside the data by half their range.
_FAR_OUT = 2.0
# In deviations of the noise, how large a steady disturbance is expected to be.
_DISTURBANCE = 3.0
# In a step's deviations, how far flights scatter under MPC: a step's noise, and what is left of the last one's.
_SCATTER = 1.5
# Scaled units a step. A new route must end even if the plan stood still, and a hurried one gains on the plan.
_SLOWEST, _CATCHING_UP = 0.01, 0.05


class MPC:
    """Model predictive control along `plan`, and then at its end. Everything is compiled before it returns.

    At each step it solves the planning problem afresh from the measured state, with its estimate of any steady
    disturbance added to the model. Knocked far off the path, it takes a new route.

    horizon: the steps looked ahead. By default the plan's, up to 20.
    deadline: seconds. An answer that takes longer is dropped for the fallback, the plan's own LQR law. A solve is
        never interrupted.
    cost: as for `plan`. By default the plan's, which is lost if the plan has been through a file.
    false_alarms: as for `Alarm`. When the alarm sounds, it marks the place, backs out, and goes round if it can.

    >>> controller, state = sm.MPC(model, plan), room.reset(seed=0)[0]
    >>> for _ in range(20):
    ...     state = room.step(controller.act(state).control)[0]
    >>> bool(np.linalg.norm(state - room.target) < 0.1)
    True
    """

    @numerical
    def __init__(
        self,
        model: Model,
        plan: Plan,
        *,
        horizon: int | None = None,
        deadline: float | None = None,
        cost: UserCost | None = None,
        false_alarms: float = FALSE_ALARMS,
    ) -> None:
        if not isinstance(plan, Plan) or plan.schema.inputs != model.schema.inputs:
            raise InputError(f"plan must be a staymode.Plan for the model's columns {model.schema.inputs}.")
        if deadline is not None and not deadline >= 0:
            raise InputError(f"deadline must be a number of seconds, but it is {deadline!r}.")
        self.plan, self.deadline, self.false_alarms = plan, deadline, as_probability("false_alarms", false_alarms)
        self.horizon = min(len(plan.controls), 20) if horizon is None else as_count("horizon", horizon, limits.HORIZON)
        self._setting = setting = Setting.of(model, plan.states[0], **plan.conditions)
        scaled = setting.states.scaled(plan.states)
        path = np.vstack([scaled[:1], setting.state_map.difference(scaled[1:], scaled[:-1])]).cumsum(axis=0)
        self._planned = path, setting.controls.scaled(plan.controls)
        self._gains = with_feedback(setting, *self._planned).gains
        ends = path[[0, *plan.via_steps, -1]]
        self._replanner = Replanner(setting, ends, self.horizon, plan.certificate.delta, cost or plan.cost)
        self._limits = setting.controls.scaled(setting.control_limits)
        self._escape = Escape(setting)
        self._unmarked = Detours(Roadmap(setting, path[-1], path[list(plan.via_steps)]))
        self._unmarked.route(path[0], 0)
        self.reset()
        self._escape.control(path[0], path[0])
        self.act(plan.states[0])
        self.reset()

    def reset(self) -> None:
        """Go back to the plan's first step, and forget the disturbance and the marked places."""
        self._path, self._rest = self._planned
        self._step = self._surprises = self._backing = 0
        self._detours, self._via_steps = self._unmarked, np.array(self.plan.via_steps, dtype=float)
        self._trail: list[Floats] = []
        self._disturbance = np.zeros(self._path.shape[1])
        self._expected: Floats | None = None
        self._full, self._applied = self._setting.initial, self._setting.control_before
        self._started, self._guess = False, self._window(self._rest, 0)
        dynamics = self._setting.host
        noise = np.max([expert.noise for expert in dynamics.experts], axis=0)
        self._deviations = (
            dynamics.state_map.increment_scale * np.sqrt(noise + LEAST_NOISE) * inflation(self._setting.model)
        )
        self._alarm = CumulativeSums(len(noise), self.false_alarms)

    def __deepcopy__(self, _: dict[int, object]) -> "MPC":
        """A controller in the same state. All that it shares with this one never changes."""
        twin = copy.copy(self)
        twin._alarm, twin._trail = copy.copy(self._alarm), list(self._trail)
        return twin

    @property
    def steps(self) -> int:
        """The length of the plan."""
        return len(self.plan.controls)

    @property
    def disturbance(self) -> Floats:
        """The steady error of the model's step, as estimated so far, in the states' units."""
        return self._disturbance * self._setting.states.scale

    @property
    def marks(self) -> Floats:
        """(N, D) states at which the alarm has sounded, which routes now keep away from."""
        return self._setting.user_states(np.reshape(self._detours.marks, (-1, len(self._disturbance))))

    @numerical
    def act(self, state: ArrayLike) -> Action:
        """The control for the measured state. Call it once a step."""
        began, setting = time.perf_counter(), self._setting
        measured = np.asarray(state, dtype=float)
        if measured.shape != setting.start.shape:
            raise InputError(f"state must hold {len(setting.start)} numbers, but its shape is {measured.shape}.")
        expected, self._expected = self._expected, None
        here = self._full[: len(measured)] if expected is None else expected
        if np.isfinite(measured).all():
            # Of the equivalent angles, the one nearest the path.
            near = self._path[min(self._step, len(self._path) - 1)]
            here = near + setting.state_map.difference(np.clip(setting.states.scaled(measured), -1e6, 1e6), near)
            self._observe(here, expected)
        self._remember(here)
        control, status = (
            self._decide(here, began) if np.isfinite(measured).all() else (self._guess[0], Status.NO_STATE)
        )
        control = np.clip(control, *within_reach(self._limits, setting.rates, self._applied))
        if self._backing == 1:
            # A push that came from one place is no steady disturbance, and no evidence about the next.
            self._disturbance, self._surprises, self._expected = 0 * self._disturbance, 0, None
            self._alarm = CumulativeSums(len(here), self.false_alarms)
        self._applied, self._backing = control, max(self._backing - 1, 0)
        self._step += 1
        self._guess = np.vstack([self._guess[1:], self._window(self._rest, self._step)[-1:]])
        return Action(np.clip(setting.controls.user(control), *setting.control_limits), status)

    def _remember(self, here: Floats) -> None:
        moved = self._setting.host.moved(self._full, self._applied, here)
        # A knock is no speed that the model knows.
        memory = (moved if self._started else self._full)[len(here) :].clip(-2, 2)
        self._full, self._started = np.append(here, memory), True

    def _observe(self, here: Floats, expected: Floats | None) -> None:
        if np.abs(self._setting.state_map.difference(here, np.zeros(1))).max() > _FAR_OUT:
            self._alarm.observe(np.full(len(here), np.inf))
        elif expected is not None:
            # Until the steady disturbance has been estimated, some of each error may be that.
            errors = (here - expected) / self._deviations / np.sqrt(1 + 1 / (self._surprises + _DISTURBANCE**-2))
            if np.abs(here - expected).max() > _JUMP:
                self._trail = []
            if self._alarm.observe(errors) and not self._backing and self._trail:
                self._back_out(here)
        if not (self._backing or self._alarm.sounding):
            self._trail = [*self._trail[-limits.HORIZON :], here]
        if expected is not None and np.abs(surprise := here - expected).max() < 2 * _KNOCK:
            self._surprises += 1
            # A model with memory follows a lasting push by itself, so only what is left over for long is added.
            weight = 4 * _MEMORY if self._setting.model.history else min(self._surprises, _MEMORY)
            self._disturbance = self._disturbance + surprise / weight

    def _decide(self, here: Floats, began: float) -> tuple[Floats, Status]:
        setting = self._setting
        outside = self._replanner.log_odds(here, self._guess[0]) < -1
        # Under lag or delay one control hardly moves the next state, so there the solver finds the way back.
        if outside and not setting.model.history:
            return self._escape.control(here, self._window(self._path, self._step + 1)[0]), Status.RECOVERING
        astray = (here - self._window(self._path, self._step)[0])[self._detours.roadmap.axes]
        if np.linalg.norm(astray) > setting.coverage.resolution.mean() and not self._backing:
            self._follow(self._detours.route(here, self._passed))
        controls, expected, cost = self._solve()
        if not np.isfinite(cost + controls.sum()):
            return self._fallback(), Status.FAILED
        self._guess = controls
        if self.deadline is not None and time.perf_counter() - began > self.deadline:
            return self._fallback(), Status.LATE
        self._expected = expected
        return controls[0], Status.RECOVERING if outside else Status.SURPRISED if self._alarm.sounding else Status.OK

    def _solve(self) -> tuple[Floats, Floats, float]:
        left, size = len(self._rest) - self._step, self._path.shape[1]
        # Steps past the end count only once it is reached, so that holding there doesn't bend the arrival.
        ahead = np.arange(1, self.horizon + 1)
        live = (ahead <= left) | (left <= 0) | self.plan.stops
        firmness = np.where((ahead >= left) & (not self.plan.stops), _AT_THE_END, 1.0)
        firmness[(self._step + ahead == self._via_steps[:, None]).any(axis=0)] = _AT_THE_END
        weights = (live * firmness)[:, None] * np.ones(size)
        if rerouted := self._path is not self._planned[0]:
            # A new route says where to be, and leaves the speeds and headings on the way to the solver.
            weights *= np.isin(np.arange(size), self._detours.roadmap.axes) | (ahead >= left)[:, None]
        reference, rest = self._window(self._path, self._step + 1), self._window(self._rest, self._step)
        on = live[:, None].astype(float)
        horizon = Horizon(reference, weights, rest, np.zeros_like(weights) + self._disturbance, on, on)
        guess, scatter = self._guess, _SCATTER * self._deviations
        if left == 0 or (self._step == 0 and rerouted):
            # The guess was for another path, and may cross a patch. Pushed out on the wrong side it would stay there,
            # so a new route, and the hold at the end, start from controls that only track.
            guess = self._replanner.solve(self._full, guess, horizon._replace(gated=0 * on), scatter, _AFRESH)[0]
        return self._replanner.solve(self._full, guess, horizon, scatter, 1 if self._step else _AFRESH)

    def _fallback(self) -> Floats:
        gain = self._gains[min(self._step, len(self._gains) - 1)]
        planned = self._setting.with_memory(self._path, self._rest)[min(self._step, len(self._rest))]
        return feedback(self._window(self._rest, self._step)[0], gain, self._full - planned, self._limits)

    def _back_out(self, here: Floats) -> None:
        """Mark where the surprising step began, go back the way that led there, and then round it."""
        self._detours = self._detours.marking(self._full[: len(here)])
        back = self._detours.way_back(np.array([*self._trail, here]))
        self._follow(np.vstack([back, self._detours.route(back[-1], self._passed)[1:]]))
        self._backing, self._trail = len(back) + self._setting.history, [*self._trail[: 1 - len(back)], back[-1]]

    def _follow(self, route: Floats) -> None:
        """Take a new polyline of scaled states as the path."""
        (planned, controls), axes = self._planned, self._detours.roadmap.axes
        pace = travelled(planned[:, axes])[-1] / len(controls)
        # Haste makes up for lost time, but cuts corners that obstacles and marked places don't allow.
        pace = max(pace, _SLOWEST) if self._detours.marks or self._replanner.clearances else 2 * pace + _CATCHING_UP
        steps = max(len(self._rest) - self._step, int(min(travelled(route[:, axes])[-1] / pace, limits.HORIZON)) + 1)
        shares = np.linspace(0, 1, steps + 1)
        self._path = along(planned, 1 - min(1, steps / len(controls)) * (1 - shares))
        self._path[:, axes] = along(route[:, axes], shares)
        self._rest, self._step = np.tile(controls.mean(axis=0), (steps, 1)), 0
        ahead = planned[list(self.plan.via_steps[self._passed :])][:, None, axes]
        gaps = np.linalg.norm(self._path[:, axes] - ahead, axis=2)
        self._via_steps = np.where(gaps.min(axis=1) < 2 * pace, gaps.argmin(axis=1), np.inf)

    @property
    def _passed(self) -> int:
        """How many of the plan's waypoints lie behind."""
        return len(self.plan.via_steps) - int((self._via_steps > self._step).sum())

    def _window(self, rows: Floats, first: int) -> Floats:
        return rows[np.minimum(first + np.arange(self.horizon), len(rows) - 1)]
