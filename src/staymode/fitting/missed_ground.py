"""Ground that the search for modes missed, because it is rare, faint, or lies among the speeds or the controls."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats, Mask
from staymode.fitting.auditing import Audit
from staymode.fitting.gathering import Gathering, Surprises, find_gathering
from staymode.fitting.gating import GateDesign
from staymode.fitting.learned_pushes import learned_push
from staymode.fitting.mixture_fit import MOST_AUTO_MODES, Options, described, modes_and_priors
from staymode.fitting.neighbours import MOST_GATE_INPUTS, Inputs
from staymode.mixture import Expert, Mixture, NeuralExpert, circle_pairs, clustered, near, outliers
from staymode.numerics import by_rows

# With fewer, no ball could reach the proof that the scan asks for.
_FEWEST_ROWS = 50
# Landings, reversals and commands that change within a step all jolt a vehicle under particular commands. With memory,
# then, speeds or controls make a mode only where this share of the steps miss by this share of a usual step.
_GROSS = 0.5
# Ratios between the sizes of errors.
_FAR_LARGER, _NOT_MUCH_SMALLER = 3.0, 0.5
# In resolutions, how far around a patch a network errs for having learned its edge.
_SMEARED = 2.0


def missed_ground(audit: Audit, design: GateDesign, hazards: Mask, *, pushes_only: bool) -> tuple[Mask, Inputs] | None:
    """The rows of the largest mode among which its surprises gather, and the inputs in which they do."""
    own = (audit.labels == audit.home) & ~hazards & ~audit.surplus
    if own.sum() < _FEWEST_ROWS:
        return None
    found = [
        (gathering, inputs)
        for inputs in _spaces(audit, design)
        if (gathering := _scan(audit, design, inputs, own, hazards, pushes_only))
    ]
    if not found:
        return None
    gathering, inputs = max(found, key=lambda pair: pair[0].proof)
    # Rows that were passed over lie on the same ground as their neighbours.
    points = audit.features[:, np.isin(audit.mixture.state_map.owners, inputs)]
    nearest = KDTree(points[own]).query(points)[1]
    return gathering.rows[nearest] & (own | audit.surplus), inputs


def _spaces(audit: Audit, design: GateDesign) -> list[Inputs]:
    """The gate's inputs and, unless the user chose those: the places, the other states, the controls and context."""
    spaces = [audit.mixture.gate_inputs]
    if design.prior.inputs is None:
        rates = [index for index in range(design.states) if index not in audit.places]
        for group in (audit.places, rates, range(design.states, audit.mixture.state_map.present)):
            spaces += [tuple(group)] if len(group) <= MOST_GATE_INPUTS else [(index,) for index in group]
    return list(filter(None, dict.fromkeys(spaces)))


def _scan(
    audit: Audit, design: GateDesign, inputs: Inputs, own: Mask, hazards: Mask, pushes_only: bool
) -> Gathering | None:
    mixture, coverage = audit.mixture, audit.mixture.coverage
    assert coverage is not None
    columns, (errors, variances) = np.flatnonzero(np.isin(mixture.state_map.owners, inputs)), audit.errors
    points = audit.features[:, columns] / design.resolution(inputs, columns, audit.features[own][:, columns])
    surprises = replace(
        Surprises.of(errors[own], variances[own], audit.rows.repeats_among(own)), history=mixture.history
    )
    in_place, known, least_rate = set(inputs) <= set(audit.places), None, 0.0
    if mixture.history and not in_place:
        gross = np.abs(errors[own][:, audit.places or slice(None)]).max(axis=1) > _GROSS
        surprises, least_rate = replace(surprises, strikes=surprises.strikes & gross), _GROSS
    if _learns_its_errors(mixture.experts[audit.home]):
        surprises, in_place, least_rate = replace(surprises, strikes=_unmended(audit, own)), False, _GROSS
    if inputs == mixture.gate_inputs:
        others = coverage.rows.points[coverage.modes != audit.home] / coverage.resolution
        known = np.vstack([points[hazards | (audit.labels != audit.home)], others])
    return find_gathering(
        points[own],
        surprises,
        faint=in_place,
        pushes_only=pushes_only,
        least_rate=least_rate,
        known=known,
        fringe=_SMEARED if isinstance(mixture.experts[audit.home], NeuralExpert) else 1.0,
    )


def _learns_its_errors(expert: Expert) -> bool:
    return isinstance(expert, NeuralExpert) and bool(expert.varying.any())


