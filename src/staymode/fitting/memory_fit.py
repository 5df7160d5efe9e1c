"""The fit for a log with memory: choose the history, map the ground, then give each kind of ground an expert."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from staymode import limits
from staymode.data import Floats, Indices, Mask, Transitions
from staymode.errors import InputError
from staymode.fitting.disturbed_places import disturbed_places
from staymode.fitting.expert_fit import ExpertFit, ExpertFitter
from staymode.fitting.gathering import not_by_chance
from staymode.fitting.gating import GateDesign
from staymode.fitting.ground import Ground, GroundSearch, Vicinity, slow_functions
from staymode.fitting.memory import HISTORIES, Regressors, choose_memory, padded_products
from staymode.fitting.mixture_fit import MOST_AUTO_MODES, Options, assembled, modes_and_priors, spare_expert
from staymode.fitting.neighbours import MOST_GATE_INPUTS, Inputs
from staymode.fitting.structure import MOST_PLACES
from staymode.mixture import (
    FOLDS,
    NO_OWNER,
    OUTPUT_GAP,
    STATE_GAP,
    ExpertPrior,
    FitRecord,
    Mixture,
    StateMap,
    Stretches,
    Trial,
    aftermath,
    depths,
    far_flung,
    lingering,
    memories,
    outliers,
    place_states,
    stretch_numbers,
)
from staymode.numerics import cells, extent, numerical

# The search takes so many, which puts dozens in each of a room's smallest patches.
_SEARCH_ROWS = 6000
# A regression on the past needs this many rows for each of its slopes.
_ROWS_A_SLOPE = 10
# The squared distance, for each output, past which a row is a jump, and no part of an expert's noise.
_WILD = 25.0
# A steady push adds no noise, so chance would decide whether it came first. Variances this close in log are a tie.
_SAME_NOISE = 0.4
# As shares of the size of the calm regression's errors in the patches: their mean, and what a pooled one leaves.
_NO_PUSH, _MOSTLY_MENDED = 0.15, 0.5
# However rough a patch of the same law is, its rows count for this much.
_LEAST_WEIGHT = 0.01
# The share of an output's error variance that the past must explain to show that the state lacks something.
_EXPLAINED_BY_PAST = 0.2


@dataclass(frozen=True)
class Chain:
    """The `rows` of `data` that have the `longest` past. `y` is what the experts predict, for every row of `data`.

    `mapped` are the places in which to map the ground, if they have been chosen from many.
    """

    data: Transitions
    y: Floats
    options: Options
    longest: int
    rows: Indices
    state_map: StateMap
    set_aside: dict[str, int]
    mapped: Inputs = ()

    @classmethod
    def of(cls, data: Transitions, y: Floats, usable: Mask, history: int | None, options: Options) -> "Chain | None":
        """None if too few rows follow on from one another to show any memory."""
        depth, width = depths(data), len(data.schema.state) + len(data.schema.control)
        supported = [h for h in HISTORIES[1:] if (depth >= h).sum() >= max(len(data) / 2, _ROWS_A_SLOPE * h * width)]
        if history and (depth >= history).sum() < 2 * FOLDS * history:
            raise InputError(
                f"history={history} needs rows that start where the last one ended, but only "
                f"{(depth >= history).sum():,} rows follow {history} such steps."
            )
        if not (longest := history or max(supported, default=0)):
            return None
        flung, wild = far_flung(data.states, STATE_GAP), far_flung(y, OUTPUT_GAP)
        # A jump spoils every row that remembers it.
        spoiled = np.convolve(flung | wild, np.ones(longest + 1))[: len(data)] > 0
        rows = np.flatnonzero(usable & (depth >= longest) & ~spoiled)
        if len(rows) < 2 * FOLDS:
            return None
        span, steps = extent(data.inputs, ~flung), np.abs(data.increments[rows]).max(axis=0)
        remembered = np.hstack([[-steps, steps], span[:, len(steps) : width]])
        state_map = StateMap.of(
            np.hstack([span, np.tile(remembered, longest)]), y[rows], options.angles, options.rounding
        )
        counts = {"too early in a run to have a past": depth < longest, "in or just after a jump": spoiled}
        set_aside = {why: int(marked.sum()) for why, marked in counts.items()}
        return cls(
            data, y, options, longest, rows, replace(state_map, remembered=longest * width, step_width=width), set_aside
        )

    @cached_property
    def design(self) -> GateDesign:
        return self.options.gate_design(self.state_map)

    @cached_property
    def all_places(self) -> list[int]:
        """The states that say where the system is."""
        rows, owners = self.rows[:: 1 + len(self.rows) // _SEARCH_ROWS], self.state_map.owners
        x = self.state_map.features(self.data.inputs[rows])
        varied = [index for index in range(self.options.states) if np.ptp(x[:, index]) > 0]
        straight = [index for index in varied if index not in self.options.angles]
        found = place_states(x, owners, self.state_map.outputs(self.y[rows]), straight)
        return found or varied or [0]

    @property
    def places(self) -> list[int]:
        """Those that are mapped."""
        return list(self.mapped) or self.all_places[:MOST_GATE_INPUTS]

    def focused(self) -> "Chain":
        """Of many places, mapping those in which the ground is disturbed."""
        if len(self.all_places) <= MOST_PLACES or self.options.gate.inputs is not None:
            return self
        columns = self.regressors
        found = disturbed_places(columns.features, self.all_places, columns.commanded, self.targets, self.folds)
        return replace(self, mapped=found) if found else self

    @cached_property
    def map(self) -> tuple[Indices, Floats, Floats]:
        """The gate's columns, each row's point in them, and their resolution."""
        inputs = tuple(self.places) if self.options.gate.inputs is None else self.design.candidates
        columns = np.flatnonzero(np.isin(self.state_map.owners, inputs))
        points = self.state_map.features(self.data.inputs[self.rows])[:, columns]
        return columns, points, self.design.resolution(inputs, columns, points)

    @cached_property
    def stretches(self) -> Indices:
        return stretch_numbers(self.data, self.options.stretch)[self.rows]

    @cached_property
    def moving(self) -> Indices:
        """Of `rows`, all but the surplus where the system lingered."""
        return np.flatnonzero(~lingering(self.map[1] / self.map[2], self.stretches, self._uniforms))

    @cached_property
    def sample(self) -> Indices:
        """Of `moving`, few enough to search. Rows are taken from crowded ground, so that none is left bare."""
        cell = cells(self.map[1][self.moving] / self.map[2], 0.5)
        crowding = self._uniforms[self.moving] * np.bincount(cell)[cell]
        return self.moving[np.sort(np.argsort(crowding)[:_SEARCH_ROWS])]

    @cached_property
    def _uniforms(self) -> Floats:
        return self.options.random_numbers().random(len(self.rows))

    def inputs(self, picked: Indices, history: int) -> Floats:
        rows = self.rows[picked]
        return np.hstack([self.data.inputs[rows], memories(self.data, history, rows)])

    @cached_property
    def regressors(self) -> Regressors:
        owners, states = self.state_map.owners, self.options.states
        now, width = owners[owners != NO_OWNER], self.state_map.remembered // self.longest
        features = self.state_map.features(self.inputs(self.sample, self.longest))
        # An angle is never a bare place: gravity and thrust turn with it.
        is_place = np.isin(owners, np.setdiff1d(self.places, self.options.angles))
        commanded = np.append(
            (now >= states) | np.isin(now, self.options.angles), np.tile(np.arange(width) >= states, self.longest)
        )
        lags = np.append(np.zeros_like(now), np.repeat(np.arange(1, self.longest + 1), width))
        return Regressors(
            features, lags, ~is_place, commanded, slow_functions(features[:, np.isin(owners, self.places)])
        )

    @cached_property
    def targets(self) -> Floats:
        return self.state_map.outputs(self.y[self.rows[self.sample]])

    @cached_property
    def folds(self) -> Stretches:
        return Stretches(self.stretches[self.sample])

    @cached_property
    def first_memory(self) -> tuple[int, NDArray[np.int64]]:
        """The `memory` of all the rows, before any patch is known."""
        return self.memory(np.ones(len(self.sample)))

    def memory(self, weights: Floats) -> tuple[int, NDArray[np.int64]]:
        """The history and the products that the weighted rows of the sample call for."""
        return choose_memory(self.regressors, self.targets, weights, self.folds, fixed=bool(self.options.history))


@numerical
def needs_memory(chain: Chain | None) -> bool:
    return chain is not None and chain.first_memory[0] > 0


@numerical
def past_predicts_errors(chain: Chain, mixture: Mixture) -> bool:
    """Whether the past explains much of some output's errors under a `mixture` that has no memory."""
    x, y = chain.inputs(chain.sample, 0), chain.y[chain.rows[chain.sample]]
    prediction, own = mixture.predict(x), (np.arange(len(x)), mixture.responsibilities(x, y).argmax(axis=1))
    deviations = np.sqrt(prediction.expert_variances + prediction.noise_variances)[own]
    errors = ((y - prediction.expert_means[own]) / deviations).clip(-3, 3)
    # An expert may have learned its own rows' errors, but the increments that it failed to predict show in the next.
    design, lags = chain.regressors.whole_design(np.empty((0, 3), np.int64))
    earlier = np.roll(errors, 1, axis=0) * (np.diff(chain.rows[chain.sample], prepend=-2) == 1)[:, None]
    left = chain.folds.errors(np.hstack([design[:, lags <= chain.first_memory[0]], earlier]), errors, np.ones(len(x)))
    return bool((left.var(axis=0) < (1 - _EXPLAINED_BY_PAST) * errors.var(axis=0)).any())


