"""How likely a path is to stay in the desired modes, computed from the model and the controls alone."""

from staymode.certificate.diagnosis import failure
from staymode.certificate.laws import AnyLaw
from staymode.certificate.result import REASONS, Certificate, Failure, Judged
from staymode.certificate.whole_path import assess, certify, checked_delta
from staymode.certificate.worlds import EXCEPTIONS

__all__ = [
    "EXCEPTIONS",
    "REASONS",
    "AnyLaw",
    "Certificate",
    "Failure",
    "Judged",
    "assess",
    "certify",
    "checked_delta",
    "failure",
]
