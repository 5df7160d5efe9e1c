"""One way of sharing the rows among experts, and how far its experts differ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from staymode.data import Floats
from staymode.fitting.expert_fit import ExpertFit
from staymode.fitting.neighbours import Inputs

# Noise under this share of an output's variance is as likely the GP's own approximation error.
_NEGLIGIBLE_NOISE = 2.5e-5

# Each row's shares, and the fit that each expert starts from, if any.
Division = tuple[Floats, list[ExpertFit | None]]


@dataclass(frozen=True)
class Candidate:
    """Experts, the inputs that tell them apart, and responsibilities (N, K + 1), the outliers' last.

    `votes` are mode probabilities blind to each row's outcome, and `scores` the rows' log densities under them.
    """

    fits: list[ExpertFit]
    inputs: Inputs
    responsibilities: Floats
    votes: Floats
    scores: Floats

    @cached_property
    def score(self) -> float:
        return float(self.scores.sum())

    @property
    def shares(self) -> Floats:
        return self.responsibilities[:, :-1]

    @property
    def counts(self) -> Floats:
        return self.shares.sum(axis=0)

    def divided(self, k: int, moved: Floats) -> Division:
        """Shares and warm starts once the part `moved` of each of expert k's rows has gone to a new expert."""
        shares = np.column_stack([self.shares, self.shares[:, k] * moved])
        shares[:, k] -= shares[:, -1]
        return shares, [*self.fits[:k], None, *self.fits[k + 1 :], None]


def distance(a: ExpertFit, b: ExpertFit, weights: Floats) -> float:
    """The weighted median of the squared gap between two experts' predictions, in their variances."""
    apart = ((a.errors - b.errors) ** 2 / (a.variances + b.variances + _NEGLIGIBLE_NOISE)).max(axis=1)
    return float(np.quantile(apart, 0.5, weights=weights + 1e-12, method="inverted_cdf"))


def contrast(candidate: Candidate, pair: tuple[int, int]) -> tuple[float, float]:
    """Two experts' largest ratio of noise variances, and how far apart they predict where they meet."""
    a, b = (candidate.fits[k] for k in pair)
    ratio = np.log((a.expert.noise + _NEGLIGIBLE_NOISE) / (b.expert.noise + _NEGLIGIBLE_NOISE))
    return float(np.exp(np.abs(ratio).max())), distance(a, b, candidate.votes[:, pair].prod(axis=1))


def locality(candidate: Candidate, pair: tuple[int, int]) -> float:
    """Of what knowing each row's mode would gain between two modes, the part that knowing its place gains."""
    shares, votes = candidate.shares[:, pair], candidate.votes[:, pair]
    evidence = np.column_stack([candidate.fits[k].log_density for k in pair])
    likelihood, weights = np.exp(evidence - evidence.max(axis=1, keepdims=True)), shares.sum(axis=1)
    by_chance = -weights @ np.log(likelihood @ shares.sum(axis=0) / weights.sum())
    by_place = -weights @ np.log((likelihood * votes).sum(axis=1) / votes.sum(axis=1))
    return float(1 - by_place / (by_chance + 1e-9))