@numerical
def fit_with_memory(chain: Chain) -> Mixture | None:
    """None if the calm ground turns out to need no memory."""
    options = chain.options
    modes, priors = modes_and_priors(options)
    if not (needs_memory(chain) and needs_memory(chain := chain.focused())):
        return None
    history, products = chain.first_memory
    options.progress("finding the modes")
    vicinity = Vicinity(chain.map[1][chain.sample] / chain.map[2], chain.folds)
    search = GroundSearch(*chain.regressors.design(history, products), chain.targets, vicinity)
    found = [search.all_calm()]
    while found[-1].kinds < max(modes or 0, MOST_AUTO_MODES) and (wider := search.with_patch(found[-1])):
        found.append(wider)
    ground = found[-1]
    if not (one_law := _is_one_law(found[0], ground)) and ground.kinds > 1:
        # The patches swayed the first choice: their pushes last, which looks like memory.
        history, products = chain.memory(ground.calm)
        if not history:
            return None
        search = GroundSearch(*chain.regressors.design(history, products), chain.targets, vicinity)
        again = search.settled(ground.labels, ground)
        ground = _unless_emptied(again, ground)
        ground = _unless_emptied(search.split(ground, modes or MOST_AUTO_MODES), ground)
    units = float(np.log(chain.state_map.output_scale).sum())
    trials = tuple(Trial(each.kinds, float(each.scores.mean()) - units, "") for each in found)
    return _mixture(chain, _state_map(chain, history, products), ground, modes or ground.kinds, priors, trials, one_law)


