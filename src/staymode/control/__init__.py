"""Feedback in real time, and what to do when it fails."""

from staymode.control.alarm import Alarm
from staymode.control.mpc import MPC
from staymode.control.policy import FeedbackPolicy, learn_policy
from staymode.rollout.controller import Action, Status

__all__ = ["MPC", "Action", "Alarm", "FeedbackPolicy", "Status", "learn_policy"]
