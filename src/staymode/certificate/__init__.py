"""How likely a path is to stay in the desired modes, computed from the model and the controls alone."""

from staymode.certificate.result import Certificate, Failure
from staymode.certificate.whole_path import certify

__all__ = ["Certificate", "Failure", "certify"]
