"""One network that gives a mean and a variance for each output, and its training."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import jax
import numpy as np

from staymode.data import Floats, Indices
from staymode.numerics import Array, compiled, in_parallel, jnp, namespace, soap, to_numpy

# Wide enough for a walker, and small enough to plan through.
_HIDDEN = (96, 96, 96)
_BATCH, _RATE = 256, 0.03
# Steps in one compiled call. The first round also warms the rate up.
_ROUND = 50
# Passes over the rows, within these bounds on the rounds. Small logs need more passes, and large ones fewer.
_EPOCHS, _FEWEST_ROUNDS, _MOST_ROUNDS = 80, 12, 80
# The share of the steps over which the rate falls to zero.
_COOLING = 0.7
# Training ends when this share of its rounds has passed with no better held-out error.
_PATIENCE = 0.3
# Bounds on the log variance, for outputs of unit variance.
_QUIETEST, _NOISIEST = -12.0, 4.0


def forward(layers: Sequence[Array], x: Array) -> tuple[Array, Array, Array]:
    """The last hidden layer, the mean and the log variance. A layer's last row is its bias. Works on stacks."""
    xp = namespace(x, *layers)
    for layer in layers[:-1]:
        half = (x @ layer[..., :-1, :] + layer[..., -1:, :]) / 2
        x = half * (1 + xp.tanh(half))  # SiLU, in a form that can't overflow.
    mean, free = xp.split(x @ layers[-1][..., :-1, :] + layers[-1][..., -1:, :], 2, axis=-1)
    return x, mean, _QUIETEST + xp.logaddexp(0, _NOISIEST - _QUIETEST - xp.logaddexp(0, _NOISIEST - free))


def _loss(layers: list[Array], batch: tuple[Array, Array]) -> Array:
    """The β-NLL of Seitzer et al. (2022) with β = ½, which doesn't give up on hard rows as the plain NLL does."""
    _, mean, log_variance = forward(layers, batch[0])
    weights = jax.lax.stop_gradient(jnp.exp(log_variance / 2))
    return (weights * ((batch[1] - mean) ** 2 * jnp.exp(-log_variance) + log_variance)).mean()


@compiled
def _round(
    layers: list[soap.Layer], batches: tuple[Array, Array], rates: Array, steps: Array
) -> tuple[list[soap.Layer], list[Array]]:
    return soap.descend(_loss, layers, batches, rates, steps)


def train(x: Floats, y: Floats, weights: Floats, held: list[Indices], rng: np.random.Generator) -> list[list[Floats]]:
    """Each network's layers, for standardised rows. Its own of the rows `held` are left out, and say when to stop.

    The networks take each round side by side, so an interrupt waits for one round alone.
    """
    runs = [_rounds(x, y, weights, rows, own) for rows, own in zip(held, rng.spawn(len(held)))]
    best = in_parallel(next, runs)
    while any(latest := in_parallel(lambda run: next(run, None), runs)):
        best = [new or old for new, old in zip(latest, best)]
    return [[layer.astype(float) for layer in layers] for layers in best]


def _rounds(x: Floats, y: Floats, weights: Floats, held: Indices, rng: np.random.Generator) -> Iterator[list[Array]]:
    """The best layers so far, after each round. It runs in float32."""
    sizes = [x.shape[1], *_HIDDEN, 2 * y.shape[1]]
    best: list[Array] = [np.vstack([rng.normal(0, a**-0.5, (a, b)), np.zeros(b)]) for a, b in pairwise(sizes)]
    best[-1] *= 0.1
    layers = [soap.Layer.of(layer.astype(np.float32)) for layer in best]
    inputs, outputs, chances = x.astype(np.float32), y.astype(np.float32), weights.copy()
    chances[held] = 0
    rounds = int(np.clip(_EPOCHS * chances.sum() / _BATCH / _ROUND, _FEWEST_ROUNDS, _MOST_ROUNDS))
    batches = rng.choice(len(x), (rounds, _ROUND, _BATCH), p=chances / chances.sum())
    steps = np.arange(1, rounds * _ROUND + 1, dtype=np.float32).reshape(rounds, _ROUND)
    rates = _RATE * np.minimum(np.minimum(steps / _ROUND, 1), (1 - steps / steps.max()) / _COOLING)
    lowest, stalled = np.inf, 0
    for rows, rate, numbers in zip(batches, rates, steps):
        layers, averaged = to_numpy(_round(layers, (inputs[rows], outputs[rows]), rate, numbers))
        # The absolute error, so that a few hard rows don't decide.
        error = np.log(weights[held] @ np.abs(outputs[held] - forward(averaged, inputs[held])[1]) + 1e-12).sum()
        best, lowest, stalled = (averaged, error, 0) if error < lowest else (best, lowest, stalled + 1)
        yield best
        if stalled > _PATIENCE * rounds:
            break
        layers = [layer.realigned() for layer in layers]
