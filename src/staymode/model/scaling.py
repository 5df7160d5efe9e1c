"""The map between the user's units and the model's, in which each input spans [−1, 1]."""

import numpy as np

from staymode.data import Floats
from staymode.gp.runtime import Array, namespace, pytree, static


@pytree
class Scaling:
    """Centres and scales of the inputs and outputs. `angles` lists the inputs that wrap."""

    input_centre: Array
    input_scale: Array
    output_centre: Array
    output_scale: Array
    angles: tuple[int, ...] = static(default=())

    @classmethod
    def of(cls, span: Floats, y: Floats, angles: tuple[int, ...], rounding: Floats) -> "Scaling":
        """For inputs within the (2, inputs) `span`. Output spread under `rounding` counts as none."""
        centre, scale = span.mean(axis=0), (span[1] - span[0]) / 2
        # A constant input has no scale of its own. Any other value then lies far outside the data.
        scale = np.where(scale > 1e-13 * np.abs(centre), scale, np.maximum(1e-6 * np.abs(centre), 1e-3))
        centre[list(angles)], scale[list(angles)] = 0, np.pi
        spread = np.maximum(y.std(axis=0), rounding)
        return cls(centre, scale, y.mean(axis=0), np.where(spread > 0, spread, 1e-3), angles)

    def inputs(self, x: Array) -> Array:
        scaled = x - self.input_centre
        scaled /= self.input_scale
        return scaled

    def outputs(self, y: Array) -> Array:
        return (y - self.output_centre) / self.output_scale

    def embed(self, scaled: Array) -> Array:
        """What the GPs see: each angle replaced by its cosine, and the sines appended."""
        if not self.angles:
            return scaled
        xp = namespace(scaled)
        wraps = np.isin(np.arange(scaled.shape[-1]), self.angles)
        sines = xp.sin(np.pi * scaled[..., np.array(self.angles)])
        return xp.concatenate([xp.where(wraps, xp.cos(np.pi * scaled), scaled), sines], axis=-1)

    def features(self, x: Array) -> Array:
        return self.embed(self.inputs(x))

    @property
    def owners(self) -> Array:
        """The input that each feature comes from."""
        return np.array([*range(len(self.input_centre)), *self.angles])

    @property
    def feature_scale(self) -> Floats:
        """User units in one unit of each feature: an angle moves its features one unit a radian."""
        return np.where(np.isin(self.owners, self.angles), 1.0, self.input_scale[self.owners])
