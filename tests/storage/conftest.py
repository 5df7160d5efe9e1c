from pathlib import Path

import pytest

import staymode as sm


@pytest.fixture(scope="session")
def version1():
    """Files that release 0.1.0 wrote. Never write them again: if a test of them fails, mend the reader."""
    return Path(__file__).parent / "version1"


@pytest.fixture(scope="session")
def old_model(version1):
    return sm.load(version1 / "model.npz")


@pytest.fixture(scope="session")
def old_plan(version1):
    return sm.load(version1 / "plan.npz")
