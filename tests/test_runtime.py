"""The library in a process that others have set up: with JAX's strict settings, or forked."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from staymode.numerics.runtime import numerical


def test_a_users_strict_settings_dont_reach_our_code():
    def lenient():
        return jax.numpy.ones((2, 2)) + jax.numpy.arange(2) + jax.numpy.log(np.array([1.0, -1.0]))

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.debug_nans(True):
        np.testing.assert_array_equal(numerical(lenient)(), [[1, np.nan], [1, np.nan]])
        with pytest.raises(ValueError, match="promotion"):
            lenient()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system can't fork")
def test_a_forked_process_works_or_says_why_it_cant():
    script = """
import os, sys, signal, jax, staymode as sm
from staymode.numerics.runtime import numerical

def read():
    return len(sm.read_logs({"x": range(200_000)}, state="x"))

def in_child(*jobs):
    if not os.fork():
        signal.alarm(20)
        for job in jobs:
            try:
                print(job(), flush=True)
            except sm.InputError as error:
                print(error, flush=True)
        sys.exit()
    assert os.wait()[1] == 0

compute = numerical(lambda: jax.numpy.ones(3).sum())
read()
in_child(compute)
compute()
in_child(read, compute)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stderr
    before, rows, after = done.stdout.splitlines()
    assert (before, rows) == ("3.0", "199999")
    assert "forked" in after and "spawn" in after