def _is_one_law(pooled: Ground, ground: Ground) -> bool:
    """Whether the patches have no push, and most of their errors come from what the calm rows alone can't teach.

    A machine that repeats one manoeuvre accelerates only in a few places. They are rough, and they alone show its mass.
    """
    if not (patches := ground.labels > 0).any():
        return False
    errors = ground.errors[patches]
    sizes, pooled_sizes = (np.sqrt((each**2).mean(axis=0)) for each in (errors, pooled.errors[patches]))
    return bool(
        (np.abs(errors.mean(axis=0)) < _NO_PUSH * sizes).all() and (pooled_sizes < _MOSTLY_MENDED * sizes).all()
    )


def _unless_emptied(ground: Ground, before: Ground) -> Ground:
    """EM may leave a kind with no rows, and then the map `before` it stands."""
    return ground if len(np.unique(ground.labels)) == ground.log_priors.shape[1] else before


def _state_map(chain: Chain, history: int, products: NDArray[np.int64]) -> StateMap:
    full = chain.state_map
    remembered = full.remembered // chain.longest * history
    inputs = slice(full.present + remembered)
    return replace(
        full,
        input_centre=full.input_centre[inputs],
        input_scale=full.input_scale[inputs],
        remembered=remembered,
        products=padded_products(products),
    )


