"""The map from logged columns to the model's inputs and back: scales, angles, memory and products.

Each scaled input spans [−1, 1].
"""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int

from staymode.data import Floats, Indices, wrap_angle
from staymode.numerics import Array, Scalar, namespace, pytree, static

NO_OWNER = -1
# A product's factors are held within this, where the data span ±1.
_FARTHEST = 1.2
# A sign turns over this share of its feature's half range, so that planners can differentiate it.
_SIGN_WIDTH = 0.04


@dataclass(frozen=True)
class Units:
    """The centre and the scale of some columns."""

    centre: Floats
    scale: Floats

    def scaled(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale

    def user(self, values: Floats) -> Floats:
        return values * self.scale + self.centre


@pytree
class StateMap:
    """Centres and scales of the inputs and outputs. `angles` lists the inputs that wrap.

    The last `remembered` inputs are a system's memory, `step_width` of them for each past step.
    The others are the present.
    Each row of `products` lists three features whose product is a further feature.
    """

    input_centre: Float[Array, " I"]
    input_scale: Float[Array, " I"]
    output_centre: Float[Array, " P"]
    output_scale: Float[Array, " P"]
    angles: tuple[int, ...] = static(default=())
    remembered: int = static(default=0)
    step_width: int = static(default=0)
    products: Int[Array, "_ 3"] = field(default_factory=lambda: np.empty((0, 3), np.int64))

    @classmethod
    def of(cls, span: Floats, y: Floats, angles: tuple[int, ...], rounding: Floats) -> "StateMap":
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

    @property
    def increment_scale(self) -> Float[Array, " D"]:
        """The scaled change of state for one unit of an expert's output."""
        return self.output_scale / self.input_scale[: len(self.output_scale)]

    def remembered_increments(self, state: int) -> Indices:
        """The features that hold this state's past increments, latest first."""
        return self.present + len(self.angles) + np.arange(state, self.remembered, max(self.step_width, 1))

    def units(self, columns: slice) -> Units:
        """Of these inputs."""
        return Units(self.input_centre[columns], self.input_scale[columns])

    def difference(self, to: Array, start: Scalar) -> Array:
        """`to − start` for scaled states, the short way round for angles."""
        change = to - start
        if not self.angles:
            return change
        wraps = np.isin(np.arange(change.shape[-1]), self.angles)
        return namespace(change).where(wraps, wrap_angle(np.pi * change) / np.pi, change)

    def inputs(self, x: Float[Array, "*N I"]) -> Float[Array, "*N I"]:
        """Scaled inputs, with or without their memory."""
        scaled = x - self.input_centre[: x.shape[-1]]
        scaled /= self.input_scale[: x.shape[-1]]
        return scaled

    def outputs(self, y: Scalar) -> Array:
        return (y - self.output_centre) / self.output_scale

    def embed(self, scaled: Float[Array, "*N I"]) -> Float[Array, "*N F"]:
        """What the experts see: the `embedded_present`, the memory, and the products.

        Inputs without their memory give the first alone.
        """
        if not self.angles and not len(self.products):
            return scaled
        xp, memory = namespace(scaled), scaled[..., self.present :]
        features = xp.concatenate([self.embedded_present(scaled[..., : self.present]), memory], axis=-1)
        if memory.shape[-1] < self.remembered or not len(self.products):
            return features
        return xp.concatenate([features, multiplied(features, self.products)], axis=-1)

    def embedded_present(self, now: Float[Array, "*N I"]) -> Float[Array, "*N F"]:
        """The scaled present with each angle as its cosine, and then the sines. The gate sees some of these."""
        if not self.angles:
            return now
        xp, wraps = namespace(now), (np.arange(self.present)[:, None] == self.angles).any(axis=1)
        sines = xp.sin(np.pi * now[..., np.array(self.angles)])
        return xp.concatenate([xp.where(wraps, xp.cos(np.pi * now), now), sines], axis=-1)

    def features(self, x: Float[Array, "*N I"]) -> Float[Array, "*N F"]:
        return self.embed(self.inputs(x))

    @property
    def owners(self) -> Int[np.ndarray, " F"]:
        """The present input that each feature comes from, or `NO_OWNER` for the memory and the products."""
        return np.array([*range(self.present), *self.angles, *[NO_OWNER] * (self.remembered + len(self.products))])

    @property
    def feature_scale(self) -> Floats:
        """User units in one unit of each feature: an angle moves its features one unit a radian."""
        return np.where(np.isin(self.owners, (*self.angles, NO_OWNER)), 1.0, self.input_scale[self.owners])


def multiplied(features: Float[Array, "*N F"], products: Int[Array, "R 3"]) -> Float[Array, "*N R"]:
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


def factors_in(products: Int[Array, "R 3"]) -> Int[Array, "R 3"]:
    """The features that the `products` are made of, with -1 for none."""
    return namespace(products).where(products < -1, -2 - products, products)
