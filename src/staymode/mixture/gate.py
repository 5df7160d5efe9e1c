"""The gate: GP gating functions that say which mode holds where (3.13 to 3.16)."""

from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from staymode.gp import Compact, SparseGP
from staymode.numerics import Array, log_normal_cdf, log_softmax, log_sum_exp, namespace, pytree

# A softmax is near enough a contest in which each pair's difference has this much Gaussian noise.
_SOFTMAX_NOISE = 8 / np.pi


@pytree
class Gate:
    """Gating functions of the features in `columns`: one for a probit, or K for a softmax.

    A probit's function is positive where mode 0 holds. With one mode, its second class is "unknown".
    """

    gp: SparseGP
    columns: Int[Array, " G"]

    @property
    def classes(self) -> int:
        return max(2, len(self.gp.mean))

    @cached_property
    def compact(self) -> Compact:
        return Compact.of(self.gp)


def scores(values: Float[Array, "*N _"]) -> Float[Array, "*N K"]:
    """One score a class, from the gating functions' values. The favoured class has the highest."""
    return values * np.array([1.0, 0.0]) if values.shape[-1] == 1 else values


def log_probabilities(values: Float[Array, "*N _"]) -> Float[Array, "*N K"]:
    """log Pr(mode | h): the probit (3.14) or softmax (3.16) of the last axis."""
    if values.shape[-1] == 1:
        return expected_log_probabilities(values, np.zeros(values.shape))
    return log_softmax(values)


def expected_log_probabilities(mean: Float[Array, "*N H"], variance: Float[Array, "*N H"]) -> Float[Array, "*N K"]:
    """log E[Pr(mode | h)] (3.40) for independent Gaussian h, with a class axis last.

    Exact for the probit. For the softmax, each pair's odds are a probit's, and the pairs are coupled as
    Pr(k) ∝ 1 / Σⱼ odds(j over k), which is how a softmax couples them.
    """
    wins = log_normal_cdf(_leads(mean, variance)[0])
    return wins if mean.shape[-1] == 1 else log_softmax(-log_sum_exp(wins.mT - wins))


def _leads(mean: Array, variance: Array) -> tuple[Array, Array]:
    """How far each class leads, in deviations, and those deviations. Under a softmax, there is one for each pair."""
    if mean.shape[-1] == 1:
        spread = (1 + variance) ** 0.5
        return mean / spread * np.array([1.0, -1.0]), spread
    spread = namespace(variance).sqrt(_SOFTMAX_NOISE + variance[..., :, None] + variance[..., None, :])
    return (mean[..., :, None] - mean[..., None, :]) / spread, spread


def likelihood_slopes(
    mean: Float[np.ndarray, "N H"], variance: Float[np.ndarray, "N H"], evidence: Float[np.ndarray, "N K"]
) -> tuple[Float[np.ndarray, "N K"], Float[np.ndarray, "N H"], Float[np.ndarray, "N H"]]:
    """`expected_log_probabilities` of rows, and the slopes of log Σₖ Pr(k) exp(evidenceₖ) in the mean and variance."""
    leads, spread = _leads(mean, variance)
    wins = log_normal_cdf(leads)
    steepness = np.exp(-(leads**2) / 2 - wins) / np.sqrt(2 * np.pi)
    if mean.shape[-1] == 1:
        by_lead = np.diff(-np.exp(log_softmax(wins + evidence)) * steepness)
        return wins, by_lead / spread, -by_lead * leads[:, :1] / (2 * spread**2)
    odds = log_sum_exp(wins.mT - wins)
    log_chances = log_softmax(-odds)
    surprise = np.exp(log_softmax(log_chances + evidence)) - np.exp(log_chances)
    by_lead = surprise[..., None] * np.exp(wins.mT - wins - odds[..., None]) * (steepness + steepness.mT)
    by_lead = (by_lead - by_lead.mT) / spread
    return log_chances, by_lead.sum(axis=2), -(by_lead * leads / (2 * spread)).sum(axis=2)
