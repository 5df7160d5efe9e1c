"""From rows to a mixture: choosing the memory, the modes and the experts, inferring the gate, and updating."""

from staymode.fitting.auditing import Audit, Rows
from staymode.fitting.finishing import finished
from staymode.fitting.gate_fit import LARGEST_DEVIATION
from staymode.fitting.gating import regate
from staymode.fitting.machines import fit_machine
from staymode.fitting.memory_fit import Chain, fit_with_memory, needs_memory, past_predicts_errors
from staymode.fitting.mixture_fit import Options, Progress, fit_mixture, modes_and_priors
from staymode.fitting.news import with_news
from staymode.fitting.regression_families import with_better_experts
from staymode.fitting.safety import Safety, learn_safety, updated_safety
from staymode.fitting.stepping import longer_stride, too_fine_to_plan
from staymode.fitting.updating import update_mixture

__all__ = [
    "LARGEST_DEVIATION",
    "Audit",
    "Chain",
    "Options",
    "Progress",
    "Rows",
    "Safety",
    "finished",
    "fit_machine",
    "fit_mixture",
    "fit_with_memory",
    "learn_safety",
    "longer_stride",
    "modes_and_priors",
    "needs_memory",
    "past_predicts_errors",
    "regate",
    "too_fine_to_plan",
    "update_mixture",
    "updated_safety",
    "with_better_experts",
    "with_news",
]
