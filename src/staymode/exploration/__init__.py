"""Safe exploration: the only place where data flows back into the model."""

from staymode.exploration.records import BeliefMap, Episode, Exploration

__all__ = ["BeliefMap", "Episode", "Exploration"]
