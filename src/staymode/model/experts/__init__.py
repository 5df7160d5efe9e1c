"""One mode's dynamics: the abstract `Expert`, and the families behind it."""

from staymode.model.expert import Expert
from staymode.model.experts.basis import BasisExpert
from staymode.model.experts.gp import GPExpert, SeparateGPExpert
from staymode.model.experts.neural import NeuralExpert

__all__ = ["BasisExpert", "Expert", "GPExpert", "NeuralExpert", "SeparateGPExpert"]
