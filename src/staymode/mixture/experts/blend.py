"""The weighted mean of two experts. A GP and a network err in different ways, so it often beats them both."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from staymode.data import Floats
from staymode.mixture.expert import Expert
from staymode.mixture.experts.gp import GPExpert
from staymode.mixture.experts.neural import NeuralExpert
from staymode.mixture.student import Stretches
from staymode.numerics import Array


class BlendedExpert(Expert):
    """f = (1 − share) · the GP's f + share · the network's. Their errors are taken as independent."""

    gp: GPExpert
    network: NeuralExpert
    share: Array

    @classmethod
    def of(cls, gp: GPExpert, network: NeuralExpert, share: float = 0.5) -> Self:
        """With the GP's noise and count."""
        return cls(
            gp,
            network,
            np.array(share),
            noise=gp.noise,
            correlation=gp.correlation,
            count=gp.count,
            noise_floor=gp.noise_floor,
        )

    @classmethod
    def fit(cls, x: Floats, y: Floats, weights: Floats, stretches: Stretches, rng: np.random.Generator) -> Self:
        return cls.of(GPExpert.fit(x, y, weights, stretches, rng), NeuralExpert.fit(x, y, weights, stretches, rng))

    @property
    def family(self) -> str:
        return "GP and neural"

    def predict(self, x: Float[Array, "N I"]) -> tuple[Float[Array, "N P"], Float[Array, "N P"]]:
        return self._mixed(self.gp.predict(x), self.network.predict(x))

    @property
    def draw_shape(self) -> tuple[int, ...]:
        return len(self.noise), self.gp.draw_shape[1] + self.network.draw_shape[1]

    def draw(self, normals: Array) -> Any:
        first = self.gp.draw_shape[1]
        return self.gp.draw(normals[..., :first]), self.network.draw(normals[..., first:])

    def evaluate(self, draws: Any, x: Float[Array, "S I"]) -> Float[Array, "S P"]:
        return (1 - self.share) * self.gp.evaluate(draws[0], x) + self.share * self.network.evaluate(draws[1], x)

    def update(self, x: Floats, y: Floats, weights: Floats, *, grow: bool = False) -> Self:
        gp, network = self.gp.update(x, y, weights, grow=grow), self.network.update(x, y, weights)
        return replace(self, gp=gp, network=network, noise=self.noise * gp.noise / self.gp.noise, count=gp.count)

    def reset(self) -> Self:
        return replace(self, gp=self.gp.reset(), network=self.network.reset(), count=np.zeros(()))

    def condition(self, x: Floats, y: Floats, weights: Floats) -> Self:
        gp, network = self.gp.condition(x, y, weights), self.network.condition(x, y, weights)
        return replace(self, gp=gp, network=network, count=gp.count)

    def held_out(self, x: Floats, y: Floats, weights: Floats, stretches: Stretches | None) -> tuple[Floats, Floats]:
        return self._mixed(self.gp.held_out(x, y, weights, stretches), self.network.held_out(x, y, weights, stretches))

    def _mixed(self, gp: tuple[Array, Array], network: tuple[Array, Array]) -> tuple[Array, Array]:
        rest = 1 - self.share
        return rest * gp[0] + self.share * network[0], rest**2 * gp[1] + self.share**2 * network[1]
