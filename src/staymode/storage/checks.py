"""Whether a record's fields fit one another, so that nothing fails, or indexes out of range, later."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.certificate import REASONS
from staymode.control import FeedbackPolicy, row_strides
from staymode.data import Schema
from staymode.errors import InputError
from staymode.exploration import VERDICTS, Exploration
from staymode.gp import KERNELS, SparseGP
from staymode.mixture import HORIZONS, Expert, GPExpert, Mixture, NeuralExpert, SeparateGPExpert, factors_in
from staymode.model import Model
from staymode.obstacles import Obstacles
from staymode.planning import Plan


class Inconsistent(Exception):
    """The message is a clause that says what doesn't fit."""


def require(holds: ArrayLike, fault: str) -> None:
    if not np.all(holds):
        raise Inconsistent(fault)


def shapes(record: object, **expected: tuple[int | None, ...]) -> None:
    """Each named array, unless it is None, has that shape. A length of None is free."""
    for name, shape in expected.items():
        if (array := getattr(record, name)) is not None:
            fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape))
            require(fits, f"{type(record).__name__}.{name} has shape {array.shape}, not {shape}")


def _positive(record: object, *names: str) -> None:
    for name in names:
        require(getattr(record, name) > 0, f"{type(record).__name__}.{name} isn't positive")


def _within(what: str, values: ArrayLike, low: float, high: float) -> None:
    require((np.asarray(values) >= low) & (np.asarray(values) <= high), f"{what} is out of range")


def schema(names: Schema) -> None:
    _within("the number of columns", [len(names.state), len(names.inputs)], 1, limits.DIMENSIONS)
    require(len(set(names.inputs)) == len(names.inputs), "two columns share a name")
    require(set(names.angles) <= set(names.state), "an angle is no state")
    require(len(names.next_state) in (0, len(names.state)), "the next states don't match the states")
    require(len(names.origin) == len(names.latlon) in (0, 2), "the origin doesn't match the latitude and longitude")
    require([seconds is None or seconds > 0 for seconds in (names.dt, names.max_gap)], "a step isn't positive")


def model(model: Model) -> None:
    mixture, state_map = model.mixture, model.mixture.state_map
    inputs, states = len(model.schema.inputs), len(model.schema.state)
    require(len(model.sample) and model.sample.schema == model.schema, "the sample isn't the model's")
    require(state_map.angles == tuple(np.flatnonzero(model.schema.is_angle)), "the angles aren't the schema's")
    shapes(model, persistence=(states,))
    _within("the noise's persistence", model.persistence, 0, 1)
    _memory(model)
    shapes(state_map, input_centre=(inputs + state_map.remembered,), input_scale=(inputs + state_map.remembered,))
    shapes(state_map, output_centre=(states,), output_scale=(states,))
    _positive(state_map, "input_scale", "output_scale")
    _within("the number of modes", mixture.modes, 1, limits.MODES)
    _within("the share of outliers", mixture.outlier_share, 0, 1)
    shapes(mixture, span=(2, inputs), centroids=(mixture.modes, inputs))
    require(mixture.span[0] <= mixture.span[1], "the data's range is reversed")
    for expert in mixture.experts:
        _expert(expert, len(state_map.owners), states)
    _gate(mixture, inputs + len(state_map.angles))
    _audit(mixture, inputs, states)
    if safety := model.safety:
        _within("a state of the safety function", safety.axes or -1, 0, states - 1)
        _gp(safety.gp, len(safety.axes), 1)
        shapes(safety.rows, weights=(None,))
        shapes(safety.rows, points=(len(safety.rows.weights), len(safety.axes)), evidence=(len(safety.rows.weights), 2))


def _expert(expert: Expert, inputs: int, outputs: int) -> None:
    shapes(expert, noise=(outputs,), correlation=(outputs, outputs), count=(), noise_floor=(outputs,))
    _positive(expert, "noise")
    _within("an expert's count of rows", expert.count, 0, np.inf)
    symmetric = np.allclose(expert.correlation, expert.correlation.T)
    require(symmetric and np.linalg.eigvalsh(expert.correlation)[0] > 0, "a correlation is impossible")
    if isinstance(expert, GPExpert):
        _gp(expert.gp, inputs, outputs)
    elif isinstance(expert, SeparateGPExpert):
        require(len(expert.outputs) == outputs, "an expert hasn't one GP for each output")
        for own in expert.outputs:
            _expert(own, inputs, 1)
    elif isinstance(expert, NeuralExpert):
        _network(expert, inputs, outputs)


