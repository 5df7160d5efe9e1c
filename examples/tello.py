"""A real DJI Tello flying past a fan: the map from its raw logs, and the thesis's figures 3.8 to 3.10.

    STAYMODE_DATA=folder python examples/tello.py [--out .]

The folder holds tello/vicon-data-*.csv and tello/transitions.csv, from Aidan Scannell's mogpe.
"""

import argparse
import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import staymode as sm

FAN = (2.5, 0)
SIDE = 90


def save_maps(path, panels, columns, places, data):
    """One map of the room for each title and values in `panels`, with the flights on top."""
    rows = len(panels) // columns
    figure, grid = plt.subplots(
        rows, columns, figsize=(4.4 * columns, 3.6 * rows), sharex=True, sharey=True, layout="constrained"
    )
    for axis, (title, values) in zip(grid.flat, panels.items()):
        colours = "RdBu_r" if "mean" in title else "viridis"
        filled = axis.contourf(*places.T.reshape(2, SIDE, SIDE), values.reshape(SIDE, SIDE), 20, cmap=colours)
        figure.colorbar(filled, format="%.2g")
        axis.plot(*data.states.T, "k.", markersize=0.6, scalex=False, scaley=False)
        axis.plot(*FAN, "<", color="orange", markeredgecolor="k", markersize=11)
        axis.set(title=title, xlabel="x (m)", ylabel="y (m)")
        axis.label_outer()
    figure.savefig(path, dpi=110)
    print(f"wrote {path}")


def save_raw_map(folder, path):
    """The flights as the tracker logged them, take-off and landing included, over the modes found in them."""
    log = sm.read_logs(Path(folder, "tello", "vicon-data-*.csv"), state=["vicon_x", "vicon_y"], time="time")
    model = sm.fit(log)
    print(model)
    figure = sm.plot_modes(model)
    figure.axes[0].plot(*log.states.T, ".", color="0.25", markersize=0.5)
    figure.axes[0].set(title="Two Tello flights, and the modes found in them", xlabel="x (m)", ylabel="y (m)")
    figure.axes[0].plot(*FAN, "<", color="white", markeredgecolor="k", markersize=14, zorder=9)
    figure.axes[0].annotate("fan", FAN, xytext=(-8, 12), textcoords="offset points", zorder=9)
    figure.savefig(path, dpi=90)
    print(f"wrote {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the plots")
    out = parser.parse_args().out
    folder = os.environ.get("STAYMODE_DATA") or sys.exit("Set STAYMODE_DATA to the folder that holds tello/.")
    out.mkdir(parents=True, exist_ok=True)
    save_raw_map(folder, out / "tello.png")

    # The thesis's model has no memory.
    data = sm.read_logs(Path(folder, "tello", "transitions.csv"), state=["x", "y"])
    model = sm.fit(data, modes=2, history=0)
    print(model)

    low, high = model.state_limits
    axes = np.linspace(low - 0.3, np.maximum(high, FAN) + 0.3, SIDE).T
    places = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    prediction = model.predict(places)
    mixture, experts = {}, {}
    for d, name in enumerate(["Δx", "Δy"]):
        mixture[f"mean of {name} (m)"] = prediction.mean[:, d] - places[:, d]
        mixture[f"variance of {name} (m²)"] = prediction.variance[:, d]
    for k, d in np.ndindex(2, 2):
        experts[f"expert {k}: mean of Δ{'xy'[d]} (m)"] = prediction.expert_means[:, k, d] - places[:, d]
        experts[f"expert {k}: variance of Δ{'xy'[d]} (m²)"] = prediction.expert_variances[:, k, d]
    gate = {
        "probability of mode 0 (calm)": prediction.mode_probabilities[:, 0],
        "probability of mode 1 (turbulent)": prediction.mode_probabilities[:, 1],
        "gating function's mean": prediction.gating_mean,
        "gating function's variance": prediction.gating_variance,
    }
    save_maps(out / "tello-prediction.png", mixture, 2, places, data)
    save_maps(out / "tello-gate.png", gate, 2, places, data)
    save_maps(out / "tello-experts.png", experts, 4, places, data)


if __name__ == "__main__":
    main()
