"""What the user knows beforehand, in the user's own units. Everything is optional."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.data import Floats, as_count
from staymode.errors import InputError, require_choice
from staymode.gp import KERNELS
from staymode.mixture.expert import Expert

FAMILIES = ("auto", "gp", "neural")


@dataclass(frozen=True, kw_only=True)
class ExpertPrior:
    """One mode's expert. A value that is set is where learning starts, and stays if `frozen` names it.

    family: "auto" to choose by held-out prediction, "gp", "neural", or a subclass of `Expert`. The other settings
        describe the GP, with which every fit begins. Setting any but the kernel keeps "auto" to that GP.
    kernel: "se", "matern32" or "matern52", each with one lengthscale an input.
    mean: "linear", "constant" or "zero".
    lengthscales: one number, or one for each input.
    signal_variance, noise_variance: one number, or one for each output.
    inducing: how many inducing inputs, or the (M, inputs) inputs themselves. By default, as many as needed.

    >>> known = sm.ExpertPrior(noise_variance=1e-4, frozen=["noise_variance"])
    >>> calm = sm.fit(data[data.states[:, 0] < -2], 1, experts=known)
    >>> np.round(calm.summary().modes[0].noise_std, 4)
    array([0.01, 0.01])
    """

    family: str | type[Expert] = "auto"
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
        if not (isinstance(self.family, type) and issubclass(self.family, Expert)):
            require_choice("family (unless a subclass of Expert)", self.family, FAMILIES)
        elif missing := sorted(self.family.__abstractmethods__):
            raise InputError(f"{self.family.__name__} must define {', '.join(missing)}.")

    @property
    def adaptable(self) -> bool:
        """Whether the fit may put a better expert in the shared GP's place."""
        settings = self.lengthscales, self.signal_variance, self.noise_variance, self.inducing
        return self.family == "auto" and self.mean == "linear" and all(value is None for value in settings)


# What `fit` takes as `experts`: a family or a prior for all modes, or a prior for each.
Experts = str | type[Expert] | ExpertPrior | Sequence[ExpertPrior] | None


@dataclass(frozen=True, kw_only=True)
class GatePrior:
    """The gate's GP.

    inputs: the columns, by name or index, that decide the mode. By default, the states that the data call for.
    lengthscales: one number, or one for each of `inputs` (or each state). For dynamics this is the
        resolution: the smallest patch that matters.
    signal_variance: large for sharp boundaries, small for modes that overlap.
    inducing: how many inducing inputs.

    >>> list(sm.fit(data[:300], 2, gate=sm.GatePrior(inputs=[0])).summary().resolution)
    ['x0']
    """

    kernel: str = "se"
    inputs: Sequence[str | int] | None = None
    lengthscales: ArrayLike | None = None
    signal_variance: float | None = None
    inducing: int | None = None
    frozen: Sequence[str] = ()

    def __post_init__(self) -> None:
        _check(self, ["lengthscales", "signal_variance"])


def as_priors(experts: Experts) -> list[ExpertPrior]:
    """One prior for all modes, or one for each."""
    if experts is None or isinstance(experts, str | type):
        return [ExpertPrior(family="auto" if experts is None else experts)]
    priors = list(experts) if isinstance(experts, Iterable) else [experts]
    if not all(isinstance(prior, ExpertPrior) for prior in priors):
        raise InputError(f"experts must be a family, an ExpertPrior or a list of priors, but it is {experts!r}.")
    return priors


def kept_to_gps(experts: Experts) -> Experts:
    """For training on the thesis's bounds, which move a sparse GP's parameters."""
    if any(prior.family not in ("auto", "gp") for prior in as_priors(experts)):
        raise InputError('Training on a bound needs GP experts, so leave objective as "fast" for any other family.')
    priors = [replace(prior, family="gp") for prior in as_priors(experts)]
    return priors if isinstance(experts, Iterable) and not isinstance(experts, str) else priors[0]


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
