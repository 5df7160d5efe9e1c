"""Flying a plan with feedback: replan from the measured state at every step."""

import copy
import time
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.control.alarm import Alarm
from staymode.control.escape import Escape
from staymode.data import Floats, as_count
from staymode.errors import InputError
from staymode.gp.compiling import compiled
from staymode.gp.runtime import Array, numerical
from staymode.model import Model
from staymode.planning import Plan
from staymode.planning.costs import Objective, UserCost
from staymode.planning.direct import gate_spreads
from staymode.planning.roadmap import Roadmap, along, travelled
from staymode.planning.solver import Solution, solve
from staymode.planning.tracking import STIFFNESS, tracking_objective, with_feedback
from staymode.rollout.controller import Action, feedback
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.setting import Setting

# Each call takes one step from the last call's answer, or a few after a new route.
_ITERATIONS, _AFRESH = 1, 3
_MEMORY = 6
# How much more firmly the end of the path is held than the way to it.
_AT_THE_END = 40.0
# A surprise of more than this share of a state's range is a knock, not a steady disturbance.
_KNOCK = 0.05
# Relative to each output's own variance. Errors this small are the model's, and no surprise.
_LEAST_NOISE = 1e-4
# A scaled state this large lies outside the data by half their range.
_FAR_OUT = 2.0
# In deviations of the noise, how large a steady disturbance is expected to be.
_DISTURBANCE = 3.0


@compiled
def _odds_at(dynamics: Dynamics, state: Array, control: Array) -> Array:
    return dynamics.log_odds(dynamics.gate_points(state[None], control[None]))[0]


