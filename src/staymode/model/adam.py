"""The thesis's training: Adam on minibatch estimates of one of its bounds (3.35)."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import jax
import numpy as np
import optax

from staymode.data import Floats, Mask, as_count
from staymode.errors import InputError, require_choice
from staymode.fitting import Options, regate
from staymode.mixture import Mixture, heaped
from staymode.model.bounds import BOUNDS, Normals, divergence, expected_terms, sampled_terms
from staymode.model.trainable import Move, Parts, forgotten, move_limits, moved, starting_point
from staymode.numerics import Array, compiled, jnp, numerical, to_numpy

# Steps in one compiled scan. Any number of steps, on any number of rows, then shares its compilation.
_STRETCH = 50
_SCORED_ROWS = 4096
_adam = optax.scale_by_adam()
# Rows this share of the span outside it were set aside by the fit, and stay so.
_FAR_OUT = 0.25


@dataclass(frozen=True)
class Adam:
    """An `objective` that trains q(u) and the hyperparameters on a bound.

    bound: "tight", "further" or "further2".
    samples: draws from the posterior for each row of a minibatch.
    decay: lower the learning rate to zero along a cosine. The thesis holds it constant.
    learn_inducing: move the inducing inputs too.
    start: "fast" carries on from the default fit. "cold" takes only the number of modes, the gate's inputs
        and the outliers from it, and starts at the prior as the thesis does.

    >>> sm.fit(data[:120], 2, objective=sm.Adam("further", steps=50)).modes
    2
    """

    bound: str = "further"
    _: KW_ONLY
    steps: int = 1000
    batch_size: int = 128
    learning_rate: float = 0.01
    samples: int = 4
    decay: bool = True
    learn_inducing: bool = False
    start: str = "fast"

    def __post_init__(self) -> None:
        require_choice("bound", self.bound, BOUNDS)
        require_choice("start", self.start, ["fast", "cold"])
        as_count("steps", self.steps, 10**8)
        draws = as_count("batch_size", self.batch_size, 8192) * as_count("samples", self.samples, 256)
        as_count("batch_size times samples", draws, 2**15)
        if not isinstance(self.learning_rate, Real) or not 0 < self.learning_rate <= 1:
            raise InputError(f"learning_rate must be over 0 and at most 1, but it is {self.learning_rate!r}.")


def as_adam(objective: object) -> Adam:
    """The settings that an objective other than "fast" stands for."""
    if isinstance(objective, Adam):
        return objective
    if not isinstance(objective, str) or objective not in BOUNDS:
        raise InputError(
            f"objective must be one of {', '.join(map(repr, ['fast', *BOUNDS]))} or an Adam, but it is {objective!r}."
        )
    return Adam(objective)


@numerical
def train(mixture: Mixture, x: Floats, y: Floats, objective: str | Adam, options: Options) -> Mixture:
    """The default fit `mixture` of these rows, trained on a bound."""
    adam, state_map = as_adam(objective), mixture.state_map
    options.progress(f"training on the {adam.bound} bound")
    rng = np.random.default_rng(options.seed)
    # The bounds have no defence against wild rows, so whatever the default fit set aside stays aside.
    wild = mixture.explain(x, y)[1][:, -1] > 0.5
    kept = np.ones(len(x), dtype=bool)
    if mixture.outlier_share:
        margin = _FAR_OUT * np.ptp(mixture.span, axis=0)
        now = x[:, : state_map.present]
        kept = ((now >= mixture.span[0] - margin) & (now <= mixture.span[1] + margin)).all(axis=1)
        kept &= ~heaped(state_map.inputs(now), rng)
    features, scaled = state_map.features(x[kept & ~wild]), state_map.outputs(y[kept & ~wild])
    if adam.start == "cold":
        mixture = forgotten(mixture, features, options, rng)
    experts, gate = _optimise(mixture, features, scaled, adam, options, rng)
    trained = _by_noise(replace(mixture, experts=experts, gate=gate or mixture.gate))
    return _described(trained, x[kept], y[kept], wild[kept], rng)


def _optimise(mixture: Mixture, x: Floats, y: Floats, adam: Adam, options: Options, rng: np.random.Generator) -> Parts:
    start, moves = starting_point(mixture)
    fixed = jax.device_put((start, move_limits(mixture, y, options, adam.learn_inducing), float(len(x))))
    state = moves, _adam.init(moves)
    for first in range(0, adam.steps, _STRETCH):
        done = np.arange(first, first + _STRETCH) / adam.steps
        rates = adam.learning_rate * (done < 1) * (np.cos(np.pi / 2 * done) ** 2 if adam.decay else 1)
        rows = rng.integers(len(x), size=(_STRETCH, adam.batch_size))
        normals = Normals.draw(rng, (_STRETCH, adam.samples, adam.batch_size), mixture)
        state = _descend(fixed, state, (x[rows], y[rows], normals, rates), bound=adam.bound)
    parts = to_numpy(_moved(start, state[0]))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(parts)):
        raise InputError(f"Training diverged, so learning_rate must be under {adam.learning_rate:g}.")
    return parts


_moved = compiled(moved)


@compiled
def _descend(fixed: tuple[Parts, Any, Array], state: Any, batches: Any, *, bound: str) -> Any:
    start, limits, rows = fixed

    def loss(moves: list[Move], x: Array, y: Array, normals: Normals) -> Array:
        experts, gate = moved(start, moves)
        penalty = sum(divergence(part.gp) for part in (*experts, gate) if part)
        return penalty - rows * sampled_terms(bound, experts, gate, x, y, normals).mean()

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        (moves, moments), (x, y, normals, rate) = state, batch
        gradient = jax.tree.map(lambda g: jnp.where(jnp.isfinite(g), g, 0), jax.grad(loss)(moves, x, y, normals))
        direction, moments = _adam.update(gradient, moments)
        moves = jax.tree.map(lambda m, d, *ends: jnp.clip(m - rate * d, *ends), moves, direction, *limits)
        return (moves, moments), None

    return jax.lax.scan(step, state, batches)[0]


def _by_noise(mixture: Mixture) -> Mixture:
    order = np.argsort([np.log(expert.noise).sum() for expert in mixture.experts])
    gate = mixture.gate
    if gate and mixture.modes > 2:
        gate = replace(gate, gp=replace(gate.gp, mean=gate.gp.mean[order], root=gate.gp.root[order]))
    elif gate and order[0]:
        gate = replace(gate, gp=replace(gate.gp, mean=-gate.gp.mean))
    return replace(mixture, experts=tuple(mixture.experts[k] for k in order), gate=gate)


def _described(mixture: Mixture, x: Floats, y: Floats, wild: Mask, rng: np.random.Generator) -> Mixture:
    """With the counts, centroids, coverage and score that go with the new experts and gate."""
    shares = mixture.responsibilities(x, y) * ~wild[:, None]
    counts = shares.sum(axis=0)
    coverage = mixture.coverage
    if mixture.modes > 1:
        coverage = regate(mixture, mixture.state_map.features(x), np.column_stack([shares, wild])).coverage
    # WAIC: a row left out scores about as far under its expected log density as that is under its fitted one.
    rows = rng.permutation(len(x))[:_SCORED_ROWS]
    expected = expected_terms(mixture, x[rows], y[rows], 32, 0)[0][BOUNDS.index("tight")] / len(rows)
    score = 2 * expected - mixture.explain(x[rows], y[rows])[0].mean()
    return replace(
        mixture,
        experts=tuple(replace(expert, count=np.array(n)) for expert, n in zip(mixture.experts, counts)),
        coverage=coverage,
        centroids=np.array(
            [np.average(x[:, : mixture.state_map.present], axis=0, weights=share + 1e-12) for share in shares.T]
        ),
        record=replace(mixture.record, score=float(score)),
    )
