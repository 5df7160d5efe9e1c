"""The motorcycle data: the thesis's Table 3.1, and the defaults against an exact GP over many splits.

    STAYMODE_DATA=folder python benchmarks/motorcycle.py [--steps 25000] [--splits 20]

Both columns are standardised, and 30% of the rows are held out. Lower is better throughout.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.model_selection import train_test_split

import staymode as sm

THESIS_SPLIT = 42
# Table 3.1 of Scannell (2022): RMSE, NLPP, MAE.
PUBLISHED = {
    "GP": (0.4357, 0.9886, 0.3242),
    "SVGP, M = 16": (0.4427, 0.9762, 0.3257),
    "SVGP, M = 32": (0.4437, 0.9832, 0.3271),
    "K = 2, tight": (0.4442, 0.4863, 0.3260),
    "K = 2, further": (0.4590, 0.5073, 0.3355),
    "K = 2, further2": (0.4472, 0.5271, 0.3218),
    "K = 3, tight": (0.4569, 0.2634, 0.3301),
    "K = 3, further": (0.4866, 0.2695, 0.3449),
    "K = 3, further2": (0.4575, 0.5467, 0.3270),
}
# Tables 3.2 and 3.3: each expert's first signal variance, lengthscale and noise variance.
STARTS = {
    1: [(1.0, 1.0, 1.0)],
    2: [(0.1, 10.0, 0.032), (20.0, 0.5, 0.9)],
    3: [(0.1, 10.0, 0.03), (0.1, 10.0, 0.1), (1.0, 0.5, 0.9)],
}


class ExactGP(GaussianProcessRegressor):
    def __init__(self):
        kernel = ConstantKernel() * RBF(0.5) + WhiteKernel(0.2)
        super().__init__(kernel, n_restarts_optimizer=2, random_state=0)

    def log_density(self, x, y):
        return norm.logpdf(y, *self.predict(x, return_std=True))


def thesis_recipe(modes, bound, steps, inducing=32):
    experts = [
        sm.ExpertPrior(
            mean="constant",
            signal_variance=signal,
            lengthscales=length,
            noise_variance=noise,
            inducing=inducing,
        )
        for signal, length, noise in STARTS[modes]
    ]
    gate = sm.GatePrior(signal_variance=3.0, lengthscales=0.5, inducing=inducing)
    adam = sm.Adam(bound, steps=steps, batch_size=16, samples=1, decay=False, learn_inducing=True, start="cold")
    return sm.MixtureRegressor(modes, experts=experts, gate=gate, robust=False, objective=adam)


def scores(estimator, x, y, split):
    """Held-out RMSE, NLPP and MAE, and the seconds that the fit took."""
    train_x, test_x, train_y, test_y = train_test_split(x, y, test_size=0.3, random_state=split)
    began = time.perf_counter()
    estimator.fit(train_x, train_y)
    seconds = time.perf_counter() - began
    errors = estimator.predict(test_x) - test_y
    nlpp = -estimator.log_density(test_x, test_y).mean()
    return np.sqrt(np.mean(errors**2)), nlpp, np.abs(errors).mean(), seconds


def table(x, y, steps):
    rows = {"GP": ExactGP()}
    rows |= {f"SVGP, M = {size}": thesis_recipe(1, "further2", steps, size) for size in (16, 32)}
    for modes in (2, 3):
        rows |= {f"K = {modes}, {b}": thesis_recipe(modes, b, steps) for b in ("tight", "further", "further2")}
    rows |= {f"K = {modes}, default fit": sm.MixtureRegressor(modes) for modes in (2, 3, "auto")}
    print(f"Table 3.1, on the thesis's split, after {steps:,} steps of Adam (published figures in brackets)")
    print(f"{'':22}{'RMSE':18}{'NLPP':18}MAE")
    for name, estimator in rows.items():
        published = [f"({figure:.4f})" for figure in PUBLISHED.get(name, [])] or [""] * 3
        cells = (f"{a:.4f} {b:11}" for a, b in zip(scores(estimator, x, y, THESIS_SPLIT), published))
        print(f"{name:22}{''.join(cells)}".rstrip(), flush=True)


def over_splits(x, y, splits):
    print(f"\nMean over the splits with seeds 0 to {splits - 1}")
    print(f"{'':22}{'RMSE':9}{'NLPP':9}seconds a fit, warm")
    results = {}
    for name, estimator in {"exact GP": ExactGP(), "defaults": sm.MixtureRegressor()}.items():
        for _ in range(2):  # The first pass compiles.
            results[name] = np.array([scores(estimator, x, y, split) for split in range(splits)])
        rmse, nlpp, _, seconds = results[name].mean(axis=0)
        print(f"{name:22}{rmse:<9.4f}{nlpp:<9.4f}{seconds:.2f}", flush=True)
    exact, ours = results.values()
    gain = exact[:, 1] - ours[:, 1]
    print(
        f"NLPP under the exact GP's by {gain.mean():.3f} ± {gain.std(ddof=1) / splits**0.5:.3f} nats",
        end="; ",
    )
    print(f"RMSE {ours[:, 0].mean() / exact[:, 0].mean() - 1:+.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=25_000, help="of Adam, for each row of the table")
    parser.add_argument("--splits", type=int, default=20)
    arguments = parser.parse_args()
    folder = os.environ.get("STAYMODE_DATA") or sys.exit("Set STAYMODE_DATA to the folder of mcycle.csv.")
    data = np.loadtxt(Path(folder, "mcycle.csv"), delimiter=",", skiprows=1, usecols=(1, 2))
    data = (data - data.mean(axis=0)) / data.std(axis=0)
    table(data[:, :1], data[:, 1], arguments.steps)
    over_splits(data[:, :1], data[:, 1], arguments.splits)


if __name__ == "__main__":
    main()
