"""Modes and places in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from staymode.data import Floats
from staymode.model import Model, ModeSummary
from staymode.report.disturbance import Disturbance
from staymode.report.style import mode_colour, rounded
from staymode.report.view import View

_MOST_NAMED = 3


@dataclass(frozen=True)
class ModeWords:
    colour: str
    figures: ModeSummary
    where: str
    how: str


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _box(names: Sequence[str], bounds: Floats, spans: Floats) -> str:
    return ", ".join(
        f"{name} from {rounded(low, span)} to {rounded(high, span)}"
        for name, low, high, span in zip(names, *bounds, spans)
    )


def describe_places(found: Disturbance) -> list[str]:
    """One phrase for each rough place."""
    names, spans = [found.schema.inputs[axis] for axis in found.axes], np.ptp(found.limits, axis=0)
    return [
        f"around {', '.join(f'{n} = {rounded(v, s)}' for n, v, s in zip(names, place.centre, spans))} "
        f"({_box(names, place.bounds, spans)}), where jolts are up to {place.peak:.1f} times the typical size"
        for place in found.places
    ]


def describe_modes(model: Model) -> list[ModeWords]:
    """Where each mode holds, and how it differs from mode 0."""
    view, modes = View.of(model), model.summary().modes
    return [
        ModeWords(mode_colour(index), mode, _where(view, index), _how(model.schema.state, modes, index))
        for index, mode in enumerate(modes)
    ]


def _where(view: View, mode: int) -> str:
    if view.hidden:
        return _where_logged(view.model, mode)
    own = (view.probabilities.argmax(axis=-1) == mode) & view.seen
    share = own.sum() / max(view.seen.sum(), 1)
    if share < 0.001:
        return "It is almost nowhere the likeliest mode."
    if share > 0.5:
        return f"It holds on {'all' if share == 1 else f'most ({min(share, 0.99):.0%})'} of the ground seen."
    labels, _ = ndimage.label(own)
    sizes = np.bincount(labels.ravel())[1:]
    patches = [label + 1 for label in np.argsort(-sizes) if sizes[label] >= 0.1 * sizes.max()]
    cells, spans = np.stack(np.meshgrid(*view.ticks), axis=-1), np.ptp(view.limits, axis=0)
    cells = np.clip(cells, *view.model.mixture.span[:, view.axes])
    boxes = [_box(view.names, np.quantile(cells[labels == label], [0, 1], axis=0), spans) for label in patches[:2]]
    count = "one patch" if len(patches) == 1 else f"{len(patches)} patches"
    largest = ", the largest" * (len(patches) > 2)
    percent = f"{share:.{int(share < 0.1)}%}"
    return f"It holds on {percent} of the ground seen, in {count}{largest}: {'; and '.join(boxes)}."


def _where_logged(model: Model, mode: int) -> str:
    """For a gate that no one map shows: the range of the rows that it gives to the mode."""
    rows, gate = model.sample, list(model.mixture.gate_inputs)
    own = model.mode_probabilities(rows.states, rows.controls, rows.context).argmax(axis=1) == mode
    if not own.any():
        return "It is the likeliest mode at no logged state."
    bounds = np.quantile(rows.inputs[own][:, gate], [0.02, 0.98], axis=0)
    box = _box([model.schema.inputs[index] for index in gate], bounds, np.ptp(model.mixture.span, axis=0)[gate])
    return f"It holds at {own.mean():.0%} of the logged states, mostly with {box}."


def _how(names: Sequence[str], modes: list[ModeSummary], index: int) -> str:
    mode, quiet = modes[index], modes[0]
    if not mode.share:
        return "No logged row belongs to it."
    if index == 0:
        return "It is the quietest mode." if len(modes) > 1 else "No second mode was fitted."
    ratios = np.divide(mode.noise_std, quiet.noise_std)
    most = int(ratios.argmax())
    low, high = (f"{ratio:.{int(ratio < 10)}f}" for ratio in (ratios.min(), ratios.max()))
    noise = f"It is {high} times as noisy as mode 0"
    if ratios.max() < 1.25:
        noise = "It is about as noisy as mode 0"
    elif low != high:
        noise = f"It is {low} to {high} times as noisy as mode 0 (most in {names[most]})"
    shifts = np.subtract(mode.drift, quiet.drift)
    sizes = np.abs(shifts) / np.maximum(mode.noise_std, quiet.noise_std)
    clear = [state for state in np.argsort(-sizes)[:_MOST_NAMED] if sizes[state] > 0.5]
    if not clear:
        return f"{noise}, and drifts much the same way."
    pushes = _listed([f"{shifts[state]:+.3g} in {names[state]}" for state in clear])
    return f"{noise}, and its drift differs by {pushes} a step."
