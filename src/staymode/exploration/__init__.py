"""Safe exploration: the only place where data flows back into the model."""

from staymode.exploration.criteria import CRITERIA, Criterion, Gating
from staymode.exploration.records import VERDICTS, BeliefMap, Episode, Exploration
from staymode.exploration.strategies import STRATEGIES
from staymode.exploration.strategies.base import Strategy

__all__ = [
    "CRITERIA",
    "STRATEGIES",
    "VERDICTS",
    "BeliefMap",
    "Criterion",
    "Episode",
    "Exploration",
    "Gating",
    "Strategy",
]
