"""The map between the user's units and the model's, in which each input spans [−1, 1]."""

from dataclasses import field

import numpy as np

from staymode.data import Floats
from staymode.numerics.runtime import Array, namespace, pytree, static

NO_OWNER = -1
_FARTHEST = 1.2
# A sign turns over this share of its feature's half range, so that planners can differentiate it.
_SIGN_WIDTH = 0.04


@pytree
class Scaling:
    """Centres and scales of the inputs and outputs. `angles` lists the inputs that wrap.

    The last `remembered` inputs are a system's memory, and the others are the present.
    Each row of `products` lists three features whose product is a further feature.
    """

    input_centre: Array
    input_scale: Array
    output_centre: Array
    output_scale: Array
    angles: tuple[int, ...] = static(default=())
    remembered: int = static(default=0)
    products: Array = field(default_factory=lambda: np.empty((0, 3), np.int64))

    @classmethod
    def of(cls, span: Floats, y: Floats, angles: tuple[int, ...], rounding: Floats) -> "Scaling":
        """For inputs within the (2, inputs) `span`. Output spread under `rounding` counts as none."""
        centre, scale = span.mean(axis=0), (span[1] - span[0]) / 2
        # A constant input has no scale of its own. Any other value then lies far outside the data.
        scale = np.where(scale > 1e-13 * np.abs(centre), scale, np.maximum(1e-6 * np.abs(centre), 1e-3))
        centre[list(angles)], scale[list(angles)] = 0, np.pi
        spread = np.maximum(y.std(axis=0), rounding)
        return cls(centre, scale, y.mean(axis=0), np.where(spread > 0, spread, 1e-3), angles)

    @property
    def present(self) -> int:
        """The number of inputs that are not memory."""
        return len(self.input_centre) - self.remembered

    def inputs(self, x: Array) -> Array:
        """Scaled inputs, with or without their memory."""
        scaled = x - self.input_centre[: x.shape[-1]]
        scaled /= self.input_scale[: x.shape[-1]]
        return scaled

    def outputs(self, y: Array) -> Array:
        return (y - self.output_centre) / self.output_scale

    def embed(self, scaled: Array) -> Array:
        """What the GPs see: the present with each angle as its cosine, the sines, the memory, and the products.

        Inputs without their memory give the first two of those, which are all that the gate uses.
        """
        if not self.angles and not len(self.products):
            return scaled
        xp = namespace(scaled)
        now, memory = scaled[..., : self.present], scaled[..., self.present :]
        wraps = np.isin(np.arange(self.present), self.angles)
        sines = xp.sin(np.pi * now[..., np.array(self.angles, dtype=int)])
        features = xp.concatenate([xp.where(wraps, xp.cos(np.pi * now), now), sines, memory], axis=-1)
        if memory.shape[-1] < self.remembered or not len(self.products):
            return features
        return xp.concatenate([features, multiplied(features, self.products)], axis=-1)

    def features(self, x: Array) -> Array:
        return self.embed(self.inputs(x))

    @property
    def owners(self) -> Array:
        """The present input that each feature comes from, or `NO_OWNER` for the memory and the products."""
        return np.array([*range(self.present), *self.angles, *[NO_OWNER] * (self.remembered + len(self.products))])

    @property
    def feature_scale(self) -> Floats:
        """User units in one unit of each feature: an angle moves its features one unit a radian."""
        return np.where(np.isin(self.owners, (*self.angles, NO_OWNER)), 1.0, self.input_scale[self.owners])


def multiplied(features: Array, products: Array) -> Array:
    """For each row of `products`, the product of the three features that it lists.

    -1 stands for the number 1. In the first column, `sign_of(i)` stands for feature i's sign, as in dry friction.
    """
    xp, factors = namespace(features), factors_in(products)
    # Far outside the data a polynomial runs away, and would take a simulated flight with it.
    padded = xp.concatenate([xp.clip(features, -_FARTHEST, _FARTHEST), xp.ones((*features.shape[:-1], 1))], axis=-1)
    first = padded[..., factors[:, 0]]
    first = xp.where(products[:, 0] < -1, first / xp.sqrt(first**2 + _SIGN_WIDTH**2), first)
    return first * padded[..., factors[:, 1]] * padded[..., factors[:, 2]]


def sign_of(feature: int) -> int:
    """The entry of a product that stands for this feature's sign."""
    return -2 - feature


def factors_in(products: Array) -> Array:
    """The features that the `products` are made of, with -1 for none."""
    return namespace(products).where(products < -1, -2 - products, products)
