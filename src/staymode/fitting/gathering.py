"""Whether a mode's surprises gather anywhere: a scan over balls of many sizes, as for clusters of a disease.

Surprises that gather are ground of another kind, however rarely they strike. Those that don't are heavy tails.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import bdtrc, xlogy

from staymode.data import Floats, Indices, Mask
from staymode.gp import squared_distances
from staymode.mixture import aftermath
from staymode.numerics import cells

# Nats. Over the thousands of balls tried, chance alone reaches this in about one log in a thousand.
_PROOF = 15.0
# Of the balls, in resolutions: from under the smallest patch to a third of the room.
_RADII = (0.35, 0.6, 1.0, 1.5, 2.2, 3.2)
# Rows are pooled into so many cells, since every pair of cells is compared.
_MOST_CELLS = 700
# A strike is an error of this many deviations. It must also be this share of the output's spread, and any
# other surprise a tenth of that, or it is as likely the expert's own approximation error.
_STRIKE, _MATERIAL = 5.0, 0.05
# The least differences that make ground of another kind, in deviations of the error and of its size.
_LEAST_PUSH, _LEAST_ROUGHNESS = 0.8, 0.5
# Ground is cleared only if its rows favour calm by this many nats between them.
_CLEARING = 4.0
# An outlier is compared with so many rows, and chance may make this many hazards in a log.
_NEAREST, _FALSE_HAZARDS = 7, 0.1
# Ground is of another kind only if strikes come this many times as often there, or on this share more of its steps.
_OFTENER, _MORE_STEPS = 5, 0.3
# No patch is trusted to strike more often than this, or one calm row would clear its ground.
_SUREST_RATE = 0.75


@dataclass(frozen=True)
class Surprises:
    """Scaled `errors` of one mode, over their usual size: `standardised`. `repeats` follow on from the row before.

    A jolt spoils up to `history` further rows, which remember it.
    """

    standardised: Floats
    strikes: Mask
    repeats: Mask
    history: int = 0

    @classmethod
    def of(cls, errors: Floats, variances: Floats, repeats: Mask, usual: Floats | None = None) -> "Surprises":
        """`usual` standardised errors set the size. By default it is that of the calmest part of these."""
        usual = errors / np.sqrt(variances) if usual is None else usual
        # Three in ten normal errors are under 0.385 deviations, whatever the others do.
        sizes = np.sqrt(variances) * np.quantile(np.abs(usual), 0.3, axis=0) / 0.385
        strikes = (np.abs(errors) > np.maximum(_STRIKE * sizes, _MATERIAL)).any(axis=1)
        return cls(errors / np.maximum(sizes, _MATERIAL / 10), strikes, repeats)

    @property
    def onsets(self) -> Mask:
        """The strikes that begin a burst. One jolt can spoil several rows running, and counts once."""
        return self.strikes & ~aftermath(self.strikes, self.repeats, self.history)

    @property
    def measures(self) -> Floats:
        """For each row: 1, whether it counts as a trial and as a strike, its error's size, and its error."""
        clipped = self.standardised.clip(-4, 4)
        trials = ~aftermath(self.strikes, self.repeats, self.history)
        return np.column_stack(
            [np.ones(len(clipped)), trials, self.onsets, np.log1p((clipped**2).sum(axis=1)), clipped]
        )

    @property
    def dependence(self) -> float:
        """The rows that are worth one independent row, where errors carry over."""
        # Signs alone, so that a patch's own lasting errors count for little.
        later, signs = np.flatnonzero(self.repeats), np.sign(self.standardised)
        agreement = (signs[later] * signs[later - 1]).sum(axis=0).max() / len(signs)
        correlation = np.clip(np.sin(np.pi / 2 * agreement), 0, 0.99)
        return float((1 + correlation) / (1 - correlation))


class Gathering(NamedTuple):
    """The `rows` on ground of another kind, and the nats of `proof` for it."""

    proof: float
    rows: Mask


