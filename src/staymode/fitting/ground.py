"""Finding disturbed ground: places where the calm dynamics are pushed aside or roughened.

One regression, which changes only slowly with place, describes calm ground. Its held-out errors are shared by EM
between calm ground and patches, each patch with a push and a noise of its own. A row's prior comes from the rows
around it, so a patch can only be a place, and never a direction of travel or a way of driving.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from staymode.data import Floats, Indices, Mask
from staymode.mixture import Stretches, Student, polynomials

# The degrees of the polynomial in place that calm ground may have. A cubic follows a breeze, but not a jet.
DEGREES = (0, 1, 3)
# The rows that vote on each row's prior cover about one patch. The nearest third of them decide its label.
_VOTERS, _ROWS_A_VOTER = 32, 128
# A calm row has this share of its closest rows' votes. If a smaller share of the rows around it are in a patch, its
# closest rows must also favour calm by this share of what calm rows usually do.
_CALM_VOTE, _BESIDE, _CLEARED = 0.5, 0.05, 2 / 3
# However unanimous its neighbours, a row may be of any kind, with this multiple of that kind's overall share.
_DISSENT = 0.05
# Nats a row. A patch must differ from calm ground by as much as a push of 0.8 deviations, or noise 1.6 times as great.
_LEAST_EFFECT = 0.3
# The standard errors that a patch must gain. Several seeds are tried, so one is too few.
_SURE = 3.0
# In resolutions, the spread of the rows in a disc half a resolution wide.
_NARROWEST = 0.18
# Nats a row. The pieces of one jet differ in strength, so two patches must differ by more than that to be two kinds.
_OTHER_KIND = 1.5
# Nats a row that a higher degree must gain, or it would begin to follow a jet.
_WORTH_A_DEGREE = 0.01
# EM's sweeps. In the first few calm ground is the same everywhere, so that it can't absorb a patch.
_SWEEPS, _FLAT_SWEEPS = 16, 4
# The least weight of any row, so that every regression can be solved.
_LEAST_WEIGHT = 1e-4
# EM has settled when under this share of the patches' rows change.
_SETTLED = 0.01
# The shares of the calm ground that seed a wide rough patch, a pushed one, and a rough spot.
_WIDE_SEED, _PUSHED_SEED, _SMALL_SEED = 0.25, 0.15, 0.02


@dataclass(frozen=True)
class Ground:
    """`labels` are 0 for calm ground, and from 1 for the kinds of patch.

    errors: of the calm regression, held out. log_priors: (N, kinds), from other stretches' rows.
    scores: each row's held-out log density.
    """

    labels: Indices
    errors: Floats
    log_priors: Floats
    scores: Floats

    @property
    def kinds(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def calm(self) -> Floats:
        return 1.0 * (self.labels == 0)

    def noise(self, kind: int) -> Student:
        return Student.of(self.errors, 1.0 * (self.labels == kind), centred=not kind)


class Vicinity:
    """Each row's nearest rows among `places`, which are in resolutions. Multiplying by a matrix averages over them."""

    def __init__(self, places: Floats, stretches: Stretches) -> None:
        self.places, self.stretches = places, stretches
        count = min(max(_VOTERS, len(places) // _ROWS_A_VOTER), len(places))
        near = KDTree(places).query(places, range(1, count + 1))[1]
        # One gust lasts for many rows of a stretch, so only other stretches can say that it belongs to the place.
        self.others = _averaging(near, stretches.numbers[near] != stretches.numbers[:, None])
        closest = near[:, : -(-count // 3)]
        self.closest = _averaging(closest, np.ones(closest.shape, bool))


class GroundSearch:
    """`y` is regressed on `design`, which holds no place. `commanded` marks its columns that hold no motion either."""

    def __init__(self, design: Floats, commanded: Mask, y: Floats, vicinity: Vicinity) -> None:
        self._y, self._vicinity, self._stretches = y, vicinity, vicinity.stretches
        slow = slow_functions(vicinity.places)
        self._design = np.hstack([design, slow])
        self._subsets = [slice(design.shape[1] + comb(vicinity.places.shape[1] + n, n)) for n in DEGREES]
        self._commanded = np.hstack([design[:, commanded], slow[:, :1]])

    def all_calm(self) -> Ground:
        everywhere = np.ones(len(self._y))
        trusted = self._stretches.robust_weights(self._design, self._y, everywhere)
        errors = self._calm_errors(everywhere, trusted, len(DEGREES))
        scores = Student.of(errors, everywhere).log_density(errors)
        return Ground(np.zeros(len(errors), int), errors, np.zeros((len(errors), 1)), scores)

    def with_patch(self, known: Ground) -> Ground | None:
        """`known` with one more kind of ground, or None if its calm ground holds no other."""
        tried = (self.settled(np.where(seed, known.kinds, known.labels), known) for seed in self._seeds(known))
        distinct = [(weight, found) for found in tried if (weight := self._weight_of_patch(found, known))]
        proven = [found.labels == known.kinds for _, found in distinct if self._surety(found, known) > _SURE]
        # A steady push shows most plainly at its edges. Once those are proven, a reading that fills them in is taken.
        for _, found in sorted(distinct, key=lambda pair: -pair[0]):
            if self._surety(found, known) > 0 and any((found.labels[rows] > 0).mean() > 0.5 for rows in proven):
                return found
        return None

    def split(self, known: Ground, most: int) -> Ground:
        """`known` with patches that lie apart, and differ in their push or their noise, as kinds of their own."""
        labels = known.labels.copy()
        for kind in range(1, known.kinds):
            largest, *others = self._pieces(np.flatnonzero(known.labels == kind))
            main = Student.of(known.errors[largest], np.ones(len(largest)), centred=False)
            for rows in (rows for rows in others if len(rows) >= _VOTERS and labels.max() + 1 < most):
                errors = known.errors[rows]
                apart = Student.of(errors, np.ones(len(rows)), centred=False)
                gain = (apart.log_density(errors) - main.log_density(errors)).mean()
                if gain > _OTHER_KIND and self._is_ground(rows) and self._apart(rows, largest):
                    labels[rows] = labels.max() + 1
        return known if (labels == known.labels).all() else self.settled(labels, known)

    def settled(self, labels: Indices, start: Ground) -> Ground:
        """EM from these labels. A row is always judged by a regression that has not seen its stretch."""
        others, errors, shares = self._vicinity.others, start.errors, np.eye(labels.max() + 1)[labels]
        for sweep in range(_SWEEPS):
            if sweep % 2 == 0:
                # Rows beside a patch feel a little of it, and would teach the regression to expect it.
                pure = shares[:, 0] * (others @ shares[:, 0]) ** 2 + _LEAST_WEIGHT
                trusted = pure * Student.of(errors, pure).trust(errors)
                errors = self._calm_errors(pure, trusted, 1 if sweep < _FLAT_SWEEPS else len(DEGREES))
            evidence, before = _evidence(errors, errors, shares), shares
            for _ in range(2):
                # Squaring the votes makes ground all of one kind, and not a blend.
                priors = (others @ shares) ** 2 + _DISSENT * shares.mean(axis=0) + 1e-12
                priors /= priors.sum(axis=1, keepdims=True)
                shares = priors * np.exp(evidence - evidence.max(axis=1, keepdims=True))
                shares /= shares.sum(axis=1, keepdims=True)
            if sweep > _FLAT_SWEEPS and np.abs(shares - before).sum() < _SETTLED * shares[:, 1:].sum() + 0.5:
                break
        labels = self._labels(shares, evidence)
        # Gusts last, and a regression on all the rows has learned that. For a fair contest the patches may use it too.
        persistence = np.column_stack([np.ones(len(errors)), errors - start.errors])
        in_patches = self._stretches.errors(persistence, errors, 1 - shares[:, 0] + _LEAST_WEIGHT)
        scores = np.logaddexp.reduce(np.log(priors) + _evidence(errors, in_patches, shares), axis=1)
        return Ground(labels, errors, np.log(priors), scores)

    def _labels(self, shares: Floats, evidence: Floats) -> Indices:
        """Ground is calm only if it is clearly so. The edge of a patch, where it is at half strength, is part of it."""
        closest, others = self._vicinity.closest, self._vicinity.others
        votes, odds = closest @ shares, evidence[:, 1:].max(axis=1) - evidence[:, 0]
        odds = np.minimum(odds, 0)  # One violent row doesn't outweigh many calm ones.
        doubtful = closest @ odds > _CLEARED * np.average(odds, weights=shares[:, 0] + 1e-12)
        beside = closest @ (others @ shares[:, 1:])
        calm = (votes[:, 0] > _CALM_VOTE) & ~(doubtful & (beside.sum(axis=1) > _BESIDE))
        return np.where(calm, 0, 1 + (votes[:, 1:] + beside).argmax(axis=1))

    def _calm_errors(self, weights: Floats, trusted: Floats, degrees: int) -> Floats:
        """Under the best of the first so many `DEGREES`."""
        tried = self._stretches.nested_errors(self._design, self._y, trusted, self._subsets[:degrees])
        scores = [np.average(Student.of(errors, weights).log_density(errors), weights=weights) for errors in tried]
        return tried[int(np.argmax(scores - _WORTH_A_DEGREE * np.arange(degrees)))]

    def _seeds(self, known: Ground) -> Iterator[Mask]:
        """Where a patch might be: the roughest quarter of the calm ground, the most pushed part, the roughest spot."""
        others, calm = self._vicinity.others, known.calm

        def standardised(errors: Floats) -> Floats:
            return (errors / Student.of(errors, calm).scale).clip(-4, 4) * calm[:, None]

        errors = standardised(known.errors)
        rough = ((others @ errors) ** 2 + others @ errors**2).sum(axis=1) * calm
        # A steady push hides from a regression that sees the last moves, for it expects more of the same.
        errors = standardised(self._stretches.errors(self._commanded, self._y, calm + _LEAST_WEIGHT))
        pushed = ((others @ (others @ errors)) ** 2).sum(axis=1) * calm
        # Any of a push that the seed left out would teach the calm regression to follow it. So the seed takes all that
        # is at half strength or more.
        strong = np.average(pushed > np.quantile(pushed[calm > 0], 1 - _SMALL_SEED) / 4, weights=calm)
        widely = float(np.clip(strong, _PUSHED_SEED, 0.5))
        for surprise, share in ((rough, _WIDE_SEED), (pushed, widely), (rough, _SMALL_SEED)):
            if (seed := surprise > np.quantile(surprise[calm > 0], 1 - share)).any():
                yield seed

    def _weight_of_patch(self, found: Ground, known: Ground) -> float:
        """The nats by which the new patch's rows differ from calm ones, or 0 if it isn't distinct and apart."""
        new = found.labels == known.kinds
        if not (found.calm.any() and any(map(self._is_ground, self._pieces(np.flatnonzero(new))))):
            return 0.0
        calm, patch = found.noise(0), found.noise(known.kinds)
        # Being quieter than calm ground, as a landing pad is, is no disturbance.
        patch = Student(patch.centre, np.maximum(patch.scale, calm.scale))
        effects = patch.log_density(found.errors[new]) - calm.log_density(found.errors[new])
        apart = self._apart(np.flatnonzero(new), np.flatnonzero(known.labels))
        return float(effects.sum()) if apart and effects.mean() > _LEAST_EFFECT else 0.0

    def _pieces(self, rows: Indices) -> list[Indices]:
        """The rows in connected pieces, largest first."""
        piece = connected_components(self._vicinity.closest[rows][:, rows], directed=False)[1]
        return [rows[piece == number] for number in np.argsort(-np.bincount(piece))]

    def _apart(self, rows: Indices, others: Indices) -> bool:
        """What lies within a resolution of a patch is its fringe, and no patch of its own."""
        places = self._vicinity.places
        return bool(np.median(KDTree(places[others]).query(places[rows])[0]) > 1)

    def _is_ground(self, rows: Indices) -> bool:
        """Whether several stretches crossed these rows, and they have some width, unlike a spot where one landed."""
        crossings, width = len(np.unique(self._stretches.numbers[rows])), self._vicinity.places[rows].std(axis=0)
        return crossings >= 3 and len(rows) >= _VOTERS / 3 and bool(np.linalg.norm(width) > _NARROWEST)

    def _surety(self, found: Ground, known: Ground) -> float:
        """The gain in held-out score, in its own standard errors."""
        gain = found.scores - known.scores
        return float(gain.sum() / (self._stretches.standard_error(gain) + 1e-12))


def slow_functions(places: Floats) -> Floats:
    """Polynomials of the places, lowest degree first."""
    low, high = places.min(axis=0), places.max(axis=0)
    return polynomials((2 * places - low - high) / (high - low + 1e-12), DEGREES[-1])


def _evidence(calm_errors: Floats, patch_errors: Floats, shares: Floats) -> Floats:
    """Each row's log density under each kind of ground: (N, kinds)."""
    columns = [Student.of(calm_errors, shares[:, 0]).log_density(calm_errors)]
    columns += [Student.of(patch_errors, own, centred=False).log_density(patch_errors) for own in shares.T[1:]]
    return np.column_stack(columns)


def _averaging(near: Indices, counted: Mask) -> csr_array:
    """Row n holds weights, nearest heaviest, on the `counted` ones of the rows near row n. They sum to 1."""
    rows, count = near.shape
    weights = (1 - np.arange(count) / count) * counted
    weights /= weights.sum(axis=1, keepdims=True) + 1e-12
    return csr_array((weights.ravel(), near.ravel(), count * np.arange(rows + 1)), (rows, rows))
