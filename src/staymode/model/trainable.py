"""A mixture as Adam sees it: a starting point, and free numbers that say how far it has moved from there.

q(u) moves in units of its starting spread, so one learning rate suits a broad prior and a sharp posterior.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from staymode.data import Floats
from staymode.fitting import Options, modes_and_priors
from staymode.gp import Basis, SparseGP
from staymode.mixture import NOISE_FLOOR, ExpertPrior, Gate, GPExpert, Mixture, StateMap, positive, rounding_variance
from staymode.model.bounds import mixing_gate, triangular
from staymode.numerics import Scalar, jnp, pad, to_numpy

_LONGEST_LOG_MOVE = 20.0
_INDUCING_STRIDE = 0.2

Parts = tuple[tuple[GPExpert, ...], Gate | None]


class Move(NamedTuple):
    """One GP's distance from its start. The first three are logarithms of ratios."""

    lengthscales: Scalar
    signal_variance: Scalar
    noise_variance: Scalar
    inducing: Scalar
    mean: Scalar
    root: Scalar


def gp_experts(mixture: Mixture) -> list[GPExpert]:
    """All the experts, since a fit that is to be trained keeps to sparse GPs."""
    return [expert for expert in mixture.experts if isinstance(expert, GPExpert)]


def moved(start: Parts, moves: Sequence[Move]) -> Parts:
    """The experts and gate after one move each, the gate's last."""
    experts, gate = start
    return tuple(
        replace(expert, gp=_moved_gp(expert.gp, move), noise=expert.noise * jnp.exp(move.noise_variance))
        for expert, move in zip(experts, moves)
    ), gate and replace(gate, gp=_moved_gp(gate.gp, moves[-1]))


def _moved_gp(gp: SparseGP, move: Move) -> SparseGP:
    old, identity = gp.basis, jnp.eye(gp.mean.shape[1])
    inducing = old.inducing + _INDUCING_STRIDE * jnp.minimum(old.lengthscales, 1) * move.inducing
    basis = Basis.at(old.kernel, old.lengthscales * jnp.exp(move.lengthscales), inducing, old.active)
    smooth = jnp.arange(len(identity)) < old.size
    variance = gp.prior_variance * jnp.exp(jnp.reshape(move.signal_variance, (-1, 1)) * smooth)
    stretch = jnp.tril(move.root, -1) + identity * jnp.exp(identity * move.root)
    # Spare inducing points stay at the prior, where an update expects to find them.
    used = jnp.append(old.active, np.ones(len(identity) - old.size))
    root = used[:, None] * (gp.root @ stretch) * used
    root += identity * (1 - used) * jnp.sqrt(variance[:, :1, None])
    mean = gp.mean + used * jnp.einsum("pfg,pg->pf", gp.root, move.mean)
    return SparseGP(basis, gp.prior_mean, variance, mean, root)


def starting_point(mixture: Mixture) -> tuple[Parts, list[Move]]:
    """The parts that training moves, and a move of zero for each."""
    experts = tuple(replace(expert, gp=triangular(expert.gp)) for expert in gp_experts(mixture))
    gate = mixing_gate(mixture)
    gate = gate and replace(gate, gp=triangular(gate.gp))
    # The gating functions share one signal variance, and have no noise.
    variances = [(expert.gp, expert.noise, expert.noise) for expert in experts]
    variances += [(gate.gp, np.ones(1), np.ones(0))] if gate else []
    return (experts, gate), [
        Move(*map(np.zeros_like, (gp.basis.lengthscales, signal, noise, gp.basis.inducing, gp.mean, gp.root)))
        for gp, signal, noise in variances
    ]


def move_limits(mixture: Mixture, y: Floats, options: Options, learn_inducing: bool) -> tuple[list[Move], list[Move]]:
    """The least and greatest moves, for scaled outputs `y`. Both are zero for whatever is frozen."""

    def reach(frozen: Sequence[str]) -> tuple[Move, Move]:
        log_values = [_LONGEST_LOG_MOVE * (name not in frozen) for name in Move._fields[:3]]
        high = Move(*log_values, np.inf if learn_inducing else 0.0, np.inf, np.inf)  # type: ignore[call-arg]
        return Move(*(-limit for limit in high)), high

    lows, highs = [], []
    least_noise = NOISE_FLOOR + np.array([rounding_variance(column) for column in y.T])
    for expert in gp_experts(mixture):
        low, high = reach(_frozen(expert, options, mixture.state_map))
        floor = np.clip(np.log(least_noise / expert.noise), low.noise_variance, 0)
        lows.append(low._replace(noise_variance=floor))
        highs.append(high)
    if (gate := mixing_gate(mixture)) and mixture.coverage:
        low, high = reach(options.gate.frozen)
        if options.states:
            room = np.log(mixture.coverage.resolution / gate.gp.basis.lengthscales)
            high = high._replace(lengthscales=np.minimum(high.lengthscales, room))
        lows.append(low)
        highs.append(high)
    return lows, highs


