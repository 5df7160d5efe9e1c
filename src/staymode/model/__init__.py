"""What a user holds: `fit` and its `Model`, the regressor, and training on the thesis's bounds."""

from staymode.model.bounds import evaluate_bounds
from staymode.model.learning import fit
from staymode.model.summary import ModeSummary
from staymode.model.system import Model, Nominal, regression_rows, sampled_runs

__all__ = ["ModeSummary", "Model", "Nominal", "evaluate_bounds", "fit", "regression_rows", "sampled_runs"]
