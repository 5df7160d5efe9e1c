"""A mixture of experts as plain values: the state map, the experts, the gate, the noise and the coverage."""

from staymode.mixture.cleaning import (
    INPUT_GAP,
    OUTPUT_GAP,
    STATE_GAP,
    far_flung,
    glitched,
    heaped,
    lag_correlation,
    lingering,
    rounding_variance,
    stopped_by_wall,
)
from staymode.mixture.coverage import UNSEEN, Coverage, clustered, near
from staymode.mixture.expert import NOISE_FLOOR, Expert, predict_rows
from staymode.mixture.experts.basis import BasisExpert
from staymode.mixture.experts.blend import BlendedExpert
from staymode.mixture.experts.gp import GPExpert, SeparateGPExpert, left_out
from staymode.mixture.experts.gp_tuning import MOST_INDUCING, GPTuner, linear_fit
from staymode.mixture.experts.neural import NeuralExpert, variance_factor
from staymode.mixture.gate import Gate, expected_log_probabilities, likelihood_slopes, log_probabilities, scores
from staymode.mixture.gate_rows import MOST_ROWS, GateRows
from staymode.mixture.hull import Hull, hull_sides
from staymode.mixture.mixture import FitRecord, Mixture, Trial
from staymode.mixture.nearby import ANCHORS, BLUR, PLANNED_BLUR, Reach, local_reach, one_a_spot, reach, unseen_odds
from staymode.mixture.noise import Noise
from staymode.mixture.patches import Patches, room_for_a_patch
from staymode.mixture.places import circle_pairs, place_states
from staymode.mixture.prediction import Prediction
from staymode.mixture.priors import ExpertPrior, Experts, GatePrior, as_priors, kept_to_gps, positive
from staymode.mixture.residuals import HORIZONS, Residuals
from staymode.mixture.runs import aftermath, brisk_increments, depths, lengthened, memories, moves, stretch_numbers
from staymode.mixture.state_map import NO_OWNER, StateMap, Units, factors_in, multiplied, sign_of
from staymode.mixture.student import FOLDS, Stretches, Student, polynomials

__all__ = [
    "ANCHORS",
    "BLUR",
    "FOLDS",
    "HORIZONS",
    "INPUT_GAP",
    "MOST_INDUCING",
    "MOST_ROWS",
    "NOISE_FLOOR",
    "NO_OWNER",
    "OUTPUT_GAP",
    "PLANNED_BLUR",
    "STATE_GAP",
    "UNSEEN",
    "BasisExpert",
    "BlendedExpert",
    "Coverage",
    "Expert",
    "ExpertPrior",
    "Experts",
    "FitRecord",
    "GPExpert",
    "GPTuner",
    "Gate",
    "GatePrior",
    "GateRows",
    "Hull",
    "Mixture",
    "NeuralExpert",
    "Noise",
    "Patches",
    "Prediction",
    "Reach",
    "Residuals",
    "SeparateGPExpert",
    "StateMap",
    "Stretches",
    "Student",
    "Trial",
    "Units",
    "aftermath",
    "as_priors",
    "brisk_increments",
    "circle_pairs",
    "clustered",
    "depths",
    "expected_log_probabilities",
    "factors_in",
    "far_flung",
    "glitched",
    "heaped",
    "hull_sides",
    "kept_to_gps",
    "lag_correlation",
    "left_out",
    "lengthened",
    "likelihood_slopes",
    "linear_fit",
    "lingering",
    "local_reach",
    "log_probabilities",
    "memories",
    "moves",
    "multiplied",
    "near",
    "one_a_spot",
    "place_states",
    "polynomials",
    "positive",
    "predict_rows",
    "reach",
    "room_for_a_patch",
    "rounding_variance",
    "scores",
    "sign_of",
    "stopped_by_wall",
    "stretch_numbers",
    "unseen_odds",
    "variance_factor",
]
