"""Choosing each mode's family of expert. A dearer one is tried only if the cheaper leaves structure in its errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from staymode.data import Floats, Indices
from staymode.fitting.expert_fit import ExpertFit, ExpertFitter
from staymode.fitting.structure import Structure
from staymode.mixture import (
    NO_OWNER,
    Expert,
    ExpertPrior,
    GPExpert,
    NeuralExpert,
    SeparateGPExpert,
    StateMap,
    Stretches,
    positive,
)

# Inducing points can't fill a space of more inputs than this.
MOST_GP_INPUTS = 8
# The correlation between neighbours' errors at which a network is worth its seconds.
WORTH_A_NETWORK = 0.25
# A mode with fewer rows keeps its GP, whose prior is that of the mode it came from.
_FEWEST_ROWS = 40
# With fewer rows for each input, a network may predict the next step well and still be wrong beside the log.
_ROWS_AN_INPUT = 40
# Nats a row that a dearer expert must gain, beyond one standard error.
_WORTH_SLOWER_PLANS = 0.02
# No one row counts for more than this many nats in a comparison.
_MOST_NATS = 50.0


@dataclass(frozen=True)
class ModeRows:
    """One mode's scaled rows, with the numbers of the stretches that they were logged in."""

    x: Floats
    y: Floats
    weights: Floats
    numbers: Indices
    state_map: StateMap
    places: Sequence[int]
    seed: int

    @cached_property
    def stretches(self) -> Stretches:
        return Stretches(self.numbers)

    @property
    def folds(self) -> Stretches | None:
        """None if the rows are independent, and so can be left out one at a time."""
        return self.stretches if self.stretches.numbers.max() + 1 < len(self.x) else None

    def tried(self, expert: Expert) -> "Tried":
        return Tried(expert, self, *expert.held_out(self.x, self.y, self.weights, self.folds))

    def fitted(self, family: type[Expert]) -> "Tried":
        """An expert of this family, with the correlation of its noise."""
        tried = self.tried(family.fit(self.x, self.y, self.weights, self.stretches, np.random.default_rng(self.seed)))
        return replace(tried, expert=tried.expert.with_correlation(tried.errors, tried.variances, self.weights))


@dataclass(frozen=True)
class Tried:
    """An expert with its held-out errors and epistemic variances on a mode's rows."""

    expert: Expert
    rows: ModeRows
    errors: Floats
    variances: Floats

    @cached_property
    def structure(self) -> Structure:
        rows, own = self.rows, self.rows.weights > 0.5
        return Structure.of(rows.x[own], self.errors[own], rows.numbers[own], rows.state_map, rows.places)

    def gains(self, other: "Tried") -> Floats:
        """The weighted nats by which this predicts each held-out row better than the `other` does."""
        mine, theirs = (each.expert.log_density(each.errors, each.variances) for each in (self, other))
        return self.rows.weights * (mine - theirs).clip(-_MOST_NATS, _MOST_NATS)

    def or_better(self, dearer: "Tried") -> "Tried":
        """`dearer` if it predicts held-out rows better by more than one standard error, and else this."""
        gains = dearer.gains(self)
        price = self.rows.stretches.standard_error(gains) + _WORTH_SLOWER_PLANS * self.rows.weights.sum()
        return dearer if gains.sum() > price else self


def with_separate_gps(known: Tried, prior: ExpertPrior) -> Tried:
    """With a GP of its own for each output in which the shared one leaves structure, if that predicts better."""
    rows, shared = known.rows, known.expert
    fits = (rows.state_map.owners != NO_OWNER).sum() <= MOST_GP_INPUTS and rows.y.shape[1] > 1
    if not (fits and prior.adaptable and isinstance(shared, GPExpert) and known.structure.anywhere.any()):
        return known
    outputs, errors, variances = shared.by_output(), known.errors.copy(), known.variances.copy()
    for output in np.flatnonzero(known.structure.anywhere).tolist():
        fit = _fit_one_output(rows, output, prior)
        if (
            fit.log_density @ rows.weights
            > outputs[output].log_density(errors[:, [output]], variances[:, [output]]) @ rows.weights
        ):
            outputs[output], errors[:, [output]], variances[:, [output]] = fit.expert, fit.errors, fit.epistemic
    expert = SeparateGPExpert.of(outputs).with_correlation(errors, variances, rows.weights)
    return known.or_better(Tried(expert, rows, errors, variances))


def _fit_one_output(rows: ModeRows, output: int, prior: ExpertPrior) -> ExpertFit:
    state_map, own = rows.state_map, [output]
    state_map = replace(state_map, output_centre=state_map.output_centre[own], output_scale=state_map.output_scale[own])
    rng = np.random.default_rng(rows.seed)
    fitter = ExpertFitter(
        rows.x, rows.y[:, own], state_map, rng, small=False, lone=False, places=rows.places, stretches=rows.folds
    )
    # The inducing points were spread for the first lengthscales, so they are placed again for the tuned ones.
    best = fitter.fit(rows.weights, prior, start=fitter.fit(rows.weights, prior))
    while best.short_of_inducing:
        larger = fitter.enlarged(best)
        if (larger.log_density - best.log_density) @ rows.weights < _WORTH_SLOWER_PLANS * rows.weights.sum():
            break
        best = larger
    return best


def wants_network(known: Tried, prior: ExpertPrior) -> bool:
    """Whether a GP leaves so much structure that a network is worth trying, and the prior allows one."""
    allowed = (prior.adaptable or prior.family == "neural") and isinstance(known.expert, GPExpert | SeparateGPExpert)
    enough = known.rows.weights.sum() >= _ROWS_AN_INPUT * known.rows.x.shape[1]
    return bool(allowed and enough and known.structure.beyond_place.max() > WORTH_A_NETWORK)


def with_other_family(known: Tried, prior: ExpertPrior) -> Tried:
    """With the family that was asked for; or with a network, if none was and that predicts better."""
    family = prior.family if isinstance(prior.family, type) else NeuralExpert
    wanted = wants_network(known, prior) if prior.family == "auto" else prior.family != "gp"
    if not wanted or isinstance(known.expert, family) or known.rows.weights.sum() < _FEWEST_ROWS:
        return known
    other = known.rows.fitted(family)
    if "noise_variance" in prior.frozen and prior.noise_variance is not None:
        noise = positive("noise_variance", prior.noise_variance, len(other.expert.noise))
        other = replace(
            other, expert=replace(other.expert, noise=noise / known.rows.state_map.output_scale**2, noise_frozen=True)
        )
    return known.or_better(other) if prior.family == "auto" else other
