"""The model of a dynamical system: a mixture over the state's increments, under the user's names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from staymode.data import Floats, Indices, Schema, Transitions, as_count, as_rows
from staymode.errors import InputError
from staymode.fitting import Audit, Rows, Safety, update_mixture, updated_safety, with_news
from staymode.mixture import (
    Mixture,
    Noise,
    Prediction,
    depths,
    lag_correlation,
    lengthened,
    memories,
    moves,
    stopped_by_wall,
)
from staymode.model.summary import Summary, summarise
from staymode.numerics import Array, by_chunks, jnp, numerical

Nominal = Callable[[Array, Array], Array]

# Enough for a report's plots and checks, in a file of about a megabyte.
SAMPLE_ROWS = 8000
# With fewer, chance alone gives a correlation of 0.3.
_FEWEST_PAIRS = 50


@dataclass(frozen=True, repr=False)
class Model:
    """Learned dynamics: next state = state (or `nominal(state, control)`) + an increment that depends on the mode.

    `sample` holds at most `SAMPLE_ROWS` of the transitions, in runs, for plots and reports.
    `persistence` is each state's correlation between one step's noise and the next's. Certificates draw
    their noise with it, because errors that persist add up faster than independent ones.
    `safety` is learned from the rows that were flagged unsafe, if any were.

    >>> model.mode_probabilities([[-2, 0], [1.5, 0.5]]).argmax(axis=1)
    array([0, 1])
    """

    mixture: Mixture
    schema: Schema
    sample: Transitions
    persistence: Float[np.ndarray, " D"]
    nominal: Nominal | None = None
    safety: Safety | None = None

    @property
    def modes(self) -> int:
        return self.mixture.modes

    @property
    def history(self) -> int:
        """How many past steps the next one depends on."""
        return self.mixture.history

    @property
    def state_limits(self) -> Float[np.ndarray, "2 D"]:
        """(low, high) of the states in the data."""
        return self.mixture.span[:, : len(self.schema.state)]

    @property
    def control_limits(self) -> Float[np.ndarray, "2 U"]:
        """(low, high) of the controls in the data."""
        return self.mixture.span[:, len(self.schema.state) :][:, : len(self.schema.control)]

    def mode_probabilities(
        self, states: ArrayLike, controls: ArrayLike | None = None, context: ArrayLike | None = None
    ) -> Float[np.ndarray, "N K"]:
        """(N, K). Controls and context are needed only if the gate uses them."""
        return np.exp(self.mixture.log_mode_probabilities(self.inputs(states, controls, context, gate_only=True)))

    def gating(
        self, states: ArrayLike, controls: ArrayLike | None = None, context: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """The gating functions' posterior mean and variance: (N, 1) for one or two modes, else (N, K)."""
        return self.mixture.gating(self.inputs(states, controls, context, gate_only=True))[:2]

    def seen(
        self, states: ArrayLike, controls: ArrayLike | None = None, context: ArrayLike | None = None
    ) -> Bool[np.ndarray, " N"]:
        """Whether the data pass close enough to each state that no patch could hide there: (N,) booleans."""
        gate, coverage = self.mixture.gate, self.mixture.coverage
        assert gate is not None and coverage is not None
        features, inputs = self.mixture.state_map.features, self.inputs(states, controls, context, gate_only=True)
        return by_chunks(lambda rows: coverage.covers(features(rows), gate.columns), inputs)

    def predict(
        self,
        states: ArrayLike,
        controls: ArrayLike | None = None,
        context: ArrayLike | None = None,
        *,
        past: Transitions | None = None,
    ) -> Prediction:
        """The distribution of the next state. A predicted angle is left unwrapped, near the present one.

        For a model with memory, `past` holds the transitions that led here. Without it the prediction is as wide as
        it must be for a system that could be moving in any of the ways that were logged.
        """
        inputs = self.inputs(states, controls, context)
        memory = np.nan if past is None else self.memory_after(past).ravel()
        return self.predict_rows(np.hstack([inputs, np.full((len(inputs), self.mixture.state_map.remembered), memory)]))

    def predict_rows(self, x: Floats) -> Prediction:
        """`predict` for inputs that have their memory beside them, as `rows` gives them."""
        return self.mixture.predict(x, _baseline(x, self.schema, self.nominal))

    def log_density(self, data: Transitions) -> Float[np.ndarray, " N"]:
        """log p(next state | state, control, the rows before), joint over the state's dimensions: (N,).

        It includes the small share for outliers, which a `Prediction` leaves out.
        Rows that are shorter than the model's step each get the value of the step that they are part of.
        """
        steps, owners = self._as_steps(data)
        return self.mixture.explain(*self.rows(steps))[0][owners]

    def assess(self, data: Transitions) -> tuple[Prediction, Floats]:
        """For each of `steps(data)`, its prediction from the rows before it and its `log_density`, in one pass."""
        x, y = self.rows(data)
        prediction = self.mixture.predict(x)
        means = prediction.expert_means + _baseline(x, self.schema, self.nominal)[:, None]
        moments = prediction.expert_means, prediction.expert_variances, prediction.mode_probabilities
        densities = self.mixture.explained(y, *moments, self.mixture.outlier_share)[0]
        return replace(prediction, expert_means=means), densities

    def responsibilities(self, data: Transitions) -> Float[np.ndarray, "N K"]:
        """Which mode made each transition, given its outcome too: (N, K)."""
        steps, owners = self._as_steps(data)
        return self.mixture.responsibilities(*self.rows(steps))[owners]

    def error_correlations(self, data: Transitions) -> Floats | None:
        """Each state's correlation between one step's error and the next's, or None if few rows follow on."""
        data = self.steps(data)
        earlier = np.flatnonzero(data.continues & (depths(data)[:-1] >= self.history))
        if len(earlier) < _FEWEST_PAIRS:
            return None
        x, y = self.rows(data)
        prediction = self.predict_rows(x)
        own = np.arange(len(data)), self.mixture.responsibilities(x, y).argmax(axis=1)
        spread = np.sqrt(prediction.expert_variances + prediction.noise_variances)[own]
        errors = self.schema.difference(data.next_states, prediction.expert_means[own]) / spread
        # Jumps and steps into walls come in runs, and are no part of the noise.
        ordinary = (np.abs(errors) < 5).all(axis=1) & ~stopped_by_wall(data.inputs, data.next_states)
        # Nor is ground that the model has set apart as a hazard.
        ordinary &= self.seen(data.states, data.controls, data.context)
        return lag_correlation(errors, earlier[ordinary[earlier] & ordinary[earlier + 1]])

    def fault(self, modes: Sequence[int] = (0,)) -> str:
        """Why these modes' predictions can't be trusted and what to log instead, or "" if they pass their checks."""
        return Noise.of(self.mixture, modes, self.persistence).fault(self.schema.state)

    def update(self, data: Transitions, *, surprises: int | None = None) -> "Model":
        """A model that has learned from `data` too. Its modes keep their numbers, and any new one comes last.

        The lengthscales, the resolution and a network's hidden layers stay as they are.
        Where the new rows show that a patch has come or gone, they replace the old ones. Other ground stays as it was.
        If `surprises` names a mode, transitions that no mode explains count for it, and nothing else is looked for.
        """
        if surprises is not None:
            as_count("surprises", surprises, self.modes - 1, least=0)
        if not len(checked_transitions(data)):
            return self
        safety = updated_safety(self.safety, self.mixture, self.sample, data)
        data = self.steps(data)
        if surprises is None:
            return replace(self._following(data), safety=safety)
        mixture = update_mixture(self.mixture, *self.rows(data), surprises=surprises)
        mixture = self._audit(data, learned=False).covering(mixture)
        return replace(self, mixture=mixture, sample=sampled_runs(self.sample + sampled_runs(data)), safety=safety)

    @numerical
    def _following(self, data: Transitions) -> "Model":
        old, new, (x, y) = self._audit(self.sample, learned=True), self._audit(data, learned=False), self.rows(data)
        mixture, labels, outdated = with_news(old, new)
        shares = self.mixture.explain(x, y)[1]
        shares = np.insert(shares, [self.modes] * (mixture.modes - self.modes), 0, axis=1)
        if (labels >= 0).any():
            labels = new.nearest(x, labels)
            shares[labels >= 0] = np.eye(mixture.modes + 1)[labels[labels >= 0]]
        mixture = update_mixture(mixture, x, y, responsibilities=shares)
        kept = self.sample[np.setdiff1d(np.arange(len(self.sample)), old.rows.numbers[outdated])]
        return replace(
            self, mixture=Audit(mixture, new.rows).covering(mixture), sample=sampled_runs(kept + sampled_runs(data))
        )

    def _audit(self, data: Transitions, *, learned: bool) -> Audit:
        usable = ~stopped_by_wall(data.inputs, data.next_states)
        return Audit(self.mixture, Rows.of(data, regression_rows(data, self.nominal)[1], usable, self.history), learned)

    def summary(self) -> Summary:
        """Each mode's share, drift and noise, the held-out score, and the evidence for the number of modes."""
        return summarise(self.mixture, self.schema, self.sample, self.predict_rows)

    def inputs(
        self,
        states: ArrayLike,
        controls: ArrayLike | None,
        context: ArrayLike | None,
        *,
        gate_only: bool = False,
    ) -> Floats:
        """States, controls and context side by side, checked. One row of controls or context serves all."""
        parts = [as_rows("states", states, len(self.schema.state))]
        for name, given, names in (
            ("controls", controls, self.schema.control),
            ("context", context, self.schema.context),
        ):
            first = sum(part.shape[1] for part in parts)
            own = range(first, first + len(names))
            if given is None and names and (not gate_only or set(own) & set(self.mixture.gate_inputs)):
                raise InputError(f"This model needs {name}: {', '.join(names)}.")
            rows = self.mixture.span[:, own].mean(axis=0)[None] if given is None else as_rows(name, given, len(names))
            if len(rows) not in (1, len(parts[0])):
                raise InputError(f"{name} has {len(rows)} rows, but states has {len(parts[0])}.")
            parts.append(np.broadcast_to(rows, (len(parts[0]), len(names))))
        return np.hstack(parts)

    def rows(self, data: Transitions) -> tuple[Floats, Floats]:
        """The inputs, with their memory, and the outputs that the mixture sees for these transitions."""
        data = self.steps(data)
        x, y = regression_rows(data, self.nominal)
        return np.hstack([x, memories(data, self.history)]) if self.history else x, y

    def steps(self, data: Transitions) -> Transitions:
        """`data` in the model's column order and at its step, which may span several logged rows."""
        return self._as_steps(data)[0]

    def memory_after(self, past: Transitions) -> Floats:
        """The last `history` steps of `past`, latest first: each one's increment, then its control."""
        if not self.history:
            return np.empty((0, len(self.schema.state) + len(self.schema.control)))
        needed = self.history * self._stride(checked_transitions(past, "past"))
        if (known := depths(past)[-1] + 1 if len(past) else 0) < needed:
            raise InputError(
                f"This model remembers {self.history} steps, so past must end with {needed} rows that follow on from "
                f"one another, but it ends with {known}."
            )
        return moves(self.steps(past[-needed:]))[::-1]

    def _stride(self, data: Transitions) -> int:
        mine, theirs = self.schema.dt, data.schema.dt
        return max(1, round(mine / theirs)) if mine and theirs and self.mixture.record.stride > 1 else 1

    def _as_steps(self, data: Transitions) -> tuple[Transitions, Indices | slice]:
        """`steps`, and the step that each row belongs to."""
        if (stride := self._stride(checked_transitions(data))) == 1:
            return data.arranged_as(self.schema), slice(None)
        steps, firsts = lengthened(data, stride)
        if not len(steps):
            raise InputError(f"The model's step spans {stride} of these rows, but no {stride} follow on in order.")
        return steps.arranged_as(self.schema), (np.searchsorted(firsts, np.arange(len(data)), "right") - 1).clip(0)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def checked_transitions(data: object, name: str = "data") -> Transitions:
    if not isinstance(data, Transitions):
        raise InputError(f"{name} must be a staymode.Transitions, but it is a {type(data).__name__}.")
    return data


