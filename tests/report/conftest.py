"""One model of a room, learned from flights, under names that HTML and matplotlib would both misread."""

import numpy as np
import pytest

import staymode as sm
from staymode import envs
from staymode.exploration import BeliefMap, Episode, Exploration

SCHEMA = sm.Schema(("<script>alert(1)</script>", r"$\nosuch$"), ("=1+1", "_v"), dt=0.25)


@pytest.fixture(scope="session")
def room():
    return envs.room1()


@pytest.fixture(scope="session")
def data(room):
    """Sixty flights of twenty steps, each step towards a random point."""
    rng = np.random.default_rng(0)
    states, steps = rng.uniform(-3, 3, (60, 2)), []
    for _ in range(20):
        controls = np.clip((rng.uniform(-3, 3, (60, 2)) - states - (0.2, -0.4)) / room.dt, -5, 5)
        steps.append((states, controls, room.transition(states, controls, rng)))
        states = steps[-1][2]
    return sm.Transitions(*(np.stack(part, axis=1).reshape(-1, 2) for part in zip(*steps)), schema=SCHEMA)


@pytest.fixture(scope="session")
def model(data):
    return sm.fit(data, modes=2)


@pytest.fixture(scope="session")
def plan(model):
    return sm.plan(model, (0.5, -2), (0.5, 2.2), delta=0.2)


@pytest.fixture(scope="session")
def exploration(model, plan, data):
    pixels = np.stack(np.meshgrid(*[np.linspace(-3, 3, 48)] * 2), axis=-1).reshape(-1, 2)
    calm, seen = model.mode_probabilities(pixels)[:, 0], model.seen(pixels)
    last = BeliefMap((0, 1), (-3.0, 3.0, -3.0, 3.0), calm.reshape(48, 48), seen.reshape(48, 48))
    episodes = []
    for number in (1, 2, 3):
        seen = last.seen & (np.arange(len(last.seen)) < number * len(last.seen) / 3)[:, None]
        belief = BeliefMap(last.axes, last.extent, last.probability, seen)
        flown = data[20 * number : 20 * number + 20]
        episodes.append(Episode(flown, np.arange(20) == 5, 0.3 * number, number == 3, plan.states, belief, 1.0))
    return Exploration(plan, model, tuple(episodes), data[:20], "certified")
