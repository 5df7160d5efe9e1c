from pathlib import Path

import pytest

import staymode as sm


@pytest.fixture(scope="session")
def version1():
    return Path(__file__).parent / "version1"


@pytest.fixture(scope="session")
def old_model(version1):
    return sm.load(version1 / "model.npz")


@pytest.fixture(scope="session")
def old_plan(version1):
    return sm.load(version1 / "plan.npz")