def _values(expert: GPExpert) -> dict[str, Floats]:
    gp = expert.gp
    return dict(zip(Move._fields, (gp.basis.lengthscales, gp.signal_variance, expert.noise)))


def _given(prior: ExpertPrior, state_map: StateMap) -> dict[str, Floats]:
    """The hyperparameters that the prior sets, in the model's units."""
    given = {
        name: positive(name, value, len(state_map.output_scale)) / state_map.output_scale**2
        for name in ("signal_variance", "noise_variance")
        if (value := getattr(prior, name)) is not None
    }
    if prior.lengthscales is not None:
        lengthscales = positive("lengthscales", prior.lengthscales, state_map.present)
        given["lengthscales"] = lengthscales[state_map.owners] / state_map.feature_scale
    return given


def _frozen(expert: GPExpert, options: Options, state_map: StateMap) -> list[str]:
    """Sorting by noise may have parted an expert from its prior, so it is known by the values it holds."""
    values = _values(expert)
    return ["noise_variance"] * expert.noise_frozen + [
        name
        for prior in modes_and_priors(options)[1]
        for name in prior.frozen
        if np.allclose(values[name], _given(prior, state_map)[name], rtol=1e-9, atol=0)
    ]


def forgotten(mixture: Mixture, x: Floats, options: Options, rng: np.random.Generator) -> Mixture:
    """The same design with nothing learned, as the thesis starts (Tables 3.2 to 3.4). `x` holds features.

    Inducing inputs are random rows, and q(u) is the prior. Unless their priors say otherwise, the experts
    run from smooth and quiet to rough and noisy, which is what tells them apart.
    """
    priors, experts = modes_and_priors(options)[1], []
    for k, expert in enumerate(gp_experts(mixture)):
        prior, rank = priors[k % len(priors)], k / (mixture.modes - 1) if mixture.modes > 1 else 0.7
        values = {
            "lengthscales": np.full(x.shape[1], 2 * 0.15**rank * np.sqrt(x.shape[1])),
            "signal_variance": np.full(len(expert.noise), 0.1 * 10**rank),
            "noise_variance": np.full(len(expert.noise), 0.03 * 30**rank),
        }
        values |= _given(prior, mixture.state_map)
        values |= {name: _values(expert)[name] for name in _frozen(expert, options, mixture.state_map)}
        places = None if prior.inducing is not None and np.ndim(prior.inducing) else x
        gp = _prior_gp(expert.gp, values["lengthscales"], values["signal_variance"], places, rng)
        noise = values["noise_variance"]
        experts.append(replace(expert, gp=gp, noise=noise, correlation=np.eye(len(noise))))
    gate = mixture.gate
    if mixture.modes > 1 and gate and mixture.coverage:
        chosen = options.states or options.gate.lengthscales is not None
        lengthscales = mixture.coverage.resolution * (1 if chosen else 1.5)
        signal = np.full(len(gate.gp.mean), options.gate.signal_variance or 3.0)
        gate = replace(gate, gp=_prior_gp(gate.gp, lengthscales, signal, x[:, gate.columns], rng))
    return replace(mixture, experts=tuple(experts), gate=gate)


def _prior_gp(
    gp: SparseGP, lengthscales: Floats, signal: Floats, places: Floats | None, rng: np.random.Generator
) -> SparseGP:
    size, inducing, active = gp.basis.size, gp.basis.inducing, gp.basis.active
    if places is not None:
        picked = rng.choice(places, min(size, len(places)), replace=False)
        inducing, active = pad(picked, size), pad(np.ones(len(picked)), size)
    free = gp.prior_variance > 0
    variance = np.where(np.arange(free.shape[1]) < size, signal[:, None], 1.0 * free)
    mean = np.where(free, 0, gp.prior_mean)
    basis = to_numpy(Basis.at(gp.basis.kernel, lengthscales, inducing, active))
    return SparseGP(basis, mean, variance, mean, np.sqrt(variance)[:, None] * np.eye(free.shape[1]))
