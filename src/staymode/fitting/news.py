"""What further rows say that a model doesn't know: a patch where there was none, or calm where there was one."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from staymode import limits
from staymode.data import Floats, Indices, Mask
from staymode.fitting.auditing import Audit
from staymode.fitting.gathering import Surprises, find_gathering
from staymode.mixture import Expert, ExpertPrior, GateRows, GPExpert, Mixture, predict_rows, reach

# The rows that are compared at one spot, and how unlikely their calm must be for a patch to have gone.
_COMPARED, _GONE = 24, 1e-4
# Nats a row that a new expert must gain, on the very rows that it is fitted to, over every expert that there is.
_WORTH_A_MODE = 1.0
# A new patch with fewer rows joins a known mode, since an expert of its own would only memorise them.
_FEWEST_ROWS = 10
# In resolutions, how far off a new row still speaks for a place.
_SAME_GROUND = 1.5


def with_news(old: Audit, new: Audit) -> tuple[Mixture, Indices, Mask]:
    """The mixture made ready for the `new` rows; each one's mode where that is news, or -1; the `old` rows outdated.

    It gains an expert if a patch has appeared that none describes, and forgets the ground that has changed.
    """
    mixture, home = new.mixture, new.mixture.largest_mode
    before, now = old.points, new.points
    labels = np.full(len(now), -1)
    if not len(now) or (old.labels == home).sum() < 2 * _COMPARED:
        return mixture, labels, np.zeros(len(before), bool)
    old_errors, new_errors = (audit.errors_under(home, np.ones(len(audit.labels), bool)) for audit in (old, new))
    labels[_calmed(before, now, old.labels != home, _disturbed(*old_errors), _disturbed(*new_errors))] = home

    at_home = (old.labels == home) & ~old.surplus
    usual = (old_errors[0] / np.sqrt(old_errors[1]))[at_home]
    elsewhere = _surprises(old, old_errors, at_home, usual)
    expected = mixture.log_mode_probabilities(new.rows.x).argmax(axis=1) == home
    if expected.any():
        surprises = _surprises(new, new_errors, expected, usual)
        # A known patch's edge is no news, unless the patch has moved away.
        standing = (old.labels != home) & ~_beside(before, now[labels == home])
        faint = set(mixture.gate_inputs) <= set(old.places)
        if found := find_gathering(now[expected], surprises, faint=faint, known=before[standing], elsewhere=elsewhere):
            patch = np.isin(np.arange(len(now)), np.flatnonzero(expected)[found.rows])
            mixture, labels[patch] = _with_expert_for(new, patch, home)
    return _forgetting(mixture, now, labels), labels, _outdated(before, old.labels, now, labels)


def _surprises(audit: Audit, errors: tuple[Floats, Floats], own: Mask, usual: Floats) -> Surprises:
    return Surprises.of(errors[0][own], errors[1][own], audit.rows.repeats_among(own), usual)


def _disturbed(errors: Floats, variances: Floats) -> Mask:
    return (errors**2 / variances).max(axis=1) > 9


def _beside(points: Floats, others: Floats) -> Mask:
    return KDTree(others).query(points)[0] < reach(points[:1].ravel())


def _calmed(before: Floats, now: Floats, in_patch: Mask, was_disturbed: Mask, is_disturbed: Mask) -> Mask:
    """The new rows on a patch's ground, among which so many run calm that the patch can't still be there."""
    if in_patch.sum() < 3:
        return np.zeros(len(now), bool)
    distances, near = KDTree(before[in_patch]).query(now, range(1, min(_COMPARED, in_patch.sum()) + 1))
    rates = was_disturbed[in_patch][near].sum(axis=1) / (near.shape[1] + 1)
    gaps, fellows = KDTree(now).query(now, range(1, min(8 * _COMPARED, len(now)) + 1))
    calm_run = np.logical_and.accumulate(~is_disturbed[fellows] & (gaps < _SAME_GROUND), axis=1).sum(axis=1)
    return (distances[:, 0] < 1) & ((1 - rates) ** calm_run < _GONE)


def _with_expert_for(audit: Audit, patch: Mask, home: int) -> tuple[Mixture, int]:
    """A mode for the marked rows: one that the mixture has, if any describes them, or else a further one."""
    mixture, experts = audit.mixture, list(audit.mixture.experts)

    def score(expert: Expert) -> float:
        mean, variance = predict_rows(expert, audit.features[patch])
        return float(expert.log_density(audit.outputs[patch] - mean, variance).mean())

    rivals, mode = [mode for mode in mixture.occupied if mode != home], mixture.free_mode
    best = max(rivals, key=lambda rival: score(experts[rival]), default=None)
    like = experts[home]
    prior = ExpertPrior(kernel=like.gp.basis.kernel) if isinstance(like, GPExpert) else ExpertPrior()
    fresh = audit.new_expert(patch, prior, like)
    if best is not None and (
        mode >= limits.MODES or patch.sum() < _FEWEST_ROWS or score(fresh) < score(experts[best]) + _WORTH_A_MODE
    ):
        return mixture, best
    # The update is about to teach it these rows, so it starts from its prior.
    experts[mode : mode + 1] = [fresh.reset()]
    centroids = np.vstack([mixture.centroids, mixture.centroids[home]])[: len(experts)]
    wider = replace(mixture, experts=tuple(experts), centroids=centroids, residuals=mixture.residuals[:mode])
    if mixture.unknown_past_variance is not None:
        wider = replace(
            wider, unknown_past_variance=mixture.unknown_past_variance[:, [*range(mixture.modes), home][: len(experts)]]
        )
    return wider, mode


def _outdated(points: Floats, modes: Indices, now: Floats, labels: Indices) -> Mask:
    """The old `points` whose nearest new row is close by, and is news of another mode."""
    distances, nearest = KDTree(now).query(points)
    return (distances < reach(now[0])) & (labels[nearest] >= 0) & (labels[nearest] != modes)


def _forgetting(mixture: Mixture, now: Floats, labels: Indices) -> Mixture:
    coverage = mixture.coverage
    assert coverage is not None
    if (labels < 0).all():
        return mixture
    kept = ~_outdated(coverage.rows.points / coverage.resolution, coverage.modes, now, labels)
    evidence = np.where(np.eye(max(2, mixture.modes))[coverage.modes[kept]], 0, -np.inf)
    rows = GateRows.fresh(coverage.rows.points[kept], evidence, coverage.rows.weights[kept])
    return replace(mixture, coverage=replace(coverage, rows=rows, modes=coverage.modes[kept]))
