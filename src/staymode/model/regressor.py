"""The mixture of GP experts as a scikit-learn estimator."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from staymode import limits
from staymode.data import Floats, as_rows, unmasked
from staymode.errors import InputError
from staymode.fitting import Options, fit_mixture, update_mixture, with_better_experts
from staymode.mixture import Experts, GatePrior, Mixture, Prediction, kept_to_gps
from staymode.model.bounds import Estimate, mixture_bounds

if TYPE_CHECKING:
    from staymode.model.adam import Adam


class MixtureRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Regression whose trend and noise switch between a few regimes, each with a sparse GP of its own.

    `modes`, `experts`, `gate`, `robust` and `objective` are as in `staymode.fit`. The gate's inputs can be
    named by a data frame's columns. y has shape (N,) or (N, P), and predictions take the same shape.

    After `fit`:
    n_modes_: the number of modes. They are numbered from 0, least noise first.
    noise_variances_: each mode's noise, (K, P).
    held_out_nlpp_: minus the mean leave-one-out log density, in nats.
    evidence_: that score for each number of modes tried, under the search's rougher gate, with any "flaw"
        that ruled it out.
    mixture_: the experts and the gate.

    >>> x = np.linspace(0, 1, 100)[:, None]
    >>> y = np.random.default_rng(0).normal(x[:, 0] > 0.5, np.where(x[:, 0] > 0.5, 0.3, 0.01))
    >>> sm.MixtureRegressor().fit(x, y).n_modes_
    2
    """

    def __init__(
        self,
        modes: int | str = "auto",
        *,
        experts: Experts = None,
        gate: GatePrior | None = None,
        robust: bool | None = None,
        objective: "str | Adam" = "fast",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.modes = modes
        self.experts = experts
        self.gate = gate
        self.robust = robust
        self.objective = objective
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the modes, each one's regression, and where each holds. A failure leaves the old fit whole."""
        before = dict(vars(self))
        try:
            return self._fit(X, y)
        except BaseException:  # Validation has already recorded the new columns.
            self.__dict__ = before
            raise

    def _fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, y = self._validated(X, y, reset=True, multi_output=True, y_numeric=True)
        outputs = as_rows("y", y)
        limits.require_within("rows", len(x), limits.ROWS)
        limits.require_within("columns in X or y", max(x.shape[1], outputs.shape[1]), limits.DIMENSIONS)
        options = Options(
            names=list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(x.shape[1])])),
            modes=self.modes,
            seed=self._seed(),
            experts=self.experts,
            gate=self.gate or GatePrior(),
            robust=self.robust,
        )
        if self.objective == "fast":
            mixture = with_better_experts(fit_mixture(x, outputs, options), x, outputs, options)
        else:
            from staymode.model.adam import as_adam, train  # Optax is slow to import, and few fits need it.

            adam = as_adam(self.objective)
            mixture = train(
                fit_mixture(x, outputs, replace(options, experts=kept_to_gps(self.experts))), x, outputs, adam, options
            )
        self._flat = np.ndim(y) == 1
        return self._hold(mixture)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from further rows, with the modes, their numbers and lengthscales kept. At first, `fit`."""
        if not hasattr(self, "mixture_"):
            return self.fit(X, y)
        return self._hold(update_mixture(self.mixture_, *self._rows(X, y)))

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The predictive mean, and if asked the standard deviation of a new observation, noise included."""
        prediction = self.predict_distribution(X)
        columns = 0 if self._flat else slice(None)
        mean = prediction.mean[:, columns]
        return (mean, np.sqrt(prediction.variance[:, columns])) if return_std else mean

    def predict_distribution(self, X: ArrayLike) -> Prediction:
        """The whole predictive mixture: quantiles, samples, each expert's posterior and the gate's."""
        x = self._inputs(X)
        return self.mixture_.predict(x)

    def mode_probabilities(self, X: ArrayLike) -> Floats:
        """Pr(mode | x): (N, K)."""
        x = self._inputs(X)
        return np.exp(self.mixture_.log_mode_probabilities(x))

    def log_density(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """log p(y | x), joint over the outputs: (N,)."""
        rows = self._rows(X, y)
        return self.mixture_.explain(*rows)[0]

    def responsibilities(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """Pr(mode | x, y): (N, K)."""
        rows = self._rows(X, y)
        return self.mixture_.responsibilities(*rows)

    def evaluate_bounds(self, X: ArrayLike, y: ArrayLike, *, samples: int = 64, seed: int = 0) -> dict[str, Estimate]:
        """The "tight", "further" and "further2" bounds on log p(y | X), from `samples` draws a row."""
        rows = self._rows(X, y)
        return mixture_bounds(self.mixture_, *rows, samples, seed)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "mixture_")

    def _hold(self, mixture: Mixture) -> Self:
        self.mixture_, self.n_modes_ = mixture, mixture.modes
        noise = np.array([expert.noise for expert in mixture.experts])
        self.noise_variances_ = noise * mixture.state_map.output_scale**2
        self.held_out_nlpp_ = -mixture.record.score
        self.evidence_ = [{"modes": t.modes, "nlpp": -t.score, "flaw": t.flaw} for t in mixture.record.trials]
        return self

    def _seed(self) -> int:
        state = self.random_state
        if state is None or isinstance(state, np.random.RandomState):
            return int(check_random_state(state).randint(2**31 - 1))
        if not isinstance(state, Integral) or state < 0:
            raise InputError(f"random_state must be a whole number from 0, a RandomState or None, but it is {state!r}.")
        return int(state)

    def _validated(self, *arrays: ArrayLike, **settings: bool) -> Any:
        try:
            return validate_data(self, *map(unmasked, arrays), dtype=np.float64, **settings)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _inputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._validated(X, reset=False)

    def _rows(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        x, y = self._validated(X, y, reset=False, multi_output=True, y_numeric=True)
        return x, as_rows("y", np.reshape(y, (len(x), -1)), self.noise_variances_.shape[1])
