"""GP experts fitted to weighted rows, with the held-out predictions by which a search compares them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from staymode.data import Floats
from staymode.fitting.structure import Structure
from staymode.mixture import MOST_INDUCING, ExpertPrior, GPExpert, GPTuner, StateMap, Stretches, left_out

# A GP is short of inducing points if the variance that they miss is over this share of its noise.
_MISSED = 0.05


@dataclass(frozen=True)
class ExpertFit:
    """An expert with what fitting needs to carry on: its row weights, and held-out errors and epistemic variances."""

    expert: GPExpert
    prior: ExpertPrior
    log_values: Floats
    weights: Floats
    errors: Floats
    epistemic: Floats
    short_of_inducing: bool

    @cached_property
    def variances(self) -> Floats:
        return self.epistemic + self.expert.noise

    @cached_property
    def log_density(self) -> Floats:
        return self.expert.log_density(self.errors, self.epistemic)


class ExpertFitter(GPTuner):
    """Rows are held out by `stretches`, or else one at a time."""

    def __init__(
        self,
        x: Floats,
        y: Floats,
        state_map: StateMap,
        rng: np.random.Generator,
        *,
        small: bool,
        lone: bool,
        places: Sequence[int] = (),
        stretches: Stretches | None = None,
    ) -> None:
        super().__init__(x, y, state_map, rng, small=small, lone=lone, places=places)
        self.places, self.stretches = places, stretches

    def fit(
        self,
        weights: Floats,
        prior: ExpertPrior,
        *,
        start: ExpertFit | None = None,
        trend: Floats | None = None,
        size: int | None = None,
        budget: int = 25,
        shorter: float = 1.0,
    ) -> ExpertFit:
        """`tune`, carrying on from `start` if there is one."""
        size, log_values = (size or start.expert.gp.basis.size, start.log_values) if start else (size, None)
        tuned = self.tune(weights, prior, start=log_values, trend=trend, size=size, budget=budget, shorter=shorter)
        errors, captured, missed = left_out(tuned.gp, tuned.noise, self.x, self.y, weights, self.stretches)
        expert = GPExpert.of(tuned, weights, prior).with_correlation(errors, captured + missed, weights)
        short = bool((weights @ missed > _MISSED * weights.sum() * (tuned.noise + 1e-6)).any())
        room = prior.inducing is None and tuned.gp.basis.size < min(MOST_INDUCING, weights.sum() / 2) and not self.small
        return ExpertFit(expert, prior, tuned.log_values, weights, errors, captured + missed, short and room)

    def structure(self, fit: ExpertFit) -> Structure:
        """Of the errors on the rows that are the expert's own."""
        own = np.flatnonzero(fit.weights > 0.5)
        numbers = own if self.stretches is None else self.stretches.numbers[own]
        return Structure.of(self.x[own], fit.errors[own], numbers, self.state_map, self.places)

    def enlarged(self, fit: ExpertFit) -> ExpertFit:
        """With twice the inducing points, if it is short of them."""
        if not fit.short_of_inducing:
            return fit
        return self.fit(fit.weights, fit.prior, start=fit, size=2 * fit.expert.gp.basis.size)
