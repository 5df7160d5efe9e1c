"""Folding new rows into a fitted mixture, without the old rows and with its mode numbers kept (6.4)."""

from dataclasses import replace

import numpy as np

from staymode.data import Floats
from staymode.gp import regression
from staymode.gp.inducing import basis_at, choose_inducing
from staymode.gp.sparse import SparseGP
from staymode.model.expert import Expert
from staymode.model.gating import regate
from staymode.model.mixture import Mixture
from staymode.numerics.blocking import bucket
from staymode.numerics.points import extent
from staymode.numerics.runtime import numerical, to_numpy

_MOST_SLOTS = 256
_CANDIDATES = 1024


@numerical
def update_mixture(
    mixture: Mixture, x: Floats, y: Floats, *, surprises: int | None = None, responsibilities: Floats | None = None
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
    features, scaled = mixture.scaling.features(x), mixture.scaling.outputs(y)
    x = x[:, : mixture.scaling.present]
    experts = tuple(
        _absorb(expert, features, scaled, weights * (weights > 1e-3), grow=grow) if weights.max() > 1e-3 else expert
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


def _absorb(expert: Expert, x: Floats, y: Floats, weights: Floats, *, grow: bool) -> Expert:
    own = np.flatnonzero(weights >= 0.5 * weights.max())
    gp = _spread(expert, x[own[:: 1 + len(own) // _CANDIDATES]], grow)
    sums = regression.accumulate(gp.basis, gp.prior_mean, x, y, weights)
    gp = regression.refine(gp, sums, expert.noise)
    count, noise = expert.count + weights.sum(), expert.noise
    if not expert.noise_frozen:
        total = (expert.count + 1) * noise + np.array(regression.expected_squared_error(gp, sums))
        noise = np.maximum(total / (count + 1), expert.noise_floor)
    return replace(expert, gp=to_numpy(gp), noise=noise, count=np.array(count))


def _spread(expert: Expert, x: Floats, grow: bool) -> SparseGP:
    """The same posterior, with inducing inputs added where `x` lies beyond the present ones.

    Whitening is triangular, so the earlier weights keep their meaning and the new ones start at the prior.
    """
    gp, old = expert.gp, expert.gp.basis
    kept = int(old.active.sum())
    candidates = np.vstack([old.inducing[:kept], x])
    tolerance = max(0.05 * float((expert.noise / gp.signal_variance).min()), 1e-6)
    slots = max(old.size, _MOST_SLOTS) if grow else old.size
    inducing, active = choose_inducing(old.kernel, old.lengthscales, candidates, slots, tolerance, kept)
    if active.sum() == kept:
        return gp
    size = min(slots, bucket(int(active.sum()), old.size))
    basis = basis_at(old.kernel, old.lengthscales, inducing[:size], active[:size])
    # New slots go between the old ones and the mean function's weights.
    at, added = [old.size] * (size - old.size), np.arange(old.size, size)
    root = np.insert(np.insert(gp.root, at, 0, axis=1), at, 0, axis=2)
    root[:, added, added] = np.sqrt(gp.signal_variance)[:, None]
    variance = np.insert(gp.prior_variance, at, gp.signal_variance[:, None], axis=1)
    return SparseGP(basis, np.insert(gp.prior_mean, at, 0, axis=1), variance, np.insert(gp.mean, at, 0, axis=1), root)
