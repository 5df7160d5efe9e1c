"""From transitions to a model: choose the step, fit with or without memory, and finish."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.data import Floats, Mask, Transitions, as_count
from staymode.errors import require_choice
from staymode.fitting import (
    Chain,
    Options,
    Progress,
    Rows,
    finished,
    fit_machine,
    fit_mixture,
    fit_with_memory,
    learn_safety,
    longer_stride,
    needs_memory,
    past_predicts_errors,
    too_fine_to_plan,
)
from staymode.mixture import (
    STATE_GAP,
    Experts,
    GatePrior,
    Mixture,
    brisk_increments,
    far_flung,
    kept_to_gps,
    lengthened,
    memories,
    stopped_by_wall,
)
from staymode.model.system import Model, Nominal, checked_transitions, known_step, regression_rows, sampled_runs

if TYPE_CHECKING:
    from staymode.model.adam import Adam


def fit(
    data: Transitions,
    modes: int | str = "auto",
    *,
    history: int | str = "auto",
    seed: int = 0,
    resolution: ArrayLike | None = None,
    experts: Experts = None,
    gate: GatePrior | None = None,
    nominal: Nominal | None = None,
    robust: bool | None = None,
    objective: "str | Adam" = "fast",
    progress: Progress | None = None,
) -> Model:
    """Learn a system's modes, each one's dynamics, and where each holds.

    Modes are numbered from 0, least noise first. With memory, calm ground also comes before a steady push whose noise
    is about the same. Rows that follow on from one another are held out in stretches, and other rows one at a time.

    modes: how many, or "auto" to choose from 1 to 6 by held-out prediction. One that is asked for but not found is
        left empty, and disturbed ground that gets no mode is kept as a hazard.
    history: how many past steps the next one depends on, up to 32, or "auto" to choose from 0 to 12. Momentum, delay
        and tracker noise call for some. If such a log is also much faster than its system moves, and `read_logs`
        was given no `dt`, several rows make one step; `model.schema.dt` is that step.
    resolution: the width of the smallest patch that matters, in the states' units. By default a tenth of
        each state's range, for a gate over one or two states.
    experts: the family, which is "gp", "neural" or a subclass of `Expert`; or an `ExpertPrior` for all modes, or one
        for each, least noise first. By default a GP, and a dearer family only where that predicts held-out rows better.
    gate: a `GatePrior`, whose `inputs` may also name controls and context.
    nominal: known physics, `nominal(state, control) -> next state`, written with `jax.numpy` for one row.
        The experts then learn only what it misses.
    robust: set aside tracker jumps, heaps of rows and steps into walls. On, unless `modes=1`.
    objective: "fast", or one of the thesis's bounds ("tight", "further", "further2", or an `Adam`).
    progress: called with the name of each stage as it starts.

    >>> model = sm.fit(data)
    >>> model.modes, model.history
    (2, 0)
    """
    gate = gate or GatePrior()
    if resolution is not None:
        gate = replace(gate, lengthscales=resolution)
    if isinstance(objective, str):
        require_choice("objective", objective, ["fast", "tight", "further", "further2"])
    auto, schema = isinstance(history, str) and history == "auto", checked_transitions(data).schema
    options = Options(
        names=schema.inputs,
        modes=modes,
        seed=seed,
        experts=experts if objective == "fast" else kept_to_gps(experts),
        gate=gate,
        robust=robust,
        states=len(schema.state),
        angles=tuple(np.flatnonzero(schema.is_angle).tolist()),
        history=None if auto else as_count('history (unless "auto")', history, limits.HISTORY, least=0),
        progress=progress or (lambda stage: None),
    )
    return _fit_system(data, nominal, objective, options)


@dataclass(frozen=True)
class _Log:
    """Transitions as a regression's rows, those that are `usable`, and how to fit them."""

    data: Transitions
    x: Floats
    y: Floats
    usable: Mask
    options: Options
    nominal: Nominal | None

    @classmethod
    def of(cls, data: Transitions, nominal: Nominal | None, options: Options) -> "_Log":
        usable = np.ones(len(data), bool)
        if len(data) and (options.modes != 1 if options.robust is None else options.robust):
            usable = ~stopped_by_wall(data.inputs, data.next_states)
        chained = len(data) > 1 and data.continues.mean() > 0.5
        options = replace(
            options,
            rounding=1e-11 * np.abs(data.states).max(axis=0, initial=0),
            stretch=int(np.clip(usable.sum() // 100, 1, 200)) if chained else 1,
            strides=brisk_increments(data) if chained else None,
        )
        return cls(data, *regression_rows(data, nominal), usable, options, nominal)

    @property
    def trusted(self) -> Mask:
        """The usable rows whose states aren't far from all the others."""
        return self.usable & ~far_flung(self.data.states, STATE_GAP)

    @cached_property
    def chain(self) -> Chain | None:
        history = self.options.history
        return None if history == 0 else Chain.of(self.data, self.y, self.usable, history, self.options)


def _fit_system(data: Transitions, nominal: Nominal | None, objective: "str | Adam", options: Options) -> Model:
    log, stride, logged = _Log.of(data, nominal, options), 1, data
    if (longer := longer_stride(data)) > 1:
        slower = _Log.of(lengthened(data, longer)[0], nominal, options)
        if too_fine_to_plan(data) or needs_memory(slower.chain) or needs_memory(log.chain):
            log, stride = slower, longer
    data, schema, mixture = log.data, log.data.schema, _mixture(log, objective)
    counts = data.dropped | {"stopped by a wall": int((~log.usable).sum())} | mixture.record.set_aside
    set_aside = {why: count for why, count in counts.items() if count}
    record = replace(mixture.record, rows=len(data), set_aside=set_aside, stride=stride)
    model = Model(replace(mixture, record=record), schema, sampled_runs(data), np.zeros(len(schema.state)), nominal)
    model = replace(model, safety=learn_safety(mixture, logged))
    if (correlations := model.error_correlations(model.sample)) is None:
        return model
    chance = 2 / np.sqrt(model.sample.continues.sum())
    return replace(model, persistence=np.where(correlations > chance, np.minimum(correlations, 0.999), 0))


def _mixture(log: _Log, objective: "str | Adam") -> Mixture:
    """Memory is used where the state lacks something, and not where a better expert would do without it."""
    x, y, chain = log.x[log.usable], log.y[log.usable], log.chain
    past_helps = needs_memory(chain)
    machine = None if log.options.history else fit_machine(x, y, log.options, past_helps=past_helps)
    machine = machine and _finished(machine, log, objective)
    if machine and not (chain and past_helps and past_predicts_errors(chain, machine)):
        return machine
    if found := chain and fit_with_memory(chain):
        return _finished(found, log, objective)
    return machine or _finished(fit_mixture(x, y, log.options), log, objective)


def _finished(mixture: Mixture, log: _Log, objective: "str | Adam") -> Mixture:
    if objective != "fast":
        from staymode.model.adam import train  # Optax is slow to import, and few fits need it.

        x = np.hstack([log.x, memories(log.data, mixture.history)])
        whole = log.usable & ~np.isnan(x).any(axis=1)
        mixture = train(mixture, x[whole], log.y[whole], objective, log.options)
    rows = Rows.of(log.data, log.y, log.trusted, mixture.history)
    return finished(mixture, rows, log.options, partial(known_step, schema=log.data.schema, nominal=log.nominal))