@numerical
def _baseline(inputs: Floats, schema: Schema, nominal: Nominal | None) -> Floats:
    """Where the next state would be if the experts added nothing."""
    states, rest = np.split(inputs, [len(schema.state)], axis=1)
    if nominal is None:
        return states
    try:
        expected = np.array(jax.vmap(nominal)(jnp.asarray(states), rest[:, : len(schema.control)]))
    except jax.errors.JAXTypeError:
        raise InputError("nominal must be written with jax.numpy, so that plans can differentiate it.") from None
    return as_rows("nominal's result", expected, states.shape[1])


def known_step(inputs: Floats, schema: Schema, nominal: Nominal | None) -> Floats:
    """The increment that the nominal function gives, or zero."""
    return schema.difference(_baseline(inputs, schema, nominal), inputs[:, : len(schema.state)])


def regression_rows(data: Transitions, nominal: Nominal | None) -> tuple[Floats, Floats]:
    inputs = data.inputs
    return inputs, data.schema.difference(data.next_states, _baseline(inputs, data.schema, nominal))


def sampled_runs(data: Transitions) -> Transitions:
    """All the rows if they are few, or else evenly spaced runs of 50."""
    if len(data) <= SAMPLE_ROWS:
        return data
    firsts = np.linspace(0, len(data) - 50, SAMPLE_ROWS // 50).astype(int)
    return data[(firsts[:, None] + np.arange(50)).ravel()]
