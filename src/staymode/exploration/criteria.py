"""What visiting some places would teach about where the desired mode holds."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import entr, ndtr

from staymode.data import Floats
from staymode.fitting import LARGEST_DEVIATION

# As a share of the prior variance. Without it, two visits to one spot would have infinitely low entropy.
_NUGGET = 0.01


class Gating(NamedTuple):
    """A Gaussian belief about the gating function at T places. The desired mode holds where it is positive.

    mean: (..., T). covariance: (..., T, T). On ground that nothing is known of, the mean is 0 and the variance 1.
    """

    mean: Floats
    covariance: Floats

    @property
    def variance(self) -> Floats:
        return np.diagonal(self.covariance, axis1=-2, axis2=-1)


class Criterion(ABC):
    """How informative a path is. Write `information` in NumPy, and pass an instance as `criterion`.

    >>> from staymode.exploration import Gating
    >>> class Variance(sm.Criterion):
    ...     def information(self, gating):
    ...         return gating.variance.sum(axis=-1)
    >>> Variance().information(Gating(np.zeros((1, 3)), np.eye(3)[None]))
    array([3.])
    """

    @abstractmethod
    def information(self, gating: Gating) -> Floats:
        """The (S,) worth of S paths, from the belief at T places along each: about a nat for each place that is new.

        Only the differences between paths matter.
        """


class JointEntropy(Criterion):
    """The entropy of the gating function at all the places together (6.2a): ½ log det Σ, up to a constant."""

    def information(self, gating: Gating) -> Floats:
        factor = np.linalg.cholesky(gating.covariance + _NUGGET * np.eye(gating.mean.shape[-1]))
        return np.log(np.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)


class FactorisedEntropy(Criterion):
    """Σ ½ log σ², the entropy at each place alone. It doesn't notice when the places repeat each other."""

    def information(self, gating: Gating) -> Floats:
        return 0.5 * np.log(gating.variance + _NUGGET).sum(axis=-1)


class IndicatorEntropy(Criterion):
    """Σ H[Pr(desired mode)], the entropy of the mode itself. It stays high on a boundary however well that is known."""

    def information(self, gating: Gating) -> Floats:
        chance = ndtr(gating.mean / np.sqrt(LARGEST_DEVIATION**-2 + gating.variance))
        return (entr(chance) + entr(1 - chance)).sum(axis=-1)


class Bald(Criterion):
    """The mutual information between the mode and the gating function (6.13), by Houlsby's closed form."""

    def information(self, gating: Gating) -> Floats:
        width = np.pi * np.log(2) / 2 / LARGEST_DEVIATION**2
        spread = gating.variance + width
        expected = np.log(2) * np.sqrt(width / spread) * np.exp(-0.5 * gating.mean**2 / spread)
        return IndicatorEntropy().information(gating) - expected.sum(axis=-1)


class Greedy(Criterion):
    """Nothing is worth a detour: head for the target."""

    def information(self, gating: Gating) -> Floats:
        return np.zeros(gating.mean.shape[:-1])


CRITERIA: dict[str, Criterion] = {
    "joint": JointEntropy(),
    "factorised": FactorisedEntropy(),
    "indicator": IndicatorEntropy(),
    "bald": Bald(),
    "none": Greedy(),
}
