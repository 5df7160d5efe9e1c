import json
from pathlib import Path
from typing import NamedTuple

import pytest

import staymode as sm
from staymode.catalogue import schema_of
from staymode.cli import main
from staymode.envs import room1


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(scope="session")
def small_model():
    """Room 1 at the demo's size, so that every test shares its compiled shapes."""
    return sm.fit(sm.Transitions(*room1().sample(4000), schema=schema_of(room1())), 2)


@pytest.fixture(scope="session")
def model_bytes(small_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "model.npz"
    sm.save(small_model, path)
    return path.read_bytes()


@pytest.fixture
def run(capsys, monkeypatch, tmp_path, model_bytes):
    """Run a command line in a new folder that holds a small model of Room 1 as model.npz."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STAYMODE_CACHE", "off")
    Path("model.npz").write_bytes(model_bytes)
    return lambda line: Outcome(main(line.split()), *capsys.readouterr())
