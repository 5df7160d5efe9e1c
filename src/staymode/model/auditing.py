"""What follows every fit of a system: look for ground that it missed, measure its errors, and record its coverage."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats, Transitions
from staymode.gp import regression
from staymode.gp.runtime import numerical, to_numpy
from staymode.model.cleaning import glitched, heaped, lingering
from staymode.model.coverage import Coverage, hull, hull_pairs, local_reach
from staymode.model.expert import Expert, ExpertFitter, conditioned, held_out
from staymode.model.fitting import MOST_AUTO_MODES, Options, described, modes_and_priors
from staymode.model.gate_fit import MOST_ROWS
from staymode.model.gathering import Gathering, Surprises, find_gathering
from staymode.model.gating import GateDesign, regate
from staymode.model.mixture import Mixture
from staymode.model.neighbours import MOST_GATE_INPUTS, Inputs
from staymode.model.places import place_states
from staymode.model.priors import ExpertPrior
from staymode.model.reach import reach
from staymode.model.residuals import Residuals
from staymode.model.runs import Indices, depths, memories
from staymode.model.student import Mask, Stretches
from staymode.model.survey import clustered, near

MOST_AUDITED = 40_000
_REPEATS = 6


@dataclass(frozen=True)
class Rows:
    """Transitions with their whole past, as a mixture sees them.

    `numbers` are their places in the log, and `repeats` marks those that follow on from the row before.
    """

    x: Floats
    y: Floats
    increments: Floats
    numbers: Indices
    repeats: Mask
    glitches: Mask

    @classmethod
    def of(cls, data: Transitions, y: Floats, usable: Mask, history: int) -> "Rows":
        """Of a large log, evenly spaced runs."""
        depth = depths(data)
        numbers = np.flatnonzero(usable & (depth >= history))
        numbers = numbers[np.arange(len(numbers)) // 200 % (1 + len(numbers) // MOST_AUDITED) == 0]
        repeats = np.append(False, np.diff(numbers) == 1)[: len(numbers)] & (depth[numbers] > 0)
        x = np.hstack([data[numbers].inputs, memories(data, history, numbers)])
        return cls(x, y[numbers], data.increments[numbers], numbers, repeats, glitched(data, history)[numbers])

    def repeats_among(self, own: Mask) -> Mask:
        return (self.repeats & np.roll(own, 1))[own]


@dataclass(frozen=True)
class Audit:
    """A mixture beside some of its rows. `learned` says whether it was fitted to them."""

    mixture: Mixture
    rows: Rows
    learned: bool = True

    @cached_property
    def features(self) -> Floats:
        return self.mixture.scaling.features(self.rows.x)

    @cached_property
    def outputs(self) -> Floats:
        return self.mixture.scaling.outputs(self.rows.y)

    @cached_property
    def responsibilities(self) -> Floats:
        return self.mixture.explain(self.rows.x, self.rows.y)[1]

    @property
    def wild(self) -> Mask:
        return self.responsibilities[:, -1] > 0.5

    @cached_property
    def hazards(self) -> Mask:
        """The rows on disturbed ground that has no mode. No path over it is certified."""
        gate, survey = self.mixture.gate, self.mixture.survey
        assert gate is not None and survey is not None
        return near(self.features[:, gate.columns], clustered(survey.unexplained, survey.resolution), survey.resolution)

    @cached_property
    def surplus(self) -> Mask:
        """The rows of hovering and waiting, past the few that are needed."""
        scaling, rng, stretch = self.mixture.scaling, np.random.default_rng(0), self.mixture.record.stretch
        waits = lingering(self.points, self.rows.numbers // stretch, rng.random(len(self.points)))
        return waits | heaped(scaling.inputs(self.rows.x[:, : scaling.present]), rng)

    @cached_property
    def points(self) -> Floats:
        """The rows as the gate sees them, in resolutions."""
        gate, survey = self.mixture.gate, self.mixture.survey
        assert gate is not None and survey is not None
        return self.features[:, gate.columns] / survey.resolution

    @cached_property
    def labels(self) -> Indices:
        """Each row's mode. One that no mode explains has that of its ground."""
        labels = self.responsibilities[:, :-1].argmax(axis=1)
        if self.wild.any():
            labels[self.wild] = self.mixture.log_mode_probabilities(self.rows.x[self.wild]).argmax(axis=1)
        return labels

    @cached_property
    def errors(self) -> tuple[Floats, Floats]:
        """Each row's scaled error under its own mode, held out, and that error's variance."""
        errors, variances = np.empty((2, *self.outputs.shape))
        for mode in np.intersect1d(self.labels, range(self.mixture.modes)):
            own = self.labels == mode
            errors[own], variances[own] = self.errors_under(mode, own)
        return errors, variances

    def errors_under(self, mode: int, own: Mask) -> tuple[Floats, Floats]:
        expert, stretch = self.mixture.experts[mode], self.mixture.record.stretch
        x, y, gp, stretches = self.features[own], self.outputs[own], expert.gp, None
        weights = (
            self.responsibilities[own, mode]
            * (self.labels[own] == mode)
            * ~(self.hazards | self.surplus)[own]
            * self.learned
        )
        if self.learned:
            # A row can only be taken out of a posterior that holds it, and the fit may have thinned or sampled these.
            sums = regression.accumulate(gp.basis, gp.prior_mean, x, y, weights)
            gp = to_numpy(regression.posterior(gp.basis, gp.prior_mean, gp.prior_variance, sums, expert.noise))
            stretches = Stretches(self.rows.numbers[own] // stretch) if stretch > 1 else None
        errors, captured, missed = held_out(gp, expert.noise, x, y, weights, stretches)
        return errors, captured + missed + expert.noise

    @cached_property
    def places(self) -> list[int]:
        """The states that say where the system is: the gate's, if it has enough of them."""
        scaling, ordinary = self.mixture.scaling, ~self.wild | self.wild.all()
        now = scaling.owners[: scaling.present + len(scaling.angles)]
        features = self.features[ordinary, : len(now)]
        straight = [i for i in range(self.outputs.shape[1]) if i not in scaling.angles and np.ptp(features[:, i]) > 0]
        # A state that only ever rises or falls, such as a battery's charge, is a clock and no place.
        steered = np.abs(np.sign(self.rows.increments).mean(axis=0)) < 0.98
        found = place_states(features, now, self.outputs[ordinary], [index for index in straight if steered[index]])
        gated = [index for index in found if index in self.mixture.gate_inputs]
        return gated if len(gated) >= min(2, len(found)) else found[:3]

    @property
    def steps(self) -> Floats:
        """The scaled inputs and increments, in which the hull is drawn."""
        scaling = self.mixture.scaling
        return np.hstack(
            [
                scaling.inputs(self.rows.x[:, : scaling.present]),
                self.rows.increments / scaling.input_scale[: self.outputs.shape[1]],
            ]
        )

    def residuals(self, mode: int) -> Residuals:
        own, (errors, variances), scaling = (self.labels == mode) & ~self.hazards, self.errors, self.mixture.scaling
        inputs = self.features[own, : scaling.present + len(scaling.angles)]
        return Residuals.of(
            errors[own] / np.sqrt(variances[own]),
            inputs,
            self.rows.repeats_among(own),
            self.rows.glitches[own],
            self.mixture.history,
        )

    def nearest(self, x: Floats, values: Indices) -> Indices:
        """For each row of `x`, the one of `values` that goes with the nearest of these rows, as the gate sees them."""
        gate, survey, scaling = self.mixture.gate, self.mixture.survey, self.mixture.scaling
        assert gate is not None and survey is not None
        points = scaling.features(x[:, : scaling.present])[:, gate.columns] / survey.resolution
        return values[KDTree(self.points).query(points)[1]]

    def covering(self, mixture: Mixture) -> Mixture:
        """`mixture` with these rows in its coverage, and their jolts among its tails."""
        if not len(self.rows.y):
            return mixture
        residuals = tuple(
            own.joined(self.residuals(mode), min(1.0, (self.labels == mode).sum() / (float(expert.count) + 1e-9)))
            for mode, (own, expert) in enumerate(zip(mixture.residuals, mixture.experts))
        )
        coverage = mixture.coverage and mixture.coverage.extended(self.steps[~self.wild])
        return replace(mixture, residuals=residuals, coverage=coverage)

    def new_expert(self, own: Mask, prior: ExpertPrior, like: Expert) -> Expert:
        """For the rows marked. It starts from the trend of the expert that it is `like`."""
        rows = np.flatnonzero(own)[:: 1 + own.sum() // MOST_ROWS]
        rng, scaling = np.random.default_rng(0), self.mixture.scaling
        fitter = ExpertFitter(
            self.features[rows], self.outputs[rows], scaling, rng, small=False, lone=True, places=self.places
        )
        return fitter.fit(np.ones(len(rows)), prior, trend=like.gp.mean[:, like.gp.basis.size :]).expert


@numerical
def audited(mixture: Mixture, rows: Rows, options: Options) -> Mixture:
    """The mixture with a mode for any ground that it missed, and with its residuals and coverage."""
    design = options.gate_design(mixture.scaling)
    audit, most = Audit(mixture, rows), modes_and_priors(options)[0] or MOST_AUTO_MODES
    for _ in range(2):
        # A hazard is looked at again only if it could become a mode.
        settled = audit.hazards & (sum(expert.count >= 1 for expert in audit.mixture.experts) >= most)
        if not (found := _missed_ground(audit, design, settled)):
            break
        audit = Audit(_with_ground(audit, design, options, *found), rows)
    residuals = tuple(audit.residuals(mode) for mode in range(audit.mixture.modes))
    return replace(_with_flown_ground(audit), residuals=residuals, coverage=_coverage(audit, design))


def _missed_ground(audit: Audit, design: GateDesign, hazards: Mask) -> tuple[Mask, Inputs] | None:
    """The rows of the largest mode among which its surprises gather, and the inputs in which they do."""
    mixture, owners = audit.mixture, audit.mixture.scaling.owners
    home, survey = np.bincount(audit.labels).argmax(), mixture.survey
    assert survey is not None
    others = survey.rows.points[survey.modes != home] / survey.resolution
    own = (audit.labels == home) & ~hazards & ~audit.surplus
    if own.sum() < 50:
        return None
    surprises = Surprises.of(audit.errors[0][own], audit.errors[1][own], audit.rows.repeats_among(own))
    surprises, spaces = replace(surprises, history=mixture.history), [mixture.gate_inputs]
    if design.prior.inputs is None:
        rates = [index for index in range(design.states) if index not in audit.places]
        for group in (audit.places, rates, range(design.states, mixture.scaling.present)):
            spaces += [tuple(group)] if len(group) <= MOST_GATE_INPUTS else [(index,) for index in group]
    found: list[tuple[Gathering, Inputs]] = []
    for inputs in filter(None, dict.fromkeys(spaces)):
        columns = np.flatnonzero(np.isin(owners, inputs))
        points = audit.features[:, columns] / design.resolution(inputs, columns, audit.features[own][:, columns])
        in_place = set(inputs) <= set(audit.places)
        # Landings, reversals and commands that change within a step all jolt a vehicle under particular commands.
        # With memory, then, speeds or controls make a mode only where most steps miss by half a usual step.
        gross = bool(mixture.history) and not in_place
        judged = (
            replace(
                surprises,
                strikes=surprises.strikes
                & (np.abs(audit.errors[0][own][:, audit.places or slice(None)]).max(axis=1) > 0.5),
            )
            if gross
            else surprises
        )
        known = (
            np.vstack([points[audit.labels != home], points[hazards], others])
            if inputs == mixture.gate_inputs
            else None
        )
        if gathering := find_gathering(points[own], judged, faint=in_place, least_rate=0.5 * gross, known=known):
            found.append((gathering, inputs))
    if not found:
        return None
    gathering, inputs = max(found, key=lambda pair: pair[0].proof)
    # Rows that were passed over lie on the same ground as their neighbours.
    points = audit.features[:, np.isin(owners, inputs)]
    nearest = KDTree(points[own]).query(points)[1]
    return gathering.rows[nearest] & (own | audit.surplus), inputs


def _with_ground(audit: Audit, design: GateDesign, options: Options, ground: Mask, inputs: Inputs) -> Mixture:
    """The mixture with the marked rows as a mode of their own; or as a hazard, if it may have no more modes."""
    mixture, labels, hazards = audit.mixture, audit.labels.copy(), _at_hazards(audit) & ~ground
    modes, priors = modes_and_priors(options)
    occupied = [mode for mode, expert in enumerate(mixture.experts) if expert.count >= 1]
    mode = min(set(range(mixture.modes + 1)) - set(occupied))
    wider = tuple(sorted({*inputs, *mixture.gate_inputs}))
    inputs = (
        inputs if len(occupied) == 1 and not set(inputs) & set(mixture.gate_inputs) and not hazards.any() else wider
    )
    experts, home = list(mixture.experts), int(np.bincount(labels).argmax())
    if len(inputs) > MOST_GATE_INPUTS:
        return mixture
    if mode >= (modes or MOST_AUTO_MODES):
        hazards = hazards | ground
    else:
        labels[ground] = mode
        experts[mode : mode + 1] = [audit.new_expert(ground, (priors * (mode + 1))[mode], experts[home])]
        experts[home] = conditioned(
            experts[home], audit.features, audit.outputs, 1.0 * (labels == home) * ~(audit.wild | audit.surplus)
        )
    wild = audit.wild & ~ground
    # The patch keeps its place after the mode that it came out of, whose noise may be the same to within chance.
    noises = np.array([np.log(expert.noise).sum() for expert in experts])
    noises[mode : mode + 1] = np.maximum(noises[mode : mode + 1], noises[home] + 1e-9)
    order = np.argsort(noises, kind="stable")
    shares = np.eye(len(experts))[labels][:, order] * ~wild[:, None]
    columns = np.flatnonzero(np.isin(mixture.scaling.owners, inputs))
    points = audit.features[:, columns]
    gate, survey = design.fit_to_labels(
        columns, points, shares, hazards, design.resolution(inputs, columns, points[~wild])
    )
    share = mixture.outlier_share and (wild.sum() + 0.1) / len(wild)
    changed = replace(
        mixture,
        experts=tuple(experts[k] for k in order),
        gate=gate,
        survey=survey,
        outlier_share=min(share, mixture.outlier_share),
    )
    changed = described(changed, audit.rows.x[:, : mixture.scaling.present], np.column_stack([shares, wild]))
    changed = replace(changed, span=mixture.span)
    return changed.measuring_amnesia(audit.rows.x, mixture.history) if mixture.history else changed


def _at_hazards(audit: Audit) -> Mask:
    """The rows that made the hazards, as opposed to those beside them."""
    gate, survey = audit.mixture.gate, audit.mixture.survey
    assert gate is not None and survey is not None
    spots = clustered(survey.unexplained, survey.resolution)
    return near(audit.features[:, gate.columns], spots, survey.resolution / 10)


def _with_flown_ground(audit: Audit) -> Mixture:
    """The gate also told of ground that several flights crossed within a step, or ended on, with no change of mode.

    When flights repeat one route, all their steps begin at the same few spots, and leave gaps between them.
    """
    mixture, rows, labels = audit.mixture, audit.rows, audit.labels
    gate, survey, scaling = mixture.gate, mixture.survey, mixture.scaling
    assert gate is not None and survey is not None
    steady = (rows.repeats | np.roll(rows.repeats, -1)) & ~audit.wild
    steady &= ~np.roll(rows.repeats & (audit.wild | (labels != np.roll(labels, 1))), -1)
    moves = np.pad(rows.increments[steady], [(0, 0), (0, scaling.present - rows.increments.shape[1])])
    passed = rows.x[steady, : scaling.present] + np.array([1 / 3, 2 / 3, 1])[:, None, None] * moves
    features, labels = scaling.features(np.concatenate(passed)), np.tile(labels[steady], len(passed))
    points = features[:, gate.columns] / survey.resolution
    bare = KDTree(audit.points).query(points)[0] > reach(survey.resolution) / 2
    if bare.sum() >= _REPEATS:
        bare[bare] = KDTree(points[bare]).query(points[bare], [_REPEATS])[0][:, 0] < reach(survey.resolution) / 2
    if bare.sum() < _REPEATS:
        return mixture
    return regate(mixture, features[bare], np.eye(mixture.modes + 1)[labels[bare]], extend=True)


def _coverage(audit: Audit, design: GateDesign) -> Coverage:
    mixture, places, steps = audit.mixture, audit.places, audit.steps[~audit.wild | audit.wild.all()]
    present, ground = mixture.scaling.present, None
    gated = set(places) <= set(mixture.gate_inputs)
    if places and not (gated and design.prior.lengthscales is not None):
        columns = np.array(places)
        coarsest = GateDesign.usual_resolution(np.ptp(steps[:, columns], axis=0), len(places))
        strides = np.quantile(np.abs(steps[:, present + columns]), 0.9, axis=0)
        ground = local_reach(columns, steps[:, columns], strides, coarsest)
        # The gate's own rows vouch for patches of the coarsest resolution, so a second check must be clearly finer.
        ground = None if gated and (ground.resolution > coarsest / 2).all() else ground
    straight = [index for index in range(present) if index not in mixture.scaling.angles]
    speeds = [present + place for place in places] * (mixture.history > 0)
    alone = [*range(design.states, present), *speeds]
    return Coverage(tuple(places), ground, *hull(steps, alone, hull_pairs(straight, places, speeds)))
