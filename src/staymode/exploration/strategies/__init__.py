"""Ways to fly an exploring episode."""

from staymode.exploration.strategies.adaptive import Adaptive
from staymode.exploration.strategies.base import Flight, Situation, Strategy
from staymode.exploration.strategies.modeopt import ModeOpt

STRATEGIES: dict[str, Strategy] = {"adaptive": Adaptive(), "modeopt": ModeOpt()}

__all__ = ["STRATEGIES", "Adaptive", "Flight", "ModeOpt", "Situation", "Strategy"]
