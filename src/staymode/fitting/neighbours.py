"""A stand-in for the gate that costs almost nothing: each row's neighbours vote on its mode.

The search over modes uses it, and so does the choice of the gate's inputs.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from staymode.data import Floats, Indices
from staymode.fitting.discriminant import discriminant

Inputs = tuple[int, ...]
# The most inputs in which patches are mapped finely. A gate over more is wide, and its boundaries are smooth.
MOST_GATE_INPUTS = 4
_FOLDS = 5
# The share of the loss that may be left, for a wider gate to be worth its coarser map.
_CLEARLY_BETTER = 0.7
# The modes' overall shares count for this many neighbours, so that no vote is unanimous.
_OVERALL = 0.1
# The share of the loss that may be left for an input to be worth adding, and for the inputs to have found a place.
_HELPS, _FOUND = 0.9, 0.8
# A hole is this many times as wide as the gap that this share of the rows have, and at least so wide when scaled.
_HOLE, _USUAL_GAP, _LEAST_HOLE = 1.4, 0.995, 0.1


class Neighbours:
    """Nearest rows in any subset of the `candidates` inputs. `owners` gives each column's input.

    Rows that share a number in `stretches` were logged one after another, and are held out together.
    """

    def __init__(
        self,
        x: Floats,
        owners: Indices,
        candidates: Sequence[int],
        *,
        fixed: bool,
        stretches: Indices | None = None,
    ) -> None:
        self.x, self.owners, self.candidates = x, owners, tuple(candidates)
        self.fixed = fixed
        stretches = np.arange(len(x)) if stretches is None else stretches
        self._folds = np.random.default_rng(0).integers(_FOLDS, size=stretches.max() + 1)[stretches]
        self._voters: dict[Inputs, csr_array] = {}
        self._log_odds: dict[Inputs, Floats] = {}

    def points(self, inputs: Inputs) -> Floats:
        return self.x[:, np.isin(self.owners, inputs)]

    def voters(self, inputs: Inputs) -> csr_array:
        """Row n holds the weights, nearest heaviest, of the other rows near row n."""
        inputs = tuple(sorted(inputs))
        if inputs not in self._voters:
            points, rows = self._log_odds.get(inputs, self.points(inputs)), len(self.x)
            count = min(24, max(2, rows // 5), rows - 1)
            # Ties are broken at random, or the same few rows would vote for all that share a value.
            points = points + np.random.default_rng(0).normal(0, 1e-6, points.shape)
            near = KDTree(points).query(points, range(2, count + 2))[1]
            weights = np.tile((1 - np.arange(count) / count) ** 2, rows)
            self._voters[inputs] = csr_array((weights, near.ravel(), count * np.arange(rows + 1)), (rows, rows))
        return self._voters[inputs]

    def vote(self, inputs: Inputs, shares: Floats) -> Floats:
        """Each row's mode probabilities (N, K), given every other row's `shares`."""
        overall = (shares.sum(axis=0) + 1e-3) / (shares.sum() + 1e-3 * shares.shape[1])
        votes = _OVERALL * overall + (self.voters(inputs) @ shares if inputs else np.zeros_like(shares))
        return votes / votes.sum(axis=1, keepdims=True)

    def blind_vote(self, inputs: Inputs, evidence: Floats, overall: Floats, counted: Floats) -> Floats:
        """Each row's mode probabilities (N, K), with no trace in them of the row's own outcome.

        A plain vote flatters: a row sways its neighbours, who then vote for it. So the modes are inferred
        afresh from the log `evidence` of the `counted` rows, once for each fold, with that fold hidden.
        """
        rows, modes = evidence.shape
        prior = np.broadcast_to(overall, (rows, _FOLDS, modes))
        fold = self._folds
        shown = ((fold[:, None] != np.arange(_FOLDS)) * counted[:, None])[:, :, None]
        likelihood = np.exp(evidence - evidence.max(axis=1, keepdims=True))[:, None]
        for _ in range(4 if inputs else 0):
            shares = prior * likelihood
            shares *= shown / (shares @ np.ones((modes, 1)))
            prior = _OVERALL * overall + (self.voters(inputs) @ shares.reshape(rows, -1)).reshape(shares.shape)
        own = prior[np.arange(rows), fold]
        return own / own.sum(axis=1, keepdims=True)

    @property
    def first_guess(self) -> Inputs:
        """The inputs to vote in before any modes are known."""
        return self.candidates if self.fixed or len(self.candidates) <= 2 else ()

    def loss(self, shares: Floats, inputs: Inputs) -> float:
        """How badly the rows near each row, in these inputs, predict its mode."""
        return float(((shares - self.vote(inputs, shares)) ** 2).sum())

    def relevant(self, shares: Floats) -> Inputs:
        """The inputs that predict the modes, added one at a time for as long as each clearly helps."""
        if self.fixed:
            return self.candidates

        loss = partial(self.loss, shares)

        chosen: Inputs = ()
        while len(chosen) < min(MOST_GATE_INPUTS, len(self.candidates)):
            best = min(((*chosen, new) for new in self.candidates if new not in chosen), key=loss)
            if chosen and loss(best) > _HELPS * loss(chosen):
                break
            chosen = best
        if loss(chosen) > _FOUND * loss(()) and 2 <= len(self.candidates) <= 6:
            # In a chequerboard, no input helps on its own.
            chosen = min([chosen, *combinations(self.candidates, 2)], key=loss)
        return self._wider(shares, loss(chosen)) or tuple(sorted(chosen))

    def _wider(self, shares: Floats, to_beat: float) -> Inputs:
        """More inputs than nearest rows can map, if a smooth boundary in them is clearly better. Else none.

        In these, the rows that vote are those with the nearest log odds.
        """
        if len(self.candidates) <= MOST_GATE_INPUTS:
            return ()
        owners = self.owners[np.isin(self.owners, self.candidates)]
        found = discriminant(self.points(self.candidates), shares)
        inputs = tuple(sorted(set(owners[found.columns].tolist())))
        if len(inputs) <= MOST_GATE_INPUTS:
            return ()
        self._log_odds[inputs] = found.log_odds
        self._voters.pop(inputs, None)
        return inputs if self.loss(shares, inputs) < _CLEARLY_BETTER * to_beat else ()

    def with_places(self, relevant: Inputs, places: Sequence[int], least: int) -> Inputs:
        """`relevant`, and those of `places` that the data can't clear of hiding a patch.

        The data can only show an input to be irrelevant where they reach. So places are added, emptiest
        first, up to `least` inputs, and after that for as long as one opens a hole in the data.
        """
        chosen = relevant
        spare = [place for place in places if place not in chosen]
        if len(chosen) + len(spare) <= least:
            return tuple(sorted((*chosen, *spare)))
        if not chosen:
            chosen = max(combinations(spare, 2), key=self._emptiness)
        while len(chosen) < MOST_GATE_INPUTS and (spare := [p for p in spare if p not in chosen]):
            best = max(((*chosen, place) for place in spare), key=self._emptiness)
            if len(chosen) >= least and not self._emptiness(best):
                break
            chosen = best
        return tuple(sorted(chosen))

    def _emptiness(self, inputs: Inputs) -> int:
        """How many rows land far from all the data once the last input is shuffled among them."""
        points = self.points(inputs)
        tree = KDTree(points)
        usual = np.quantile(tree.query(points[:1500], [2])[0], _USUAL_GAP)
        last = self.owners[np.isin(self.owners, inputs)] == inputs[-1]
        moved = np.where(last, np.random.default_rng(0).permutation(points), points)[:1500]
        far = int((tree.query(moved)[0] > max(_HOLE * usual, _LEAST_HOLE)).sum())
        return far if far >= 3 else 0