def _network(expert: NeuralExpert, inputs: int, outputs: int) -> None:
    layers = expert.layers
    require(len(layers) > 1 and all(layer.ndim == 3 for layer in layers), "a network's layers are missing")
    members, widths = len(layers[0]), [inputs, *(layer.shape[2] for layer in layers[:-1]), 2 * outputs]
    expected = [(members, before + 1, after) for before, after in pairwise(widths)]
    require(members > 1 and [layer.shape for layer in layers] == expected, "a network's layers don't fit together")
    size, each = members * widths[-2] + inputs + 1, (outputs,)
    shapes(expert, bounds=(2, inputs))
    require(expert.bounds[0] <= expert.bounds[1], "a network's range is reversed")
    shapes(expert, line=(inputs + 1, outputs), scale=each, feature_scale=(size,), varying=each, optimism=each)
    shapes(expert.weights, gram=(size, size), axes=(size, size), prior_variance=each)
    shapes(expert.weights, cross=(outputs, size), mean=(outputs, size), variances=(outputs, size))
    _positive(expert, "scale", "optimism")
    _positive(expert.weights, "prior_variance", "variances")


def _audit(mixture: Mixture, inputs: int, states: int) -> None:
    _within("the number of modes with residuals", len(mixture.residuals), 0, mixture.modes)
    for residuals in mixture.residuals:
        shapes(residuals, tails=(None, states), accumulation=(len(HORIZONS), states), bias=(states,))
        _within("a share of errors", [residuals.tail_rate, residuals.inside], 0, 1)
        _within("a variance", residuals.bias, 0, np.inf)
        require(len(residuals.tails) or not residuals.tail_rate, "the tails are missing")
    if coverage := mixture.coverage:
        _within("a place", coverage.places, 0, states - 1)
        if hull := coverage.hull:
            shapes(hull, bounds=(None,))
            shapes(hull, normals=(len(hull.bounds), inputs + states))
        if ground := coverage.ground:
            require(ground.columns.tolist() == list(coverage.places) != [], "the covered ground isn't the places'")
            shapes(ground, radii=(None,), resolution=ground.columns.shape)
            shapes(ground, points=(max(len(ground.radii), 1), len(ground.columns)))
            _positive(ground, "resolution", "radii")


def _memory(model: Model) -> None:
    mixture, state_map, names = model.mixture, model.mixture.state_map, model.schema
    shapes(mixture, unknown_past_variance=(None, mixture.modes, len(names.state)))
    _within("the history", mixture.history, 0, limits.HISTORY)
    _within("a variance", 0 if mixture.unknown_past_variance is None else mixture.unknown_past_variance, 0, np.inf)
    require(
        state_map.remembered == mixture.history * len(names.state + names.control), "the memory isn't the history's"
    )
    require(state_map.step_width * mixture.history == state_map.remembered, "the memory's steps have the wrong width")
    shapes(state_map, products=(None, 3))
    _within(
        "a product's factor",
        factors_in(state_map.products),
        -1,
        len(names.inputs + names.angles) + state_map.remembered - 1,
    )
    _within("the rows in a step or a stretch", [mixture.record.stride, mixture.record.stretch], 1, limits.ROWS)


def _gate(mixture: Mixture, features: int) -> None:
    gate, coverage = mixture.gate, mixture.coverage
    if gate is None or coverage is None:
        raise Inconsistent("the gate is missing")
    shapes(gate, columns=(None,))
    _within("a column of the gate", gate.columns, 0, features - 1)
    width, functions = len(gate.columns), mixture.modes if mixture.modes > 2 else 1
    _within("the gate's number of columns", width, 1, features)
    _gp(gate.gp, width, functions)
    shapes(coverage, modes=(None,), unexplained=(None, width), resolution=(width,))
    _positive(coverage, "resolution")
    _within("a row's mode", coverage.modes, 0, gate.classes - 1)
    rows = len(coverage.modes)
    shapes(coverage.rows, points=(rows, width), evidence=(rows, gate.classes), weights=(rows,))
    shapes(coverage.rows, precision=(rows, functions), shift=(rows, functions))


def _gp(gp: SparseGP, inputs: int, outputs: int) -> None:
    basis = gp.basis
    require(basis.kernel in KERNELS, "a kernel is unknown")
    shapes(basis, lengthscales=(inputs,), inducing=(None, inputs))
    _positive(basis, "lengthscales")
    # An update may double a basis that is just under the limit.
    _within("the number of inducing inputs", basis.size, 1, 2 * limits.INDUCING_POINTS)
    shapes(basis, active=(basis.size,), whitener=(basis.size, basis.size))
    _within("Basis.active", basis.active, 0, 1)
    weights = outputs, basis.size + 1 + inputs
    shapes(gp, prior_mean=weights, prior_variance=weights, mean=weights, root=(*weights, weights[1]))
    _within("a prior variance", gp.prior_variance, 0, np.inf)


