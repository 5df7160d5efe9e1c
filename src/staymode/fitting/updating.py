"""Folding new rows into a fitted mixture, without the old rows and with its mode numbers kept (6.4)."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from staymode.fitting.gating import regate
from staymode.mixture import Mixture
from staymode.numerics import extent, numerical


@numerical
def update_mixture(
    mixture: Mixture,
    x: Float[np.ndarray, "N I"],
    y: Float[np.ndarray, "N P"],
    *,
    surprises: int | None = None,
    responsibilities: Float[np.ndarray, "N _"] | None = None,
) -> Mixture:
    """The posterior after these rows too. Lengthscales and signal variances stay as they are.

    If `surprises` names a mode, rows that no mode explains count for it, and no array changes shape.
    A row that lacks some of its past teaches the gate alone. `responsibilities` are by default the mixture's own.
    """
    responsibilities = mixture.explain(x, y)[1] if responsibilities is None else responsibilities
    grow = surprises is None
    if not grow:
        responsibilities[:, surprises] += responsibilities[:, -1]
        responsibilities[:, -1] = 0
    x, known = mixture.recalled(x)
    features, scaled = mixture.state_map.features(x), mixture.state_map.outputs(y)
    x = x[:, : mixture.state_map.present]
    experts = tuple(
        expert.update(features, scaled, weights * (weights > 1e-3), grow=grow) if weights.max() > 1e-3 else expert
        for expert, weights in zip(mixture.experts, responsibilities.T * (known == mixture.history))
    )
    before = np.array([expert.count for expert in mixture.experts])[:, None] + 1e-12
    shares = responsibilities[:, :-1]
    reached = extent(x, responsibilities[:, -1] < 0.5)
    updated = replace(
        mixture,
        experts=experts,
        span=np.array([np.minimum(mixture.span[0], reached[0]), np.maximum(mixture.span[1], reached[1])]),
        centroids=(before * mixture.centroids + shares.T @ x) / (before + shares.sum(axis=0)[:, None]),
        record=replace(mixture.record, rows=mixture.record.rows + len(x)),
    )
    return regate(updated, features, responsibilities, extend=True, grow=grow)
