"""Geodesics of any metric, by Hermite-Simpson collocation of the geodesic equation (4.28)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.numerics import Array, flat, map_rows, minimise, quickly_compiled
from staymode.planning.roadmap import along

# metric(parameters, (N, d) points) -> (N, d, d)
Metric = Callable[[Any, Array], Array]

_TIMES = np.linspace(0, 1, 97)
_WAVES = np.pi * np.arange(1, 33)
_SINES = np.sin(np.outer(_TIMES, _WAVES)) / _WAVES
_MOST_NODES = 256
# The metric is compiled for this many points alone.
_BLOCK = len(_TIMES)
# Collocation's answer may be this many times as long as the relaxed path. A longer one is another geodesic.
_SAME_LENGTH = 1.02


@quickly_compiled
def _with_slopes(
    parameters: Any, x: Float[Array, "N D"], *, metric: Metric
) -> tuple[Float[Array, "N D D"], Float[Array, "N D D D"]]:
    """G, and its derivative along each axis, which comes last. No other code is compiled for a geodesic."""

    def shifted(shift: Array) -> tuple[Array, Array]:
        return 2 * (metric(parameters, x + shift),)

    return jax.jacfwd(flat(shifted), has_aux=True)(np.zeros(x.shape[1]))[::-1]


def _acceleration(tensor: Floats, slopes: Floats, velocity: Floats) -> Floats:
    """ẍ = −Γ(ẋ, ẋ) = G⁻¹ (½ ∇ ẋᵀGẋ − Ġ ẋ). The thesis's 4.27 has only one of these terms."""
    pull = np.einsum("ni,nijk,nj->nk", velocity, slopes, velocity) / 2
    pull -= np.einsum("nijk,nj,nk->ni", slopes, velocity, velocity)
    return np.linalg.solve(tensor, pull[..., None])[..., 0]


def _energy_slope(tensor: Floats, slopes: Floats, moves: Floats) -> tuple[Floats, Floats]:
    """Δxᵀ G Δx for each piece of a polyline (4.38), with G at its middle, and the slope of their sum in the path."""
    stretching = 2 * np.einsum("nij,nj->ni", tensor, moves)
    shifting = np.einsum("ni,nijk,nj->nk", moves, slopes, moves) / 2
    slope = np.pad(shifting + stretching, [(1, 0), (0, 0)]) + np.pad(shifting - stretching, [(0, 1), (0, 0)])
    return (moves * stretching).sum(axis=1) / 2, slope


def geodesic(
    metric: Metric, parameters: Any, guess: Floats, tolerance: float = 0.02
) -> tuple[Callable[[Floats], Floats], bool]:
    """The geodesic near the polyline `guess`, as a function of time in [0, 1], and whether collocation converged.

    Newton's method needs to start close, so the guess first slides down the energy. If collocation still
    fails, or finds a longer geodesic, that relaxed path is returned.
    """
    from scipy.integrate import solve_bvp  # Slow to import, and only this planner needs it.

    size = guess.shape[1]
    line = guess[0] + _TIMES[:, None] * (guess[-1] - guess[0])

    def at(points: Floats) -> tuple[Floats, Floats]:
        return map_rows(partial(_with_slopes, metric=metric), parameters, points, size=_BLOCK)

    def pieces(path: Floats) -> tuple[Floats, Floats]:
        return _energy_slope(*at((path[1:] + path[:-1]) / 2), np.diff(path, axis=0))

    def lengths(path: Floats) -> Floats:
        return np.sqrt(pieces(path)[0]) + 1e-12

    def log_energy(waves: Floats) -> tuple[float, Floats]:
        squares, slope = pieces(line + _SINES @ waves.reshape(-1, size))
        energy = squares.sum() + 1e-12
        return np.log(energy), (_SINES.T @ slope).ravel() / energy

    marks = np.append(0, lengths(along(guess, _TIMES)).cumsum())
    steady = along(guess, np.interp(_TIMES * marks[-1], marks, _TIMES))
    waves = np.linalg.lstsq(_SINES, steady - line)[0].ravel()
    relaxed = line + _SINES @ minimise(log_energy, waves, np.full(waves.size, 2.0), 150, 1e-5)[0].reshape(-1, size)

    def field(_: Floats, z: Floats) -> Floats:
        return np.vstack([z[size:], _acceleration(*at(z[:size].T), z[size:].T).T])

    def boundary(first: Floats, last: Floats) -> Floats:
        return np.concatenate([first[:size] - guess[0], last[:size] - guess[-1]])

    nodes = np.hstack([relaxed, np.gradient(relaxed, _TIMES, axis=0)]).T
    with np.errstate(all="ignore"):
        found = solve_bvp(field, boundary, _TIMES, nodes, tol=tolerance, max_nodes=_MOST_NODES)
    if found.success and lengths(found.sol(_TIMES)[:size].T).sum() < _SAME_LENGTH * lengths(relaxed).sum():
        return lambda times: found.sol(times)[:size].T, True
    return lambda times: np.column_stack([np.interp(times, _TIMES, column) for column in relaxed.T]), False
