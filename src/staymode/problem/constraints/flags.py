"""Which steps of simulated flights the learned safety function flags as unsafe."""

import numpy as np
from jaxtyping import Bool, Float

from staymode.data import Floats
from staymode.fitting import Safety

_CHECKS_PER_RESOLUTION, _MOST_CHECKS = 4, 32


def flagged_steps(
    safety: Safety,
    normals: Floats,
    states: Float[np.ndarray, "T S D"],
    moves: Float[np.ndarray, "T S D"],
    rng: np.random.Generator,
) -> Bool[np.ndarray, "T S"]:
    """(T + 1, S): a flag is drawn at each state, and the line to the next must stay where the function is positive.

    `normals` give each flight the function of its own world.
    """
    starts, moves = states[..., safety.axes], moves[..., safety.axes]
    longest = np.linalg.norm(moves / safety.gp.basis.lengthscales, axis=2).max()
    checks = int(np.clip(np.ceil(_CHECKS_PER_RESOLUTION * longest), 1, _MOST_CHECKS))
    points = np.concatenate(starts + np.arange(checks)[:, None, None, None] / checks * moves)
    values = np.reshape(list(map(safety.gp.draw(normals), points)), (checks, *states.shape[:2]))
    doubted = values < 0
    doubted[0] |= values[0] < rng.standard_normal(values[0].shape)
    if doubted.any():
        doubted[doubted] = safety.may_be_unsafe(points.reshape(*doubted.shape, -1)[doubted])
    return np.logical_or.reduce(doubted)