def _unmended(audit: Audit, own: Mask) -> Mask:
    """The rows whose errors are far larger than most, and not much smaller than a linear regression's.

    An expert that has learned how large its errors are is surprised by nothing, not even a patch. But where it is
    merely short of rows it still does far better than a line, and in noise nothing does.
    """
    design, y = np.column_stack([np.ones(own.sum()), audit.features[own]]), audit.outputs[own]
    linear = y - design @ np.linalg.lstsq(design, y)[0]
    ours, theirs = (
        np.linalg.norm(errors / (linear.std(axis=0) + 1e-12), axis=1) for errors in (audit.errors[0][own], linear)
    )
    left = ours / (theirs + 1e-12)
    return (ours > _FAR_LARGER * np.median(ours)) & (left > max(_NOT_MUCH_SMALLER, _FAR_LARGER * np.median(left)))


def learned_ground(audit: Audit) -> tuple[Mask, Inputs] | None:
    """The rows of the largest mode where its network has learned a steady push, and the places in which they lie."""
    expert, state_map = audit.mixture.experts[audit.home], audit.mixture.state_map
    own = (audit.labels == audit.home) & ~audit.hazards & ~audit.wild
    if not isinstance(expert, NeuralExpert) or own.sum() < _FEWEST_ROWS:
        return None
    # A cosine can't be moved without its sine.
    paired = np.ravel(circle_pairs(audit.rows.x[:, : len(state_map.output_scale)]))
    places = [place for place in (*audit.all_places, *state_map.angles) if place not in paired]

    def mean(x: Floats) -> Floats:
        return by_rows(NeuralExpert.mean, expert, state_map.features(x))

    push = learned_push(mean, audit.rows.x[own], audit.outputs[own], places)
    if not push:
        return None
    own[own] = push.rows
    return own, push.places


def with_ground(
    audit: Audit, design: GateDesign, options: Options, ground: Mask, inputs: Inputs, *, learned: bool = False
) -> Mixture:
    """The mixture with the marked rows as a mode of their own; or as a hazard, if it may have no more modes.

    Ground that the largest mode's expert has `learned` shares that expert.
    """
    mixture, labels, hazards = audit.mixture, audit.labels.copy(), _at_hazards(audit, ground)
    (modes, priors), experts, home = modes_and_priors(options), list(mixture.experts), audit.home
    # A gate that told nothing apart so far need not keep its inputs.
    if len(mixture.occupied) > 1 or hazards.any() or (set(inputs) & set(mixture.gate_inputs) and not learned):
        inputs = tuple(sorted({*inputs, *mixture.gate_inputs}))
    if (mode := mixture.free_mode) >= (modes or MOST_AUTO_MODES):
        hazards = hazards | ground
    elif learned:
        labels[ground] = mode
        experts[mode : mode + 1] = [replace(experts[home], count=np.array(1.0 * ground.sum()))]
        experts[home] = replace(experts[home], count=experts[home].count - ground.sum())
    else:
        labels[ground] = mode
        calm = (labels == home) & ~audit.wild & ~audit.surplus
        experts[mode : mode + 1] = [audit.new_expert(ground, (priors * (mode + 1))[mode], experts[home])]
        experts[home] = experts[home].condition(audit.features, audit.outputs, 1.0 * calm)
    # The patch keeps its place after the mode that it came out of, whose noise may be the same to within chance.
    noises = np.array([np.log(expert.noise).sum() for expert in experts])
    noises[mode : mode + 1] = np.maximum(noises[mode : mode + 1], noises[home] + 1e-9)
    order, wild = np.argsort(noises), audit.wild & ~ground
    shares = np.eye(len(experts))[labels][:, order] * ~wild[:, None]
    columns = np.flatnonzero(np.isin(mixture.state_map.owners, inputs))
    points = audit.features[:, columns]
    gate, coverage = design.fit_to_labels(
        columns, points, shares, hazards, design.resolution(inputs, columns, points[~wild])
    )
    changed = replace(
        mixture,
        experts=tuple(experts[k] for k in order),
        gate=gate,
        coverage=coverage,
        outlier_share=min(outliers.estimate_share(wild.astype(float)), mixture.outlier_share),
    )
    changed = replace(
        described(changed, audit.rows.x[:, : mixture.state_map.present], np.column_stack([shares, wild])),
        span=mixture.span,
    )
    return changed.measuring_unknown_past(audit.rows.x, mixture.history) if mixture.history else changed


def _at_hazards(audit: Audit, ground: Mask) -> Mask:
    """The rows that made the hazards, if they still make any once the marked `ground` explains its own."""
    gate, coverage = audit.mixture.gate, audit.mixture.coverage
    assert gate is not None and coverage is not None
    points, closely = audit.features[:, gate.columns], 1e-6 * coverage.resolution
    left = coverage.unexplained[~near(coverage.unexplained, points[ground], closely)]
    return near(points, clustered(left, coverage.resolution), closely)
