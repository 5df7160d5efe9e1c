"""Choosing what to remember: how many past steps matter, and which products of inputs.

The next increment is regressed on the present inputs and on past increments and controls. That is an ARX model, and
with products a polynomial NARX model. Place enters only slowly, so that it can't stand in for a patch.
"""

from dataclasses import dataclass, replace
from math import comb

import numpy as np
from numpy.typing import NDArray

from staymode.data import Floats, Indices, Mask
from staymode.fitting.ground import slow_functions
from staymode.mixture import StateMap, Stretches, Student, factors_in, multiplied, place_states, polynomials, sign_of
from staymode.numerics import bucket

# Each size compiles afresh, so only these are tried.
HISTORIES = (0, 1, 2, 3, 4, 6, 8, 12)
# Each one slows every plan and flight.
MOST_PRODUCTS = 32
# Nats a row. Memory makes every later call need the past, so it must be worth that; a longer one need only help.
_WORTH_REMEMBERING, _WORTH_A_TERM = 0.05, 0.01
# As a share of an output's spread. If the present predicts this well, the past could only mend the polynomial's faults.
_NEAR_ENOUGH = 0.02
_MOST_TERMS = 130
_SHORTLIST = 24
_FEWEST_ROWS, _MOST_ROWS = 200, 2048

Term = tuple[int, int, int]


@dataclass(frozen=True)
class Regressors:
    """Scaled `features` (N, F) with each one's lag, 0 for the present, and slow functions of place.

    `usable` marks the features that are not places, and `commanded` those that tell nothing of the motion so far.
    """

    features: Floats
    lags: Indices
    usable: Mask
    commanded: Mask
    slow: Floats

    def design(self, history: int, products: NDArray[np.int64]) -> tuple[Floats, Mask]:
        """The columns of the regression, leaving place aside, and which of them are `commanded`."""
        linear = self.usable & (self.lags <= history)
        commanded = np.append(self.commanded[linear], np.append(self.commanded, True)[factors_in(products)].all(axis=1))
        return np.hstack([self.features[:, linear], multiplied(self.features, products)]), commanded

    def whole_design(self, products: NDArray[np.int64]) -> tuple[Floats, Indices]:
        """All the columns, and the longest lag in each."""
        columns = np.hstack([self.slow, self.design(int(self.lags.max()), products)[0]])
        return columns, np.concatenate(
            [np.zeros(self.slow.shape[1], int), self.lags[self.usable], self.lags_in(products)]
        )

    def lags_in(self, products: NDArray[np.int64]) -> Indices:
        return np.append(self.lags, 0)[factors_in(products)].max(axis=1)


def choose_memory(
    regressors: Regressors, y: Floats, weights: Floats, stretches: Stretches, *, fixed: bool = False
) -> tuple[int, NDArray[np.int64]]:
    """The shortest history that predicts held-out stretches as well as any, and the products that it needs.

    If `fixed`, the history is all that the regressors have.
    """
    longest = int(regressors.lags.max())
    if not fixed and _present_suffices(regressors, y, weights, stretches):
        return 0, np.empty((0, 3), np.int64)
    present = _products(regressors, y, weights, stretches, 0, np.empty((0, 3), np.int64))
    history = longest if fixed else _history(regressors, y, weights, stretches, present)
    if not history:
        return 0, present
    products = _products(regressors, y, weights, stretches, history, present)
    if not fixed and len(products) > len(present):
        history = _history(regressors, y, weights, stretches, products)
    return history, products[regressors.lags_in(products) <= history]


def _present_suffices(regressors: Regressors, y: Floats, weights: Floats, stretches: Stretches) -> bool:
    """Whether some smooth function of the present, places and all, predicts next to perfectly."""
    now = regressors.features[:, regressors.lags == 0]
    degree = max(n for n in (1, 2, 3) if n == 1 or comb(now.shape[1] + n, n) <= min(_MOST_TERMS, len(y) / 10))
    design = polynomials(now, degree)
    errors = stretches.errors(design, y, stretches.robust_weights(design, y, weights))
    return bool(Student.of(errors, weights).scale.max() < _NEAR_ENOUGH)


