"""The flights inside a table of transitions, and the checks on what the plots are handed."""

from typing import TypeVar

import numpy as np

from staymode.data import Indices, Transitions
from staymode.errors import InputError
from staymode.mixture import stretch_numbers
from staymode.model import Model

T = TypeVar("T")

STRETCH = 50
NO_CHAINS = "Too few rows chain (one row's next state being the next row's state), so there are no flights"


def require(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a staymode.{kind.__name__}, but it is a {type(value).__name__}.")
    return value


def rows_for(model: Model, data: Transitions | None) -> Transitions:
    """`data` in the model's column order, or else the model's own sample."""
    require("model", model, Model)
    if data is None:
        return model.sample
    if not len(require("data", data, Transitions)):
        raise InputError("data must hold at least one transition, but it is empty.")
    return model.steps(data)


def followed(data: Transitions) -> Indices:
    """The rows whose next state is the following row's state."""
    return np.flatnonzero(data.continues)


def at_most(data: Transitions, rows: int) -> Transitions:
    """All of `data`, or about `rows` of it in whole stretches picked at random."""
    if len(data) <= rows:
        return data
    numbers = stretch_numbers(data, STRETCH)
    return data[np.random.default_rng(0).random(numbers[-1] + 1)[numbers] < rows / len(data)]
