"""Writers of robots' log formats, and plain computations to check the readers against."""

import numpy as np


def held_means(times, values, grid):
    """The mean between neighbours on `grid` of values that each last until the next, from their integral."""
    times = np.r_[times, max(times[-1], grid[-1]) + 1].astype(float)
    integral = np.r_[0, np.cumsum(np.diff(times) * values)]
    return np.diff(np.interp(grid, times, integral)) / np.diff(grid)
