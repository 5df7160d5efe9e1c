"""The coordinates that an explorer works in: which observed columns are angles, rates and places, and their scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from staymode.data import Floats, Indices, Transitions, wrap_angle
from staymode.mixture import circle_pairs, polynomials

# A grid over more places can't be searched between two steps.
MOST_PLACES = 3
# By the number of places, how many of the smallest patches fit across each one's range. `fit` resolves the same.
_PATCHES = (10, 10, 6)
# A range over this many times the task's size is cut down to three times it, and resolved to an eighth of it.
_VAST = 4
# Places whose speeds are within this factor of one another are taken to share their units.
_ALIKE = 3
# The share of a column's variance that a regression may leave, if the column is to count as a function of others.
_UNEXPLAINED = 0.02
# Where the bounds are vast, the map reaches this many times the ground covered so far from its middle.
_AROUND = 1.5


@dataclass(frozen=True)
class Coordinates:
    """An observation as independent states: the `plain` columns, then one angle for each of the `circles`.

    circles: pairs of columns that are one angle's cosine and sine.
    is_angle, limits, span: of those states. The limits may be infinite; the span is where exploring may go.
    places: the states on which the mode is taken to depend.
    resolution: for a place, the width of the smallest patch that matters; for another state, a like share of its span.
    has_rates: whether the places' speeds are among the states, so that forces act between them.
    """

    plain: Indices
    circles: Indices
    is_angle: NDArray[np.bool_]
    limits: Floats
    span: Floats
    places: Indices
    resolution: Floats
    has_rates: bool

    @classmethod
    def of(
        cls,
        data: Transitions,
        ends: Floats,
        limits: Floats,
        resolution: Floats | None = None,
        places: Sequence[int] | None = None,
    ) -> "Coordinates":
        """From the first transitions, the (2, D) start and target, and the state limits.

        `resolution`, which is NaN where it has no opinion, and `places` are the user's, over the observed columns.
        """
        circles = np.array(circle_pairs(data.next_states), np.intp).reshape(-1, 2)
        moving = np.abs(data.increments).max(axis=0) > 0
        plain = np.setdiff1d(np.flatnonzero(moving | ~moving.any()), circles)
        is_angle = np.append(np.array(data.schema.is_angle)[plain], np.ones(len(circles), bool))
        before, after = (_reduced(states, plain, circles) for states in (data.states, data.next_states))
        rates = _rates(before, after, is_angle)
        kept = ~_follow_the_angles(after, is_angle, rates)
        owners = np.append(plain, circles[:, 0])[kept]
        if places is None:
            chosen = _places(is_angle, rates, kept)
        else:
            chosen = np.flatnonzero(np.isin(owners, places))[:MOST_PLACES]
        plain, is_angle = plain[kept[: len(plain)]], is_angle[kept]
        walls = np.where(is_angle, [[-np.inf], [np.inf]], limits[:, owners])
        span, usual = _scales(before[:, kept], _reduced(ends, plain, circles), walls, is_angle, chosen)
        speeds = np.abs(data.increments[:, owners[chosen]]).mean(axis=0)
        if len(chosen) == MOST_PLACES and not is_angle[chosen].any() and speeds.max() < _ALIKE * speeds.min():
            # A room is lower than it is wide, and its patches are no flatter for that.
            usual[chosen] = np.exp(np.log(usual[chosen]).mean())
        given = usual if resolution is None else resolution[owners]
        has_rates = bool(rates) and set(np.flatnonzero(kept)[chosen].tolist()) <= set(rates)
        return cls(plain, circles, is_angle, walls, span, chosen, np.where(np.isnan(given), usual, given), has_rates)

    def states(self, observations: Floats) -> Floats:
        """(..., D) observations as states."""
        return _reduced(observations, self.plain, self.circles)

    def observed(self, states: Floats, like: Floats) -> Floats:
        """The inverse of `states`. Columns that are no state are as in the observation `like`."""
        observations = np.broadcast_to(like, (*states.shape[:-1], len(like))).copy()
        observations[..., self.plain] = self.difference(states, np.zeros(1))[..., : len(self.plain)]
        angles = states[..., len(self.plain) :]
        observations[..., self.circles[:, 0]], observations[..., self.circles[:, 1]] = np.cos(angles), np.sin(angles)
        return observations

    def difference(self, to: Floats, start: Floats) -> Floats:
        """`to − start`, the short way round for angles."""
        change = to - start
        return np.where(self.is_angle, wrap_angle(change), change) if self.is_angle.any() else change

    def located(self, states: Floats) -> Floats:
        """The places of states, in resolutions from the low corner of the span. Angles are left unwrapped."""
        return (states[..., self.places] - self.span[0, self.places]) / self.resolution[self.places]

    def at(self, points: Floats, like: Floats) -> Floats:
        """States at `located` points, with the others as in the state `like`."""
        states = np.broadcast_to(like, (*points.shape[:-1], len(like))).copy()
        states[..., self.places] = self.span[0, self.places] + points * self.resolution[self.places]
        return states

    @cached_property
    def size(self) -> Floats:
        """The span of each place, in resolutions."""
        return (np.ptp(self.span, axis=0) / self.resolution)[self.places]

    @cached_property
    def wraps(self) -> NDArray[np.bool_]:
        """Which places are angles."""
        return self.is_angle[self.places]

    def offsets(self, to: Floats, start: Floats) -> Floats:
        """`to − start` for `located` points, the short way round."""
        change = to - start
        return change - self.wraps * self.size * np.round(change / self.size) if self.wraps.any() else change

    @property
    def place_columns(self) -> dict[int, float]:
        """The observed columns that hold the places, each with its resolution."""
        columns = [*self.plain[:, None], *self.circles]
        return {int(column): float(self.resolution[place]) for place in self.places for column in columns[place]}


def _reduced(observations: Floats, plain: Indices, circles: Indices) -> Floats:
    angles = np.arctan2(observations[..., circles[:, 1]], observations[..., circles[:, 0]])
    return np.concatenate([observations[..., plain], angles], axis=-1)


def unexplained(design: Floats, values: Floats) -> Floats:
    """The share of each column's variance that a linear regression on `design` leaves."""
    design, values = design - design.mean(axis=0), values - values.mean(axis=0)
    errors = values - design @ np.linalg.lstsq(design, values, rcond=1e-9)[0]
    return errors.var(axis=0) / (values.var(axis=0) + 1e-300)


