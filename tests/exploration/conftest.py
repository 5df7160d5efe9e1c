import pytest

import staymode as sm
from staymode import envs


@pytest.fixture(scope="session")
def room():
    return envs.room1(exploring=True)


@pytest.fixture(scope="session")
def near_start(room):
    return sm.Transitions(*room.sample_near_start(120))


@pytest.fixture(scope="session")
def explorer_in(near_start):
    """An explorer for a room whose calm air and start are Room 1's."""

    def build(room, data=near_start, **options):
        return sm.Explorer(data, room.start, room.target, state_limits=(-3, 3), control_limits=(-5, 5), **options)

    return build


@pytest.fixture(scope="session")
def fly():
    """Fly an episode, or so many steps of it, without finishing it. Returns the transitions and the true modes."""

    def episode(explorer, env, steps=1000, seed=0, state=None):
        state, rows, modes = env.reset(seed=seed)[0] if state is None else state, [], []
        while not explorer.episode_over and len(rows) < steps:
            control = explorer.ask(state)
            after, *_, info = env.step(control)
            rows.append((state, control, after))
            modes.append(info["mode"])
            explorer.tell(*rows[-1])
            state = after
        return sm.Transitions(*zip(*rows)), modes

    return episode
