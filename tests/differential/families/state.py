"""Ops that read or change variables."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from draw import Arguments, Draw, Result, Shape, draws
from tensorflow.python.framework import op_def_registry

from families.array import points, scattered, strided

FLOATS = [tf.float32, tf.float64, tf.float16, tf.bfloat16]


def variable(d: Draw, shape: Shape, value: Any = None, assigned: bool = True) -> Result:
    """A variable of the kind that the op under test takes."""
    value = d.values(shape) if value is None else value
    by_reference = op_def_registry.get(d.op).input_arg[0].is_ref
    name = f"v{d.random.getrandbits(48):x}"
    handle = d.run("VariableV2" if by_reference else "VarHandleOp", shape=shape, shared_name=name)
    if assigned and by_reference:
        d.run("Assign", ref=handle, value=value)
    elif assigned:
        d.run("AssignVariableOp", resource=handle, value=value)
    return handle


def change(d: Draw, handle: Result, arguments: Arguments) -> None:
    """Gives the variable to the op under test, and reads it afterwards."""
    d.call(**{op_def_registry.get(d.op).input_arg[0].name: handle}, **arguments)
    d.run("ReadVariableOp", resource=handle)


@draws("Assign AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp")
def assign(d: Draw) -> None:
    shape = d.shape(empty=False)
    change(d, variable(d, shape, assigned=d.chance(0.9)), {"value": d.values(shape)})


@draws("VariableShape DisableCopyOnRead", types=[tf.float32, tf.int32])
def look(d: Draw) -> None:
    change(d, variable(d, d.shape()), {})


@draws("IsVariableInitialized")
def initialized(d: Draw) -> Arguments:
    return {"ref": variable(d, d.shape(empty=False), assigned=d.chance())}


@draws("DestroyResourceOp")
def destroy(d: Draw) -> None:
    handle = variable(d, d.shape(), assigned=d.chance(0.8))
    d.call(resource=handle)
    d.run("VarIsInitializedOp", resource=handle)


@draws("CountUpTo ResourceCountUpTo")
def count_up_to(d: Draw) -> None:
    change(d, variable(d, []), {"limit": d.int(0, 6)})


@draws("ResourceGather", slack=0)
def gather(d: Draw) -> None:
    shape = d.shape(1, empty=False)
    batch = d.choice([0, d.int(0, len(shape) - 1)])
    indices = d.ints(shape[:batch] + d.shape(0, 2), 0, shape[batch] - 1)
    change(d, variable(d, shape), {"indices": indices, "batch_dims": batch})


@draws("ResourceGatherNd", slack=0)
def gather_nd(d: Draw) -> None:
    shape = d.shape(1)
    change(d, variable(d, shape), {"indices": points(d, shape, d.shape(0, 2))["indices"]})


@draws("StridedSliceAssign ResourceStridedSliceAssign", slack=0)
def assign_slice(d: Draw) -> None:
    shape = d.shape(empty=False)
    bounds, picked = strided(d, shape)
    change(d, variable(d, shape), bounds | {"value": d.values(d.narrower(picked))})


def both_kinds(stem: str, endings: str) -> str:
    return " ".join(f"{stem}{end} Resource{stem}{end}" for end in endings.split())


@draws(both_kinds("Scatter", "Update Add Sub Mul Div Min Max"), slack=3)
def scatter(d: Draw) -> None:
    shape, outer = d.shape(1, empty=False), [min(dim, 3) for dim in d.shape(0, 2)]
    updates = d.values(outer + shape[1:] if d.chance(0.8) else [], 1, 3)
    change(d, variable(d, shape), {"indices": d.ints(outer, 0, shape[0] - 1), "updates": updates})


@draws(both_kinds("ScatterNd", "Update Add Sub Min Max"))
def scatter_nd(d: Draw) -> None:
    shape = d.shape(1, empty=False)
    change(d, variable(d, shape), scattered(d, shape))


@draws(
    both_kinds("Apply", "GradientDescent Momentum Adagrad Adadelta RMSProp Adam")
    + " ResourceApplyKerasMomentum",
    slack=6,
    types=FLOATS,
)
def train(d: Draw) -> None:
    shape, arguments = d.shape(empty=False), Arguments()
    for arg in op_def_registry.get(d.op).input_arg:
        if arg.is_ref or arg.type == tf.resource:
            arguments[arg.name] = variable(d, shape, d.values(shape, 0.5, 2))
        else:
            gradient = arg.name in ("grad", "delta")
            arguments[arg.name] = d.values(shape, -1, 1) if gradient else d.values([], 0.1, 0.9)
    d.call(**arguments)
    for handle in arguments.values():
        if isinstance(handle, Result):
            d.run("ReadVariableOp", resource=handle)


QUEUES = ["FIFOQueue", "RandomShuffleQueue"]
QUEUE_OPS = "Enqueue EnqueueMany Dequeue DequeueMany DequeueUpTo Size IsClosed Close".split()


@draws(
    " ".join(f"{op} {op}V2" for op in QUEUES + [f"Queue{name}" for name in QUEUE_OPS]),
    slack=0,
    types=[tf.float32, tf.int64, tf.string],
)
def queue(d: Draw) -> None:
    tested = d.op.removesuffix("V2")

    def step(name: str, **arguments: Any) -> Result:
        op = name + d.op.removeprefix(tested)
        return d.call(**arguments) if op == d.op else d.run(op, **arguments)

    kind = tested if tested in QUEUES else d.choice(QUEUES)
    types, shapes, count = [d.dtype, tf.int32], [d.shape(0, 2, empty=False), []], d.int(3, 6)
    attrs: Arguments = {"capacity": d.choice([-1, 9]), "shared_name": f"q{d.int(0, 2**62)}"}
    if kind != "FIFOQueue":
        attrs |= {"min_after_dequeue": d.int(0, 2), "seed": d.int(1, 999), "seed2": d.int(0, 999)}
    handle = step(kind, component_types=types, shapes=shapes, **attrs)
    # TensorFlow would wait for ever where Tenon refuses, so no case may run out of room or tuples.
    if not (d.spoils and tested in QUEUES):
        for name, batch in (("QueueEnqueue", []), ("QueueEnqueueMany", [count])):
            parts = zip(shapes, types, strict=True)
            step(
                name, handle=handle, components=[d.array(d.values(batch + s), t) for s, t in parts]
            )
        step("QueueDequeue", handle=handle, component_types=types)
        step("QueueIsClosed", handle=handle)
        step("QueueClose", handle=handle)
        step("QueueDequeueMany", handle=handle, n=d.int(0, 3), component_types=types)
        step("QueueDequeueUpTo", handle=handle, n=d.int(1, 6), component_types=types)
    step("QueueSize", handle=handle)