def find_gathering(
    points: Floats,
    surprises: Surprises,
    *,
    faint: bool,
    pushes_only: bool = False,
    least_rate: float = 0.0,
    known: Floats | None = None,
    fringe: float = 1.0,
    elsewhere: Surprises | None = None,
) -> Gathering | None:
    """Where among `points`, which are in resolutions, the surprises gather, if anywhere.

    faint: whether to look for slight pushes and roughness too, and not only for strikes at `least_rate` or more.
    pushes_only: whether to look for nothing but pushes.
    known: points of other modes. Whatever lies within `fringe` of them is theirs, and no news.
    elsewhere: further rows of the same mode, to compare with.
    """
    measures, width = surprises.measures, 0.25
    if known is not None and len(known):
        measures = measures * (KDTree(known).query(points, distance_upper_bound=fringe)[0] > fringe)[:, None]
    while (cell := cells(points, width)).max() >= _MOST_CELLS:
        width *= 1.4
    sums = np.column_stack([np.bincount(cell, column) for column in measures.T])
    centres = np.column_stack([np.bincount(cell, column) / np.bincount(cell) for column in points.T])
    distances = squared_distances(centres, centres)
    inside = np.concatenate([(distances <= (radius * max(1, 2 * width)) ** 2) @ sums for radius in _RADII])
    everywhere = np.vstack([measures[measures[:, 0] > 0], *([] if elsewhere is None else [elsewhere.measures])])
    if not len(everywhere):
        return None
    pushed, rough = _faint(inside, everywhere) * faint / surprises.dependence
    proofs = np.array(
        [0 * pushed, pushed] if pushes_only else [_struck(inside, everywhere, least_rate), np.maximum(pushed, rough)]
    )
    kind, best = np.unravel_index(proofs.argmax(), proofs.shape)
    if proofs[kind, best] < _PROOF:
        return None
    core = (distances[best % len(centres)] <= (_RADII[best // len(centres)] * max(1, 2 * width)) ** 2)[cell]
    odds, per_row = _faint_odds(surprises, core) if kind else _strike_odds(inside[best], everywhere, surprises)
    proven = core | (proofs[kind].reshape(len(_RADII), -1)[:3].max(axis=0) >= _PROOF)[cell]
    rows = _uncleared(points, odds, per_row, proven)
    return Gathering(float(proofs[kind, best]), rows) if rows.any() else None


def _rates(inside: Floats, everywhere: Floats) -> tuple[Floats, Floats]:
    """How often strikes come in each ball, and outside it."""
    outside = everywhere.sum(axis=0) - inside
    return inside[..., 2] / np.maximum(inside[..., 1], 1), (outside[..., 2] + 0.5) / (outside[..., 1] + 1)


def _struck(inside: Floats, everywhere: Floats, least_rate: float) -> Floats:
    """For each ball, the log likelihood ratio of a strike rate of its own."""

    def likelihood(sums: Floats) -> Floats | float:
        trials, strikes = np.maximum(sums[..., 1], 1e-9), sums[..., 2]
        return xlogy(strikes, strikes / trials) + xlogy(sums[..., 1] - strikes, 1 - strikes / trials)

    total, (rate, rest) = everywhere.sum(axis=0), _rates(inside, everywhere)
    distinct = ((rate > _OFTENER * rest) | (rate > rest + _MORE_STEPS)) & (rate >= least_rate)
    return np.where(distinct, likelihood(inside) + likelihood(total - inside) - likelihood(total), 0)


def _faint(inside: Floats, everywhere: Floats) -> Floats:
    """For each ball, the log likelihood ratios of a push, and of a roughness, of its own: (2, balls)."""
    outside = everywhere.sum(axis=0) - inside
    counts, others = np.maximum(inside[:, :1], 1e-9), np.maximum(outside[:, :1], 1e-9)
    gaps = (inside[:, 3:] / counts - outside[:, 3:] / others) / np.maximum(everywhere[:, 3:].std(axis=0), 0.5)
    push, roughness = np.linalg.norm(gaps[:, 1:], axis=1), gaps[:, 0]
    rows = (counts * others / (counts + others))[:, 0]
    pushed = (push > _LEAST_PUSH) * (rows * push**2 / 2 - gaps.shape[1])
    # A few wild rows are for the strikes to judge.
    return (rows > 12) * np.array([pushed, (roughness > _LEAST_ROUGHNESS) * rows * roughness**2 / 2])


def _strike_odds(inside: Floats, everywhere: Floats, surprises: Surprises) -> tuple[Floats, float]:
    """Each row's log odds of being on the struck ground, and what a calm row tells against that."""
    rate, rest = _rates(inside, everywhere)
    spared = np.log((1 - np.minimum(rate, _SUREST_RATE)) / (1 - np.minimum(rest, rate / 2)))
    return np.where(surprises.strikes, np.log(rate / rest), spared), -float(spared)


def _faint_odds(surprises: Surprises, core: Mask) -> tuple[Floats, float]:
    """The same, for ground whose errors are Gaussian with the mean and the spread of those in the `core`."""
    errors = surprises.standardised
    mean, spread = errors[core].mean(axis=0), np.maximum(errors[core].std(axis=0), 1)
    odds = (errors**2 / 2 - ((errors - mean) / spread) ** 2 / 2 - np.log(spread)).sum(axis=1)
    divergence = (np.log(spread) + (1 + mean**2) / spread**2 / 2 - 0.5).sum()
    # A faint patch's rows often pass for calm by chance, so it takes twice as many to clear the ground.
    return odds.clip(-5, 5), min(float(divergence), 2.0) / 2


def _uncleared(points: Floats, odds: Floats, per_row: float, proven: Mask) -> Mask:
    """The rows whose neighbours don't clear them, in those connected pieces that are `proven` or weigh enough."""
    count = int(min(np.clip(_CLEARING / max(per_row, 1e-3), 3, 200), len(points)))
    near: Indices = KDTree(points).query(points, range(1, min(max(count, 8), len(points)) + 1))[1]
    suspect = odds[near[:, :count]].mean(axis=1) > -per_row / 2
    links = suspect[:, None] & suspect[near[:, :8]]
    graph = csr_array((np.ones(links.sum()), (np.nonzero(links)[0], near[:, :8][links])), (len(points),) * 2)
    piece = connected_components(graph, directed=False)[1]
    weight = np.bincount(piece, odds * suspect)
    # Once such ground is known to exist, a further piece of it needs less proof.
    return suspect & (weight[piece] > np.where(np.isin(piece, piece[proven & suspect]), _PROOF / 3, _PROOF * 2 / 3))


def not_by_chance(points: Floats, wild: Mask) -> Mask:
    """The `wild` rows with more others among their nearest rows than chance would put beside any of them.

    A tracker jumps anywhere, but a patch strikes again in one spot. While outliers are very few, all of them count.
    """
    count = min(_NEAREST, len(points) - 1)
    # How many of them would have at least 1, 2, 3 … such neighbours if they fell anywhere.
    expected = wild.sum() * bdtrc(np.arange(count), count, wild.mean() if len(wild) else 0)
    marked = wild.copy()
    if needed := int((expected > _FALSE_HAZARDS).sum()):
        nearest = KDTree(points, leafsize=64, balanced_tree=False).query(points[wild], count + 1)[1]
        marked[wild] = wild[nearest].sum(axis=1) > min(needed + 1, count // 2)
    return marked
