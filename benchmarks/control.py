"""MPC under a wrong drift: `python benchmarks/control.py`."""

import dataclasses

import jax
import numpy as np
from common import table, timed
from worlds import transitions

import staymode as sm
from staymode import envs


def fly(room, controller, seed):
    """One flight, and each call's seconds."""
    seconds = []

    def policy(step, states):
        action, took = timed(controller.act, states[0])
        seconds.append(took)
        return action.control

    controller.reset()
    return room.fly(room.start, policy, steps=20, flights=1, seed=seed), seconds


def controller_for(room, seed=0):
    model = sm.fit(transitions(room, 4000, seed))
    return sm.MPC(model, sm.plan(model, room.start, room.target))


def blown(room, heading):
    """The room with its calm drift 0.04 a step off."""
    calm = room.airs[0]
    drift = np.add(calm.drift, 0.04 * np.array([np.cos(heading), np.sin(heading)]))
    return envs.Room([dataclasses.replace(calm, drift=drift), *room.airs[1:]], room.start, room.target)


def drift():
    compiles = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compiles.append("compile" in event))

    def rows():
        for number, room in enumerate((envs.room1(), envs.room2()), 1):
            controller = controller_for(room)
            rooms = [blown(room, heading) for heading in np.linspace(0, 2 * np.pi, 100, endpoint=False)]
            compiles.clear()
            flights, seconds = zip(*(fly(true, controller, seed) for seed, true in enumerate(rooms)))
            blind = np.mean([true.fly(room.start, controller.plan.controls, flights=10).stay_rate for true in rooms])
            stay = np.mean([flight.stay_rate for flight in flights])
            miss = max(np.linalg.norm(flight.mean_end - room.target) for flight in flights)
            yield (
                number,
                f"{blind:.0%}",
                f"{stay:.0%}",
                miss,
                *1e3 * np.quantile(seconds, [0.5, 0.99]),
                sum(compiles),
            )

    header = (
        "Room",
        "Stay, open loop",
        "Stay, MPC",
        "Worst miss",
        "Median ms",
        "99th percentile",
        "Compiles in flight",
    )
    table(
        "True drift 0.04 a step off the learned one, 100 flights in 100 directions, horizon 20",
        header,
        rows(),
    )


if __name__ == "__main__":
    drift()
