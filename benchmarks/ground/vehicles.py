"""Drones and wheeled robots in a 6 m room with a jet, simulated in ticks of 10 ms. None of it uses staymode's models."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

import staymode as sm

TICK = 0.01
HEIGHT = 2.4
# A flight has left calm air once it meets half the jet's strength. Rows under a tenth of it are calm.
IN_JET, CALM = 0.5, 0.1


@dataclass(frozen=True)
class Jet:
    """It blows from a wall to the middle of the room, along a line at `bearing` radians and `offset` from the middle.

    push, gusts: the mean wind and its deviation, in m/s. Gusts last about `gust_time` seconds.
    """

    bearing: float = 0.0
    offset: float = 0.0
    width: float = 1.2
    smooth: bool = False
    push: float = 0.5
    gusts: float = 0.25
    gust_time: float = 0.25

    @property
    def axes(self):
        """The direction to the fan, and the one across the jet."""
        cos, sin = np.cos(self.bearing), np.sin(self.bearing)
        return np.array([[cos, sin], [-sin, cos]])

    def strength(self, positions):
        along, across = np.moveaxis(positions[..., :2] @ self.axes.T, -1, 0)
        across = 2 * (across - self.offset) / self.width
        if self.smooth:
            return 0.5 ** (across**2) * expit(along / 0.3)
        return 1.0 * (np.abs(across) < 1) * (along > 0)


@dataclass(frozen=True)
class Vehicle:
    """A drone takes velocity commands. A wheeled robot takes a speed and a turn rate, and its heading is logged.

    lag, inner_lag: the time constants of the velocity and of the loop that drives it, in seconds.
    most_acceleration: where that loop saturates, in m/s².
    draught, draught_time: the deviation of the air's speed everywhere, and how long it lasts.
    breeze: a steady wind that changes slowly with place, in m/s.
    carried: whether wind moves the vehicle at once, and not through its lag.
    takes_off: whether each logged flight begins and ends with a wait on the ground.
    """

    wheeled: bool = False
    dimensions: int = 2
    lag: float = 0.0
    inner_lag: float = 0.0
    delay: float = 0.0
    most_acceleration: float = np.inf
    tracker_noise: float = 0.0
    draught: float = 0.04
    draught_time: float = 0.1
    breeze: float = 0.0
    carried: bool = False
    jet: Jet | None = Jet()
    dt: float = 0.25
    seconds: float = 1000.0
    hover: float = 0.0
    takes_off: bool = False
    logs_velocity: bool = False

    @property
    def schema(self):
        places = ("x", "y", "z")[: self.dimensions]
        if self.wheeled:
            return sm.Schema((*places, "heading"), ("speed", "turn"), angles=("heading",), dt=self.dt)
        rates = tuple(f"v{name}" for name in places) * self.logs_velocity
        return sm.Schema(places + rates, tuple(f"u{name}" for name in places), dt=self.dt)

    @property
    def control_limits(self):
        return np.array([[0, -1.5], [1, 1.5]]) if self.wheeled else np.outer([-1, 1], np.ones(self.dimensions))

    def strength(self, states):
        return np.zeros(states.shape[:-1]) if self.jet is None else self.jet.strength(states)

    def task(self):
        """A start at rest, and a target on the far side of the jet."""
        jet = self.jet or Jet()
        ends = np.array([[1.3, -1.9], [1.3, 1.9]]) @ jet.axes
        ends = np.hstack([ends, [[0.9], [1.5]]])[:, : self.dimensions]
        start = np.zeros(len(self.schema.state))
        start[: self.dimensions] = ends[0]
        if self.wheeled:
            start[2] = sm.data.wrap_angle(jet.bearing + np.pi / 2)
        return start, dict(zip(self.schema.state, ends[1]))

    def log(self, seed=0, flights=20):
        """Flights from one random waypoint to the next under a proportional controller."""
        rng, steps = np.random.default_rng([seed, 1]), round(self.seconds / flights / self.dt)
        pilot = _Pilot(self, flights, rng)
        fleet = Fleet(self, pilot.starts, rng)
        states, controls = [fleet.measure()], []
        for step in range(steps):
            controls.append(pilot.command(states[-1], step * self.dt, (steps - step) * self.dt))
            fleet.parked = pilot.parked
            states.append(fleet.advance(controls[-1], self.dt))
        states, controls = np.swapaxes(states, 0, 1), np.swapaxes(controls, 0, 1)
        return sm.Transitions(*map(np.concatenate, (states[:, :-1], controls, states[:, 1:])), schema=self.schema)

    def fly(self, plan, flights=400, seed=0):
        """The `Fleet` after flying `plan` from rest with its controller."""
        fleet = Fleet(self, np.tile(plan.states[0], (flights, 1)), np.random.default_rng([seed, 2]))
        controller, measured = plan.controller(), fleet.measure()
        for _ in plan.controls:
            measured = fleet.advance(controller.act(measured).control, plan.schema.dt)
        return fleet


class Fleet:
    """Copies of one vehicle, each with luck of its own. `strongest` is the most of the jet that each has met."""

    def __init__(self, vehicle, starts, rng):
        self.vehicle, self.rng = vehicle, rng
        self.position = starts[:, : vehicle.dimensions].copy()
        self.heading = starts[:, 2].copy() if vehicle.wheeled else None
        self.velocity, self.parked = np.zeros_like(self.position), np.zeros(len(starts), bool)
        self._rates, self._inner = np.zeros((2, len(starts), len(vehicle.schema.control)))
        self._pending = deque([np.zeros_like(self._rates)] * round(vehicle.delay / TICK))
        self._draught, self._gust = rng.standard_normal((2, *self.position.shape))
        self.strongest = vehicle.strength(self.position)

    @property
    def stay_rate(self):
        return float((self.strongest < IN_JET).mean())

    def measure(self):
        vehicle = self.vehicle
        rest = [self.heading[:, None]] if vehicle.wheeled else [self.velocity] * vehicle.logs_velocity
        measured = self.rng.normal(np.hstack([self.position, *rest]), vehicle.tracker_noise)
        if vehicle.wheeled:
            measured[:, 2] = sm.data.wrap_angle(measured[:, 2])
        return measured

    def advance(self, commands, seconds):
        """Hold the commands for so long, and measure."""
        commands = np.broadcast_to(np.clip(commands, *self.vehicle.control_limits), self._rates.shape)
        for _ in range(round(seconds / TICK)):
            self._pending.append(commands)
            self._tick(self._pending.popleft())
        return self.measure()

    def _tick(self, commands):
        vehicle, wind = self.vehicle, self._wind()
        at_once = vehicle.carried or vehicle.wheeled
        self._inner = self._inner + _share(vehicle.inner_lag) * (commands - self._inner)
        change = _share(vehicle.lag) * (self._inner + (0 if at_once else wind) - self._rates)
        most = vehicle.most_acceleration * TICK
        self._rates = (self._rates + change.clip(-most, most)) * ~self.parked[:, None]
        velocity = self._rates
        if vehicle.wheeled:
            self.heading += TICK * (self._rates[:, 1] + wind[:, 1] * ~self.parked)
            velocity = self._rates[:, :1] * np.column_stack([np.cos(self.heading), np.sin(self.heading)])
        self.velocity = (velocity + at_once * wind) * ~self.parked[:, None]
        self.position = self.position + TICK * self.velocity

    def _wind(self):
        vehicle, jet = self.vehicle, self.vehicle.jet
        self._draught = self._wander(self._draught, vehicle.draught_time)
        wind = vehicle.draught * self._draught
        wind[:, :2] += vehicle.breeze * np.sin(0.7 * self.position[:, 1::-1])
        if jet is not None:
            strength, self._gust = jet.strength(self.position), self._wander(self._gust, jet.gust_time)
            self.strongest = np.maximum(self.strongest, strength)
            wind += strength[:, None] * jet.gusts * self._gust
            wind[:, :2] -= strength[:, None] * jet.push * jet.axes[0]
        return wind

    def _wander(self, values, seconds):
        """One tick of an Ornstein-Uhlenbeck process of unit variance."""
        kept = 1 - _share(seconds)
        return kept * values + np.sqrt(1 - kept**2) * self.rng.standard_normal(values.shape)


def _share(time_constant):
    return -np.expm1(-TICK / time_constant) if time_constant else 1.0


class _Pilot:
    """Heads for a waypoint, hovers there for a while, and picks another. A waypoint not reached in time is dropped."""

    def __init__(self, vehicle, flights, rng):
        self.vehicle, self.rng, self.flights = vehicle, rng, flights
        self.goals, self.starts = self._anywhere(), np.zeros((flights, len(vehicle.schema.state)))
        self.starts[:, : vehicle.dimensions] = self._anywhere()
        if vehicle.takes_off:
            self.starts[:, : vehicle.dimensions] = np.array([-2.2, -2.0, 0])[: vehicle.dimensions]
        self.deadlines, self.speeds = np.full(flights, 12.0), np.ones(flights)
        self.parked = np.zeros(flights, bool)
        # A pilot of a sluggish vehicle is gentler, or it would swing to and fro.
        self.gain = min(2.0, 0.7 / (vehicle.lag + vehicle.inner_lag + vehicle.delay + vehicle.dt / 2))

    def _anywhere(self):
        return self.rng.uniform([-3, -3, 0.3], [3, 3, HEIGHT], (self.flights, 3))[:, : self.vehicle.dimensions]

    def command(self, states, time, time_left):
        vehicle, places = self.vehicle, states[:, : self.vehicle.dimensions]
        near = np.linalg.norm(self.goals - places, axis=1) < 0.3
        self.deadlines[near] = np.minimum(self.deadlines[near], time + vehicle.hover)
        done = self.deadlines <= time
        self.goals[done], self.deadlines[done] = self._anywhere()[done], time + 12
        self.speeds[done] = self.rng.uniform(0.6, 1.3, self.flights)[done].clip(0, 1)
        if vehicle.takes_off and time_left < 5:
            self.goals = np.column_stack([places[:, :2], np.zeros(self.flights)])[:, : vehicle.dimensions]
        self.parked = np.full(self.flights, vehicle.takes_off and (time < 2 or time_left < 1.5))
        wanted = self.gain * (self.goals - places)
        if vehicle.wheeled:
            turn = sm.data.wrap_angle(np.arctan2(wanted[:, 1], wanted[:, 0]) - states[:, 2])
            wanted = np.column_stack([np.linalg.norm(wanted, axis=1).clip(0, 1) * np.cos(turn), self.gain * turn])
        return np.clip(wanted, *(self.speeds[:, None] * vehicle.control_limits[:, None])) * ~self.parked[:, None]


def random_vehicle(seed, *, jet=True):
    """Logs have about 4,000 rows at up to 10 Hz. Faster ones last 800 s, as they must to cover the room."""
    rng = np.random.default_rng(seed)

    def sometimes(chance, low, high):
        value = rng.uniform(low, high)
        return value if rng.random() < chance else 0.0

    kind = rng.choice(["drone", "3-D", "wheeled"], p=[0.6, 0.2, 0.2])
    dt = float(rng.choice([0.25, 0.2, 0.1, 0.05, 0.02, 0.01], p=[0.35, 0.2, 0.15, 0.1, 0.1, 0.1]))
    blown = Jet(
        bearing=rng.uniform(0, 2 * np.pi),
        offset=rng.uniform(-0.3, 0.3),
        width=rng.uniform(0.9, 1.4),
        smooth=rng.random() < 0.5,
        push=rng.uniform(0.35, 0.6),
        gusts=sometimes(0.7, 0.15, 0.3),
        gust_time=rng.uniform(0.1, 1.0),
    )
    return Vehicle(
        wheeled=kind == "wheeled",
        dimensions=2 + (kind == "3-D"),
        lag=sometimes(0.9, 0.1, 0.6),
        inner_lag=sometimes(0.5, 0.03, 0.15),
        delay=sometimes(0.7, 0.03, 0.55),
        most_acceleration=sometimes(0.3, 2.0, 4.0) or np.inf,
        tracker_noise=sometimes(0.8, 0.002, 0.015),
        draught=rng.uniform(0.02, 0.05),
        draught_time=rng.uniform(0.05, 1.0),
        breeze=sometimes(0.3, 0.02, 0.06),
        carried=rng.random() < 0.4,
        jet=blown if jet else None,
        dt=dt,
        seconds=4000 * dt if dt >= 0.1 else 800.0,
        hover=sometimes(0.5, 0.5, 2.0),
        takes_off=rng.random() < 0.4,
        logs_velocity=kind == "drone" and rng.random() < 0.2,
    )
