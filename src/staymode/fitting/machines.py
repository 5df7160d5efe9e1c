"""The fit for a machine of many joints, whose dynamics no GP can follow, and which has no ground to map.

Its rows go straight to a network. A search among GPs would take minutes, and find only pieces of one function.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats, Indices, Mask
from staymode.fitting.families import MOST_GP_INPUTS, WORTH_A_NETWORK, ModeRows
from staymode.fitting.gathering import Surprises, find_gathering
from staymode.fitting.gating import GateDesign
from staymode.fitting.memory import with_products
from staymode.fitting.mixture_fit import Options, assembled, modes_and_priors, prepared
from staymode.fitting.neighbours import Neighbours
from staymode.fitting.splits import two_regimes
from staymode.fitting.structure import MOST_PLACES, Structure
from staymode.mixture import (
    MOST_ROWS,
    FitRecord,
    Mixture,
    NeuralExpert,
    StateMap,
    Stretches,
    Trial,
    outliers,
    place_states,
    polynomials,
)
from staymode.numerics import numerical

# Fewer rows train no network worth having, and more would not be reached in the steps that it takes.
_FEWEST_ROWS, _MOST_TRAINED = 500, 200_000
# A vehicle has up to so many: a position, a velocity and a heading.
_VEHICLE_STATES = 7


@numerical
def fit_machine(x: Floats, y: Floats, options: Options, *, past_helps: bool) -> Mixture | None:
    """One neural expert for all the rows, or None if they are no such machine's.

    `past_helps` says whether a regression gains from past steps, which curved dynamics can cause as well as memory.
    """
    modes, (prior, *others) = modes_and_priors(options)
    allowed = (prior.adaptable or prior.family == "neural") and not others and modes in (None, 1)
    if not allowed or x.shape[1] <= MOST_GP_INPUTS or len(x) < _FEWEST_ROWS:
        return None
    if not (past_helps or _follows_no_line(x, y, options)):
        return None
    rng, robust = options.random_numbers(), modes != 1 if options.robust is None else options.robust
    x, y, inliers, state_map, set_aside = prepared(x, y, options, robust, rng)
    numbers = np.arange(len(x)) // options.stretch
    taken = numbers % (1 + len(x) // _MOST_TRAINED) == 0
    features, outputs = state_map.features(x[taken]), state_map.outputs(y[taken])
    places = place_states(features, state_map.owners, outputs, range(options.states))
    rows = ModeRows(features, outputs, 1.0 * inliers[taken], numbers[taken], state_map, places, options.seed)
    some = np.flatnonzero(rows.weights)[:: 1 + len(features) // MOST_ROWS]
    if len(places) <= MOST_PLACES and options.states <= _VEHICLE_STATES:
        return None
    # A log with no speeds owes what the past adds to its momentum.
    curved = past_helps and len(places) < options.states
    if not (curved or _poor_where_calmest(x[taken][some], y[taken][some], state_map, options)):
        return None

    options.progress("training a network")
    tried = rows.fitted(NeuralExpert)
    evidence = tried.expert.log_density(tried.errors, tried.variances)[:, None]
    wild = outliers.mix(evidence, outputs, robust * outliers.estimate_share(1 - rows.weights))[1][:, -1]
    share = robust * outliers.estimate_share(wild)
    score = float(outliers.mix(evidence, outputs, share)[0].mean() - np.log(state_map.output_scale).sum())

    options.progress("fitting the gate")
    design = options.gate_design(state_map)
    neighbours = Neighbours(features[some], state_map.owners, design.candidates, fixed=False)
    inputs = design.candidates if options.gate.inputs else neighbours.with_places((), places or [0], MOST_PLACES)
    columns = np.flatnonzero(np.isin(state_map.owners, inputs))
    points = features[:, columns]
    resolution = design.resolution(inputs, columns, points)
    pushed = _pushed_ground(rows, some, design) if modes is None else None
    shares = np.eye(1 if pushed is None else 2)[0 if pushed is None else 1 * pushed] * (wild < 0.5)[:, None]
    gate, coverage = design.fit_to_labels(columns, points, shares, rows.weights == 0, resolution)
    experts = tuple(replace(tried.expert, count=np.array(count)) for count in shares.sum(axis=0))
    record = FitRecord(len(x), score, (Trial(len(experts), score, ""),), set_aside, options.stretch)
    return assembled(state_map, experts, gate, coverage, share, record, x[taken], np.column_stack([shares, wild]))


def _follows_no_line(x: Floats, y: Floats, options: Options) -> bool:
    """A first, quick look: whether a linear regression leaves structure."""
    rows = np.arange(len(x))[:: 1 + len(x) // (MOST_ROWS // 2)]
    x, y = ((array[rows] - array[rows].mean(axis=0)) / (array[rows].std(axis=0) + 1e-300) for array in (x, y))
    numbers = rows // options.stretch
    return _leaves_structure(x, _held_out_errors(polynomials(x, 1), y, numbers), numbers)


def _pushed_ground(rows: ModeRows, some: Indices, design: GateDesign) -> Mask | None:
    """The rows at any place where a linear regression's errors show a steady push.

    The network has learned that push, and would hide it. So the ground is a mode, with the same network as its expert.
    """
    if not 0 < len(rows.places) <= MOST_PLACES:
        return None
    columns = np.flatnonzero(np.isin(rows.state_map.owners, rows.places))
    points = rows.x[:, columns] / design.resolution(tuple(rows.places), columns, rows.x[:, columns])
    errors = Stretches(rows.numbers[some]).errors(polynomials(rows.x[some], 1), rows.y[some], np.ones(len(some)))
    surprises = Surprises.of(errors, np.ones_like(errors), np.diff(rows.numbers[some], prepend=-1) == 0)
    found = find_gathering(points[some], surprises, faint=True, pushes_only=True)
    return found.rows[KDTree(points[some]).query(points)[1]] if found and found.rows.mean() < 0.5 else None


def _poor_where_calmest(x: Floats, y: Floats, state_map: StateMap, options: Options) -> bool:
    """Whether the better of two polynomial regressions leaves structure. If it doesn't, the other may be a mode."""
    numbers = np.arange(len(x)) // options.stretch
    features, outputs = state_map.features(x), state_map.outputs(y)
    design = np.column_stack([np.ones(len(x)), with_products(state_map, x, y, options.stretch).features(x)])
    side = two_regimes(polynomials(features, 1), outputs) > 0.5
    sides = [own for own in (side, ~side) if own.sum() > 2 * design.shape[1]]
    errors = [_held_out_errors(design[own], outputs[own], numbers[own]) for own in sides]
    tried = sorted(zip(sides, errors), key=lambda pair: np.log(pair[1].std(axis=0) + 1e-12).sum())
    return all(_leaves_structure(features[own], left, numbers[own]) for own, left in tried[:1])


def _held_out_errors(design: Floats, y: Floats, numbers: Indices) -> Floats:
    return Stretches(numbers).errors(design, y, np.ones(len(y)))


def _leaves_structure(x: Floats, errors: Floats, numbers: Indices) -> bool:
    structure = Structure(x, errors, numbers, np.zeros(x.shape[1], bool)).anywhere
    return bool(structure.max() > WORTH_A_NETWORK)