def plan(plan: Plan) -> None:
    states, controls, certificate = len(plan.schema.state), len(plan.schema.control), plan.certificate
    shapes(plan, controls=(None, controls), target=(states,), context=(len(plan.schema.context),))
    steps = len(plan.controls)
    _within("the number of steps", steps, 1, limits.HORIZON)
    path = steps + 1, states
    shapes(plan, states=path, gains=(steps, controls, states), control_variances=(steps, controls))
    shapes(plan, control_limits=(2, controls), state_limits=(2, states), curve=(None, states))
    shapes(plan, memory_gains=(steps, controls, None), past=(None, states + controls))
    if plan.memory_gains is not None:
        whole = plan.gains is not None and plan.memory_gains.shape[2] % (states + controls) == 0
        require(whole, "the gains on the memory don't fit the plan")
    require([(low <= high).all() for low, high in (plan.control_limits, plan.state_limits)], "limits are reversed")
    _mission(plan)
    shapes(certificate, states=path, deviations=path, step_probabilities=path[:1], survival=path[:1])
    shapes(certificate, end_error=(states,))
    shares = [certificate.delta, certificate.probability, certificate.lower_bound]
    _within("a probability", [*shares, *certificate.step_probabilities, *certificate.survival], 0, 1)
    _within("a desired mode", certificate.desired or -1, 0, limits.MODES - 1)
    require(certificate.certified or not plan.certified, "the plan is certified but its certificate isn't")
    for failure in filter(None, (plan.failure, certificate.failure)):
        require(failure.reason in REASONS, "a reason for failure is unknown")
        _within("the step of a failure", failure.step, 0, steps)
        shapes(failure, state=(states,))


def _mission(plan: Plan) -> None:
    controls = (len(plan.schema.control),)
    shapes(plan, via=(len(plan.via_steps), len(plan.schema.state)), rate_limits=controls, control_before=controls)
    _within("the step of a waypoint", plan.via_steps, 0, len(plan.controls))
    require(plan.rate_limits is None or plan.rate_limits > 0, "a rate limit isn't positive")
    _obstacles(plan.obstacles, plan.schema)


def _obstacles(walls: Obstacles | None, names: Schema) -> None:
    if walls:
        try:
            fits = Obstacles.of(walls.shapes, walls.vehicle_radius, names) == walls
        except InputError:
            fits = False
        require(fits, "the obstacles don't fit the states")


def policy(policy: FeedbackPolicy) -> None:
    law, states, controls = policy.law, len(policy.schema.state), len(policy.schema.control)
    shapes(policy, target=(states,), tolerance=(states,), state_limits=(2, states))
    shapes(law, target=(states,), low=(states,), is_angle=(states,), cells_in=(states, None))
    remembered = max(policy.model.history, law.rates is not None) * (states + controls)
    shapes(law, trim=(controls,), rates=(controls,), limits=(2, controls), gain=(controls, states + remembered))
    table = law.side ** law.cells_in.shape[1], states
    shapes(law, leads=table, homing=table)
    require(
        law.side > 0 and np.array_equal(law.strides, row_strides(law.side, law.cells_in.shape[1])), "the grid is odd"
    )
    if network := law.network:
        shapes(network, scales=(2 * states + remembered,), angles=(states, None), centre=(controls,), reach=(controls,))
        width = network.features(*law.observed(law.target[None], np.zeros((1, law.memory_size)))).shape[1]
        for layer in network.layers:
            require(layer.ndim == 2 and len(layer) == width + 1, "the network's layers don't fit one another")
            width = layer.shape[1]
        require(len(network.layers) and width == controls, "the network doesn't give the controls")
    _within("the number of steps", law.steps, 1, limits.HORIZON)
    _within("delta", policy.delta, limits.SMALLEST_DELTA, 1)
    _within("the seed", policy.seed, 0, np.inf)
    require(policy.failure is None or policy.failure.reason in REASONS, "a reason for failure is unknown")
    _obstacles(policy.obstacles, policy.schema)


def exploration(result: Exploration) -> None:
    names, states = result.model.schema.inputs, len(result.model.schema.state)
    require(result.status in VERDICTS, "the status is unknown")
    schemas = [result.plan.schema, result.initial_data.schema, *(e.data.schema for e in result.episodes)]
    alike = [(each.inputs, len(each.state)) == (names, states) for each in schemas]
    require(alike, "its parts have different columns")
    _within("a desired mode", result.plan.certificate.desired, 0, result.model.modes - 1)
    for episode in result.episodes:
        shapes(episode, surprises=(len(episode.data),), route=(None, states))
        shapes(episode.belief, probability=(None, None), seen=episode.belief.probability.shape)
        _within("an axis of a map", episode.belief.axes, 0, states - 1)
