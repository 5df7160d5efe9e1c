"""What each rule is for: the proving ground with it, and without.

`python benchmarks/ablations.py [choosing] [ground] [search] [margins]`
"""

from contextlib import ExitStack
from itertools import product
from unittest.mock import patch

import numpy as np
from common import run_parts, table
from ground import certificate_cases, mode_cases, refusal_cases
from ground.edges import EDGES, false_certificates
from ground.promises import try_problems
from ground.trial import map_scores
from ground.vehicles import random_vehicle
from hard.systems import SYSTEMS, drag_room
from worlds import DIFFERENCES, room_with_modes, transitions

import staymode as sm

SEED = 5000


def _nothing(points, *_):
    return np.zeros((len(points), 1))


def _rows(rules, measure):
    for name, changes in {"All rules": {}, **rules}.items():
        with ExitStack() as stack:
            for target, value in changes.items():
                stack.enter_context(patch(f"staymode.{target}", value))
            yield name, *measure()


def _wrong(cases):
    return ", ".join(case.__name__ for case in cases if not case(SEED)) or "none"


def choosing():
    cases = mode_cases.three_modes, mode_cases.rare_mode_beside_a_noisy_one, refusal_cases.noise_free_calm_ground
    rules = {
        "No second search of a large log": {"fitting.mixture_fit.overlooked": lambda _, x, *__: np.zeros(len(x), bool)},
        "No test of a mode's place and contrast": {"fitting.search.Search._flaw": lambda *_: ""},
    }
    table("Choosing the modes", ("Rules", "Cases that go wrong"), _rows(rules, lambda: [_wrong(cases)]))
    cases = mode_cases.jumps_in_a_small_log, mode_cases.jumps_that_fall_together_by_chance, certificate_cases.faint_push
    rules = {
        "No test of chance for hazards": {"fitting.gating.not_by_chance": lambda _, wild: wild},
        "No scan for surprises that gather": {"fitting.finishing.missed_ground": lambda *_, **__: None},
    }
    table("Outliers", ("Rules", "Cases that go wrong"), _rows(rules, lambda: [_wrong(cases)]))


def _off(module, **values):
    return {f"{module}.{name}": {f"fitting.{module}.{name}": value} for name, value in values.items()}


def _wrong_logs(logs):
    """`logs` map a name to transitions, and to a test of their model."""
    return [", ".join(name for name, (data, is_right) in logs.items() if not is_right(sm.fit(data))) or "none"]


def _vehicle_log(seed):
    vehicle = random_vehicle(seed, jet=seed % 4 > 0)
    data = vehicle.log(seed)

    def is_right(model):
        mapped = min(map_scores(model, data.states, vehicle.strength(data.states))) >= 0.9
        return mapped and model.modes == 1 + bool(vehicle.jet)

    return data, is_right


def ground():
    """Each threshold of the search for a vehicle's disturbed ground, set so that it never acts."""
    rules = _off("ground", _DISSENT=0, _LEAST_EFFECT=0, _SURE=0, _NARROWEST=0, _OTHER_KIND=0, _WORTH_A_DEGREE=0)
    rules |= _off("ground", _FLAT_SWEEPS=0, _BESIDE=np.inf, _WIDE_SEED=0, _PUSHED_SEED=0, _SMALL_SEED=0)
    rules |= _off("memory_fit", _WILD=np.inf) | _off("memory", _WORTH_A_TERM=0)
    logs = {str(seed): _vehicle_log(seed) for seed in range(SEED, SEED + 24)}
    table("Vehicles", ("Without", "Seeds mapped wrongly"), _rows(rules, lambda: _wrong_logs(logs)))


def search():
    """The same for the search among modes with no memory."""
    rules = _off("search", _LEAST_NOISE_RATIO=0, _SLIGHT=0, _JUMP=0, _OWN_PLACE=0, _NEARLY_LINEAR=np.inf)
    logs = {}
    for modes, difference in product((2, 3, 4), DIFFERENCES):
        data = transitions(room_with_modes(modes, SEED, difference), 1500, SEED)
        logs[f"{modes} modes by {difference}"] = data, lambda model, modes=modes: model.modes == modes
    for name in ("Pendulum", "MountainCar"):
        logs[name] = SYSTEMS[name].log(SEED, 1000)[0], lambda model: model.modes <= 2
    logs["Drag"] = drag_room(SEED, 1500, noise=1e-4)[0], lambda model: model.modes == 1
    states, controls = np.random.default_rng(SEED).uniform(-1, 1, (2, 1000, 1))
    after = np.random.default_rng(SEED + 1).normal(states + 0.1 * np.sin(20 * controls), 0.01)
    logs["A quick wave"] = sm.Transitions(states, controls, after), lambda model: model.mixture.record.score > 3
    table("Rooms and smooth systems", ("Without", "Fitted wrongly"), _rows(rules, lambda: _wrong_logs(logs)))


def margins():
    rules = {
        "No depth for the gate's rows": {"fitting.gating.row_depths": _nothing},
        "No blur": {"rollout.sampling.BLUR": 0.0},
        "No limit on passing the data's range": {"problem.sightings._OVERHANG": 1e6},
    }

    def measure():
        results = [result for seed in (SEED, SEED + 1, SEED + 5, SEED + 7) for result in try_problems(seed)]
        false = ([each for seed in range(SEED, SEED + 3) for each in false_certificates(edge, seed)] for edge in EDGES)
        return [f"{sum(own)} of {len(own)}" for own in ([result.certified for result in results], *false)]

    header = "Rules", "Plans certified", *(f"False certificates: {edge.__name__}" for edge in EDGES)
    table("Margins", header, _rows(rules, measure))


if __name__ == "__main__":
    sm.enable_cache()
    run_parts(choosing, ground, search, margins)
