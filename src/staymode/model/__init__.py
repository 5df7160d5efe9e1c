"""The mixture of GP experts and its fitting: from Transitions to a Model."""

from staymode.model.expert import Expert
from staymode.model.experts import BasisExpert
from staymode.model.learning import fit
from staymode.model.prediction import Prediction
from staymode.model.priors import ExpertPrior, GatePrior
from staymode.model.summary import Summary
from staymode.model.system import Model

__all__ = ["BasisExpert", "Expert", "ExpertPrior", "GatePrior", "Model", "Prediction", "Summary", "fit"]
