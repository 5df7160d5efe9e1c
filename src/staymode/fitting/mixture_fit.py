"""The default fit: clean and scale the rows, find the modes on a sample, then condition on everything."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float

from staymode import limits
from staymode.data import Floats, Indices, Mask, as_count
from staymode.errors import InputError
from staymode.fitting.candidate import Candidate
from staymode.fitting.expert_fit import ExpertFit, ExpertFitter
from staymode.fitting.families import MOST_GP_INPUTS
from staymode.fitting.gating import GateDesign, regate
from staymode.fitting.memory import with_products
from staymode.fitting.neighbours import Neighbours
from staymode.fitting.overlooked import overlooked
from staymode.fitting.regimes import by_law
from staymode.fitting.search import Search
from staymode.mixture import (
    INPUT_GAP,
    MOST_ROWS,
    OUTPUT_GAP,
    STATE_GAP,
    Coverage,
    Expert,
    ExpertPrior,
    Experts,
    FitRecord,
    Gate,
    GatePrior,
    Mixture,
    StateMap,
    Stretches,
    as_priors,
    far_flung,
    heaped,
    lag_correlation,
    outliers,
    place_states,
)
from staymode.numerics import extent, numerical

# With fewer, a line through a small system's rows leaves nothing to judge the noise by.
FEWEST_ROWS = 10
# Each further mode costs a whole round of splits. More can be asked for by number.
MOST_AUTO_MODES = 6
# The room that the search's sample leaves for rows of a mode that it missed.
_RARE_ROWS = 256

Progress = Callable[[str], None]
# Nats a row that more inducing points must gain.
_WORTH_SLOWER_PLANS = 0.02
# Errors carry over if the correlation between one row's and the next's is past this.
_PERSISTENT = 0.6


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to fit.

    names: of the inputs. The first `states` are a system's state; 0 means a plain regression.
    rounding: each output's spread that is only floating-point error.
    stretch: how many consecutive rows are too alike to test one another.
    history: the steps to remember, or None to choose them.
    strides: the length of a brisk step in each state, for a log whose rows follow on.
    """

    names: Sequence[str]
    modes: int | str = "auto"
    seed: int = 0
    experts: Experts = None
    gate: GatePrior = field(default_factory=GatePrior)
    robust: bool | None = None
    states: int = 0
    angles: tuple[int, ...] = ()
    rounding: Floats = field(default_factory=lambda: np.zeros(1))
    history: int | None = 0
    strides: Floats | None = None
    stretch: int = 1
    progress: Progress = lambda stage: None

    def random_numbers(self) -> np.random.Generator:
        return np.random.default_rng(as_count("seed", self.seed, 2**63, least=0))

    def gate_design(self, state_map: StateMap) -> GateDesign:
        return replace(GateDesign.of(self.gate, self.names, self.states, state_map), strides=self.strides)


