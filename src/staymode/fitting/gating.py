"""Designing the gate: which inputs it sees, how finely, and which rows count as evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from staymode import limits
from staymode.data import Floats, Indices
from staymode.errors import InputError
from staymode.fitting.candidate import Candidate
from staymode.fitting.depths import row_depths
from staymode.fitting.gate_fit import LARGEST_DEVIATION, GateFit, fit_gate, gate_basis
from staymode.fitting.gathering import not_by_chance
from staymode.fitting.neighbours import MOST_GATE_INPUTS, Inputs, Neighbours
from staymode.mixture import (
    MOST_ROWS,
    Coverage,
    Gate,
    GatePrior,
    GateRows,
    Mixture,
    StateMap,
    clustered,
    near,
    one_a_spot,
    place_states,
    positive,
)
from staymode.numerics import bucket

# By the number of the gate's inputs: patches across each input's range, and inducing inputs to resolve them.
_PATCHES = {1: 10, 2: 10, 3: 6, 4: 4, 5: 3}
_INDUCING = {1: 64, 2: 256, 3: 512, 4: 512}
# The same for a gate over more inputs than those.
_WIDE_PATCHES, _WIDE_INDUCING = 2, 256
# However narrow a log is, its resolution is widened to no more than this many brisk steps.
_COARSEST_IN_STRIDES = 1.5
# Nats against a mode that a row can't be of. It is finite, so that sums stay numbers.
_RULED_OUT = 1e3
# An expert claims any row once it has so many of its own, and before that only those of which it has this share.
_FEWEST_ROWS, _A_SHARE = 10, 0.01
# Controls are tried if the states leave over the first share of the loss, and kept if they leave the second of that.
_EXPLAINED, _CLEARLY_BETTER = 0.3, 0.8
# Where modes overlap, the signal deviation is learned from here.
_FIRST_DEVIATION = 8.0
# The nats that another lengthscale must gain for the search to go on.
_WORTH_A_STEP = 0.2
# The inducing inputs double once they miss this share of the prior variance.
_MISSED = 0.01


@dataclass(frozen=True)
class GateDesign:
    """`candidates` are the inputs that the gate may use. The first `states` inputs are a system's state.

    `strides` are the lengths of a brisk step in each state, for a log whose rows follow on from one another.
    """

    prior: GatePrior
    candidates: Inputs
    states: int
    state_map: StateMap
    strides: Floats | None = None

    @classmethod
    def of(cls, prior: GatePrior, names: Sequence[str], states: int, state_map: StateMap) -> "GateDesign":
        if prior.inputs is None:
            return cls(prior, tuple(range(states or len(names))), states, state_map)
        lookup = {key: index for index, name in enumerate(names) for key in (name, index)}
        if not len(prior.inputs) or any(key not in lookup for key in prior.inputs):
            raise InputError(f"The gate's inputs must be among {list(names)}, but they are {list(prior.inputs)}.")
        return cls(prior, tuple(lookup[key] for key in prior.inputs), states, state_map)

    def fit(
        self, neighbours: Neighbours, y: Floats, found: Candidate, evidence: Floats
    ) -> tuple[Gate | None, Coverage | None, Floats]:
        """The gate, its coverage, and each row's leave-one-out log mode probabilities."""
        modes = len(found.fits)
        if modes == 1 and not self.states:
            return None, None, np.zeros_like(evidence)
        inputs = self._inputs(neighbours, y, found)
        columns = np.flatnonzero(np.isin(self.state_map.owners, inputs))
        points, wild = neighbours.x[:, columns], found.responsibilities[:, -1] > 0.5
        resolution = self.resolution(inputs, columns, points[~wild])
        unexplained = points[not_by_chance(points / resolution, wild)]
        used = ~wild & ~near(points, clustered(unexplained, resolution), resolution) if self.states else ~wild
        used = used if used.any() else ~used
        # An expert with next to no rows is only a prior, and has no claim on any row that wasn't given to it.
        claims = (found.counts > _FEWEST_ROWS) | (found.shares > _A_SHARE)
        rows = GateRows.fresh(points[used], _as_classes(np.where(claims, evidence, evidence - _RULED_OUT)[used]))
        labels = found.shares[used].argmax(axis=1)
        mapped = self.states > 0 and (len(inputs) <= MOST_GATE_INPUTS or self.prior.lengthscales is not None)
        depths = row_depths(rows.points, labels, resolution, max(modes, 2)) if mapped else rows.shift
        size = self._size(len(inputs), len(points), resolution)
        fit = self._best_fit(rows, depths, resolution, size, lone=bool(found.counts.min() < 1), mapped=mapped)
        log_gate = np.log(neighbours.vote((), found.shares))
        log_gate[used] = fit.left_out if modes > 1 else 0
        return (
            Gate(fit.gp, columns),
            Coverage(fit.rows, _row_modes(fit), unexplained, resolution, bool(self.states)),
            log_gate,
        )

    def fit_to_labels(
        self,
        columns: Int[np.ndarray, " G"],
        points: Float[np.ndarray, "N G"],
        shares: Float[np.ndarray, "N K"],
        hazards: Bool[np.ndarray, " N"],
        resolution: Float[np.ndarray, " G"],
    ) -> tuple[Gate, Coverage]:
        """The gate and coverage for rows of known modes. `hazards` marks rows of disturbed ground with no mode."""
        used = shares.any(axis=1) & ~near(points, clustered(points[hazards], resolution), resolution)
        used = used if used.any() else ~used
        counts = np.pad(shares[used], [(0, 0), (0, int(shares.shape[1] == 1))])
        rows = GateRows.merged(points[used], counts, resolution)
        inputs = len(set(self.state_map.owners[columns]))
        mapped = inputs <= MOST_GATE_INPUTS or self.prior.lengthscales is not None
        depths = row_depths(rows.points, rows.evidence.argmax(axis=1), resolution, counts.shape[1]) * mapped
        fit = self._best_fit(
            rows, depths, resolution, self._size(inputs, len(points), resolution), lone=True, mapped=mapped
        )
        return Gate(fit.gp, columns), Coverage(fit.rows, _row_modes(fit), points[hazards], resolution, True)

    def _inputs(self, neighbours: Neighbours, y: Floats, found: Candidate) -> Inputs:
        occupied = found.counts >= 3
        if neighbours.fixed:
            return self.candidates
        relevant = neighbours.relevant(found.shares[:, occupied]) if occupied.sum() > 1 else ()
        if not self.states:
            return relevant or self.candidates[:2]
        if relevant and (commanded := self._commanded(neighbours, found.shares[:, occupied], relevant)):
            return commanded
        places = self._places(neighbours.x, y, found)
        return neighbours.with_places(relevant, places, 2 if relevant else 3) or self.candidates[:1]

    def _commanded(self, neighbours: Neighbours, shares: Floats, states: Inputs) -> Inputs:
        """Inputs with controls or context among them, if those predict the modes clearly better than `states`."""
        loss = neighbours.loss(shares, states)
        if loss < _EXPLAINED * neighbours.loss(shares, ()):
            return ()
        wider = Neighbours(neighbours.x, neighbours.owners, range(self.state_map.present), fixed=False)
        inputs = wider.relevant(shares)
        return inputs if max(inputs) >= self.states and wider.loss(shares, inputs) < _CLEARLY_BETTER * loss else ()

    def _places(self, x: Floats, y: Floats, found: Candidate) -> list[int]:
        """The states that say where the system is, as opposed to rates and headings, which move other states."""
        fit, owners = found.fits[int(found.counts.argmax())], self.state_map.owners
        own = fit.weights >= 0.5 * fit.weights.max()
        varied = [i for i in self.candidates if np.ptp(x[:, i]) > 0]
        if len(varied) <= 2:
            return varied
        return place_states(x[own], owners, y[own], varied) or varied

    def resolution(
        self, inputs: Inputs, columns: Int[np.ndarray, " G"], points: Float[np.ndarray, "N G"]
    ) -> Float[np.ndarray, " G"]:
        owners, state_map = self.state_map.owners[columns], self.state_map
        if self.prior.lengthscales is None:
            extent = np.ptp(points, axis=0) if len(points) else np.zeros(len(columns))
            usual = self.usual_resolution(np.where(np.isin(owners, state_map.angles), 2 * np.pi, extent), len(inputs))
            if self.strides is None or (owners >= self.states).any():
                return usual
            # A log that keeps to one route is narrow across it, which is no reason to map that direction more finely.
            strides = self.strides[owners] / state_map.feature_scale[columns] + 1e-12
            return np.maximum(usual, strides * min((usual / strides).max(), _COARSEST_IN_STRIDES))
        given = dict(zip(self.candidates, positive("resolution", self.prior.lengthscales, len(self.candidates))))
        usual = self.usual_resolution(np.full(len(columns), 2.0), len(inputs)) * state_map.feature_scale[columns]
        return np.array([given.get(owner, own) for owner, own in zip(owners, usual)]) / state_map.feature_scale[columns]

    @staticmethod
    def usual_resolution(extent: Floats, inputs: int) -> Floats:
        return np.where(extent > 1e-3, extent, 2) / _PATCHES.get(inputs, _WIDE_PATCHES)

    def _size(self, inputs: int, rows: int, resolution: Floats) -> int:
        usual = _INDUCING.get(inputs, _WIDE_INDUCING)
        if self.prior.lengthscales is not None:
            needed = min(2 * float(np.prod(np.maximum(2 / resolution, 1))), rows, limits.INDUCING_POINTS)
            usual = bucket(int(needed), usual)
        return self.prior.inducing or (min(usual, 128) if rows <= 128 else usual)

    def _best_fit(
        self, rows: GateRows, depths: Floats, resolution: Floats, size: int, *, lone: bool, mapped: bool
    ) -> GateFit:
        """A gate that has `mapped` a system's ground is never smoother than its resolution. Others are as pays."""
        prior = self.prior
        sharp = lone or not rows.evidence[:, 1:].max() > -30
        deviation = (
            np.sqrt(prior.signal_variance)
            if prior.signal_variance
            else LARGEST_DEVIATION
            if sharp
            else _FIRST_DEVIATION
        )
        learn = "signal_variance" not in prior.frozen and not sharp

        def attempt(factor: float) -> GateFit:
            return fit_gate(
                gate_basis(prior.kernel, factor * resolution, rows.points, size),
                rows,
                depths,
                deviation,
                learn=learn,
            )

        if mapped or "lengthscales" in prior.frozen:
            return attempt(1.0)
        factor = 2.0 if prior.lengthscales is None else 1.0
        best = attempt(factor)
        for ratio in (2.0, 0.5):
            while 1 / 4 < factor * ratio < 32 and (other := attempt(factor * ratio)).score > best.score + _WORTH_A_STEP:
                best, factor = other, factor * ratio
            if factor > 2:
                break
        return best


