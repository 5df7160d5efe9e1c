"""Finding the modes: split one expert at a time, refit by EM, and keep what predicts left-out rows better."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from staymode.data import Floats
from staymode.fitting.candidate import Candidate, Division, contrast, distance, locality
from staymode.fitting.expert_fit import ExpertFit, ExpertFitter
from staymode.fitting.families import WORTH_A_NETWORK
from staymode.fitting.neighbours import Inputs, Neighbours
from staymode.fitting.splits import propose_splits
from staymode.mixture import ExpertPrior, Stretches, Trial, outliers

# Past this share of the rows, surprises are part of the dynamics, wherever they happen.
_MORE_THAN_A_FEW = 0.03
# Rows. Two can be a coincidence.
_SMALLEST_MODE = 3.0
# As a share of an output's spread. A new mode must mend errors larger than this.
_SLIGHT = 0.02
# Experts that predict alike are two modes only if one's noise variance is this many times the other's.
_LEAST_NOISE_RATIO = 2.0
# Where two experts meet, a squared gap of this many variances is a jump, and this ratio of noises no mere misfit.
_JUMP, _MUCH_NOISIER = 9.0, 9.0
# A GP that leaves this share of a line's noise is tried again from lengthscales this many times as long.
_NEARLY_LINEAR, _SHORTER = 0.3, 0.3
# A split that promised so many nats, and no more than this many times what it gained, leaves no other worth trying.
_LARGE_PROMISE, _KEPT = 100, 1.05
# In rows, the least that an expert holds to stay in EM, and the least change of them for which it is fitted again.
_ALIVE, _CHANGED = 1.5, 0.2
# EM ends when a sweep gains under so many nats, and so many more for each row.
_SETTLED, _SETTLED_A_ROW = 0.3, 1e-3
# Two splits that differ in under this share of the rows are one.
_SAME_SPLIT = 0.01
# The nats for each row that a regression's further mode costs.
_PRICE_A_ROW = 0.01
# The locality that any mode needs, and that a system's needs unless it was asked for, since it fences off ground.
_SOME_PLACE, _OWN_PLACE = 0.1, 0.25


class Search:
    """`spatial` modes must hold in places of their own, as a system's do and a regression's needn't.

    `represents` is the number of the user's rows that each row here stands for.
    """

    def __init__(
        self,
        fitter: ExpertFitter,
        neighbours: Neighbours,
        prior: ExpertPrior,
        represents: Floats,
        rng: np.random.Generator,
        *,
        robust: bool,
        spatial: bool,
    ) -> None:
        self.fitter, self.neighbours, self.prior, self.rng = fitter, neighbours, prior, rng
        self.represents = represents / represents.sum()
        self.robust, self.spatial = robust, spatial
        # Single rows hardly tell a system's faint patch from calm ground, so the scan that follows maps it better.
        self._least_gap = 4 if spatial else 1
        self._mendable = spatial and prior.adaptable
        self.trials: dict[int, Trial] = {}

    def single(self, inliers: Floats) -> Candidate:
        """One expert. If it finds little that is nonlinear, a shorter first lengthscale is tried too."""
        best = self.fitter.fit(inliers, self.prior)
        if (best.expert.noise > _NEARLY_LINEAR * self.fitter.linear_residual(inliers)).all():
            other = self.fitter.fit(inliers, self.prior, shorter=_SHORTER)
            best = max(best, other, key=lambda fit: fit.log_density @ inliers)
        return self.settle(inliers[:, None], [best], self.neighbours.first_guess)

    def grow(self, best: Candidate, most: int, *, forced: bool) -> Candidate:
        """Add modes while they help, up to `most`. If `forced`, any real gain is enough."""
        self._record(best, "")
        repairs = 0
        while len(best.fits) < most and repairs < 2:
            better = []
            for (shares, starts), promise in self._proposals(best, forced):
                candidate = self.settle(shares, starts, best.inputs, reconsider=True, to_beat=best.score)
                flaw = self._flaw(candidate, forced) or self._smooth(best, candidate, forced)
                flaw = flaw or self._poor_fit(best, candidate, forced)
                gain = self._gain(candidate, best, forced)
                self._record(candidate, flaw or ("" if gain > 0 else "gains too little"))
                if gain > 0 and not flaw:
                    better.append(candidate)
                    if _LARGE_PROMISE < promise < _KEPT * gain:
                        break
            if not better:
                break
            before, best = best, max(better, key=lambda candidate: candidate.score)
            repairs += len(best.fits) <= len(before.fits)
        while not forced and len(best.fits) > 2:
            k = int(best.counts.argmin())
            if all(self._far_apart(best, k, other) for other in range(len(best.fits)) if other != k):
                break
            smaller = self._without(best, k)
            if self._gain(best, smaller, forced) > 0 or self._flaw(smaller, forced):
                break
            self._record(best, "gains too little")
            best = smaller
        self._record(best, "")
        return best

    def with_mode(self, best: Candidate, rows: Floats) -> Candidate:
        """`best` with a new mode begun from the marked `rows` alone, if that helps.

        A split would begin from an expert that has bent to reach them, and leave the bend in the new one.
        """
        shares = np.column_stack([best.shares * (1 - rows[:, None]), rows])
        candidate = self.settle(shares, [None] * shares.shape[1], best.inputs, reconsider=True)
        gains = self._gain(candidate, best, False) > 0
        return candidate if gains and not self._flaw(candidate, False) else best

    def common_modes(self, candidate: Candidate) -> int:
        return int((self.represents @ candidate.shares > _MORE_THAN_A_FEW).sum())

    def settle(
        self,
        shares: Floats,
        starts: Sequence[ExpertFit | None],
        inputs: Inputs,
        *,
        reconsider: bool = False,
        sweeps: int = 6,
        prune: bool = True,
        to_beat: float = -np.inf,
    ) -> Candidate:
        """EM: refit each expert whose rows have changed, then share the rows out again.

        Rows are shared by leave-one-out predictions, so that no expert keeps a row by overfitting it.
        """
        fits, score = list(starts), -np.inf
        for sweep in range(sweeps):
            if prune and (alive := shares.sum(axis=0) >= _ALIVE).any():
                shares, fits = shares[:, alive], [fit for fit, keep in zip(fits, alive) if keep]
            settled = self._refit(fits, shares)
            if reconsider and sweep in (0, 2) and len(settled) > 1 and len(self.neighbours.candidates) > 2:
                inputs = self.neighbours.relevant(shares)
            candidate = self._share_out(settled, shares, inputs)
            progress = candidate.score - score
            if progress < _SETTLED + _SETTLED_A_ROW * len(shares) or candidate.score + 3 * progress < to_beat:
                break
            fits, shares, score = list(settled), candidate.shares, candidate.score
        return candidate

    def _refit(self, starts: Sequence[ExpertFit | None], shares: Floats) -> list[ExpertFit]:
        fits: dict[int, ExpertFit] = {}
        trend = None
        for k in np.argsort(-shares.sum(axis=0)):
            start, weights = starts[k], np.ascontiguousarray(shares[:, k])
            if start is not None and np.abs(start.weights - weights).sum() < _CHANGED:
                fits[k] = start
            else:
                prior = self.prior if start is None else start.prior
                fits[k] = self.fitter.fit(weights, prior, start=start, trend=trend, budget=15 if start else 25)
            trend = fits[k].expert.trend if trend is None else trend
        return [fits[k] for k in range(len(starts))]

    def _share_out(self, fits: list[ExpertFit], shares: Floats, inputs: Inputs) -> Candidate:
        evidence = np.column_stack([fit.log_density for fit in fits])
        wild = 1 - shares.sum(axis=1)
        for _ in range(4 if len(fits) > 1 or self.robust else 1):
            gate = np.log(self.neighbours.vote(inputs, shares)) if len(fits) > 1 else 0.0
            share = outliers.estimate_share(wild) if self.robust else 0.0
            responsibilities = outliers.mix(gate + evidence, self.fitter.y, share)[1]
            shares, wild = responsibilities[:, :-1], responsibilities[:, -1]
        overall = self.neighbours.vote((), shares)[0]
        votes = self.neighbours.blind_vote(inputs if len(fits) > 1 else (), evidence, overall, 1 - wild)
        # Modes that overlap everywhere are best served by their overall shares.
        scores = (outliers.mix(np.log(gate) + evidence, self.fitter.y, share)[0] for gate in (votes, overall))
        return Candidate(fits, inputs, responsibilities, votes, max(scores, key=np.sum))

    def _proposals(self, best: Candidate, forced: bool) -> Iterator[tuple[Division, float]]:
        """Ways to add a mode, each with the most that splitting that expert is expected to gain."""
        wild = best.responsibilities[:, -1]
        if wild.sum() >= _SMALLEST_MODE:
            yield (np.column_stack([best.shares, wild]), [*best.fits, None]), np.inf
        splits = [propose_splits(fit, self.fitter.y, self.neighbours, best.inputs, self.rng) for fit in best.fits]
        ranked = sorted(
            ((max(split.promise for split in pair), k) for k, pair in enumerate(splits) if pair), reverse=True
        )
        thorough = self.fitter.small or forced
        for rank, (promise, k) in enumerate(ranked[:2]):
            if rank and promise < 0 and not thorough:
                break
            of_outputs, of_residuals = splits[k]
            alike = np.abs(of_outputs.shares - of_residuals.shares) @ best.shares[:, k] < _SAME_SPLIT * best.counts[k]
            both = (promise > 0 or thorough) and not alike
            for split in [of_outputs, of_residuals] if both else [max(splits[k], key=lambda s: s.promise)]:
                yield best.divided(k, split.shares), promise

    def _far_apart(self, candidate: Candidate, j: int, k: int) -> bool:
        """Whether two experts' predictions differ by over four standard deviations on each one's rows."""
        a, b = candidate.fits[j], candidate.fits[k]
        return self.spatial and all(distance(a, b, candidate.shares[:, own]) > 16 for own in (j, k))

    def _without(self, candidate: Candidate, k: int) -> Candidate:
        """The candidate refitted after expert k's rows have gone to whichever others suit them."""
        others = [fit for index, fit in enumerate(candidate.fits) if index != k]
        evidence = np.column_stack([fit.log_density for fit in others])
        shares = np.delete(candidate.shares, k, axis=1)
        shares[np.arange(len(shares)), evidence.argmax(axis=1)] += candidate.shares[:, k]
        return self.settle(shares, others, candidate.inputs)

    def _gain(self, dearer: Candidate, cheaper: Candidate, forced: bool) -> float:
        """The nats that `dearer` gains on held-out rows, beyond its price. A system's is a standard error and more."""
        gains, outputs = dearer.scores - cheaper.scores, self.fitter.y.shape[1]
        if not self.spatial:
            # A spurious mode costs a regression little, but it fences off part of a system's space.
            price = 1 + outputs + min(_PRICE_A_ROW * len(gains), dearer.counts.min() / 2)
            return float(gains.sum() - price * (not forced))
        # A further expert's hyperparameters are tuned on these same rows, and each gains about a nat by that alone.
        chance = outputs * (self.fitter.x.shape[1] + 3)
        stretches = self.fitter.stretches or Stretches(np.arange(len(gains)))
        return float(gains.sum() - stretches.standard_error(gains) - chance)

    def _flaw(self, candidate: Candidate, forced: bool) -> str:
        if candidate.counts.min() < _SMALLEST_MODE:
            return "a mode is empty"
        for pair in combinations(range(len(candidate.fits)), 2):
            shares = candidate.shares[:, pair]
            noise_ratio, gap = contrast(candidate, pair)
            if noise_ratio < _LEAST_NOISE_RATIO and gap < self._least_gap and (self.spatial or not forced):
                return "two modes are alike"
            if locality(candidate, pair) < (_SOME_PLACE if forced or not self.spatial else _OWN_PLACE):
                common = (self.represents @ shares).min() > _MORE_THAN_A_FEW
                if not common or (self.spatial and noise_ratio < 25 and gap < 9):
                    return "a mode has no place of its own"
        return ""

    def _smooth(self, before: Candidate, candidate: Candidate, forced: bool) -> str:
        """With next to no noise, any corner of a smooth function predicts better under an expert of its own."""
        errors = sum(fit.weights[:, None] * np.abs(fit.errors) for fit in before.fits)
        errors = np.max(
            errors + before.responsibilities[:, -1:] * np.min([np.abs(fit.errors) for fit in before.fits], axis=0),
            axis=1,
        )
        slight = bool(np.average(errors, weights=candidate.shares[:, -1] + 1e-12) < _SLIGHT)
        return "fewer modes miss by too little" * (slight and self.spatial and not forced)

    def _poor_fit(self, before: Candidate, candidate: Candidate, forced: bool) -> str:
        """Two experts that agree where they meet are one function, unless one has noise that no expert could mend."""
        if forced or not self._mendable or len(candidate.fits) != len(before.fits) + 1:
            return ""
        parent = int((candidate.shares[:, -1] @ before.shares).argmax())
        noise_ratio, gap = contrast(candidate, (parent, -1))
        noisier = max(candidate.fits[parent], candidate.fits[-1], key=lambda fit: np.log(fit.expert.noise).sum())
        suspects = [noisier] if noise_ratio > _MUCH_NOISIER else [noisier, before.fits[parent]]
        poor = gap < _JUMP and any(self.fitter.structure(fit).beyond_place.max() > WORTH_A_NETWORK for fit in suspects)
        return "a better expert would do" * poor

    def _record(self, candidate: Candidate, flaw: str) -> None:
        trial = Trial(len(candidate.fits), candidate.score / len(self.represents), flaw)
        known = self.trials.get(trial.modes)
        if known is None or (not flaw, trial.score) > (not known.flaw, known.score) or trial.score == known.score:
            self.trials[trial.modes] = trial
