"""A controller as an ONNX file, made by running its own `step` on symbolic arrays."""

import json
import math
import os
from typing import Any

import jax

from staymode.control import FeedbackPolicy
from staymode.data import atomic_path
from staymode.errors import InputError
from staymode.planning import Plan


def export(result: Plan | FeedbackPolicy, path: str | os.PathLike[str], *, allow_uncertified: bool = False) -> None:
    """Write a plan's or a policy's controller, with its memory and limits, as an ONNX model in float64.

    It takes `state` (1, D) and `memory` (1, M), and gives `control` (1, U) and `next_memory` (1, M). The memory starts
    as zeros, and each step is given the last one's `next_memory`.

    allow_uncertified: export it even if it isn't certified.

    >>> sm.export(plan, "controller.onnx")
    """
    if not isinstance(result, Plan | FeedbackPolicy):
        raise InputError(f"export takes a plan or a policy and then a path, but it got a {type(result).__name__}.")
    if result.failure and not allow_uncertified:
        raise InputError(
            f"This controller isn't certified ({result.failure.reason}), so it is exported only with "
            "allow_uncertified=True, or --allow-uncertified."
        )
    try:
        import ndonnx
        import onnx
    except ImportError:
        raise InputError("Exporting needs another package: pip install 'staymode[onnx]'.") from None
    schema, law = result.schema, result.controller().law
    symbolic = jax.tree.map(ndonnx.asarray, law)
    state, memory = (ndonnx.argument(shape=(1, n), dtype=ndonnx.float64) for n in (len(schema.state), law.memory_size))
    control, following = symbolic.step(state, memory)
    model = ndonnx.build({"state": state, "memory": memory}, {"control": control, "next_memory": following})
    _fold_sizes(model)
    about = dict(
        state=schema.state, control=schema.control, dt=schema.dt, steps=law.steps, certified=not result.failure
    )
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in about.items()})
    with atomic_path(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _fold_sizes(model: Any) -> None:
    """Put in the sizes that are known. ndonnx guards each product with a branch on them, which is slow to run."""
    import onnx

    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    tensors = {value.name: value.type.tensor_type for value in (*inferred.input, *inferred.value_info)}
    for node in model.graph.node:
        if node.op_type == "Size" and node.input[0] in tensors and tensors[node.input[0]].HasField("shape"):
            # A length that isn't known reads as 0.
            size = math.prod(length.dim_value for length in tensors[node.input[0]].shape.dim)
            if size:
                node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value_int=size))
