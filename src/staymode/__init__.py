"""Learn a system's hidden dynamics modes from logs, and plan certified paths that stay in one.

Names load on first use, so importing the package is instant and changes no global setting.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # So that editors and type checkers see each name's signature.
    from staymode.cache import enable_cache as enable_cache
    from staymode.certificate import Certificate as Certificate
    from staymode.certificate import certify as certify
    from staymode.control import MPC as MPC
    from staymode.control import Alarm as Alarm
    from staymode.control import FeedbackPolicy as FeedbackPolicy
    from staymode.control import learn_policy as learn_policy
    from staymode.data import Schema as Schema
    from staymode.data import Transitions as Transitions
    from staymode.errors import InputError as InputError
    from staymode.exploration import Criterion as Criterion
    from staymode.exploration import Exploration as Exploration
    from staymode.exploration import Strategy as Strategy
    from staymode.exploration.environment import explore as explore
    from staymode.exploration.explorer import Explorer as Explorer
    from staymode.logs import read_logs as read_logs
    from staymode.mixture import BasisExpert as BasisExpert
    from staymode.mixture import Expert as Expert
    from staymode.mixture import ExpertPrior as ExpertPrior
    from staymode.mixture import GatePrior as GatePrior
    from staymode.mixture import Prediction as Prediction
    from staymode.model import Model as Model
    from staymode.model import evaluate_bounds as evaluate_bounds
    from staymode.model import fit as fit
    from staymode.model.adam import Adam as Adam
    from staymode.model.regressor import MixtureRegressor as MixtureRegressor
    from staymode.obstacles import Ball as Ball
    from staymode.obstacles import Box as Box
    from staymode.obstacles import Constraint as Constraint
    from staymode.obstacles import OccupancyMap as OccupancyMap
    from staymode.obstacles import Polygon as Polygon
    from staymode.planning import CrossEntropy as CrossEntropy
    from staymode.planning import Energy as Energy
    from staymode.planning import FirstGuess as FirstGuess
    from staymode.planning import FollowRoute as FollowRoute
    from staymode.planning import Geodesic as Geodesic
    from staymode.planning import Inference as Inference
    from staymode.planning import Plan as Plan
    from staymode.planning import Problem as Problem
    from staymode.planning import geometry as geometry
    from staymode.planning import plan as plan
    from staymode.problem import Reason as Reason
    from staymode.report import plot_exploration as plot_exploration
    from staymode.report import plot_modes as plot_modes
    from staymode.report import plot_overview as plot_overview
    from staymode.report import plot_plan as plot_plan
    from staymode.report import plot_policy as plot_policy
    from staymode.report import plot_unknown as plot_unknown
    from staymode.report import write_report as write_report
    from staymode.rollout import Action as Action
    from staymode.rollout import Rollout as Rollout
    from staymode.rollout import Status as Status
    from staymode.rollout import roll_out as roll_out
    from staymode.storage import export as export
    from staymode.storage import load as load
    from staymode.storage import read_mission as read_mission
    from staymode.storage import save as save
    from staymode.study.runner import run_study as run_study

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "Schema": "data",
    "Transitions": "data",
    "read_logs": "logs",
    "BasisExpert": "mixture",
    "Expert": "mixture",
    "ExpertPrior": "mixture",
    "GatePrior": "mixture",
    "Model": "model",
    "Prediction": "mixture",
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
    "Constraint": "obstacles",
    "Reason": "problem",
    "FirstGuess": "planning",
    "FollowRoute": "planning",
    "CrossEntropy": "planning",
    "Problem": "planning",
    "Status": "rollout",
    "Action": "rollout",
    "MPC": "control",
    "Alarm": "control",
    "FeedbackPolicy": "control",
    "learn_policy": "control",
    "Criterion": "exploration",
    "Exploration": "exploration",
    "Strategy": "exploration",
    "Explorer": "exploration.explorer",
    "explore": "exploration.environment",
    "Adam": "model.adam",
    "MixtureRegressor": "model.regressor",
    "evaluate_bounds": "model",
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
    "plot_policy": "report",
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
