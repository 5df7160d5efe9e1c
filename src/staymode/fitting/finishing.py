"""What follows every fit of a system: look for ground that it missed, measure its errors, and record its coverage."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats
from staymode.fitting.auditing import Audit, Rows
from staymode.fitting.families import Tried, wants_network, with_other_family, with_separate_gps
from staymode.fitting.gating import GateDesign, regate
from staymode.fitting.missed_ground import learned_ground, missed_ground, with_ground
from staymode.fitting.mixture_fit import MOST_AUTO_MODES, Options, modes_and_priors
from staymode.fitting.multi_step import KnownStep, multi_step_trained
from staymode.fitting.structure import MOST_PLACES
from staymode.mixture import Expert, ExpertPrior, FitRecord, Hull, Mixture, hull_sides, local_reach, reach
from staymode.numerics import numerical

# The points of flights that make a spot seen, though no step began there. Each step gives three.
_REPEATS = 6


@numerical
def finished(mixture: Mixture, rows: Rows, options: Options, known_step: KnownStep) -> Mixture:
    """The mixture with better experts where they fit poorly, a mode for missed ground, its residuals and coverage.

    A network could learn a steady jet, and hide it. So the ground is scanned before one is trained, and again after.
    Among many places a GP's errors show little, and the network itself is asked what it has learned.
    """
    design, priors = options.gate_design(mixture.state_map), modes_and_priors(options)[1]
    audit = _mended(Audit(mixture, rows, seed=options.seed), options, with_separate_gps)
    # With memory, the scan already allows for a poor fit.
    poor = not mixture.history and wants_network(audit.tried[audit.home], priors[0])
    if not poor or len(audit.all_places) <= MOST_PLACES:
        audit = _scanned(audit, design, options, pushes_only=poor)
    if (mended := _mended(audit, options, with_other_family)) is not audit or poor:
        audit = _scanned(mended, design, options, pushes_only=False)
    residuals = tuple(audit.residuals(mode) for mode in range(audit.mixture.modes))
    mixture = replace(_covering(_with_flown_ground(audit), audit, design), residuals=residuals)
    # A GP whose settings the user chose is left as the one-step posterior that they describe.
    if all(prior.adaptable or prior.family not in ("auto", "gp") for prior in priors):
        experts, horizons = zip(*(multi_step_trained(audit, mode, known_step) for mode in range(mixture.modes)))
        if max(horizons) > 1:
            return _with_experts(mixture, experts, replace(mixture.record, horizon=max(horizons)), rows)
    return mixture


def _scanned(audit: Audit, design: GateDesign, options: Options, *, pushes_only: bool) -> Audit:
    most = modes_and_priors(options)[0] or MOST_AUTO_MODES
    if found := learned_ground(audit):
        audit = replace(audit, mixture=with_ground(audit, design, options, *found, learned=True))
    for _ in range(2):
        # A hazard is looked at again only if it could become a mode.
        settled = audit.hazards & (len(audit.mixture.occupied) >= most)
        if not (found := missed_ground(audit, design, settled, pushes_only=pushes_only)):
            break
        audit = replace(audit, mixture=with_ground(audit, design, options, *found))
    return audit


def _mended(audit: Audit, options: Options, better: Callable[[Tried, ExpertPrior], Tried]) -> Audit:
    """With each mode's `better` expert. The audit is the same one if no expert changes."""
    mixture, priors, gain = audit.mixture, modes_and_priors(options)[1], 0.0
    experts = list(mixture.experts)
    for mode, known in audit.tried.items():
        if (found := better(known, priors[mode % len(priors)])) is not known:
            # Of a large log the audit holds only a part, and the count stands for all of it.
            experts[mode] = replace(found.expert, count=known.expert.count)
            gain += found.gains(known).sum() / len(audit.labels)
    if all(new is old for new, old in zip(experts, mixture.experts)):
        return audit
    record = replace(mixture.record, score=mixture.record.score + gain)
    return replace(audit, mixture=_with_experts(mixture, experts, record, audit.rows))


