"""Runs a case through TensorFlow, and writes it down with the outcome.

A case is a GraphDef with one node for each step. A node's `input` names an earlier result, as
`STEP:OUTPUT`, or is empty for the next tensor of the attribute `_inputs`; `_outputs` holds what
TensorFlow computed. The first node has the case's name, its `_verdict` and its `_slack`.
"""

from __future__ import annotations

import functools
import inspect
import re
from typing import Any

import numpy as np
import tensorflow as tf
from draw import Draw, Result, Step
from tensorflow.core.framework import graph_pb2, tensor_pb2
from tensorflow.python.framework import op_def_library, op_def_registry

# Refusals that tell of a limit of TensorFlow's CPU kernels, and not of invalid input.
LIMITS = re.compile(
    "|".join(
        [
            "only supports? NHWC",
            "Only NHWC data_format",
            "dilation rates larger than 1",
            "only supports dilated rates of 1",
            "tensor_in must not be empty",
            "Invalid seed type",
            "only supports equal length strides",
            "Signature mismatch",
            "Unhandled input dimensions",
            "is not supported yet",
            "Inconsistent max number of elements .* but found 0",
            "Invalid input first dimension. Found 0",
            "0, 0 not less than 0",
            "If there is only one output.* output size: -1",
            "when concating an empty tensor list",
            "[Cc]oncat.* with (only )?uninitialized tensors",
            "0 was not less than 0",
            "element_shape is not fully defined.*Op:TensorListPopBack",
            "cannot be converted to a boolean",
            "zeros_like for unsupported dtype",
        ]
    )
)
GRAPH_ONLY = ("VariableV2", "TensorArray", "ParallelConcat", "Queue", "BatchNormWithGlobal")
MOST_ELEMENTS = 20_000


def flat(values: Any) -> list[Any]:
    if isinstance(values, list | tuple):
        return [item for value in values for item in flat(value)]
    return [] if values is None or isinstance(values, tf.Operation) else [values]


def is_opaque(tensor: Any) -> bool:
    """Whether it is a handle, or of a type that NumPy lacks."""
    dtype = tensor.dtype
    if tf.is_symbolic_tensor(tensor) and tensor.op.type == "TensorArrayV2":
        return True
    return dtype in (tf.resource, tf.variant) or dtype != dtype.base_dtype or dtype.is_quantized


@functools.cache
def python_names(op: str) -> dict[str, str]:
    """What `tf.raw_ops` calls each input and attribute, which is not always its own name."""
    definition = op_def_registry.get(op)
    names = [item.name for item in (*definition.input_arg, *definition.attr)]
    parameters = inspect.signature(getattr(tf.raw_ops, op)).parameters
    renamed = [name for name in parameters if name not in [*names, "name"]]
    inputs = definition.input_arg
    inferred = {a for arg in inputs for a in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    missing = [name for name in names if name not in parameters and name not in inferred]
    return {name: name for name in names if name in parameters} | dict(
        zip(missing, renamed, strict=False)
    )


def apply(step: Step, results: list[list[Any]]) -> Any:
    def tensor(value: Any) -> Any:
        if isinstance(value, list):
            return [tensor(item) for item in value]
        if isinstance(value, Result):
            return results[value.step][value.output]
        return tf.constant(value, tf.string if value.dtype == object else None)

    inputs = {name: tensor(value) for name, value in step.inputs.items()}
    # Tenon reads a TF1 variable as it does any other.
    if step.op == "ReadVariableOp" and inputs["resource"].dtype != tf.resource:
        return tf.identity(inputs["resource"])
    given = inputs | step.attrs
    arguments = {name: given[own] for own, name in python_names(step.op).items() if own in given}
    return getattr(tf.raw_ops, step.op)(**arguments)


def run(steps: list[Step]) -> list[list[Any]]:
    """Each step's outputs, with `None` for handles."""
    results: list[list[Any]] = []
    if not any(step.op.startswith(GRAPH_ONLY) for step in steps):
        for step in steps:
            results.append(flat(apply(step, results)))
        return [[None if is_opaque(t) else t.numpy() for t in outputs] for outputs in results]
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph, tf.compat.v1.Session(config=config) as session:
        # TensorFlow still runs a retired op in a graph that is old enough.
        if retirements := {op_def_registry.get(s.op).deprecation.version for s in steps} - {0}:
            tf.import_graph_def(graph_pb2.GraphDef(versions={"producer": min(retirements) - 1}))
        for step in steps:
            with graph.control_dependencies(graph.get_operations()[-1:]):
                results.append(flat(apply(step, results)))
        wanted = {t.name: t for t in flat(results) if not is_opaque(t)}
        values, _ = session.run([wanted, graph.get_operations()[-1]])
        return [[values.get(t.name) for t in outputs] for outputs in results]


def tensor_proto(value: Any) -> Any:
    """An array; for `None`, a tensor of no type."""
    if value is None:
        return tensor_pb2.TensorProto()
    array = np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
    proto = tensor_pb2.TensorProto(tensor_shape=tf.TensorShape(array.shape).as_proto())
    proto.dtype = tf.as_dtype(array.dtype).as_datatype_enum
    if array.dtype == object:
        proto.string_val.extend(map(tf.compat.as_bytes, array.flat))
    else:
        proto.tensor_content = array.tobytes()
    return proto


def verdict_on(draw: Draw) -> tuple[str, str, list[list[Any]]] | None:
    try:
        outputs = run(draw.steps)
    except (tf.errors.ResourceExhaustedError, MemoryError):
        return None
    except (tf.errors.OpError, ValueError) as error:
        message = re.sub(r"\{\{.*?\}\}", "", getattr(error, "message", str(error)))
        message = message.rpartition("Node: ")[2]
        unsupported = isinstance(error, tf.errors.UnimplementedError | tf.errors.NotFoundError)
        verdict = "unsupported" if unsupported or LIMITS.search(message) else "rejected"
        return verdict, " ".join(message.split())[:100], []
    if sum(np.size(output) for output in flat(outputs)) > MOST_ELEMENTS:
        return None
    # TensorFlow lets some damaged input through, and Tenon need not.
    return "tolerated" if draw.spoils else "accepted", "", outputs


def record(name: str, draw: Draw) -> Any:
    """The case's nodes as a GraphDef, which is empty if the case is too large to keep."""
    case = graph_pb2.GraphDef()
    if (outcome := verdict_on(draw)) is None:
        return case
    verdict, message, outputs = outcome
    for index, step in enumerate(draw.steps):
        node = case.node.add(op=step.op)
        for attr in op_def_registry.get(step.op).attr:
            if attr.name in step.attrs:
                value = op_def_library.value_to_attr_value(step.attrs[attr.name], attr.type, "")
                node.attr[attr.name].CopyFrom(value)
        for value in flat(list(step.inputs.values())):
            node.input.append(f"{value.step}:{value.output}" if isinstance(value, Result) else "")
            if not isinstance(value, Result):
                node.attr["_inputs"].list.tensor.append(tensor_proto(value))
        for output, value in enumerate(outputs[index] if outputs else []):
            loose = step.op == draw.op and output in draw.generator.unspecified
            node.attr["_outputs"].list.tensor.append(tensor_proto(None if loose else value))
    first = case.node[0]
    first.name = name
    first.attr["_verdict"].s = verdict.encode()
    first.attr["_message"].s = message.encode()
    first.attr["_slack"].f = draw.generator.slack
    return case
