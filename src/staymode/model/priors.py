"""What the user knows beforehand, in the user's own units. Everything is optional."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.data import Floats, as_count
from staymode.errors import InputError, require_choice
from staymode.gp.kernels import KERNELS


@dataclass(frozen=True, kw_only=True)
class ExpertPrior:
    """One mode's GP. A value that is set is where learning starts, and stays if `frozen` names it.

    kernel: "se", "matern32" or "matern52", each with one lengthscale an input.
    mean: "linear", "constant" or "zero".
    lengthscales: one number, or one for each input.
    signal_variance, noise_variance: one number, or one for each output.
    inducing: how many inducing inputs, or the (M, inputs) inputs themselves. By default, as many as needed.
    """

    kernel: str = "se"
    mean: str = "linear"
    lengthscales: ArrayLike | None = None
    signal_variance: ArrayLike | None = None
    noise_variance: ArrayLike | None = None
    inducing: int | ArrayLike | None = None
    frozen: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_choice("mean", self.mean, ["linear", "constant", "zero"])
        _check(self, ["lengthscales", "signal_variance", "noise_variance"])


@dataclass(frozen=True, kw_only=True)
class GatePrior:
    """The gate's GP.

    inputs: the columns, by name or index, that decide the mode. By default, the states that the data call for.
    lengthscales: one number, or one for each of `inputs` (or each state). For dynamics this is the
        resolution: the smallest patch that matters.
    signal_variance: large for sharp boundaries, small for modes that overlap.
    inducing: how many inducing inputs.
    """

    kernel: str = "se"
    inputs: Sequence[str | int] | None = None
    lengthscales: ArrayLike | None = None
    signal_variance: float | None = None
    inducing: int | None = None
    frozen: Sequence[str] = ()

    def __post_init__(self) -> None:
        _check(self, ["lengthscales", "signal_variance"])


def _check(prior: ExpertPrior | GatePrior, learnable: list[str]) -> None:
    require_choice("kernel", prior.kernel, KERNELS)
    object.__setattr__(prior, "frozen", (prior.frozen,) if isinstance(prior.frozen, str) else tuple(prior.frozen))
    for name in prior.frozen:
        require_choice("frozen", name, learnable)
        if getattr(prior, name) is None:
            raise InputError(f"{name} is frozen, so it needs a value.")
    if prior.inducing is not None:
        count = len(prior.inducing) if np.ndim(prior.inducing) else prior.inducing  # type: ignore[arg-type]
        as_count("inducing", count, limits.INDUCING_POINTS)


def positive(name: str, value: ArrayLike, size: int) -> Floats:
    """`size` positive numbers, from that many or from one."""
    array = np.asarray(value, dtype=float)
    if array.shape not in [(), (1,), (size,)] or not (np.isfinite(array) & (array > 0)).all():
        raise InputError(f"{name} must be one positive number or {size} of them, but it is {array.tolist()}.")
    return np.broadcast_to(array, (size,))
