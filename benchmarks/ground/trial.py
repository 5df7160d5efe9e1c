"""One system taken from its log to a fit, a plan and true flights."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

import staymode as sm
from ground.vehicles import CALM, IN_JET


@dataclass(frozen=True)
class Outcome:
    """`calm` and `jet` are the shares of such rows that the map gets right. `miss` is the true mean end's, in m."""

    modes: int
    calm: float
    jet: float
    certified: bool
    stayed: float
    false_certificate: bool
    miss: float
    tolerances: float

    @property
    def mapped(self):
        return min(self.calm, self.jet) >= 0.9

    @property
    def right(self):
        return self.mapped and self.certified and not self.false_certificate


def breaks_promise(stayed, flights, delta):
    """Whether more flights left than a risk of `delta` could explain, at 99.9% confidence."""
    return bool(binom.sf(round((1 - stayed) * flights) - 1, flights, delta) < 1e-3)


def map_scores(model, states, strength):
    """The calm rows in the mode that most of them have, and the jet's rows outside it."""
    modes = model.mode_probabilities(states).argmax(axis=1)
    is_calm = modes == np.bincount(modes[strength < CALM]).argmax()
    return is_calm[strength < CALM].mean(), 1 - is_calm[strength > IN_JET].mean() if strength.any() else 1.0


def try_vehicle(vehicle, seed, *, delta=0.05, flights=400, **fitting):
    data = vehicle.log(seed)
    model = sm.fit(data, **fitting)
    start, target = vehicle.task()
    plan = sm.plan(model, start, target, delta=delta, feedback=True)
    fleet = vehicle.fly(plan, flights, seed)
    miss = fleet.position.mean(axis=0) - list(target.values())
    tolerances = np.linalg.norm(miss / (0.0125 * np.ptp(model.state_limits, axis=0)[: len(miss)]))
    return Outcome(
        model.modes,
        *map_scores(model, data.states, vehicle.strength(data.states)),
        plan.certified,
        fleet.stay_rate,
        plan.certified and breaks_promise(fleet.stay_rate, flights, delta),
        float(np.linalg.norm(miss)),
        float(tolerances),
    )
