"""A mixture beside rows of its log: each row's mode, its held-out error, and what those say of the mixture."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats, Indices, Mask, Transitions
from staymode.fitting.expert_fit import ExpertFitter
from staymode.fitting.families import ModeRows, Tried
from staymode.mixture import (
    MOST_ROWS,
    Expert,
    ExpertPrior,
    GPExpert,
    Mixture,
    Residuals,
    Stretches,
    clustered,
    depths,
    glitched,
    heaped,
    lingering,
    memories,
    near,
    place_states,
    predict_rows,
)

# Rows. More would take longer than the search itself, and show only what is rarer still.
MOST_AUDITED = 40_000
# The mean sign of a clock's increments is at least this, since noise may reverse a few.
_ONE_WAY = 0.98


@dataclass(frozen=True)
class Rows:
    """Transitions with their whole past, as a mixture sees them.

    `numbers` are their places in the log, and `repeats` marks those that follow on from the row before.
    """

    x: Floats
    y: Floats
    increments: Floats
    numbers: Indices
    repeats: Mask
    glitches: Mask

    @classmethod
    def of(cls, data: Transitions, y: Floats, usable: Mask, history: int) -> "Rows":
        """Of a large log, evenly spaced runs."""
        depth = depths(data)
        numbers = np.flatnonzero(usable & (depth >= history))
        numbers = numbers[np.arange(len(numbers)) // 200 % (1 + max(len(numbers) - 1, 0) // MOST_AUDITED) == 0]
        repeats = np.append(False, np.diff(numbers) == 1)[: len(numbers)] & (depth[numbers] > 0)
        x = np.hstack([data[numbers].inputs, memories(data, history, numbers)])
        return cls(x, y[numbers], data.increments[numbers], numbers, repeats, glitched(data, history)[numbers])

    def repeats_among(self, own: Mask) -> Mask:
        return (self.repeats & np.roll(own, 1))[own]


@dataclass(frozen=True)
class Audit:
    """A mixture beside some of its rows. `learned` says whether it was fitted to them.

    `seed` is for any further expert that is fitted to these rows.
    """

    mixture: Mixture
    rows: Rows
    learned: bool = True
    seed: int = 0

    @cached_property
    def features(self) -> Floats:
        return self.mixture.state_map.features(self.rows.x)

    @cached_property
    def outputs(self) -> Floats:
        return self.mixture.state_map.outputs(self.rows.y)

    @cached_property
    def responsibilities(self) -> Floats:
        return self.mixture.explain(self.rows.x, self.rows.y)[1]

    @property
    def wild(self) -> Mask:
        return self.responsibilities[:, -1] > 0.5

    @cached_property
    def hazards(self) -> Mask:
        """The rows on disturbed ground that has no mode. No path over it is certified."""
        gate, coverage = self.mixture.gate, self.mixture.coverage
        assert gate is not None and coverage is not None
        return near(
            self.features[:, gate.columns], clustered(coverage.unexplained, coverage.resolution), coverage.resolution
        )

    @cached_property
    def surplus(self) -> Mask:
        """The rows of hovering and waiting, past the few that are needed."""
        state_map, rng, stretch = self.mixture.state_map, np.random.default_rng(0), self.mixture.record.stretch
        waits = lingering(self.points, self.rows.numbers // stretch, rng.random(len(self.points)))
        return waits | heaped(state_map.inputs(self.rows.x[:, : state_map.present]), rng)

    @cached_property
    def points(self) -> Floats:
        """The rows as the gate sees them, in resolutions."""
        gate, coverage = self.mixture.gate, self.mixture.coverage
        assert gate is not None and coverage is not None
        return self.features[:, gate.columns] / coverage.resolution

    @cached_property
    def labels(self) -> Indices:
        """Each row's mode. One that no mode explains has that of its ground."""
        labels = self.responsibilities[:, :-1].argmax(axis=1)
        if self.wild.any():
            labels[self.wild] = self.mixture.log_mode_probabilities(self.rows.x[self.wild]).argmax(axis=1)
        return labels

    @property
    def home(self) -> int:
        """The mode with the most rows."""
        return int(np.bincount(self.labels).argmax())

    @cached_property
    def errors(self) -> tuple[Floats, Floats]:
        """Each row's scaled error under its own mode, held out, and that error's variance."""
        errors, variances = np.empty((2, *self.outputs.shape))
        for mode in np.intersect1d(self.labels, range(self.mixture.modes)).tolist():
            own = self.labels == mode
            errors[own], variances[own] = self.errors_under(mode, own)
        return errors, variances

    def errors_under(self, mode: int, own: Mask) -> tuple[Floats, Floats]:
        expert, stretch = self.mixture.experts[mode], self.mixture.record.stretch
        x, y = self.features[own], self.outputs[own]
        if self.learned:
            stretches = Stretches(self.rows.numbers[own] // stretch) if stretch > 1 else None
            errors, variances = expert.held_out(x, y, self.weights(mode)[own], stretches)
        else:
            mean, variances = predict_rows(expert, x)
            errors = y - mean
        return errors, variances + expert.noise

    @cached_property
    def tried(self) -> dict[int, Tried]:
        """For each mode that has any, its expert beside its rows."""
        return {mode: self._tried(mode) for mode in np.unique(self.labels).tolist()}

    def _tried(self, mode: int) -> Tried:
        own, (errors, variances), mixture = self.labels == mode, self.errors, self.mixture
        numbers, expert = self.rows.numbers[own] // mixture.record.stretch, mixture.experts[mode]
        rows = ModeRows(
            self.features[own],
            self.outputs[own],
            self.weights(mode)[own],
            numbers,
            mixture.state_map,
            self.all_places,
            self.seed,
        )
        return Tried(expert, rows, errors[own], variances[own] - expert.noise)

    def weights(self, mode: int) -> Floats:
        """How far the mode's expert should learn from each row."""
        return self.responsibilities[:, mode] * (self.labels == mode) * ~(self.hazards | self.surplus)

    @cached_property
    def all_places(self) -> list[int]:
        """The states that are no rate, heading or clock."""
        state_map, ordinary = self.mixture.state_map, ~self.wild | self.wild.all()
        now = state_map.owners[: state_map.present + len(state_map.angles)]
        features = self.features[ordinary, : len(now)]
        straight = [i for i in range(self.outputs.shape[1]) if i not in state_map.angles and np.ptp(features[:, i]) > 0]
        # A state that only ever rises or falls, such as a battery's charge, is a clock and no place.
        steered = np.abs(np.sign(self.rows.increments).mean(axis=0)) < _ONE_WAY
        return place_states(features, now, self.outputs[ordinary], [index for index in straight if steered[index]])

    @cached_property
    def places(self) -> list[int]:
        """The states that say where the system is: the gate's, if it has enough of them."""
        found = self.all_places
        gated = [index for index in found if index in self.mixture.gate_inputs]
        return gated if len(gated) >= min(2, len(found)) else found[:3]

    @property
    def steps(self) -> Floats:
        """The scaled inputs and increments, in which the hull is drawn."""
        state_map = self.mixture.state_map
        return np.hstack(
            [
                state_map.inputs(self.rows.x[:, : state_map.present]),
                self.rows.increments / state_map.input_scale[: self.outputs.shape[1]],
            ]
        )

    def residuals(self, mode: int) -> Residuals:
        own, (errors, variances), state_map = (self.labels == mode) & ~self.hazards, self.errors, self.mixture.state_map
        inputs = self.features[own, : state_map.present + len(state_map.angles)]
        return Residuals.of(
            errors[own] / np.sqrt(variances[own]),
            inputs,
            self.rows.repeats_among(own),
            self.rows.glitches[own],
            self.mixture.history,
        )

    def nearest(self, x: Floats, values: Indices) -> Indices:
        """For each row of `x`, the one of `values` that goes with the nearest of these rows, as the gate sees them."""
        gate, coverage, state_map = self.mixture.gate, self.mixture.coverage, self.mixture.state_map
        assert gate is not None and coverage is not None
        points = state_map.features(x[:, : state_map.present])[:, gate.columns] / coverage.resolution
        return values[KDTree(self.points).query(points)[1]]

    def covering(self, mixture: Mixture) -> Mixture:
        """`mixture` with these rows in its coverage, and their jolts among its tails."""
        if not len(self.rows.y):
            return mixture
        residuals = tuple(
            own.joined(self.residuals(mode), min(1.0, (self.labels == mode).sum() / (float(expert.count) + 1e-9)))
            for mode, (own, expert) in enumerate(zip(mixture.residuals, mixture.experts))
        )
        coverage = mixture.coverage and mixture.coverage.extended(self.steps[~self.wild])
        return replace(mixture, residuals=residuals, coverage=coverage)

    def new_expert(self, own: Mask, prior: ExpertPrior, like: Expert) -> Expert:
        """For the rows marked. It is a GP, and starts from the trend of the one that it is `like`, if that is a GP."""
        rows = np.flatnonzero(own)[:: 1 + own.sum() // MOST_ROWS]
        rng, state_map = np.random.default_rng(0), self.mixture.state_map
        fitter = ExpertFitter(
            self.features[rows], self.outputs[rows], state_map, rng, small=False, lone=True, places=self.places
        )
        trend = like.trend if isinstance(like, GPExpert) else None
        return fitter.fit(np.ones(len(rows)), prior, trend=trend).expert