def with_products(state_map: StateMap, x: Floats, y: Floats, stretch: int) -> StateMap:
    """For a system with no memory, `state_map` with the products that these rows call for.

    A GP whose outputs share their lengthscales is slow to learn drag, or a speed times the cosine of a heading.
    """
    rows = np.arange(len(x))[:: 1 + len(x) // _MOST_ROWS]
    if len(rows) < _FEWEST_ROWS:
        return state_map
    features, y, owners = state_map.features(x[rows]), state_map.outputs(y[rows]), state_map.owners
    places = place_states(features, owners, y, np.setdiff1d(range(y.shape[1]), state_map.angles).tolist())[:3]
    usable = ~np.isin(owners, places)
    regressors = Regressors(features, np.zeros_like(owners), usable, usable, slow_functions(features[:, ~usable]))
    products = choose_memory(regressors, y, np.ones(len(y)), Stretches(rows // stretch), fixed=True)[1]
    return replace(state_map, products=padded_products(products))


def padded_products(products: NDArray[np.int64]) -> NDArray[np.int64]:
    """With spare ones that are the constant 1, so that models come in few sizes and share their compiled code."""
    spare = bucket(len(products), 8) - len(products) if len(products) else 0
    return np.pad(products, [(0, spare), (0, 0)], constant_values=-1)


def _history(
    regressors: Regressors, y: Floats, weights: Floats, stretches: Stretches, products: NDArray[np.int64]
) -> int:
    design, lags = regressors.whole_design(products)
    histories = [history for history in HISTORIES if history <= lags.max()]
    subsets = [np.flatnonzero(lags <= history) for history in histories]
    tried = stretches.nested_errors(design, y, stretches.robust_weights(design, y, weights), subsets)
    scores = np.array([weights * Student.of(errors, weights).log_density(errors) for errors in tried])
    losses = scores[scores.sum(axis=1).argmax()] - scores
    return next(
        history
        for history, loss in zip(histories, losses)
        if loss.sum()
        <= stretches.standard_error(loss) + weights.sum() * (_WORTH_A_TERM if history else _WORTH_REMEMBERING)
    )


def _products(
    regressors: Regressors, y: Floats, weights: Floats, stretches: Stretches, history: int, begun: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Forward selection: multiply a term that is already in by one more feature, for as long as that helps."""
    factors = np.flatnonzero(regressors.usable & (regressors.lags <= history))
    design, lags = regressors.whole_design(begun)
    design, terms = design[:, lags <= history], [(int(a), int(b), int(c)) for a, b, c in begun]
    trusted = stretches.robust_weights(design, y, weights)
    errors = stretches.errors(design, y, trusted)
    while len(factors) and len(terms) < MOST_PRODUCTS:
        noise = Student.of(errors, weights)
        trusted = weights * noise.trust(errors)
        added = _promising(regressors.features, factors, terms, design, errors / noise.scale, trusted)
        added = added[: MOST_PRODUCTS - len(terms)]
        wider = np.hstack([design, multiplied(regressors.features, np.array(added, np.int64).reshape(-1, 3))])
        better = stretches.errors(wider, y, trusted)
        gain = weights * (Student.of(better, weights).log_density(better) - noise.log_density(errors))
        if gain.sum() <= 2 * stretches.standard_error(gain) + _WORTH_A_TERM * weights.sum():
            break
        design, errors, terms = wider, better, terms + added
    return np.array(terms, np.int64).reshape(-1, 3)


def _promising(
    features: Floats, factors: Indices, terms: list[Term], design: Floats, errors: Floats, weights: Floats
) -> list[Term]:
    """For each output, the new product or sign that best explains its standardised `errors`. -1 is no factor."""
    # A cube's square may be of no use, so squares are stems from the start.
    squares = [(-1, factor, factor) for factor in factors[:_SHORTLIST]]
    stems = np.array([(-1, -1, factor) for factor in factors] + squares + [term for term in terms if term[0] == -1])
    left, right = multiplied(features, stems) * np.sqrt(weights)[:, None], features[:, factors]
    errors, design = (array * np.sqrt(weights)[:, None] for array in (errors, design))
    sizes = (left**2).T @ right**2 + 1e-9
    shortlist: set[Term] = set()
    for error in errors.T:
        best = np.argsort(-(((left.T * error) @ right) ** 2) / sizes, axis=None)[:_SHORTLIST]
        for stem, factor in zip(*np.unravel_index(best, sizes.shape)):
            a, b, c = sorted(map(int, (*stems[stem, 1:], factors[factor])))
            shortlist.add((a, b, c))
    shortlist |= {(sign_of(int(factor)), -1, -1) for factor in factors[:_SHORTLIST]}
    candidates = sorted(shortlist - set(terms))
    # Only the part of a product that the design doesn't already hold can explain anything.
    new = multiplied(features, np.array(candidates, np.int64).reshape(-1, 3)) * np.sqrt(weights)[:, None]
    new -= design @ np.linalg.solve(design.T @ design + 1e-6 * np.eye(design.shape[1]), design.T @ new)
    gains = (errors.T @ new) ** 2 / ((new**2).sum(axis=0) + 1e-3)
    picks = {int(own.argmax()) for own in gains if len(own) and own.max() > _WORTH_A_TERM * weights.sum()}
    return [candidates[pick] for pick in sorted(picks)]