def _rates(before: Floats, after: Floats, is_angle: NDArray[np.bool_]) -> dict[int, int]:
    """For each state that has one, its rate: the state whose values before and after a step give its increment."""
    increments = np.where(is_angle, wrap_angle(after - before), after - before)
    left = np.array([unexplained(np.column_stack(pair), increments) for pair in zip(before.T, after.T)])
    left[is_angle] = np.inf
    np.fill_diagonal(left, np.inf)
    rates: dict[int, int] = {}
    # A position gives its speed's increment nearly as well, when gravity outweighs the controls. The better fit wins.
    for rate, state in zip(*np.unravel_index(np.argsort(left, axis=None), left.shape)):
        if left[rate, state] < 5 * _UNEXPLAINED and not {rate, state} & {*rates, *rates.values()}:
            rates[int(state)] = int(rate)
    return rates


def joint_angle_functions(angles: Floats) -> Floats:
    """The products of up to two cosines and sines, of which the places along a jointed arm are sums."""
    return polynomials(np.hstack([np.cos(angles), np.sin(angles)]), 2)


def _follow_the_angles(states: Floats, is_angle: NDArray[np.bool_], rates: dict[int, int]) -> NDArray[np.bool_]:
    """The states that are functions of the joints' angles, as a fingertip's place is."""
    joints = [state for state in rates if is_angle[state]]
    if len(joints) < 2:
        return np.zeros(len(is_angle), bool)
    free = ~np.isin(np.arange(len(is_angle)), [*joints, *(rates[joint] for joint in joints)]) & ~is_angle
    return free & (unexplained(joint_angle_functions(states[:, joints]), states) < _UNEXPLAINED)


def _places(is_angle: NDArray[np.bool_], rates: dict[int, int], kept: NDArray[np.bool_]) -> Indices:
    """Of the `kept` states: those that have rates; or else those that are no rate, and no heading beside two others."""
    others = np.setdiff1d(np.flatnonzero(kept), list(rates.values()))
    rated, straight = np.intersect1d(others, list(rates)), others[~is_angle[others]]
    chosen = next((group for group in (rated, straight) if len(group) >= 2), others)[:MOST_PLACES]
    return np.searchsorted(np.flatnonzero(kept), chosen)


def _scales(
    states: Floats, ends: Floats, walls: Floats, is_angle: NDArray[np.bool_], places: Indices
) -> tuple[Floats, Floats]:
    """The span, and the usual resolution.

    A tenth of a range that is unbounded, or vast beside the task, would hide every patch on the way. Such a state
    takes its span and resolution from the task's size.
    """
    known = np.vstack([states, ends])
    low, high = np.nanmin(known, axis=0), np.nanmax(known, axis=0)
    widths, is_place = walls[1] - walls[0], np.isin(np.arange(len(low)), places)
    bounded = np.isfinite(widths)
    # The task's size, as the side of a box that has the limits' proportions. Unbounded places are taken to be alike.
    size = np.where(is_place, (high - low)[is_place & ~is_angle].max(initial=0), high - low) + 1e-12
    size[bounded] = widths[bounded] * ((high - low)[bounded] / (widths[bounded] + 1e-300)).max(initial=0) + 1e-12
    vast = (widths > _VAST * size) & ~is_angle
    span = np.where(vast, np.clip((low + high) / 2 + np.outer([-_AROUND, _AROUND], size), *walls), walls)
    span = np.where(is_angle, [[-np.pi], [np.pi]], span)
    return span, np.where(vast, size / 8, np.ptp(span, axis=0) / _PATCHES[len(places) - 1])
