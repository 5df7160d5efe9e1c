"""Constraints that users write themselves."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field

import jax
from jax.typing import ArrayLike

from staymode.data import Floats
from staymode.errors import InputError
from staymode.numerics import jnp


class Constraint(ABC):
    """A condition g(x, u) ≥ 0 that must hold all along a flight. The risk of breaking it counts toward `delta`.

    Subclass it, write `margin`, and pass instances as `constraints=` to `plan`, `certify` or `learn_policy`.

    >>> class SpeedLimit(Constraint):
    ...     def margin(self, state, control):
    ...         return 2.0**2 - (control**2).sum()
    >>> float(SpeedLimit().margin(jnp.zeros(2), jnp.ones(2)))
    2.0
    """

    @abstractmethod
    def margin(self, state: jax.Array, control: jax.Array) -> ArrayLike:
        """g for one state and control in your own units, written with `jax.numpy`. Of several, the least counts."""


Constraints = Constraint | Iterable[Constraint] | None


def as_constraints(given: Constraints) -> tuple[Constraint, ...]:
    """Copies, so that a result keeps the constraints as they were when it was certified."""
    listed = () if given is None else tuple(given) if isinstance(given, Iterable) else (given,)
    for own in listed:
        if not isinstance(own, Constraint):
            raise InputError(f"constraints must list instances of staymode.Constraint, not a {type(own).__name__}.")
    return copy.deepcopy(listed)


def names_of(constraints: Iterable[Constraint]) -> tuple[str, ...]:
    return tuple(type(own).__name__ for own in constraints)


def require_restored(constraints: tuple[Constraint, ...], names: tuple[str, ...]) -> tuple[Constraint, ...]:
    """The `constraints` of a result that was made under those with these `names`, unless a file has lost them."""
    if names_of(constraints) != names:
        raise InputError(
            f"This was made under the constraints ({', '.join(names)}), whose code a file can't hold; pass them "
            "again, in Python, as staymode.load(path, constraints=...)."
        )
    return constraints


@dataclass(frozen=True)
class TracedMargin:
    """A constraint's margin as compiled code takes it. Two that compute the same are equal, and share that code."""

    program: str
    constraint: Constraint = field(compare=False)

    @classmethod
    def of(cls, constraint: Constraint, state: Floats, control: Floats) -> "TracedMargin":
        try:
            lowered = jax.jit(lambda x, u: jnp.min(jnp.asarray(constraint.margin(x, u)))).lower(state, control)
            if jnp.asarray(constraint.margin(jax.numpy.asarray(state), jax.numpy.asarray(control))).dtype == bool:
                raise InputError(f"{type(constraint).__name__}.margin must return how far it holds, not whether.")
        except jax.errors.JAXTypeError:
            raise InputError(
                f"{type(constraint).__name__}.margin must be written with jax.numpy, so that it can be differentiated."
            ) from None
        return cls(lowered.as_text(), constraint)

    def __call__(self, state: jax.Array, control: jax.Array) -> jax.Array:
        return jnp.min(jnp.asarray(self.constraint.margin(state, control), dtype=float))
