import os
from pathlib import Path

import pytest
from hypothesis import settings
from worlds import transitions

import staymode as sm
from staymode import envs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside_data():
    """The folder of other people's data sets, which the project does not ship."""
    folder = os.environ.get("STAYMODE_DATA")
    if not folder:
        pytest.skip("STAYMODE_DATA is not set to the folder of outside data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def room():
    return envs.room1()


@pytest.fixture(scope="session")
def room_data(room):
    return transitions(room, 2000)


@pytest.fixture(scope="session")
def room_model(room_data):
    """One fit for many tests: each new array shape costs seconds of compiling."""
    return sm.fit(room_data)


@pytest.fixture(scope="session")
def room_plan(room, room_model):
    return sm.plan(room_model, room.start, room.target)
