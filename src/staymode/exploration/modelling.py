"""The full model of what an explorer has seen, on which plans and certificates rest.

`fit` needs dozens of rows in a patch to prove it, and exploring takes care to gather only a few. So `fit` learns the
calm rows alone, and the other modes are added from the explorer's own labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Indices, Mask, Transitions
from staymode.exploration.belief import Belief
from staymode.exploration.judging import CALM, DISTURBED, TOLERATED
from staymode.fitting import Audit, Rows, learn_safety, regate
from staymode.mixture import Expert, ExpertPrior, Experts, GatePrior, clustered, near
from staymode.model import Model, fit, regression_rows, sampled_runs

# An expert with no rows waits with this multiple of the calm noise's variance, so that a surprise falls to it.
_BROAD = 64
# In resolutions. Under lag a push shows late, so rows this near a surprise may lie in its patch and look calm.
_FRINGE = 0.4


def calm_prior(experts: Experts) -> ExpertPrior:
    """The desired mode's prior, checked before anything is flown. Of one for each mode, it is the first."""
    if isinstance(experts, Sequence) and not isinstance(experts, str):
        experts = experts[0] if len(experts) else None
    return experts if isinstance(experts, ExpertPrior) else ExpertPrior(family=experts or "auto")


@dataclass(frozen=True)
class Fitting:
    """`fit`'s options. The gate's inputs and resolution are the explorer's own."""

    experts: ExpertPrior
    gate: GatePrior
    seed: int

    def model(self, belief: Belief) -> tuple[Model, tuple[int, ...]]:
        """The model, and its desired modes. The last mode is always an undesired one, if only an empty one."""
        task, data, labels = belief.task, belief.data, _with_fringes(belief)
        columns = dict(sorted(belief.coordinates.place_columns.items()))
        gate = replace(self.gate, inputs=tuple(columns), lengthscales=tuple(columns.values()))
        calm = data[(labels == CALM) & ~belief.rows.stopped]
        history = ("auto" if belief.forecast.remembers else 0) if task.history is None else task.history
        # The step is the environment's, so `fit` may not choose a longer one.
        calm = Transitions.from_inputs(calm.inputs, calm.next_states, replace(data.schema, fixed_dt=True))
        model = fit(calm, 1, history=history, seed=self.seed, experts=self.experts, gate=gate, nominal=task.nominal)
        model = replace(model, schema=data.schema)
        kinds = [TOLERATED, DISTURBED] if (labels == TOLERATED).any() else [DISTURBED]
        model = replace(model, safety=learn_safety(model.mixture, data, widths=columns))
        return _with_modes(model, data, [labels == kind for kind in (CALM, *kinds)]), tuple(range(len(kinds)))


def _with_fringes(belief: Belief) -> Indices:
    """The labels, with the rows beside a surprise counted in. A row that proves nothing of its ground is −1."""
    labels, rows = belief.judgement.labels, belief.rows
    disturbed = (labels == DISTURBED) & ~rows.at_home
    if belief.forecast.remembers and disturbed.any():
        disturbed = (KDTree(rows.points[disturbed]).query(rows.points)[0] < _FRINGE) & ~rows.at_home
    known = (belief.judgement.clears_ground | rows.unsafe) & (labels != DISTURBED)
    return np.where(disturbed, DISTURBED, np.where(known, labels, -1))


def _with_modes(model: Model, data: Transitions, modes: list[Mask]) -> Model:
    """A model of one mode, with one more for each further set of rows, and its gate fitted to all the sets."""
    mixture, inputs = model.mixture, data.inputs
    gate, coverage = mixture.gate, mixture.coverage
    assert gate is not None and coverage is not None
    shares = np.column_stack(modes).astype(float)
    totals = shares.sum(axis=0)[:, None]
    mixture = replace(
        mixture,
        experts=(*mixture.experts, *(_expert_for(model, data, own) for own in modes[1:])),
        centroids=np.where(totals > 0, shares.T @ inputs / totals.clip(1), inputs.mean(axis=0)),
        unknown_past_variance=None
        if mixture.unknown_past_variance is None
        else mixture.unknown_past_variance.repeat(shares.shape[1], axis=1),
        record=replace(mixture.record, rows=len(data), trials=()),
    )
    features = mixture.state_map.features(inputs)
    # Disturbed ground that `fit` has found among the calm rows stays a hazard.
    hazards = near(
        features[:, gate.columns], clustered(coverage.unexplained, coverage.resolution), coverage.resolution / 4
    )
    used = shares.any(axis=1)
    mixture = regate(mixture, features[used], np.column_stack([shares * ~hazards[:, None], hazards])[used])
    return replace(model, mixture=mixture, sample=sampled_runs(data))


def _expert_for(model: Model, data: Transitions, own: Mask) -> Expert:
    calm, scale = model.mixture.experts[0], model.mixture.state_map.output_scale
    rows = Rows.of(data, regression_rows(data, model.nominal)[1], own, model.history)
    if not len(rows.y):
        return replace(calm, noise=_BROAD * calm.noise, count=np.zeros(()))
    audit, everything = Audit(model.mixture, rows, learned=False), np.ones(len(rows.y), bool)
    # A row or two can't tell a push from noise, so the search for the noise begins at all that the calm expert misses.
    misses = (audit.errors_under(0, everything)[0] ** 2).mean(axis=0)
    return audit.new_expert(everything, ExpertPrior(noise_variance=(misses + 2 * calm.noise) * scale**2), calm)