@numerical
def fit_mixture(x: Float[np.ndarray, "N I"], y: Float[np.ndarray, "N P"], options: Options) -> Mixture:
    """A mixture of GP experts for finite (N, inputs) `x` and (N, outputs) `y`."""
    modes, priors = modes_and_priors(options)
    fewest = max(FEWEST_ROWS, 5 * (modes or 1)) if options.states else 2
    if len(x) < fewest:
        raise InputError(
            f"Fitting needs at least {fewest} rows, but there are {len(x)}{' samples' * (not options.states)}."
        )
    rng = options.random_numbers()
    robust = modes != 1 if options.robust is None else options.robust
    rows = len(x)
    x, y, inliers, state_map, set_aside = prepared(x, y, options, robust, rng)

    def search_on(sample: Indices, represents: Floats) -> Search:
        features = state_map.features(x[sample])
        small = len(sample) <= 128
        outputs, places, stretches = state_map.outputs(y[sample]), [], None
        if options.states:
            ordinary = inliers[sample]
            places = place_states(features[ordinary], state_map.owners, outputs[ordinary], range(options.states))
            stretches = Stretches(sample // options.stretch) if options.stretch > 1 else None
        fitter = ExpertFitter(
            features, outputs, state_map, rng, small=small, lone=modes == 1, places=places, stretches=stretches
        )
        neighbours = Neighbours(
            features,
            state_map.owners,
            design.candidates,
            fixed=options.gate.inputs is not None,
            stretches=sample // options.stretch,
        )
        return Search(
            fitter,
            neighbours,
            priors[0],
            represents,
            rng,
            robust=robust,
            spatial=bool(options.states),
        )

    def finish(search: Search, found: Candidate) -> Mixture:
        found = _complete(search, found, modes, priors)
        options.progress("fitting the gate")
        return _assemble(search, found, design, x[sample], FitRecord(rows, 0.0, (), set_aside, options.stretch))

    if options.states and all(prior.mean == "linear" for prior in priors):
        state_map = with_products(state_map, x[inliers], y[inliers], options.stretch)
    design = options.gate_design(state_map)
    sample = np.arange(len(x)) if len(x) <= MOST_ROWS else np.sort(rng.choice(len(x), MOST_ROWS - _RARE_ROWS, False))
    search = search_on(sample, np.ones(len(sample)))
    options.progress("fitting one mode")
    found = search.single(inliers[sample].astype(float))
    options.progress("finding the modes")
    found = _grow(search, found, modes, sample)
    if not options.states and len(found.fits) > 1 and len(priors) == 1:
        found = by_law(search, found, modes or MOST_AUTO_MODES)
    mixture = finish(search, found)
    if len(x) > MOST_ROWS:
        options.progress("learning from every row")
        shares = mixture.explain(x, y)[1]
        suspect = overlooked(mixture, x, shares, sample)
        surprises = np.setdiff1d(np.flatnonzero(suspect), sample)
        if len(surprises) >= 10 and mixture.modes < (modes or MOST_AUTO_MODES):
            rare = rng.permutation(surprises)[:_RARE_ROWS]
            represents = np.repeat([len(x) / len(sample), len(surprises) / len(rare)], [len(sample), len(rare)])
            trials, sample = search.trials, np.concatenate([sample, rare])
            search = search_on(sample, represents)
            search.trials = trials
            inputs = mixture.gate_inputs if mixture.modes > 1 else search.neighbours.first_guess
            found = search.settle(shares[sample, :-1], [None] * mixture.modes, inputs)
            found = _grow(search, search.with_mode(found, suspect[sample].astype(float)), modes, sample)
            # The first search has judged all that is common. With these rows added, heavy tails can pass for it.
            if len(found.fits) > mixture.modes and search.common_modes(found) <= mixture.modes:
                mixture = finish(search, found)
                shares = mixture.explain(x, y)[1]
        mixture = _condition_on_all(mixture, x, y, shares)
    return mixture


def modes_and_priors(options: Options) -> tuple[int | None, list[ExpertPrior]]:
    """The number of modes, or None to choose it, and one prior for all experts or one for each."""
    auto = isinstance(options.modes, str) and options.modes == "auto"
    modes = None if auto else as_count('modes (unless "auto")', options.modes, limits.MODES)
    priors = as_priors(options.experts)
    if not isinstance(options.experts, Iterable) or isinstance(options.experts, str):
        return modes, priors
    if not priors or modes not in (None, len(priors)):
        raise InputError(f"experts must hold one prior for each of {modes} modes, but it holds {len(priors)}.")
    return len(priors), priors


def prepared(
    x: Floats, y: Floats, options: Options, robust: bool, rng: np.random.Generator
) -> tuple[Floats, Floats, Mask, StateMap, dict[str, int]]:
    """The rows worth fitting, which of them look ordinary, their `StateMap`, and what was set aside."""
    nothing = np.zeros(len(x), dtype=bool)
    flung = far_flung(x[:, : options.states or None], STATE_GAP if options.states else INPUT_GAP) if robust else nothing
    wild = far_flung(y, OUTPUT_GAP) if robust else nothing
    span = extent(x, ~flung)
    rounding = np.maximum(options.rounding, 1e-11 * np.abs(np.median(y, axis=0)))
    state_map = StateMap.of(span, y[~flung & ~wild], options.angles, rounding)
    heap = heaped(state_map.inputs(x), rng) & ~flung if robust else nothing
    counts = {"far from all the others": int(flung.sum()), "heaped on one spot": int(heap.sum())}
    if flung.any() or heap.any():
        kept = ~flung & ~heap
        x, y, wild = x[kept], y[kept], wild[kept]
    return x, y, ~wild, state_map, {reason: count for reason, count in counts.items() if count}


def _grow(search: Search, found: Candidate, modes: int | None, sample: Indices) -> Candidate:
    """Modes first, then more inducing inputs where they run short, which can reveal further modes."""
    for _ in range(3):
        found = search.grow(found, modes or MOST_AUTO_MODES, forced=modes is not None)
        if not any(fit.short_of_inducing for fit in found.fits) or (search.spatial and _persists(found, sample)):
            break
        if search.spatial and search.prior.adaptable and search.fitter.state_map.present > MOST_GP_INPUTS:
            break
        larger = search.settle(found.shares, [search.fitter.enlarged(fit) for fit in found.fits], found.inputs)
        if larger.score < found.score + _WORTH_SLOWER_PLANS * len(found.shares):
            # A small gain isn't worth slower plans, but a regression keeps what it has paid for.
            return larger if larger.score > found.score and not search.spatial else found
        found = larger
    return found


def _persists(found: Candidate, sample: Indices) -> bool:
    """Whether errors carry over from row to row. More inducing inputs would then only memorise each flight."""
    errors = sum(fit.weights[:, None] * fit.errors / np.sqrt(fit.variances) for fit in found.fits)
    return bool(lag_correlation(np.asarray(errors), np.flatnonzero(np.diff(sample) == 1)).min() > _PERSISTENT)


def _complete(search: Search, found: Candidate, modes: int | None, priors: list[ExpertPrior]) -> Candidate:
    """Give each expert its own prior, and add any that were asked for but have no rows."""
    found = _by_noise(found)
    fits, shares, wild = list(found.fits), found.shares, found.responsibilities[:, -1]
    while len(fits) < (modes or 0):
        fits.append(spare_expert(search.fitter, found.fits, priors[0]))
        shares = np.column_stack([shares, fits[-1].weights])
    found = replace(found, fits=fits, responsibilities=np.column_stack([shares, wild]))
    if len(priors) > 1:
        fits = [search.fitter.fit(fit.weights, prior) for fit, prior in zip(fits, priors)]
        found = search.settle(found.shares, fits, found.inputs, prune=False)
    return _by_noise(found)


def spare_expert(fitter: ExpertFitter, fits: list[ExpertFit], prior: ExpertPrior) -> ExpertFit:
    """An expert held at a broad prior around the largest one, so that a surprising row falls to it."""
    largest = max(fits, key=lambda fit: fit.weights.sum())
    noise = 64 * np.max([fit.expert.noise for fit in fits], axis=0) * fitter.state_map.output_scale**2
    return fitter.fit(np.zeros(len(fitter.y)), replace(prior, noise_variance=noise), trend=largest.expert.trend)


def _by_noise(found: Candidate) -> Candidate:
    order = np.argsort([np.log(fit.expert.noise).sum() for fit in found.fits])
    return replace(found, fits=[found.fits[k] for k in order], responsibilities=found.responsibilities[:, [*order, -1]])


def _assemble(search: Search, found: Candidate, design: GateDesign, x: Floats, record: FitRecord) -> Mixture:
    state_map, wild = search.fitter.state_map, found.responsibilities[:, -1]
    evidence = np.column_stack([fit.log_density for fit in found.fits])
    gate, coverage, log_gate = design.fit(search.neighbours, search.fitter.y, found, evidence)
    share = outliers.estimate_share(wild) if search.robust else 0.0
    units = float(np.log(state_map.output_scale).sum())
    score = float(search.represents @ outliers.mix(log_gate + evidence, search.fitter.y, share)[0]) - units
    trials = tuple(replace(trial, score=trial.score - units) for _, trial in sorted(search.trials.items()))
    experts = tuple(fit.expert for fit in found.fits)
    record = replace(record, score=score, trials=trials)
    return assembled(state_map, experts, gate, coverage, share, record, x, found.responsibilities)


def assembled(
    state_map: StateMap,
    experts: tuple[Expert, ...],
    gate: Gate | None,
    coverage: Coverage | None,
    outlier_share: float,
    record: FitRecord,
    x: Floats,
    responsibilities: Floats,
) -> Mixture:
    """A mixture of these parts, `described` by these rows."""
    span, centroids = np.zeros((2, x.shape[1])), np.zeros((len(experts), x.shape[1]))
    return described(
        Mixture(state_map, experts, gate, coverage, outlier_share, span, centroids, record), x, responsibilities
    )


def described(mixture: Mixture, x: Floats, responsibilities: Floats) -> Mixture:
    """With the span, the modes' centroids and the count of outliers taken from these rows."""
    shares, wild = responsibilities[:, :-1], responsibilities[:, -1] > 0.5
    set_aside = {**mixture.record.set_aside, "outliers": int(wild.sum())}
    return replace(
        mixture,
        span=extent(x, ~wild | wild.all()),
        centroids=(shares.T @ x + 1e-12 * x.sum(axis=0)) / (shares.sum(axis=0)[:, None] + 1e-12 * len(x)),
        record=replace(mixture.record, set_aside={why: count for why, count in set_aside.items() if count}),
    )


def _condition_on_all(mixture: Mixture, x: Floats, y: Floats, responsibilities: Floats) -> Mixture:
    features, scaled = mixture.state_map.features(x), mixture.state_map.outputs(y)
    experts = [
        expert.condition(features, scaled, weights * (weights > 1e-4))
        for expert, weights in zip(mixture.experts, responsibilities.T)
    ]
    share = mixture.outlier_share and outliers.estimate_share(responsibilities[:, -1])
    mixture = replace(mixture, experts=tuple(experts), outlier_share=share)
    return described(regate(mixture, features, responsibilities), x, responsibilities)
