"""One mode's dynamics: the abstract `Expert`, and the families behind it."""

from staymode.model.expert import Expert
from staymode.model.experts.basis import BasisExpert
from staymode.model.experts.blend import BlendedExpert
from staymode.model.experts.gp import GPExpert, SeparateGPExpert
from staymode.model.experts.neural import NeuralExpert

__all__ = ["BasisExpert", "BlendedExpert", "Expert", "GPExpert", "NeuralExpert", "SeparateGPExpert"]
