"""The heavy-tailed component that takes tracker jumps, so that no expert has to."""

import numpy as np
from scipy.special import gammaln

from staymode.data import Floats

# More surprises than this are dynamics, and need an expert.
LARGEST_SHARE = 0.01


def log_density(y: Floats) -> Floats:
    """A standard multivariate Cauchy density of scaled outputs."""
    power = (y.shape[1] + 1) / 2
    return gammaln(power) - power * (np.log(np.pi) + np.log1p((y**2).sum(axis=1)))


def mix(joint: Floats, y: Floats, share: float) -> tuple[Floats, Floats]:
    """From log p(mode, y) (N, K): each row's log density, and responsibilities, outliers' last (N, K + 1)."""
    wild = np.log(share) + log_density(y) if share else np.full(len(y), -np.inf)
    log_joint = np.column_stack([joint + np.log1p(-share), wild])
    peak = log_joint.max(axis=1, keepdims=True)
    odds = np.exp(log_joint - peak)
    total = odds.sum(axis=1, keepdims=True)
    return (peak + np.log(total))[:, 0], odds / total


def estimate_share(responsibilities: Floats) -> float:
    return min(LARGEST_SHARE, (responsibilities.sum() + 0.1) / len(responsibilities))
