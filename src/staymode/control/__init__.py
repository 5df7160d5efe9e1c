"""Feedback in real time, and what to do when it fails."""

from staymode.control.mpc import MPC
from staymode.rollout.controller import Action

__all__ = ["MPC", "Action"]