def regate(
    mixture: Mixture, features: Floats, responsibilities: Floats, *, extend: bool = False, grow: bool = False
) -> Mixture:
    """The gate refitted to these rows, and if `extend` to its earlier ones too, with its design kept.

    If `grow`, its inducing inputs double once the rows have spread too far for them.
    """
    gate, coverage = mixture.gate, mixture.coverage
    if gate is None or coverage is None:
        return mixture
    basis, resolution = gate.gp.basis, coverage.resolution
    points, wild = features[:, gate.columns], responsibilities[:, -1] > 0.5
    # A short update is no measure of how often jumps come by chance, so all of its surprises are kept.
    kept = not_by_chance(points / resolution, wild) if len(points) > MOST_ROWS else wild
    classes, unexplained = max(2, mixture.modes), points[kept][-MOST_ROWS:]
    # No later row, however calm, makes an earlier hazard go away.
    unexplained = np.vstack([coverage.unexplained[: None if extend else 0], unexplained])
    if len(unexplained) > MOST_ROWS:
        unexplained = clustered(unexplained, resolution)
        # Each spot is kept twice over, since it takes two to make a hazard.
        unexplained = np.tile(unexplained[one_a_spot(unexplained / resolution)], (2, 1))
    used = ~wild & ~near(points, clustered(unexplained, resolution), resolution)
    points, counts = points[used], np.pad(responsibilities[used, :-1], [(0, 0), (0, int(mixture.modes == 1))])
    if extend and len(points) + len(coverage.modes) <= MOST_ROWS:
        rows = coverage.rows + GateRows.fresh(points, np.log(counts + 1e-300))
        labels = np.concatenate([coverage.modes, counts.argmax(axis=1)])
    else:
        if extend:
            points = np.vstack([coverage.rows.points, points])
            counts = np.vstack([np.eye(classes)[coverage.modes] * coverage.rows.weights[:, None], counts])
        rows = GateRows.merged(points, counts, resolution)
        labels = rows.evidence.argmax(axis=1)
    mapped = coverage.spatial and (basis.lengthscales < 2 * resolution).all()
    depths = row_depths(rows.points, labels, resolution, classes) * mapped
    basis = gate_basis(basis.kernel, basis.lengthscales, rows.points, basis.size)
    if grow and basis.size < limits.INDUCING_POINTS and basis.features(rows.points[::8])[1].mean() > _MISSED:
        basis = gate_basis(basis.kernel, basis.lengthscales, rows.points, 2 * basis.size)
    sweeps = 8 if rows.precision.any() else 40
    fit = fit_gate(basis, rows, depths, np.sqrt(gate.gp.signal_variance[0]), learn=False, sweeps=sweeps)
    coverage = replace(coverage, rows=fit.rows, modes=_row_modes(fit), unexplained=unexplained)
    return replace(mixture, gate=Gate(fit.gp, gate.columns), coverage=coverage)


def _as_classes(evidence: Floats) -> Floats:
    return evidence if evidence.shape[1] > 1 else np.column_stack([evidence, evidence - _RULED_OUT])


def _row_modes(fit: GateFit) -> Indices:
    """Where the experts can't tell, the gate decides. It never overrules a row that clearly shows its mode."""
    return (fit.rows.evidence + np.maximum(fit.left_out, -10)).argmax(axis=1)
