"""Multi-step training: an expert also learns from the inputs that its own forecasts lead to.

One-step training never sees those inputs. Where past steps are near copies of one another, it can then settle on
weights that predict one step well and run away over ten. The remedy follows Venkatraman, Hebert and Bagnell (2015):
replay the logged controls, and add each forecast input as a row whose output is the logged one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from staymode.data import Floats, Indices, Mask
from staymode.fitting.auditing import Audit
from staymode.mixture import Expert, Stretches, predict_rows

# Of the states, controls and context: the increment that is known without the experts, from any nominal model.
KnownStep = Callable[[Floats], Floats]

# The steps ahead that are tried, in turn.
HORIZONS = (4, 8, 16)
# Fewer leave too few to hold out, and more only take longer.
_FEWEST_WINDOWS, _MOST_WINDOWS = 40, 256
# Training is tried if the last step's increment is missed by this share of its spread, and this many one-step errors.
_MATERIAL, _COMPOUNDED = 0.1, 4.0
# The most that is left of the held-out error if a longer horizon is worth having.
_CLEARLY_LESS = 0.9
# In the model's units. A forecast that runs away is held here.
_FARTHEST = 10.0


@dataclass(frozen=True)
class _Replay:
    """The logged rows of one mode, along which an expert forecasts."""

    audit: Audit
    known_step: KnownStep

    def forecast(self, expert: Expert, firsts: Indices, steps: int) -> tuple[Floats, Floats, Floats]:
        """From each of the rows `firsts`: the features met, the logged outputs and the errors, each (steps, N, ·)."""
        rows, state_map = self.audit.rows, self.audit.mixture.state_map
        states, present, found = len(state_map.output_scale), state_map.present, []
        width, x = state_map.remembered // max(self.audit.mixture.history, 1), rows.x[firsts]
        for now in firsts + np.arange(steps)[:, None]:
            x[:, states:present] = rows.x[now, states:present]
            features, known = state_map.features(x), self.known_step(x[:, :present])
            outputs, logged = np.asarray(expert.mean(features)).clip(-_FARTHEST, _FARTHEST), rows.increments[now]
            found.append((features, state_map.outputs(logged - known), state_map.outputs(logged - known) - outputs))
            moves = known + state_map.output_centre + state_map.output_scale * outputs
            x[:, present:] = np.hstack([moves, x[:, states:width], x[:, present:]])[:, : state_map.remembered]
            x[:, :states] += moves
        features, outputs, errors = map(np.array, zip(*found))
        return features, outputs, errors

    def misses(self, expert: Expert, firsts: Indices) -> Floats:
        """The log of how far each forecast ends from the logged state, at the longest horizon."""
        return np.log(np.linalg.norm(self.forecast(expert, firsts, HORIZONS[-1])[2].sum(axis=0), axis=1) + 1e-12)

    def retrained(self, expert: Expert, weights: Floats, firsts: Indices, horizon: int) -> Expert:
        """On the logged rows and on the forecast ones, with half of the weight each."""
        x, y = (np.concatenate(part[1:]) for part in self.forecast(expert, firsts, horizon)[:2])
        shares = np.append(weights, np.full(len(x), weights.sum() / len(x))) / 2
        return expert.condition(np.vstack([self.audit.features, x]), np.vstack([self.audit.outputs, y]), shares)


def multi_step_trained(audit: Audit, mode: int, known_step: KnownStep) -> tuple[Expert, int]:
    """The mode's expert, trained at the horizon that forecasts held-out stretches best, and that horizon."""
    expert, weights, replay = audit.mixture.experts[mode], audit.weights(mode), _Replay(audit, known_step)
    firsts = _windows(weights > 0.5, audit.rows.repeats)
    if len(firsts) < _FEWEST_WINDOWS or not _compounds(replay.forecast(expert, firsts, HORIZONS[-1])[2]):
        return expert, 1
    # Windows don't overlap, so each is held out whole, with the rows in it.
    fold = Stretches(np.arange(len(firsts))).folds[0]
    tested, taught, kept = firsts[fold], np.delete(firsts, fold), weights.copy()
    kept[tested[:, None] + np.arange(HORIZONS[-1])] = 0
    trial = expert.condition(audit.features, audit.outputs, kept)
    best, chosen = replay.misses(trial, tested), 1
    for horizon in HORIZONS:
        trial = replay.retrained(trial, kept, taught, horizon)
        change = (misses := replay.misses(trial, tested)) - best
        if change.mean() + change.std() / np.sqrt(len(change)) < np.log(_CLEARLY_LESS):
            best, chosen = misses, horizon
        elif change.mean() > 0:
            break
    trained = expert
    for horizon in (horizon for horizon in HORIZONS if horizon <= chosen):
        trained = replay.retrained(trained, weights, firsts, horizon)
    return (expert, 1) if chosen == 1 else (_with_one_step_noise(trained, expert, audit, weights), chosen)


def _windows(own: Mask, repeats: Mask) -> Indices:
    """The first rows of evenly spread windows of the longest horizon, in which the mode's `own` rows follow on."""
    rows = np.arange(len(own))
    depth = rows - np.maximum.accumulate(rows * ~(repeats & own & np.roll(own, 1)))
    lasts = np.flatnonzero(depth % HORIZONS[-1] == HORIZONS[-1] - 1)
    return lasts[:: 1 + len(lasts) // _MOST_WINDOWS] - (HORIZONS[-1] - 1)


def _compounds(errors: Floats) -> bool:
    first, last = np.median(np.abs(errors[[0, -1]]), axis=1)
    return bool(((last > _MATERIAL) & (last > _COMPOUNDED * first)).any())


def _with_one_step_noise(trained: Expert, before: Expert, audit: Audit, weights: Floats) -> Expert:
    """The noise is that of single steps: as it was, and wider by as much as they are now predicted worse."""
    (new, variances), (old, _) = (predict_rows(expert, audit.features) for expert in (trained, before))
    errors = audit.outputs - new
    ratio = np.maximum(weights @ errors**2 / (weights @ (audit.outputs - old) ** 2 + 1e-300), 1)
    noise = before.noise if before.noise_frozen else ratio * before.noise
    return replace(trained, noise=noise, count=before.count).with_correlation(errors, variances, weights)
