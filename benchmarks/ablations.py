"""What each rule is for: the proving ground with it, and without.

`python benchmarks/ablations.py [choosing] [margins]`
"""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from common import run_parts, table
from ground import certificate_cases, mode_cases, refusal_cases
from ground.edges import EDGES, false_certificates
from ground.promises import try_problems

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
    run_parts(choosing, margins)
