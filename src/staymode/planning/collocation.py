"""Geodesics of any metric, by Hermite-Simpson collocation of the geodesic equation (4.28)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.numerics import Array, jnp, map_rows, minimise, quickly_compiled, to_numpy
from staymode.planning.roadmap import along

# metric(parameters, (N, d) points) -> (N, d, d)
Metric = Callable[[Any, Array], Array]

_TIMES = np.linspace(0, 1, 97)
_WAVES = np.pi * np.arange(1, 33)
_SINES = np.sin(np.outer(_TIMES, _WAVES)) / _WAVES
_MOST_NODES = 256


@quickly_compiled
def _acceleration(
    parameters: Any, x: Float[Array, "N D"], velocity: Float[Array, "N D"], *, metric: Metric
) -> Float[Array, "N D"]:
    """ẍ = −Γ(ẋ, ẋ) = G⁻¹ (½ ∇ ẋᵀGẋ − Ġ ẋ). The thesis's 4.27 has only one of these terms."""
    tensor, derivative = jax.linearize(partial(metric, parameters), x)
    (pull,) = jax.linear_transpose(derivative, x)(0.5 * velocity[:, :, None] * velocity[:, None])
    return jnp.linalg.solve(tensor, pull[..., None] - derivative(velocity) @ velocity[..., None])[..., 0]


def squared_lengths(parameters: Any, path: Float[Array, "N D"], *, metric: Metric) -> Float[Array, " N-1"]:
    """Δxᵀ G Δx for each piece of a polyline (4.38). The energy is their sum; the length, their roots' sum."""
    moves = jnp.diff(path, axis=0)
    return jnp.einsum("ni,nij,nj->n", moves, metric(parameters, path[:-1] + moves / 2), moves)


@quickly_compiled
def _energy_slope(
    parameters: Any, path: Float[Array, "N D"], *, metric: Metric
) -> tuple[Float[Array, " N-1"], Float[Array, "N D"]]:
    """The `squared_lengths`, and the slope of their sum in the path."""
    squares, pull_back = jax.vjp(partial(squared_lengths, parameters, metric=metric), path)
    return squares, pull_back(jnp.ones_like(squares))[0]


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

    def lengths(path: Floats) -> Floats:
        return np.sqrt(np.array(_energy_slope(parameters, path, metric=metric)[0])) + 1e-12

    def log_energy(waves: Floats) -> tuple[float, Floats]:
        squares, slope = to_numpy(_energy_slope(parameters, line + _SINES @ waves.reshape(-1, size), metric=metric))
        energy = squares.sum() + 1e-12
        return np.log(energy), (_SINES.T @ slope).ravel() / energy

    marks = np.append(0, lengths(along(guess, _TIMES)).cumsum())
    steady = along(guess, np.interp(_TIMES * marks[-1], marks, _TIMES))
    waves = np.linalg.lstsq(_SINES, steady - line)[0].ravel()
    relaxed = line + _SINES @ minimise(log_energy, waves, np.full(waves.size, 2.0), 150, 1e-5)[0].reshape(-1, size)

    def field(_: Floats, z: Floats) -> Floats:
        bends = map_rows(partial(_acceleration, metric=metric), parameters, z[:size].T, z[size:].T)
        return np.vstack([z[size:], bends.T])

    def boundary(first: Floats, last: Floats) -> Floats:
        return np.concatenate([first[:size] - guess[0], last[:size] - guess[-1]])

    nodes = np.hstack([relaxed, np.gradient(relaxed, _TIMES, axis=0)]).T
    with np.errstate(all="ignore"):
        found = solve_bvp(field, boundary, _TIMES, nodes, tol=tolerance, max_nodes=_MOST_NODES)
    if found.success and lengths(found.sol(_TIMES)[:size].T).sum() < 1.02 * lengths(relaxed).sum():
        return lambda times: found.sol(times)[:size].T, True
    return lambda times: np.column_stack([np.interp(times, _TIMES, column) for column in relaxed.T]), False
