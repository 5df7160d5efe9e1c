import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside_data():
    """The folder of other people's data sets, which the project does not ship."""
    folder = os.environ.get("STAYMODE_DATA")
    if not folder:
        pytest.skip("STAYMODE_DATA is not set to the folder of outside data sets")
    return Path(folder)
