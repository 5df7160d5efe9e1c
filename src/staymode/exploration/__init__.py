"""Safe exploration: the only place where data flows back into the model."""

from staymode.exploration.criteria import CRITERIA, Criterion, Gating
from staymode.exploration.records import BeliefMap, Episode, Exploration, Status
from staymode.exploration.strategies import STRATEGIES, Situation, Strategy

__all__ = [
    "CRITERIA",
    "STRATEGIES",
    "BeliefMap",
    "Criterion",
    "Episode",
    "Exploration",
    "Gating",
    "Situation",
    "Status",
    "Strategy",
]
