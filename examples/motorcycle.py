"""Silverman's motorcycle data with two and three experts: the thesis's figures 3.3 to 3.6.

    STAYMODE_DATA=folder python examples/motorcycle.py [--out .]

The folder holds mcycle.csv, as R writes MASS::mcycle.
"""

import argparse
import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import staymode as sm

OBJECTIVES = {
    "default fit": "fast",
    "further bound": sm.Adam("further", steps=5000, learn_inducing=True),
    "further² bound": sm.Adam("further2", steps=5000, learn_inducing=True),
}
TIMES = np.linspace(0, 60, 256)


def band(axis, mean, variance, colour, label=None):
    axis.plot(TIMES, mean, color=colour, label=label)
    axis.fill_between(TIMES, mean - 2 * variance**0.5, mean + 2 * variance**0.5, color=colour, alpha=0.2)


def draw_predictions(axes, prediction, regressor, single):
    """Figures 3.3 and 3.5: the mixture's mean and samples, beside one sparse GP."""
    mean, deviation = single.predict(TIMES[:, None], return_std=True)
    axes[0].plot(TIMES, prediction.mean, "k", label="mixture")
    axes[0].plot(TIMES, mean, "r--", label="one sparse GP")
    axes[0].set_ylabel("mean (g)")
    times, draws = np.tile(TIMES, 8), prediction.sample(8).ravel()
    modes = regressor.responsibilities(times[:, None], draws).argmax(axis=1)
    axes[1].scatter(times, draws, s=4, c=[f"C{mode}" for mode in modes], alpha=0.6)
    axes[1].plot(TIMES, mean[:, None] + deviation[:, None] * [-2, 2], "r--", linewidth=1)
    axes[1].set_ylabel("samples, by likeliest expert (g)")


def draw_latents(axes, prediction):
    """Figures 3.4 and 3.6: each expert, the gating functions, and the mixing probabilities."""
    for k, probability in enumerate(prediction.mode_probabilities.T):
        band(axes[0], prediction.expert_means[:, k, 0], prediction.expert_variances[:, k, 0], f"C{k}")
        axes[2].plot(TIMES, probability, color=f"C{k}", label=f"expert {k}")
    for k, (mean, variance) in enumerate(zip(prediction.gating_mean.T, prediction.gating_variance.T)):
        band(axes[1], mean, variance, f"C{k}")
    for axis, label in zip(axes, ["experts ± 2 sd (g)", "gating functions ± 2 sd", "mixing probability"]):
        axis.set_ylabel(label)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the plots")
    out = parser.parse_args().out
    folder = os.environ.get("STAYMODE_DATA") or sys.exit("Set STAYMODE_DATA to the folder of mcycle.csv.")
    time, acceleration = np.loadtxt(Path(folder, "mcycle.csv"), delimiter=",", skiprows=1, usecols=(1, 2)).T
    x = time[:, None]
    single = sm.MixtureRegressor(1).fit(x, acceleration)
    print(f"one sparse GP: held-out NLPP {single.held_out_nlpp_:.3f}")
    out.mkdir(parents=True, exist_ok=True)
    for modes in (2, 3):
        figure, grid = plt.subplots(5, 3, figsize=(13, 13), sharex=True, sharey="row", layout="constrained")
        for axes, (name, objective) in zip(grid.T, OBJECTIVES.items()):
            regressor = sm.MixtureRegressor(modes, objective=objective).fit(x, acceleration)
            noise = regressor.noise_variances_[:, 0] ** 0.5
            print(f"{modes} experts, {name}: held-out NLPP {regressor.held_out_nlpp_:.3f}", end=", ")
            print(f"noise sd {noise.round(1).tolist()} g")
            prediction = regressor.predict_distribution(TIMES[:, None])
            draw_predictions(axes[:2], prediction, regressor, single)
            draw_latents(axes[2:], prediction)
            for axis in axes[:3]:
                axis.plot(time, acceleration, "kx", markersize=3)
                axis.set_ylim(-170, 120)
            axes[0].set_title(f"{modes} experts, {name}")
            axes[-1].set_xlabel("time (ms)")
        for axis in grid.flat:
            axis.label_outer()
        grid[0, 0].legend()
        grid[-1, 0].legend()
        figure.savefig(path := out / f"motorcycle-{modes}-experts.png", dpi=110)
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
