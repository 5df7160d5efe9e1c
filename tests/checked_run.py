"""Run by `test_annotations.py` in a process of its own, since the checks are put in as each module is imported."""

import functools
import sys
from pathlib import Path

import jax
import numpy as np
from beartype import BeartypeConf, beartype
from jaxtyping import TypeCheckError, install_import_hook

PACKAGES = "numerics", "gp", "mixture", "fitting", "model", "rollout", "problem", "certificate", "planning", "control"
_checked = beartype(conf=BeartypeConf(is_pep484_tower=True))


def checker(function):
    """JAX also builds records around placeholders, such as the axes of a `vmap`. Those are left unchecked."""
    if "Self" in str(function.__annotations__.get("return")):  # Which beartype can check only for a whole class.
        del function.__annotations__["return"]
    checked = _checked(function)

    @functools.wraps(function)
    def unless_placeholders(*args, **options):
        leaves = jax.tree.leaves((args[1:], options))
        is_real = any(isinstance(leaf, np.ndarray | jax.Array) for leaf in leaves)
        return (checked if is_real else function)(*args, **options)

    return unless_placeholders if function.__name__ == "__init__" else checked


def main():
    sys.dont_write_bytecode = True
    sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
    install_import_hook([f"staymode.{name}" for name in PACKAGES], "__main__.checker")
    from ground.vehicles import random_vehicle
    from worlds import transitions

    import staymode as sm
    from staymode import envs

    room = envs.room1()
    model = sm.fit(transitions(room, 1500)).update(transitions(room, 100, 1))
    plan = sm.plan(model, room.start, room.target, method="geodesic", feedback=True)
    print(plan.reason or "certified")
    sm.fit(transitions(envs.three_mode_room(), 300), 3)
    print(sm.certify(model, room.start, plan.controller()).reason or "certified")
    sm.roll_out(model, room.start, plan.controls, propagation="moment")

    vehicle = next(own for seed in range(100) if (own := random_vehicle(seed)).wheeled and own.dt >= 0.2)
    model, start = sm.fit(vehicle.log(0)), vehicle.task()[0]
    plan = sm.plan(
        model,
        start,
        {"x": start[0] + np.cos(start[2]) / 2, "y": start[1] + np.sin(start[2]) / 2},
        20,
        feedback=True,
        avoid=[sm.Ball([2.8, 2.8], 0.1)],
    )
    print(plan.reason or "certified")
    print(sm.MPC(model, plan).act(plan.states[0]).status)
    try:
        model.mixture.gate.gp.predict(np.zeros(2))
    except TypeCheckError:
        print("caught")


if __name__ == "__main__":
    main()
