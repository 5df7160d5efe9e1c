"""The three evidence lower bounds: tight (3.26), further (3.29) and further² (3.31).

Each is Σₙ E[log Σₖ Pr(k | h) p(yₙ | fₖ)] − KL. They differ in where the part of each GP that its inducing
inputs miss is averaged out: inside the logarithm for both gate and experts (tight), for the experts only
(further), or for neither (further²). A row's term depends on q(u) only through that row's own Gaussian
marginals, so those are what is sampled, and no bound needs an M-dimensional draw.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jax.nn import logsumexp

from staymode.data import Floats, Transitions, as_count
from staymode.errors import InputError
from staymode.gp import SparseGP
from staymode.mixture import (
    BasisExpert,
    BlendedExpert,
    Expert,
    Gate,
    GPExpert,
    Mixture,
    SeparateGPExpert,
    expected_log_probabilities,
    log_probabilities,
    outliers,
)
from staymode.model.system import Model
from staymode.numerics import Array, blocks, compiled, inverse_cholesky, jnp, log_sum_exp, numerical

BOUNDS = ("tight", "further", "further2")
_SOFTMAX_DRAWS = 16
_DRAWS_AT_ONCE = 8


class Estimate(NamedTuple):
    """A bound in nats, summed over the rows, and the standard error of its sampling."""

    value: float
    standard_error: float


class Normals(NamedTuple):
    """Standard normals for S draws at N rows."""

    experts: Array  # (S, N, K, P)
    gate: Array  # (S, N, G), for G gating functions
    softmax: Array  # (S, N, J, G), for the tight bound's inner average. Empty for a probit.

    @classmethod
    def draw(cls, rng: np.random.Generator, shape: tuple[int, ...], mixture: Mixture) -> "Normals":
        """With `shape` in place of (S, N)."""
        modes, outputs = mixture.modes, len(mixture.experts[0].noise)
        functions, inner = (modes, _SOFTMAX_DRAWS) if modes > 2 else (1, 0)
        tails = (modes, outputs), (functions,), (inner, functions)
        return cls(*(rng.standard_normal(shape + tail) for tail in tails))


def sampled_terms(
    bound: str, experts: Sequence[Expert], gate: Gate | None, x: Array, y: Array, normals: Normals
) -> Array:
    """(S, N) draws of each scaled row's term in the bound. One expert needs no gate."""
    joint = jnp.stack(
        [_expert_term(bound, expert, x, y, normals.experts[:, :, k]) for k, expert in enumerate(experts)], -1
    )
    return log_sum_exp(joint if gate is None else joint + _gate_term(bound, gate, x, normals))


def _draw(mean: Array, variance: Array, normals: Array) -> Array:
    return mean + jnp.sqrt(variance + 1e-30) * normals


def _expert_term(bound: str, expert: Expert, x: Array, y: Array, normals: Array) -> Array:
    """log p(y | f(ζ)) (3.21), or for further² log p(y | f(x))."""
    mean, sampled, averaged = _predicted_parts(expert, x)
    if bound == "further2":
        sampled, averaged = sampled + averaged, jnp.zeros_like(averaged[:1])
    whitener = inverse_cholesky(expert.noise_covariance + averaged[:, None] * jnp.eye(y.shape[1]))
    whitened = (whitener * (y - _draw(mean, sampled, normals))[:, :, None]).sum(axis=-1)
    scales = jnp.diagonal(whitener, axis1=1, axis2=2) / jnp.sqrt(2 * jnp.pi)
    return (jnp.log(scales) - 0.5 * whitened**2).sum(axis=-1)


def _gate_term(bound: str, gate: Gate, x: Array, normals: Normals) -> Array:
    """log Pr(k | h(x)), or for the tight bound log Pr(k | h(ξ)) (3.22)."""
    mean, captured, missed = gate.gp.predict_parts(x[:, gate.columns])
    if bound != "tight":
        return log_probabilities(_draw(mean, captured + missed, normals.gate))
    values = _draw(mean, captured, normals.gate)
    if gate.classes == 2:
        return expected_log_probabilities(values, missed)
    # The closed form only approximates a softmax, and could put this bound under the next. An average can't.
    inner = log_probabilities(_draw(values[:, :, None], missed[:, None], normals.softmax))
    return logsumexp(inner, axis=2) - jnp.log(_SOFTMAX_DRAWS)


def divergence(gp: SparseGP) -> Array:
    """KL(q ‖ prior) for a triangular root. Weights with no prior variance are constants, and add nothing."""
    free = gp.prior_variance > 0
    variance = jnp.where(free, gp.prior_variance, 1)
    spread = ((gp.root**2).sum(axis=2) + (gp.mean - gp.prior_mean) ** 2) / variance
    diagonal = jnp.where(free, jnp.diagonal(gp.root, axis1=1, axis2=2), 1)
    return 0.5 * jnp.where(free, spread - 1 - jnp.log(diagonal**2 / variance), 0).sum()


