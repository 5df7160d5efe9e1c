"""A fitted model in plain figures and words."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from staymode.data import Floats, Printable, Schema, Transitions, numbers
from staymode.mixture import Mixture, Prediction
from staymode.model.response import MemorySummary, describe_memory, settled_drifts


@dataclass(frozen=True)
class ModeSummary:
    """One mode, by state: its drift in a step with the controls at rest, its noise, and its rows' centre.

    `expert` is the family of its expert.
    """

    share: float
    drift: list[float]
    noise_std: list[float]
    centre: list[float]
    expert: str = "GP"


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """`held_out_nlpp` is minus the mean held-out log density, in nats: lower is better.

    `evidence` has the same score for each number of modes tried, under the search's rougher gate. Rows were held out
    in stretches of `stretch`. `stride` is how many logged rows make one step, and `memory` is None if there is none.
    `horizon` is the most steps ahead that an expert was trained to forecast.
    """

    state: list[str]
    rows: int
    modes: list[ModeSummary]
    held_out_nlpp: float
    resolution: dict[str, float]
    evidence: list[dict[str, Any]]
    set_aside: dict[str, int]
    stretch: int
    stride: int
    memory: MemorySummary | None
    horizon: int = 1

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        count = len(self.modes)
        lines = [f"{count} mode{'s' * (count > 1)} in {self.rows:,} transitions of ({', '.join(self.state)})"]
        for index, mode in enumerate(self.modes):
            figures = f"drift {numbers(mode.drift)}, noise sd {numbers(mode.noise_std)} a step"
            figures += "" if mode.expert == "GP" else f" (expert: {mode.expert})"
            share = f"{mode.share:.1%}" if mode.share >= 1e-3 else "under 0.1%"
            lines.append(f"  mode {index}: " + (f"{share} of rows, {figures}" if mode.share else "no rows"))
        if self.stride > 1:
            lines.append(f"Each step spans {self.stride} logged rows")
        if self.memory:
            lines.append(str(self.memory))
        if self.horizon > 1:
            lines.append(f"Trained on forecasts up to {self.horizon} steps ahead")
        how = "leave-one-out" if self.stretch == 1 else f"stretches of {self.stretch} steps"
        lines.append(f"Held-out NLPP ({how}): {self.held_out_nlpp:.3f} nats")
        widths = ", ".join(f"{width:.3g} in {name}" for name, width in self.resolution.items())
        lines.append(f"Resolution (a narrower patch can be missed): {widths}")
        if len(self.evidence) > 1:
            tried = (f"{t['modes']}: {t['nlpp']:.3f}" + (t["flaw"] and f" ({t['flaw']})") for t in self.evidence)
            lines.append(f"NLPP by number of modes: {'; '.join(tried)}")
        if self.set_aside:
            lines.append(f"Set aside: {'; '.join(f'{why}: {n:,}' for why, n in self.set_aside.items())}")
        return "\n".join(lines)


def summarise(
    mixture: Mixture, schema: Schema, sample: Transitions, predict: Callable[[Floats], Prediction]
) -> Summary:
    gate, coverage, state_map, record = mixture.gate, mixture.coverage, mixture.state_map, mixture.record
    assert gate is not None and coverage is not None
    states, controls_end = len(schema.state), len(schema.state) + len(schema.control)
    sample = sample[:: 1 + len(sample) // (250 if mixture.history else 1024)]
    # A rare mode may have no row in the sample, so its centre stands by.
    inputs = np.vstack([mixture.centroids, sample.inputs])
    inputs[:, states:controls_end] = np.clip(0, *mixture.span[:, states:controls_end])
    prediction, drifts = settled_drifts(mixture, predict, inputs)
    weights = (prediction.mode_probabilities**4 + 1e-3 * np.eye(len(inputs), mixture.modes))[:, :, None]
    drifts = (weights * drifts).sum(axis=0) / weights.sum(axis=0)
    counts = np.array([expert.count for expert in mixture.experts])
    modes = [
        ModeSummary(float(share), drift.tolist(), np.sqrt(noise).tolist(), centre[:states].tolist(), expert.family)
        for share, drift, noise, centre, expert in zip(
            counts / counts.sum(), drifts, prediction.noise_variances, mixture.centroids, mixture.experts
        )
    ]
    widths = coverage.resolution * state_map.feature_scale[gate.columns]
    resolution = {schema.inputs[owner]: float(width) for owner, width in zip(state_map.owners[gate.columns], widths)}
    evidence = [{"modes": trial.modes, "nlpp": -trial.score, "flaw": trial.flaw} for trial in record.trials]
    memory = describe_memory(mixture, schema, predict) if mixture.history else None
    return Summary(
        list(schema.state),
        record.rows,
        modes,
        -record.score,
        resolution,
        evidence,
        record.set_aside,
        record.stretch,
        record.stride,
        memory,
        record.horizon,
    )
