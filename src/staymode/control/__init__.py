"""Feedback in real time, and what to do when it fails."""

from staymode.control.alarm import Alarm
from staymode.control.guidance import GuidanceLaw, PolicyNetwork, row_strides
from staymode.control.mpc import MPC
from staymode.control.policy import FeedbackPolicy, learn_policy

__all__ = ["MPC", "Alarm", "FeedbackPolicy", "GuidanceLaw", "PolicyNetwork", "learn_policy", "row_strides"]