def triangular(gp: SparseGP) -> SparseGP:
    """The same posterior, with a lower triangular root."""
    free = (gp.prior_variance > 0)[:, :, None]
    padded = np.concatenate([gp.root, ~free * np.eye(free.shape[1])], axis=2)
    upper = np.asarray(np.linalg.qr(padded.swapaxes(1, 2), mode="r"))
    return replace(gp, root=free * upper.swapaxes(1, 2))


def _predicted_parts(expert: Expert, x: Array) -> tuple[Array, Array, Array]:
    """The mean, the variance that the expert's weights account for, and the rest. Only a sparse GP's is told apart."""
    if isinstance(expert, GPExpert):
        return expert.gp.predict_parts(x)
    mean, variance = expert.predict(x)
    return mean, variance, jnp.zeros_like(variance)


def _expert_divergence(expert: Expert) -> float:
    """KL(q ‖ prior) of all the expert's Gaussian weights. A network's other layers count as hyperparameters."""
    match expert:
        case GPExpert():
            return float(_divergence(triangular(expert.gp)))
        case SeparateGPExpert():
            return sum(map(_expert_divergence, expert.outputs))
        case BlendedExpert():
            return _expert_divergence(expert.gp) + _expert_divergence(expert.network)
        case BasisExpert():
            return expert.weights.divergence()
    raise InputError(f"The bounds need experts with Gaussian weights, which {expert.family} isn't known to have.")


def mixing_gate(mixture: Mixture) -> Gate | None:
    """The gate, if it has experts to choose between."""
    return mixture.gate if mixture.modes > 1 else None


_divergence = compiled(divergence)


@compiled
def _all_terms(experts: Sequence[Expert], gate: Gate | None, x: Array, y: Array, normals: Normals) -> Array:
    return jnp.stack([sampled_terms(bound, experts, gate, x, y, normals) for bound in BOUNDS])


@numerical
def expected_terms(mixture: Mixture, x: Floats, y: Floats, samples: int, seed: int) -> tuple[Floats, Floats]:
    """For each of `BOUNDS`, the sum of the rows' terms in the user's units, and its sampling variance.

    The outliers' component counts as in `log_density`. All three bounds see the same draws.
    """
    rng, share = np.random.default_rng(seed), mixture.outlier_share
    experts, gate = jax.device_put((mixture.experts, mixing_gate(mixture)))
    total, variance = np.zeros(len(BOUNDS)), np.zeros(len(BOUNDS))
    for features, scaled, real in blocks(mixture.state_map.features(x), mixture.state_map.outputs(y), np.ones(len(x))):
        normals = (Normals.draw(rng, (_DRAWS_AT_ONCE, len(real)), mixture) for _ in range(0, samples, _DRAWS_AT_ONCE))
        terms = np.hstack([_all_terms(experts, gate, features, scaled, each) for each in normals])[:, :samples]
        if share:
            terms = np.logaddexp(terms + np.log1p(-share), np.log(share) + outliers.log_density(scaled))
        total += terms.mean(axis=1) @ real
        variance += terms.var(axis=1, ddof=1) @ real / samples
    return total - len(x) * np.log(mixture.state_map.output_scale).sum(), variance


@numerical
def mixture_bounds(mixture: Mixture, x: Floats, y: Floats, samples: int, seed: int) -> dict[str, Estimate]:
    """`evaluate_bounds` for any mixture."""
    samples, seed = as_count("samples", samples, 4096, least=2), as_count("seed", seed, 2**63, least=0)
    totals, variances = expected_terms(mixture, x, y, samples, seed)
    gate = mixing_gate(mixture)
    penalty = sum(map(_expert_divergence, mixture.experts)) + (float(_divergence(triangular(gate.gp))) if gate else 0)
    return {
        bound: Estimate(float(total - penalty), float(np.sqrt(variance)))
        for bound, total, variance in zip(BOUNDS, totals, variances)
    }


def evaluate_bounds(model: Model, data: Transitions, *, samples: int = 64, seed: int = 0) -> dict[str, Estimate]:
    """The "tight", "further" and "further2" bounds on log p(next states | states, controls).

    Each comes from `samples` draws a row, under the model's present posterior.

    >>> list(sm.evaluate_bounds(model, data[:100], samples=8))
    ['tight', 'further', 'further2']
    """
    if not isinstance(model, Model):
        raise InputError(f"model must be a staymode.Model, but it is a {type(model).__name__}.")
    return mixture_bounds(model.mixture, *model.rows(data), samples, seed)
