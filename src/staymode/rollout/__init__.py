"""Multi-step predictions that carry the state's uncertainty."""

from staymode.rollout.propagation import Rollout, roll_out

__all__ = ["Rollout", "roll_out"]