class MPC:
    """Model predictive control along `plan`, and then at its end. Everything is compiled before it returns.

    horizon: the steps looked ahead. By default the plan's, up to 20.
    deadline: seconds. An answer that takes longer is dropped for the fallback, the plan's own LQR law.
    cost: as for `plan`. By default the plan's, which is lost if the plan has been through a file.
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
    ) -> None:
        if not isinstance(plan, Plan) or plan.schema.inputs != model.schema.inputs:
            raise InputError(f"plan must be a staymode.Plan for the model's columns {model.schema.inputs}.")
        if deadline is not None and not deadline >= 0:
            raise InputError(f"deadline must be a number of seconds, but it is {deadline!r}.")
        self.plan, self.deadline = plan, deadline
        self.horizon = min(len(plan.controls), 20) if horizon is None else as_count("horizon", horizon, limits.HORIZON)
        self._setting = setting = Setting.of(
            model,
            plan.states[0],
            desired=plan.certificate.desired,
            control_limits=plan.control_limits,
            state_limits=plan.state_limits,
            context=plan.context,
            past=plan.past,
        )
        scaled = setting.states.scaled(plan.states)
        path = np.vstack([scaled[:1], setting.host.difference(scaled[1:], scaled[:-1])]).cumsum(axis=0)
        self._planned = path, setting.controls.scaled(plan.controls)
        self._gains = with_feedback(setting, *self._planned).gains
        self._objective = replace(self._steady_objective(path, plan.certificate.delta), user_cost=cost or plan.cost)
        self._escape = Escape(setting)
        self._roadmap = Roadmap(setting, path[-1])
        self._toll = 0.01 + self._roadmap.risk
        self._tree = self._roadmap.search(self._toll, source=1)
        self.reset()
        self._escape.control(path[0], path[0])
        self.act(plan.states[0])
        self.reset()

    def _steady_objective(self, path: Floats, delta: float) -> Objective:
        setting, steps = self._setting, self.horizon
        objective = tracking_objective(setting, np.tile(path[-1], (steps, 1)), np.full(path.shape[1], STIFFNESS))
        noise = np.diag(2 * setting.host.gain**2 * setting.host.experts[-1].noise)
        spread = gate_spreads(setting, path[:1], setting.at_rest[None], noise[None])
        return replace(
            objective, stages=replace(objective.stages, spreads=spread.repeat(steps, axis=0)), risk=1 / delta
        )

    def reset(self) -> None:
        """Go back to the plan's first step, and forget the disturbance."""
        self._path, self._rest = self._planned
        self._step = self._surprises = 0
        self._disturbance = np.zeros(self._path.shape[1])
        self._expected: Floats | None = None
        self._full, self._applied = self._setting.initial, self._setting.at_rest
        self._started, self._guess = False, self._window(self._rest, 0)
        dynamics = self._setting.host
        noise = np.max([expert.noise for expert in dynamics.experts], axis=0)
        self._alarm = Alarm(dynamics.gain * np.sqrt(noise + _LEAST_NOISE))

    def __deepcopy__(self, _: dict[int, object]) -> "MPC":
        """A controller in the same state. All that it shares with this one never changes."""
        twin = copy.copy(self)
        twin._alarm = copy.copy(self._alarm)
        return twin

    @property
    def steps(self) -> int:
        """The length of the plan."""
        return len(self.plan.controls)

    @property
    def disturbance(self) -> Floats:
        """The steady error of the model's step, as estimated so far, in the states' units."""
        return self._disturbance * self._setting.states.scale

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
            here = near + setting.host.difference(np.clip(setting.states.scaled(measured), -1e6, 1e6), near)
            self._observe(here, expected)
        self._remember(here)
        control, status = self._decide(here, began) if np.isfinite(measured).all() else (self._guess[0], "no_state")
        self._applied = np.clip(control, *self._objective.control_limits)
        self._step += 1
        self._guess = np.vstack([self._guess[1:], self._window(self._rest, self._step)[-1:]])
        return Action(np.clip(setting.controls.user(control), *setting.control_limits), status)

    def _remember(self, here: Floats) -> None:
        moved = self._setting.host.moved(self._full, self._applied, here)
        # A knock is no speed that the model knows.
        memory = (moved if self._started else self._full)[len(here) :].clip(-2, 2)
        self._full, self._started = np.append(here, memory), True

    def _observe(self, here: Floats, expected: Floats | None) -> None:
        if np.abs(self._setting.host.difference(here, np.zeros(1))).max() > _FAR_OUT:
            self._alarm.observe(np.full(len(here), np.inf))
        elif expected is not None:
            # Until the steady disturbance has been estimated, some of each error may be that.
            self._alarm.observe((here - expected) / np.sqrt(1 + 1 / (self._surprises + _DISTURBANCE**-2)))
        if expected is not None and np.abs(surprise := here - expected).max() < 2 * _KNOCK:
            self._surprises += 1
            # A model with memory follows a lasting push by itself, so only what is left over for long is added.
            weight = 4 * _MEMORY if self._setting.model.history else min(self._surprises, _MEMORY)
            self._disturbance = self._disturbance + surprise / weight

    def _decide(self, here: Floats, began: float) -> tuple[Floats, str]:
        setting = self._setting
        outside = bool(np.array(_odds_at(setting.dynamics, here, self._guess[0])) < -1)
        # Under lag or delay one control hardly moves the next state, so there the solver finds the way back.
        if outside and not setting.model.history:
            return self._escape.control(here, self._window(self._path, self._step + 1)[0]), "recovering"
        astray = (here - self._window(self._path, self._step)[0])[self._roadmap.axes]
        if np.linalg.norm(astray) > setting.survey.resolution.mean():
            self._reroute(here)
        solution = self._solve(self._full)
        if not np.isfinite([solution.cost, solution.controls.sum()]).all():
            return self._fallback(), "failed"
        self._guess = solution.controls
        if self.deadline is not None and time.perf_counter() - began > self.deadline:
            return self._fallback(), "late"
        self._expected = solution.states[1]
        return solution.controls[0], "recovering" if outside else "surprised" if self._alarm.sounding else "ok"

    def _solve(self, here: Floats) -> Solution:
        stages, left = self._objective.stages, len(self._rest) - self._step
        # Steps past the end count only once it is reached, so that holding there doesn't bend the arrival.
        ahead = np.arange(1, self.horizon + 1)
        live = (ahead <= left) | (left <= 0) | self.plan.stops
        firmness = np.where((ahead >= left) & (not self.plan.stops), _AT_THE_END, 1.0)
        stages = replace(
            stages,
            reference=self._window(self._path, self._step + 1),
            tracking=stages.tracking * (live * firmness)[:, None, None],
            rest=self._window(self._rest, self._step),
            state_limits=np.where(live[:, None, None], stages.state_limits, [[-np.inf], [np.inf]]),
            offsets=np.tile(self._disturbance, (self.horizon, 1)),
            care=live * 1.0,
        )
        dynamics, objective = self._setting.dynamics, replace(self._objective, stages=stages)
        if left == 0:
            # The guess flies on past the end, so the first hold starts from controls that ignore the gate.
            self._guess = solve(dynamics, replace(objective, risk=0.0), here, self._guess, 2, 0.02).controls
        return solve(dynamics, objective, here, self._guess, _ITERATIONS if self._step else _AFRESH, 0.02)

    def _fallback(self) -> Floats:
        gain = self._gains[min(self._step, len(self._gains) - 1)]
        planned = self._setting.with_memory(self._path, self._rest)[min(self._step, len(self._rest))]
        return feedback(
            self._window(self._rest, self._step)[0], gain, self._full - planned, self._objective.control_limits
        )

    def _reroute(self, here: Floats) -> None:
        """Far from the path, the straight way back may cross a patch, so a new one comes from the roadmap."""
        planned, controls = self._planned
        axes = self._roadmap.axes
        route = self._roadmap.route_from(here, self._toll, self._tree)[:, axes]
        pace = 2 * travelled(planned[:, axes])[-1] / len(controls) + 0.05
        steps = max(len(self._rest) - self._step, int(min(travelled(route)[-1] / pace, limits.HORIZON)) + 1)
        shares = np.linspace(0, 1, steps + 1)
        self._path = along(planned, 1 - min(1, steps / len(controls)) * (1 - shares))
        self._path[:, axes] = along(route, shares)
        self._rest, self._step = np.tile(controls.mean(axis=0), (steps, 1)), 0

    def _window(self, rows: Floats, first: int) -> Floats:
        return rows[np.minimum(first + np.arange(self.horizon), len(rows) - 1)]
