import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import staymode as sm
from staymode.data import atomic_path

ROWS = np.arange(12.0).reshape(6, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((ROWS, None, ROWS[:5]), "one shape"),
        ((ROWS, ROWS[:5], ROWS), "controls has 5 rows"),
        ((np.where(ROWS == 7, np.nan, ROWS), None, ROWS), "row 3, column 1"),
        ((np.ma.masked_equal(ROWS, 7), None, ROWS), "masked .* row 3, column 1"),
        ((ROWS, list(np.ma.masked_equal(ROWS, 7)), ROWS), "controls .* row 3, column 1"),
        (([["a", "b"]], None, ROWS), "numbers"),
        ((ROWS[None], None, ROWS), "shape"),
        ((np.zeros((2, 65)), None, np.zeros((2, 65))), "limit"),
    ],
)
def test_bad_transitions_name_the_cause(arguments, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.Transitions(*arguments)


@given(st.floats(-3.14, 3.14), st.floats(-3, 3))
def test_an_angle_steps_the_short_way(angle, step):
    after = np.arctan2(np.sin(angle + step), np.cos(angle + step))
    assert sm.Transitions([[angle]], None, [[after]], angles=[0]).increments[0, 0] == pytest.approx(step, abs=1e-9)


def test_rows_are_joined_by_name():
    first = sm.Transitions([[1, 2]], None, [[3, 4]], schema=sm.Schema(("x", "y")))
    second = sm.Transitions([[2, 1]], None, [[4, 3]], schema=sm.Schema(("y", "x")))
    assert (first + second).next_states.tolist() == [[3, 4], [3, 4]]


def test_a_failed_write_leaves_the_old_file_and_a_good_one_keeps_its_mode(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    with atomic_path(path) as scratch:
        scratch.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_using_the_package_changes_no_global_setting():
    script = """
import sys, staymode as sm
assert "jax" not in sys.modules
import jax, numpy, scipy.linalg, threadpoolctl
pools = threadpoolctl.ThreadpoolController()
settings = lambda: (dict(jax.config.values), numpy.geterr(), [pool["num_threads"] for pool in pools.info()])
before = settings()
for name in sm.__all__:
    getattr(sm, name)
from staymode.numerics.runtime import numerical
assert numerical(lambda: jax.numpy.ones(1).dtype)() == "float64"
assert jax.numpy.ones(1).dtype == "float32"
assert all(settings()[0][key] == value for key, value in before[0].items()) and settings()[1:] == before[1:]
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
