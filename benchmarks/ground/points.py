"""A point in a 6 m room, x′ = x + 0.2 u plus noise of 0.01, with one thing about it changed at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import staymode as sm

NOISE = 0.01
START, TARGET = np.array([-2.0, 0.0]), np.array([2.0, 0.0])


def disc(radius=1.0, centre=(0, 0)):
    return lambda states, controls=None: np.linalg.norm(states[..., :2] - centre, axis=-1) < radius


def nowhere(states, controls=None):
    return np.zeros(states.shape[:-1], bool)


def gust(rng, shape):
    return rng.normal([0.0, 0.3, *[0.0] * (shape[1] - 2)], [0.2, 0.2, *[0.0] * (shape[1] - 2)], shape)


def calm_step(states, controls, rng):
    return rng.normal(states + 0.2 * controls, NOISE)


@dataclass(frozen=True)
class World:
    """Wherever `patch(states, controls)` holds, a share `strikes` of the steps get `disturbance(rng, shape)` added."""

    patch: Callable = nowhere
    disturbance: Callable = gust
    strikes: float = 1.0
    calm: Callable = calm_step

    def step(self, states, controls, rng):
        struck = self.patch(states, controls) & (rng.random(len(states)) < self.strikes)
        return self.calm(states, controls, rng) + struck[:, None] * self.disturbance(rng, states.shape)

    def log(self, seed, rows=2000, *, states=(3, 3), controls=(3, 3), without=nowhere):
        """Uniform rows within ± the given sizes, but for those that `without` marks."""
        rng = np.random.default_rng(seed)
        x, u = (rng.uniform(-1, 1, (rows, len(size))) * size for size in (states, controls))
        kept = ~without(x, u)
        return self.rows(x[kept], u[kept], seed)

    def rows(self, states, controls, seed):
        return sm.Transitions(states, controls, self.step(states, controls, np.random.default_rng([seed, 1])))

    def flights(self, law, start, steps, flights, seed):
        """States (steps + 1, flights, D) and controls under `law(states)`, and which flights kept out of the patch."""
        rng, path, controls = np.random.default_rng([seed, 2]), [np.tile(start, (flights, 1)).astype(float)], []
        stayed, along = np.ones(flights, bool), np.linspace(0, 1, 9)[:, None, None]
        for _ in range(steps):
            controls.append(law(path[-1]))
            path.append(self.step(path[-1], controls[-1], rng))
            stayed &= ~np.broadcast_to(
                self.patch(path[-2] + along * (path[-1] - path[-2]), controls[-1]), (9, flights)
            ).any(axis=0)
        return np.array(path), np.array(controls), stayed

    def logged_flights(self, law, start, steps, flights, seed):
        path, controls, _ = (
            np.swapaxes(part, 0, -2) if part.ndim == 3 else part
            for part in self.flights(law, start, steps, flights, seed)
        )
        return sm.Transitions(*map(np.concatenate, (path[:, :-1], controls, path[:, 1:])))

    def fly(self, plan, flights=1000, seed=0):
        """The share of flights that stay out of the patch, and their mean end."""
        controller = plan.controller()
        path, _, stayed = self.flights(
            lambda x: controller.act(x).control, plan.states[0], len(plan.controls), flights, seed
        )
        return stayed.mean(), path[-1].mean(axis=0)

    def goes_round(self, model, start=START, target=TARGET, **options):
        """Whether the plan is certified, and its true flights stay as promised."""
        plan = sm.plan(model, start, target, **options)
        return plan.certified and self.fly(plan)[0] >= 1 - plan.certificate.delta


def straight(start=START, target=TARGET, steps=20):
    return np.tile((np.asarray(target) - start)[:2] / steps / 0.2, (steps, 1))
