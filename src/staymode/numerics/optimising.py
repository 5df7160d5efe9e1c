"""SciPy's L-BFGS-B, told the curvature and when a gain is too small to matter."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from staymode.data import Floats

# No coordinate moves farther than this, so that a logarithm's exponential stays finite.
_FARTHEST = 20.0


def minimise(
    objective: Callable[[Floats], tuple[float, Floats]], start: Floats, curvature: Floats, budget: int, tolerance: float
) -> tuple[Floats, float]:
    """The best point after about `budget` evaluations of the objective's value and gradient, and the value there.

    `curvature` guesses the Hessian's diagonal; an infinite entry freezes that coordinate. The search stops
    once two steps running have gained less than `tolerance` each.
    """
    scale, values = np.sqrt(0.5 / curvature), [np.inf, np.inf]
    # The first move is then Newton's for that curvature, but never far.
    first, gradient = objective(start)
    size = max(1.0, np.abs(scale**2 * gradient).max() / 2)

    def scaled(move: Floats) -> tuple[float, Floats]:
        with np.errstate(all="ignore"):
            value, slope = objective(start + scale * move) if move.any() else (first, gradient)
        return (
            (value / size, scale * slope / size) if np.isfinite(value + slope.sum()) else (first / size + 1, 0 * move)
        )

    def stop(intermediate_result: optimize.OptimizeResult) -> None:
        values.append(size * intermediate_result.fun)
        if -np.diff(values[-3:]).min() < tolerance:
            raise StopIteration

    values[-1], reach = first, _FARTHEST / np.maximum(scale, 1e-9)
    options = {"maxfun": budget, "ftol": 0, "gtol": 0}
    found = optimize.minimize(
        scaled,
        0 * start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-reach, reach),
        callback=stop,
        options=options,
    )
    return start + scale * found.x, size * found.fun
