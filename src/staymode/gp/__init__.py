"""The sparse Gaussian process core: kernels, posteriors, expectations, derivatives and draws."""

from staymode.gp.derivatives import jacobian_posterior, mean_jacobian, prior_slope_variance
from staymode.gp.inducing import choose_basis, choose_inducing
from staymode.gp.kernels import KERNELS, correlation, squared_distances
from staymode.gp.linear import LinearPosterior, most_likely_variances
from staymode.gp.sparse import Basis, Compact, Draws, SparseGP

__all__ = [
    "KERNELS",
    "Basis",
    "Compact",
    "Draws",
    "LinearPosterior",
    "SparseGP",
    "choose_basis",
    "choose_inducing",
    "correlation",
    "jacobian_posterior",
    "mean_jacobian",
    "most_likely_variances",
    "prior_slope_variance",
    "squared_distances",
]
