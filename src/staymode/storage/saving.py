"""`save` and `load`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from staymode.data import Floats, user_path
from staymode.errors import InputError
from staymode.model import Model, Nominal
from staymode.numerics import jnp, numerical
from staymode.obstacles import Constraint, Constraints, as_constraints, names_of
from staymode.storage import archive
from staymode.storage.checks import Inconsistent
from staymode.storage.codec import BY_TYPE, Decoder, encode
from staymode.storage.migrations import migrated
from staymode.storage.records import RECORDS

_WHOLE = [record for record in RECORDS if record.whole]
_PROBES = 4


def save(obj: object, path: str | os.PathLike[str]) -> None:
    """Write a result as one npz file at exactly `path`. A failure leaves an existing file whole.

    >>> sm.save(plan, "plan.npz")
    >>> sm.load("plan.npz").certified
    True
    """
    record = BY_TYPE.get(type(obj))
    if record is None or not record.whole:
        kinds = ", ".join(whole.cls.__name__ for whole in _WHOLE)
        raise InputError(f"save takes one of {kinds} and then a path, but it got a {type(obj).__name__}.")
    arrays: archive.Arrays = {}
    try:
        tree = encode(obj, record.name, arrays, _nominal_values)
        # Better to hear now, while the object is still at hand, that it wouldn't load.
        Decoder(arrays, lambda model, *_: model).value(tree, record.cls, record.name)
    except Inconsistent as fault:
        raise InputError(f"This {record.name} can't be saved: {fault}.") from None
    archive.write(user_path(path), tree, arrays)


def load(path: str | os.PathLike[str], nominal: Nominal | None = None, constraints: Constraints = None) -> Any:
    """What `save` wrote. Any file is safe to try: it can't run code, and its size and contents are checked.

    nominal: for a model that was fitted with one, the same function again. Files hold no code.
    constraints: for a plan or a policy that was made under `Constraint`s of your own, the same again.

    >>> sm.save(model, "model.npz")
    >>> sm.load("model.npz").modes
    2
    """
    version, tree, arrays = archive.read(user_path(path))
    restored = []

    def restore(model: Model, field: str, recorded: Floats) -> Model:
        if nominal is None:
            raise InputError(
                f"{path} was fitted with a nominal function, which a file can't hold; pass it again, in "
                f"Python, as staymode.load(path, nominal=...)."
            )
        restored.append(replace(model, nominal=nominal))
        values, slack = _nominal_values(restored[-1]), 1e-6 * model.mixture.state_map.output_scale
        if values.shape != recorded.shape or not np.allclose(values, recorded, rtol=1e-12, atol=slack):
            raise InputError(f"This nominal function isn't the one that {path} was fitted with.")
        return restored[-1]

    record = next((r for r in _WHOLE if isinstance(tree, dict) and tree.get("record") == r.name), None)
    if record is None:
        raise InputError(f"{path} holds no {' or '.join(whole.name for whole in _WHOLE)}.")
    try:
        tree, arrays = migrated(version, record.name, tree, arrays)
        result = Decoder(arrays, restore).value(tree, record.cls, record.name)
    except Inconsistent as fault:
        raise InputError(f"{path} is damaged: {fault}.") from None
    if nominal is not None and not restored:
        raise InputError(f"{path} was made without a nominal function, so load it without one.")
    return result if constraints is None else _constrained(result, as_constraints(constraints), path)


def _constrained(result: Any, constraints: tuple[Constraint, ...], path: object) -> Any:
    if names_of(constraints) != (names := getattr(result, "constraint_names", ())):
        raise InputError(f"{path} was made under the constraints {list(names)}, not {list(names_of(constraints))}.")
    return replace(result, constraints=constraints) if names else result


@numerical
def _nominal_values(model: Model) -> Floats:
    """The nominal function at a few rows, by which to know it again."""
    assert model.nominal is not None
    rows = model.sample[:: 1 + len(model.sample) // _PROBES]
    controls = np.empty((len(rows), 0)) if rows.controls is None else rows.controls
    return np.array([model.nominal(jnp.asarray(x), jnp.asarray(u)) for x, u in zip(rows.states, controls)], float)
