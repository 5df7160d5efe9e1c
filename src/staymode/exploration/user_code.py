"""The user's `jax.numpy` functions as an explorer calls them: from NumPy, compiled once for blocks of one size."""

from collections.abc import Callable

import jax
import numpy as np

from staymode.data import Floats
from staymode.errors import InputError
from staymode.numerics import blocks

# As many rows as a round of the search has paths.
_BLOCK = 128

ByRows = Callable[[Floats, Floats], Floats]


def by_rows(function: Callable[..., object], name: str, state: Floats, control: Floats) -> ByRows:
    """A function of one state and control, as one of (N, ·) rows. It is compiled now, so that no step waits."""
    mapped = jax.jit(jax.vmap(function))

    def call(states: Floats, controls: Floats) -> Floats:
        return np.concatenate([mapped(*block) for block in blocks(states, controls, size=_BLOCK)])[: len(states)]

    try:
        call(state[None], control[None])
    except jax.errors.JAXTypeError:
        raise InputError(f"{name} must be written with jax.numpy, so that plans can differentiate it.") from None
    return call
