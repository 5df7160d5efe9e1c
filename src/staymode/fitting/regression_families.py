"""Better experts for a regression. Its modes often differ only in their noise, so they may share one network."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from staymode.data import Floats
from staymode.fitting.families import WORTH_A_NETWORK, ModeRows, Tried, with_other_family, with_separate_gps
from staymode.fitting.mixture_fit import Options, modes_and_priors
from staymode.mixture import BlendedExpert, GPExpert, Mixture, NeuralExpert, Stretches, outliers, variance_factor
from staymode.numerics import numerical

# Fewer rows train no network worth having, and more only take longer.
_FEWEST_ROWS, _MOST_ROWS = 300, 40_000
# In more inputs than this, rows are too far apart for their neighbours to show a poor fit.
_MOST_DENSE_INPUTS = 6
# There a network is tried if the GPs leave under this share of a line's squared error, since the function then bends.
_BENT = 0.8
# The network's shares in a blend that are tried.
_SHARES = (0.5, 1.0)


@numerical
def with_better_experts(mixture: Mixture, x: Floats, y: Floats, options: Options) -> Mixture:
    """The `mixture` of GPs, with the family that was asked for or that predicts held-out rows best."""
    rng, priors = options.random_numbers(), modes_and_priors(options)[1]
    free = all(prior.adaptable for prior in priors) and len(x) >= _FEWEST_ROWS
    if not free and all(prior.family in ("auto", "gp") for prior in priors):
        return mixture
    taken, state_map = rng.permutation(len(x))[:_MOST_ROWS], mixture.state_map
    shares, log_gate = mixture.explain(x[taken], y[taken])[1][:, :-1], mixture.log_mode_probabilities(x[taken])
    x, y = state_map.features(x[taken]), state_map.outputs(y[taken])
    rows = ModeRows(x, y, shares.sum(axis=1), np.arange(len(x)), state_map, (), options.seed)

    def score(modes: list[Tried]) -> float:
        evidence = np.column_stack([own.expert.log_density(own.errors, own.variances) for own in modes])
        return float(outliers.mix(log_gate + evidence, y, mixture.outlier_share)[0].mean())

    before = [replace(rows, weights=own).tried(expert) for expert, own in zip(mixture.experts, shares.T)]
    better = with_separate_gps if free else with_other_family
    after = [better(own, prior) for own, prior in zip(before, cycle(priors))]
    if free and _worth_a_network(rows, after):
        network = NeuralExpert.fit(x, y, rows.weights, rows.stretches, rng)
        after = max(after, [_blended(own, network) for own in after], key=score)
    experts = tuple(replace(new.expert, count=old.count) for new, old in zip(after, mixture.experts))
    record = replace(mixture.record, score=mixture.record.score + score(after) - score(before))
    return replace(mixture, experts=experts, record=record)


def _worth_a_network(rows: ModeRows, modes: list[Tried]) -> bool:
    if any(own.structure.anywhere.max() > WORTH_A_NETWORK for own in modes):
        return True
    if rows.x.shape[1] <= _MOST_DENSE_INPUTS:
        return False
    design, folds = np.column_stack([np.ones(len(rows.x)), rows.x]), Stretches(rows.numbers)
    linear = sum(own.rows.weights @ folds.errors(design, rows.y, own.rows.weights) ** 2 for own in modes)
    return bool(np.any(sum(own.rows.weights @ own.errors**2 for own in modes) < _BENT * linear))


def _blended(known: Tried, network: NeuralExpert) -> Tried:
    """The mode's GP blended with the network, in the share that errs least, unless the GP alone does."""
    if not isinstance(known.expert, GPExpert) or (own := known.rows.weights > 0.5).sum() < 2:
        return known
    blends = [known.rows.tried(BlendedExpert.of(known.expert, network, share)) for share in _SHARES]
    best = min(known, *blends, key=lambda tried: np.log(tried.rows.weights @ tried.errors**2).sum())
    if best is known:
        return known
    noise = variance_factor(best.errors[own], np.ones_like(best.errors[own]), best.variances[own])
    # Few rows may show next to no noise, so it falls no further than the errors do.
    ratio = (known.rows.weights @ best.errors**2) / (known.rows.weights @ known.errors**2)
    return replace(best, expert=replace(best.expert, noise=np.maximum(noise, ratio * known.expert.noise)))