def _mixture(
    chain: Chain,
    state_map: StateMap,
    ground: Ground,
    modes: int,
    priors: list[ExpertPrior],
    trials: tuple[Trial, ...],
    one_law: bool,
) -> Mixture:
    """Kinds of ground beyond the `modes` asked for get no expert, and are kept as hazards."""
    options, y = chain.options, chain.targets
    history = state_map.remembered * chain.longest // chain.state_map.remembered
    x, robust = chain.inputs(chain.sample, history), options.robust is not False
    rng = np.random.default_rng(options.seed)
    fitter = ExpertFitter(
        state_map.features(x), y, state_map, rng, small=False, lone=True, places=chain.places, stretches=chain.folds
    )
    distances = np.choose(ground.labels, [ground.noise(kind).distances(ground.errors) for kind in range(ground.kinds)])
    wild = robust & (distances > _WILD * y.shape[1])
    kinds = min(modes, ground.kinds)
    shares = np.eye(max(modes, ground.kinds))[ground.labels][:, :modes] * ~wild[:, None]
    fits = _experts(fitter, shares, kinds, priors)
    if one_law and len(priors) == 1 and priors[0].adaptable:
        fits[:kinds] = _with_one_law(fitter, fits[:kinds], ground.errors, ~wild)
    noises = np.array([np.log(fit.expert.noise).mean() for fit in fits])
    order = np.argsort(noises - _SAME_NOISE * (np.arange(modes) == 0))
    fits, shares = [fits[k] for k in order], shares[:, order]

    options.progress("fitting the gate")
    columns, points, resolution = chain.map
    points, unmodelled = points[chain.sample], ground.labels >= modes
    hazards = unmodelled | _struck(points / resolution, wild & (ground.labels == 0), chain.rows[chain.sample], history)
    gate, coverage = chain.design.fit_to_labels(columns, points, shares, hazards, resolution)

    share = outliers.estimate_share(wild.astype(float)) if robust else 0.0
    log_gate = np.pad(ground.log_priors[:, :kinds], [(0, 0), (0, modes - kinds)], constant_values=-np.inf)[:, order]
    log_gate -= np.logaddexp.reduce(log_gate, axis=1, keepdims=True)
    densities = outliers.mix(log_gate + np.column_stack([fit.log_density for fit in fits]), y, share)[0]
    score = float(densities.mean() - np.log(state_map.output_scale).sum())
    set_aside = chain.set_aside | {"while lingering on one spot": len(chain.rows) - len(chain.moving)}
    record = FitRecord(len(chain.data), score, trials, set_aside, options.stretch)
    mixture = assembled(
        state_map,
        tuple(fit.expert for fit in fits),
        gate,
        coverage,
        share,
        record,
        x[:, : state_map.present],
        np.column_stack([shares, wild]),
    )
    if len(chain.moving) > len(chain.sample) and not one_law:
        options.progress("learning from every row")
        labels = np.eye(max(modes, ground.kinds))[ground.labels][:, order]
        mixture = _conditioned_on_all(mixture, chain, history, labels)
    return mixture.measuring_unknown_past(x, history)


def _experts(fitter: ExpertFitter, shares: Floats, kinds: int, priors: list[ExpertPrior]) -> list[ExpertFit]:
    """One for each column of `shares`. The others start from the calm one, since the vehicle is the same."""
    priors = priors * limits.MODES
    calm = fitter.fit(shares[:, 0].copy(), priors[0])
    fits = [calm, *(fitter.fit(shares[:, k].copy(), priors[k], trend=calm.expert.trend) for k in range(1, kinds))]
    return fits + [spare_expert(fitter, fits, priors[k]) for k in range(kinds, shares.shape[1])]


def _with_one_law(fitter: ExpertFitter, fits: list[ExpertFit], errors: Floats, usable: Mask) -> list[ExpertFit]:
    """Experts with one function, learned from all the rows by their precision, and each the noise of its own rows."""
    calm, others = fits[0].weights, usable * (fits[0].weights == 0)
    sizes = [np.average(errors**2, axis=0, weights=rows + 1e-12) for rows in (calm, others)]
    law = fitter.fit(calm + others * np.clip((sizes[0] / sizes[1]).min(), _LEAST_WEIGHT, 1), fits[0].prior)

    def sharing(own: ExpertFit) -> ExpertFit:
        worse = np.maximum(own.weights @ law.errors**2 / (own.weights @ own.errors**2 + 1e-300), 1)
        expert = replace(own.expert, gp=law.expert.gp, noise=own.expert.noise * worse)
        return replace(law, expert=expert, weights=own.weights)

    return [sharing(own) for own in fits]


def _struck(points: Floats, wild: Mask, rows: Indices, history: int) -> Mask:
    """The outliers that make hazards. One jolt spoils every row that remembers it, and counts once."""
    own = ~aftermath(wild, np.diff(rows, prepend=-2) == 1, history)
    struck = np.zeros(len(wild), bool)
    struck[own] = not_by_chance(points[own], wild[own])
    return struck


def _conditioned_on_all(mixture: Mixture, chain: Chain, history: int, labels: Floats) -> Mixture:
    """Each row takes the `labels` of the nearest row of the sample."""
    _, points, resolution = chain.map
    nearest = KDTree(points[chain.sample] / resolution).query(points[chain.moving] / resolution)[1]
    x, y = chain.inputs(chain.moving, history), chain.y[chain.rows[chain.moving]]
    shares = labels[nearest] * (mixture.explain(x, y)[1][:, -1:] < 0.5)
    features, scaled = mixture.state_map.features(x), mixture.state_map.outputs(y)
    experts = [
        expert.condition(features, scaled, own) if own.any() else expert
        for expert, own in zip(mixture.experts, shares.T)
    ]
    return replace(mixture, experts=tuple(experts))
