"""One mode's dynamics: the abstract `Expert`, and the families behind it."""

from staymode.mixture.expert import Expert
from staymode.mixture.experts.basis import BasisExpert
from staymode.mixture.experts.blend import BlendedExpert
from staymode.mixture.experts.gp import GPExpert, SeparateGPExpert
from staymode.mixture.experts.neural import NeuralExpert

__all__ = ["BasisExpert", "BlendedExpert", "Expert", "GPExpert", "NeuralExpert", "SeparateGPExpert"]
