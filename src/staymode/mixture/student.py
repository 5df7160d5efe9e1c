"""Linear regression under Student-t errors, with every row predicted from other stretches of the log.

It takes milliseconds and shrugs off gusts and jumps, so memory and disturbed ground are both chosen with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from staymode.data import Floats, Indices

# Tails heavy enough to shrug off gusts, with a variance that is still finite.
FREEDOM = 4.0
FOLDS = 5
# Relative to each output's own spread. Errors this small are rounding, and tell no models apart.
_LEAST_SCALE = 1e-3
# Just enough to solve for columns that are copies of one another.
_RIDGE = 1e-6


@dataclass(frozen=True)
class Student:
    """A multivariate Student-t distribution with one `centre` and `scale` for each output."""

    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, errors: Floats, weights: Floats, *, centred: bool = True) -> "Student":
        """The most likely one for weighted (N, P) errors. Its centre is zero unless it is not `centred`."""
        total = weights.sum() + 1e-9
        centre = np.zeros(errors.shape[1]) if centred else weights @ errors / total
        fit = cls(centre, np.maximum(weights @ np.abs(errors - centre) / total, _LEAST_SCALE))
        for _ in range(5):
            trusted = weights * fit.trust(errors) + 1e-12
            centre = centre if centred else trusted @ errors / trusted.sum()
            fit = cls(centre, np.maximum(np.sqrt(trusted @ (errors - centre) ** 2 / trusted.sum()), _LEAST_SCALE))
        return fit

    def distances(self, errors: Floats) -> Floats:
        """Squared Mahalanobis distances: (N,)."""
        return (errors - self.centre) ** 2 @ self.scale**-2

    def trust(self, errors: Floats) -> Floats:
        """Each row's weight in least squares: about 1 for an ordinary error, and near 0 for a wild one."""
        return (FREEDOM + len(self.scale)) / (FREEDOM + self.distances(errors))

    def log_density(self, errors: Floats) -> Floats:
        size = len(self.scale)
        constant = gammaln((FREEDOM + size) / 2) - gammaln(FREEDOM / 2) - size / 2 * np.log(FREEDOM * np.pi)
        return constant - np.log(self.scale).sum() - (FREEDOM + size) / 2 * np.log1p(self.distances(errors) / FREEDOM)


class Stretches:
    """Rows that share a number were logged one after another, so they are held out together."""

    def __init__(self, numbers: Indices) -> None:
        self.numbers = np.unique(numbers, return_inverse=True)[1]
        order = np.random.default_rng(0).permutation(self.numbers.max(initial=0) + 1)
        self.folds = [np.flatnonzero(order[self.numbers] % FOLDS == fold) for fold in range(FOLDS)]

    def standard_error(self, values: Floats) -> float:
        """Of the sum of a value for each row, with only whole stretches taken as independent."""
        return float(np.linalg.norm(np.bincount(self.numbers, values - values.mean())))

    def errors(self, design: Floats, y: Floats, weights: Floats) -> Floats:
        """Each row's error under weighted least squares on the other folds: (N, P)."""
        return self.nested_errors(design, y, weights, [slice(None)])[0]

    def nested_errors(
        self, design: Floats, y: Floats, weights: Floats, subsets: Sequence[Indices | slice]
    ) -> list[Floats]:
        """`errors` for each subset of the design's columns."""
        parts = [design[rows] for rows in self.folds]
        weighted = [part.T * weights[rows] for part, rows in zip(parts, self.folds)]
        grams = np.array([own @ part for own, part in zip(weighted, parts)])
        crosses = np.array([own @ y[rows] for own, rows in zip(weighted, self.folds)])
        grams = grams.sum(axis=0) - grams + _RIDGE * (weights.sum() + 1) * np.eye(design.shape[1])
        crosses, found = crosses.sum(axis=0) - crosses, []
        for columns in subsets:
            slopes, errors = np.zeros_like(crosses), y.copy()
            slopes[:, columns] = np.linalg.solve(grams[:, columns][:, :, columns], crosses[:, columns])
            for rows, part, own in zip(self.folds, parts, slopes):
                errors[rows] -= part @ own
            found.append(errors)
        return found

    def robust_weights(self, design: Floats, y: Floats, weights: Floats) -> Floats:
        """`weights` times each row's trust, by iteratively reweighted least squares."""
        trusted = weights
        for _ in range(4):
            errors = self.errors(design, y, trusted)
            trusted = weights * Student.of(errors, weights).trust(errors)
        return trusted


def polynomials(x: Floats, degree: int) -> Floats:
    """Every monomial of x's columns up to `degree`, from the constant upwards."""
    terms = (term for power in range(degree + 1) for term in combinations_with_replacement(range(x.shape[1]), power))
    return np.column_stack([x[:, np.array(term, int)].prod(axis=1) for term in terms])
