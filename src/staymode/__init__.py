"""Learn a system's hidden dynamics modes from logs, and plan certified paths that stay in one.

Names load on first use, so importing the package is instant and changes no global setting.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "Schema": "data",
    "Transitions": "data",
    "read_logs": "logs",
    "ExpertPrior": "model",
    "GatePrior": "model",
    "Model": "model",
    "Prediction": "model",
    "fit": "model",
    "Ball": "obstacles",
    "Box": "obstacles",
    "OccupancyMap": "obstacles",
    "Polygon": "obstacles",
    "Rollout": "rollout",
    "roll_out": "rollout",
    "Certificate": "certificate",
    "certify": "certificate",
    "Energy": "planning",
    "Geodesic": "planning",
    "Inference": "planning",
    "Plan": "planning",
    "geometry": "planning",
    "plan": "planning",
    "Action": "control",
    "MPC": "control",
    "Alarm": "control",
    "FeedbackPolicy": "control",
    "learn_policy": "control",
    "Exploration": "exploration",
    "Explorer": "exploration.explorer",
    "explore": "exploration.environment",
    "Adam": "model.adam",
    "MixtureRegressor": "model.regressor",
    "evaluate_bounds": "model.bounds",
    "export": "storage",
    "read_mission": "storage",
    "load": "storage",
    "save": "storage",
    "enable_cache": "cache",
    "run_study": "study.runner",
    "plot_exploration": "report",
    "plot_modes": "report",
    "plot_overview": "report",
    "plot_plan": "report",
    "plot_policy": "report.policies",
    "plot_unknown": "report",
    "write_report": "report",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'staymode' has no attribute {name!r}")
    return getattr(import_module(f"staymode.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
