"""The Python reference is what the docstrings say, and its examples give what they show."""

import doctest

import numpy as np
import pytest
import reference

import staymode as sm
from staymode import envs


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run python tools/reference.py"


EXAMPLES = [test for name in sm.__all__ for test in doctest.DocTestFinder().find(getattr(sm, name)) if test.examples]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_a_docstrings_example(example, room_data, room_model, room_plan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = dict(np=np, sm=sm, envs=envs, room=envs.room1(), data=room_data, model=room_model, plan=room_plan)
    example.globs |= given
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed
