import pytest
from ground.vehicles import Vehicle

import staymode as sm


@pytest.fixture(scope="session")
def drone():
    return Vehicle(lag=0.3, delay=0.25, tracker_noise=0.01)


@pytest.fixture(scope="session")
def drone_log(drone):
    return drone.log(0)


@pytest.fixture(scope="session")
def drone_model(drone_log):
    """Each history compiles afresh, so most tests keep to this one's."""
    return sm.fit(drone_log)


@pytest.fixture(scope="session")
def drone_plan(drone, drone_model):
    return sm.plan(drone_model, *drone.task(), feedback=True)