def _with_experts(mixture: Mixture, experts: Sequence[Expert], record: FitRecord, rows: Rows) -> Mixture:
    mixture = replace(mixture, experts=tuple(experts), record=record)
    return mixture.measuring_unknown_past(rows.x, mixture.history) if mixture.history else mixture


def _with_flown_ground(audit: Audit) -> Mixture:
    """The gate also told of ground that several flights crossed within a step, or ended on, with no change of mode.

    When flights repeat one route, all their steps begin at the same few spots, and leave gaps between them.
    """
    mixture, rows, labels = audit.mixture, audit.rows, audit.labels
    gate, coverage, state_map = mixture.gate, mixture.coverage, mixture.state_map
    assert gate is not None and coverage is not None
    steady = (rows.repeats | np.roll(rows.repeats, -1)) & ~audit.wild
    steady &= ~np.roll(rows.repeats & (audit.wild | (labels != np.roll(labels, 1))), -1)
    moves = np.pad(rows.increments[steady], [(0, 0), (0, state_map.present - rows.increments.shape[1])])
    passed = rows.x[steady, : state_map.present] + np.array([1 / 3, 2 / 3, 1])[:, None, None] * moves
    features, labels = state_map.features(np.concatenate(passed)), np.tile(labels[steady], len(passed))
    points = features[:, gate.columns] / coverage.resolution
    bare = KDTree(audit.points).query(points)[0] > reach(coverage.resolution) / 2
    if bare.sum() >= _REPEATS:
        bare[bare] = KDTree(points[bare]).query(points[bare], [_REPEATS])[0][:, 0] < reach(coverage.resolution) / 2
    if bare.sum() < _REPEATS:
        return mixture
    return regate(mixture, features[bare], np.eye(mixture.modes + 1)[labels[bare]], extend=True)


def _covering(mixture: Mixture, audit: Audit, design: GateDesign) -> Mixture:
    """With the coverage of the places, and of the speeds, controls and context."""
    assert mixture.coverage is not None
    places, steps = audit.places, audit.steps[~audit.wild | audit.wild.all()]
    present, ground = mixture.state_map.present, None
    gated = set(places) <= set(mixture.gate_inputs)
    if places and not (gated and design.prior.lengthscales is not None):
        columns = np.array(places)
        coarsest = design.resolution(tuple(places), columns, steps[:, columns])
        strides = np.quantile(np.abs(steps[:, present + columns]), 0.9, axis=0)
        ground = local_reach(columns, steps[:, columns], strides, coarsest)
        # The gate's own rows already cover the ground at its resolution, so a second check must be clearly finer.
        ground = None if gated and (ground.resolution > _gate_resolution(mixture, places) / 2).all() else ground
    angles, controls = (
        mixture.state_map.angles,
        range(design.states, mixture.state_map.remembered // max(mixture.history, 1)),
    )
    combined = [index for index in range(present) if index not in angles]
    speeds = [present + index for index in (*places, *angles)] * (mixture.history > 0)
    if speeds:
        # Under lag a command acts through the motion that it brings about, so the speeds take its place in the pairs.
        combined = [index for index in combined if index not in controls] + speeds
    pairs = [pair for pair in combinations(combined, 2) if not set(pair) <= set(places)]
    normals, bounds = hull_sides(steps, [*range(design.states, present), *speeds], pairs)
    # What was done at one place covers the places within a tenth of the range, which is 0.2 when scaled.
    hull = Hull(normals, bounds + 0.2 * np.abs(normals[:, places]).sum(axis=1))
    return replace(mixture, coverage=replace(mixture.coverage, places=tuple(places), ground=ground, hull=hull))


def _gate_resolution(mixture: Mixture, places: list[int]) -> Floats:
    """The gate's resolution in these places."""
    assert mixture.gate is not None and mixture.coverage is not None
    return mixture.coverage.resolution[np.isin(mixture.gate.columns, places)]
