"""The expected softmax of independent Gaussians, by quadrature.

A softmax picks the class whose value is highest once each has Gumbel noise added. So class k wins with probability
∫ Π Fⱼ(t) d log Fₖ(t), where Fⱼ is the distribution function of class j's noisy value.
"""

import numpy as np
from jaxtyping import Float

from staymode.mixture.gate import expected_log_probabilities
from staymode.numerics import Array, erfc, namespace

# The weights, means and deviations of three Gaussians whose mixture is within 0.004 of Gumbel's distribution.
_GUMBEL = np.array([(0.375, -0.321, 0.621), (0.472, 0.732, 0.899), (0.153, 2.263, 1.479)])
# Each class brings nodes at these deviations from its own mean, so that every scale is resolved.
_NODES = np.array([-2.5, -1.3, -0.55, 0.0, 0.55, 1.3, 2.5])
# Under this probability the closed form is the better guide, since it follows the tails.
_TAIL = 1e-3


def accurate_log_probabilities(mean: Float[Array, "N H"], variance: Float[Array, "N H"]) -> Float[Array, "N K"]:
    """`expected_log_probabilities` of (N, functions) values, to within 0.01 however unequal their variances."""
    xp, rough = namespace(mean), expected_log_probabilities(mean, variance)
    if mean.shape[-1] == 1:
        return rough
    nodes = (mean + np.euler_gamma)[..., None] + xp.sqrt(variance + np.pi**2 / 6)[..., None] * _NODES
    nodes = xp.sort(nodes.reshape(len(mean), mean.shape[1] * len(_NODES)), axis=1)[:, :, None]
    below = sum(
        weight * erfc((mean[:, None] + centre - nodes) / xp.sqrt(2 * (variance[:, None] + deviation**2))) / 2
        for weight, centre, deviation in _GUMBEL
    )
    log_below = xp.pad(xp.log(xp.maximum(below, 1e-12)), [(0, 0), (0, 1), (0, 0)])
    # Between two nodes the highest value's mass is shared out as the classes' log F rise, which is exact for Gumbels.
    mass, rises = xp.diff(xp.exp(log_below.sum(axis=2)), axis=1), xp.diff(log_below, axis=1).clip(0) + 1e-300
    chances = ((mass / rises.sum(axis=2))[..., None] * rises).sum(axis=1)
    chances = xp.where(xp.maximum(chances, xp.exp(rough)) < _TAIL, rough, xp.log(xp.maximum(chances, 1e-300)))
    return chances - xp.log(xp.exp(chances).sum(axis=1, keepdims=True))
