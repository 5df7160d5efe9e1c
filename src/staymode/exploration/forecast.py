"""The dynamics that an explorer steers by: a sparse Bayesian regression, quick enough to refit after every step.

Each increment is a sum over a dictionary of terms: the present inputs, past increments and controls, and products of
up to three of those. Each weight has a prior variance of its own, set by MacKay's evidence updates (automatic relevance
determination), so a few dozen rows pick out lag, delay, drag or gravity. Certificates don't rest on it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dtrtri

from staymode.data import Floats, Indices
from staymode.exploration.coordinates import Coordinates

# Known physics: the increments that it expects of (N, ·) states and controls.
Physics = Callable[[Floats, Floats], Floats]

# The past steps in the dictionary: 2 s at a vehicle's usual 4 Hz, which spans its delay and its tracker's noise.
HISTORY = 8
# More can't be refitted between two steps.
_MOST_TERMS = 160
# The squared z-score that a term needs to be taken up. It grows with the number of terms of its kind, as BIC's does.
_LINEAR, _REMEMBERED, _PRODUCT = 1.5, 3.0, 10.0
# Prior deviations, as shares of a usual increment. No term is ruled out, so errors on new ground are expected.
_UNUSED = 1e-3
# Terms in the places: at least the first where forces act, as gravity does. Elsewhere a curve has just the second:
# with less a breeze would be a surprise, and with more a jet would be none.
_FORCES, _BREEZE = 0.3, 0.05
# Errors under this share of a usual increment are a regression's own, and never a sign of another mode.
_SLIGHT = 0.03
# Nor is a steady push of this share of a usual increment, which a draught or a breeze can give.
_SLIGHT_PUSH = 0.25
# Nor is this share of the increment that was expected: a gain that is a little off errs alike for many steps running.
_GAIN_ERROR = 0.06
# In usual increments, the prior deviations of a linear term, which is broad, and of a product, which is all but unused.
_BROAD, _UNPROVEN = 3.0, 0.03
# The noise that is assumed before any row, in usual increments.
_FIRST_NOISE = 0.1
# A term whose effect is under this share of the noise is left out of forecasts.
_NOTICEABLE = 0.05


@dataclass(frozen=True)
class Dictionary:
    """`terms` (F, 5) index the factors: 1, the states (an angle's cosine), the sines, controls, context, the memory.

    present: the number of factors that are not memory.
    commanded: the terms that hold no past increment.
    thresholds, floors, ceilings: each term's squared z-score to pass, and the range of its prior deviation.
    """

    coordinates: Coordinates
    centre: Floats
    scale: Floats
    present: int
    commanded: NDArray[np.bool_]
    terms: Indices
    thresholds: Floats
    floors: Floats
    ceilings: Floats

    @classmethod
    def of(cls, coordinates: Coordinates, inputs: Floats, steps: Floats, history: int) -> "Dictionary":
        """`inputs` is the (2, ·) range of the controls and context, and `steps` (D + U,) a usual memory's size."""
        angles, size = np.flatnonzero(coordinates.is_angle), len(coordinates.is_angle)
        span = np.where(coordinates.is_angle, [[-1], [1]], coordinates.span)
        span = np.hstack([span, np.outer([-1, 1], np.ones(len(angles))), inputs, np.tile([-steps, steps], history)])
        owners = np.append(np.arange(size), angles)
        present = 1 + np.arange(len(owners) + inputs.shape[1])
        memory = 1 + len(present) + np.arange(history * len(steps))
        places = 1 + np.flatnonzero(np.isin(owners, coordinates.places))
        turning = 1 + np.flatnonzero(np.isin(owners, angles))
        headings, free = np.setdiff1d(turning, places), np.setdiff1d(present, np.union1d(places, turning))
        forces = coordinates.has_rates
        of_place = (_PRODUCT, _FORCES, np.inf) if forces else (_PRODUCT, _BREEZE, _BREEZE)
        usual = _PRODUCT, _UNUSED, np.inf
        degrees = (2,) if coordinates.wraps.any() else (2, 3, 4, 5) if len(places) == 1 else (2, 3)
        groups: list[tuple[Iterable[Any], tuple[float, float, float]]] = [
            # Terms are centred on the span, so a force that vanishes elsewhere needs the constant as much as its slope.
            ([(0,)], of_place if forces else usual),
            (np.setdiff1d(present, places)[:, None], (_LINEAR, 10 * _UNUSED, np.inf)),
            (places[:, None], (_PRODUCT, of_place[1], np.inf)),
            (memory[:, None], (_REMEMBERED, _UNUSED, np.inf)),
            (product(headings, free), (_LINEAR, _FORCES, np.inf)),
            (product(headings, memory[: 3 * len(steps)]), usual),
            ((term for n in degrees for term in combinations_with_replacement(places, n)), of_place),
            (combinations_with_replacement(free, 2), usual),
            (product(np.setdiff1d(turning, headings), free), usual),
            (((a, b, b) for a, b in product(free, free)), usual),
            (((a, *pair) for a in headings for pair in combinations_with_replacement(free, 2)), usual),
        ]
        rows = [([*term, *[0] * (5 - len(term))], prior) for terms, prior in groups for term in terms]
        terms, priors = zip(*rows[: max(_MOST_TERMS, 1 + len(present))])
        commanded = np.isin(terms, memory[np.arange(len(memory)) % len(steps) < size]).sum(axis=1) == 0
        centre, scale = np.append(0, span.mean(axis=0)), np.append(1, np.ptp(span, axis=0) / 2 + 1e-12)
        return cls(coordinates, centre, scale, 1 + len(present), commanded, np.array(terms), *np.array(priors).T)

    def factors(self, states: Floats, inputs: Floats, memory: Floats) -> Floats:
        """Scaled, from arrays that each have a column for each row of data."""
        parts, is_angle = [np.ones((1, states.shape[1])), states], self.coordinates.is_angle
        if is_angle.any():
            parts[1:] = np.where(is_angle[:, None], np.cos(states), states), np.sin(states[is_angle])
        factors = np.concatenate([*parts, inputs, memory])
        factors -= self.centre[:, None]
        factors /= self.scale[:, None]
        return factors

    def design(self, states: Floats, inputs: Floats, memory: Floats) -> Floats:
        """(N, F), from (N, ·) rows."""
        return self.factors(states.T, inputs.T, memory[:, : len(self.centre) - self.present].T)[self.terms].prod(1).T

    @cached_property
    def of_place(self) -> Indices:
        """The terms in the places alone."""
        return np.flatnonzero(np.isin(self.terms, np.append(0, 1 + self.coordinates.places)).all(axis=1))

    @cached_property
    def remembering(self) -> Indices:
        """The terms that hold some of the memory."""
        return np.flatnonzero(self.terms.max(axis=1) >= self.present)


@dataclass(frozen=True)
class Forecast:
    """The (D, F) posterior mean `weights` and prior `variances` of a dictionary's terms, and the (D,) `noise` variance.

    `usual` is each increment's root mean square, and `sizes` each term's. No error's deviation is under `slight`.
    """

    dictionary: Dictionary
    physics: Physics | None
    variances: Floats
    weights: Floats
    noise: Floats
    usual: Floats
    sizes: Floats
    slight: Floats | float = 0.0

    @classmethod
    def prior(cls, dictionary: Dictionary, physics: Physics | None, usual: Floats) -> "Forecast":
        """Broad in the present's linear terms and in the memory. Products begin unused, and must earn their place."""
        deviations = np.where(dictionary.thresholds < _PRODUCT, _BROAD, np.maximum(dictionary.floors, _UNPROVEN))
        deviations[0] = _BROAD
        variances = np.outer(usual, deviations) ** 2
        return cls(
            dictionary, physics, variances, 0 * variances, (_FIRST_NOISE * usual) ** 2, usual, np.ones(len(deviations))
        )

    def refitted(
        self, design: Floats, y: Floats, calm: NDArray[np.bool_], sweeps: int = 1
    ) -> tuple["Forecast", Floats]:
        """Fitted to the `calm` rows, and every row's held-out error in its own deviations."""
        terms, count = self.dictionary, calm.sum()
        gram, cross = (design.T * calm) @ design, (y.T * calm) @ design
        usual = np.sqrt(calm @ y**2 / count) + 1e-12
        variances, weights, noise = self.variances.copy(), self.weights.copy(), self.noise.copy()
        errors, slight = np.empty_like(y), np.broadcast_to(self.slight, usual.shape)
        for output, _ in product(range(y.shape[1]), range(sweeps)):
            prior, scale = np.sqrt(variances[output]), usual[output]
            precision = prior[:, None] * gram * prior / noise[output]
            precision.flat[:: len(prior) + 1] += 1 + 1e-14 * precision.max()
            whitener = dtrtri(dpotrf(precision, lower=1)[0], lower=1)[0]
            root = whitener * prior
            weights[output] = root.T @ (root @ cross[output]) / noise[output]
            # Taking a row back out of a Gaussian posterior is a rank-one change.
            spread = ((design @ root.T) ** 2).sum(axis=1)
            kept = np.maximum(1 - calm * spread / noise[output], 1e-6)
            misses = y[:, output] - design @ weights[output]
            determined = np.maximum(1 - (whitener**2).sum(axis=0), 1e-12)
            # The terms were chosen on these same rows, which costs about as many degrees of freedom again.
            freedom = max(count - 2 * determined.sum(), 0.1 * count)
            noise[output] = calm @ misses**2 / freedom + (0.1 * _SLIGHT * scale) ** 2
            misses /= kept
            driven = np.abs(design[:, terms.commanded]) @ np.abs(weights[output, terms.commanded])
            allowance = _GAIN_ERROR * np.maximum(driven, np.abs(y[:, output] - misses))
            misses -= misses.clip(-allowance, allowance)
            deviations = np.sqrt(noise[output] + spread / kept + (_SLIGHT * scale) ** 2)
            errors[:, output] = misses / np.maximum(deviations, slight[output])
            wanted = weights[output] ** 2 / (determined * terms.thresholds)
            variances[output] = wanted.clip((terms.floors * scale) ** 2, (np.minimum(terms.ceilings, 1e3) * scale) ** 2)
        sizes = np.sqrt(np.diag(gram) / count)
        return replace(self, variances=variances, weights=weights, noise=noise, usual=usual, sizes=sizes), errors

    def anchored(self) -> "Forecast":
        """With any steady push that the rows so far don't show held to the size of a breeze.

        Under lag and tracker noise, the flank of a jet would otherwise pass for a slope in place.
        """
        dictionary = self.dictionary
        ceilings = dictionary.ceilings.copy()
        ceilings[dictionary.of_place] = _BREEZE
        ceilings[0] = max(_BREEZE, 2 * np.abs(self.weights[:, 0] / self.usual).max())
        return replace(self, dictionary=replace(dictionary, ceilings=ceilings))

    def from_commands(self) -> "Forecast":
        """One that may not use past increments. A steady push hides from those, for they expect more of the same."""
        dictionary, used = self.dictionary, self.dictionary.commanded
        parts = {name: getattr(dictionary, name)[used] for name in ("commanded", "terms", "floors", "ceilings")}
        # The response to a command fades slowly, and all of its tail is needed.
        thresholds = np.where(dictionary.thresholds == _REMEMBERED, 1.0, dictionary.thresholds)[used]
        blank = Forecast.prior(replace(dictionary, thresholds=thresholds, **parts), self.physics, self.usual)
        return replace(blank, slight=_SLIGHT_PUSH * self.usual)

    @cached_property
    def _used(self) -> Indices:
        """The terms that add a noticeable share of the noise."""
        effects = np.abs(self.weights) * np.maximum(self.sizes, 0.1)
        return np.flatnonzero((effects > _NOTICEABLE * np.sqrt(self.noise)[:, None]).any(axis=0))

    @property
    def remembers(self) -> bool:
        """Whether the past explains more of an increment than the noise does."""
        own = self.dictionary.remembering
        return bool((((self.weights[:, own] * self.sizes[own]) ** 2).sum(axis=1) > self.noise).any())

    def fly(self, state: Floats, memory: Floats, context: Floats, controls: Floats) -> Floats:
        """The expected (T + 1, S, D) states under (T, S, U) controls. `memory` holds the past steps, latest first."""
        dictionary, (steps, count, width), size = self.dictionary, controls.shape, len(state)
        terms, weights = dictionary.terms[self._used], self.weights[:, self._used]
        terms = terms[:, : max(1, (terms > 0).sum(axis=1).max(initial=1))].T
        remembered, move = len(dictionary.centre) - dictionary.present, size + width
        # Each step is written in front of the last, so that a slice of this is the memory.
        past = np.empty((steps * move + remembered, count))
        past[steps * move :] = memory[:remembered, None]
        inputs = np.concatenate([controls, np.broadcast_to(context, (steps, count, len(context)))], axis=2)
        inputs, states = np.ascontiguousarray(inputs.swapaxes(1, 2)), np.empty((steps + 1, size, count))
        states[0] = state[:, None]
        for step in range(steps):
            first = (steps - step) * move
            # Far outside the data a polynomial runs away.
            factors = dictionary.factors(states[step], inputs[step], past[first : first + remembered]).clip(-5, 5)
            change = weights @ factors[terms].prod(axis=0)
            if self.physics:
                change += self.physics(states[step].T, controls[step]).T
            past[first - move : first - width], past[first - width : first] = change, inputs[step, :width]
            np.add(states[step], change, out=states[step + 1])
        return states.swapaxes(1, 2)
