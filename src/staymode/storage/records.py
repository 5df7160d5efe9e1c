"""The only types that a file can hold. Their names here, and their fields' names, are the format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

from staymode.certificate import Certificate, Failure
from staymode.control import FeedbackPolicy, GuidanceLaw, PolicyNetwork
from staymode.data import Floats, Mask, Schema, Transitions
from staymode.exploration import BeliefMap, Episode, Exploration
from staymode.fitting import Safety
from staymode.gp import Basis, LinearPosterior, SparseGP
from staymode.mixture import (
    Coverage,
    FitRecord,
    Gate,
    GateRows,
    GPExpert,
    Hull,
    Mixture,
    NeuralExpert,
    Reach,
    Residuals,
    SeparateGPExpert,
    StateMap,
    Trial,
)
from staymode.model import Model
from staymode.obstacles import Ball, Box, Obstacles, OccupancyMap, Polygon
from staymode.planning import Plan
from staymode.storage import checks


@dataclass(frozen=True)
class Record:
    """A type whose fields are stored by their annotations. A field with a default may be absent from a file.

    whole: whether it can be a file by itself.
    check: raises `Inconsistent` unless the fields fit one another.
    unbounded: the fields that may hold NaN or infinity.
    omitted: the fields that hold code, and are left out.
    hints: the fields, for a type that is no dataclass.
    """

    name: str
    cls: type
    whole: bool = False
    check: Callable[[Any], None] | None = None
    unbounded: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()
    hints: Mapping[str, Any] | None = None

    @property
    def fields(self) -> Mapping[str, Any]:
        return {
            name: hint for name, hint in (self.hints or get_type_hints(self.cls)).items() if name not in self.omitted
        }


_TRANSITIONS = {
    "states": Floats,
    "controls": Floats | None,
    "next_states": Floats,
    "context": Floats | None,
    "schema": Schema,
    "dropped": dict[str, int],
    "unsafe": NDArray[np.bool_] | None,
}
_OPEN_ENDED = ("target", "state_limits", "curve", "indicators", "via")
_OVER = {"over": tuple[str, ...]}
_MAP = {"grid": Mask, "resolution": float, "origin": Floats, "unknown": str}

RECORDS = (
    Record("model", Model, whole=True, check=checks.model),
    Record("plan", Plan, whole=True, check=checks.plan, unbounded=_OPEN_ENDED, omitted=("cost", "constraints")),
    Record("exploration", Exploration, whole=True, check=checks.exploration),
    Record("policy", FeedbackPolicy, whole=True, check=checks.policy, unbounded=_OPEN_ENDED, omitted=("constraints",)),
    Record("guidance_law", GuidanceLaw),
    Record("policy_network", PolicyNetwork),
    Record("schema", Schema, check=checks.schema),
    Record("transitions", Transitions, hints=_TRANSITIONS),
    Record("mixture", Mixture),
    Record("state_map", StateMap),
    Record("expert", GPExpert),
    Record("separate_gp_expert", SeparateGPExpert),
    Record("neural_expert", NeuralExpert),
    Record("linear_posterior", LinearPosterior),
    Record("gate", Gate),
    Record("sparse_gp", SparseGP),
    Record("basis", Basis),
    Record("coverage", Coverage),
    Record("safety", Safety),
    Record("hull", Hull),
    Record("reach", Reach),
    Record("residuals", Residuals),
    Record("gate_rows", GateRows),
    Record("fit_record", FitRecord),
    Record("trial", Trial, unbounded=("score",)),
    Record("obstacles", Obstacles),
    Record("ball", Ball, hints={"centre": Floats, "radius": float} | _OVER),
    Record("box", Box, hints={"low": Floats, "high": Floats} | _OVER),
    Record("polygon", Polygon, hints={"points": Floats, "heights": Floats | None} | _OVER),
    Record("occupancy_map", OccupancyMap, hints=_MAP | _OVER),
    Record("certificate", Certificate),
    Record("failure", Failure),
    Record("episode", Episode),
    Record("belief_map", BeliefMap),
)
