"""Lists, TF1's arrays, and optional values."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from draw import Draw, Result, Shape, draws

HELD = [tf.float32, tf.float64, tf.int32, tf.int64, tf.bool, tf.string]


def described(d: Draw, shape: Shape) -> Any:
    """An `element_shape` input that says all, some or nothing of a shape."""
    return d.choice([shape, shape, [d.choice([dim, -1]) for dim in shape], -1])


def some_list(d: Draw, shape: Shape, count: int) -> Result:
    """A list of so many elements, of which some may never have been set."""
    if d.chance():
        rows = d.values([count, *shape])
        return d.run("TensorListFromTensor", tensor=rows, element_shape=described(d, shape))
    handle = d.run("TensorListReserve", element_shape=described(d, shape), num_elements=count)
    for index in d.sample(d.int(0, count), count):
        handle = d.run("TensorListSetItem", input_handle=handle, index=index, item=d.values(shape))
    return handle


@draws(
    "EmptyTensorList TensorListReserve TensorListFromTensor TensorListScatter TensorListScatterV2 "
    "TensorListPushBack TensorListPopBack TensorListSetItem TensorListResize "
    "TensorListScatterIntoExistingList TensorListConcatLists",
    slack=0,
    types=HELD,
)
def make_list(d: Draw) -> None:
    shape, count = d.shape(0, 2), d.int(0, 4)
    name = d.op.replace("TensorList", "")
    d.spoils &= name != "ScatterIntoExistingList"
    declared, item = {"element_shape": described(d, shape)}, d.values(shape)
    rows = {"tensor": d.values([count, *shape])}
    placed = rows | {"indices": d.sample(count, 6)}
    fresh = {
        "Empty": declared | {"max_num_elements": d.int(-1, 2)},
        "Reserve": declared | {"num_elements": count},
        "FromTensor": declared | rows,
        "Scatter": declared | placed,
        "ScatterV2": declared | placed | {"num_elements": d.choice([-1, 6, 7])},
    }
    changed = {
        "PushBack": {"tensor": item},
        "PopBack": declared,
        "SetItem": {"index": d.int(0, count), "item": item},
        "Resize": {"size": d.int(0, 5)},
        # TensorFlow writes out of bounds where it should make the list longer.
        "ScatterIntoExistingList": rows | {"indices": d.sample(count, count)},
    }
    if name in fresh:
        handle = d.call(**fresh[name])
    elif name in changed:
        handle = d.call(input_handle=some_list(d, shape, count), **changed[name])
    else:
        handle = d.call(input_a=some_list(d, shape, count), input_b=some_list(d, shape, 2))
    if name == "Empty":
        handle = d.run("TensorListPushBack", input_handle=handle, tensor=item)
    d.run("TensorListStack", input_handle=handle, element_shape=shape)


@draws(
    "TensorListLength TensorListElementShape TensorListGetItem TensorListGather TensorListStack",
    slack=0,
    types=HELD,
)
def read_list(d: Draw) -> None:
    shape, count = d.shape(0, 2), d.int(0, 4)
    handle, declared = some_list(d, shape, count), {"element_shape": described(d, shape)}
    if d.chance(0.2):
        handle = d.run("ZerosLike", x=handle, T=tf.variant)
    if d.dtype.is_floating and d.chance():
        handle = d.run("AddN", inputs=[handle, some_list(d, shape, count)], T=tf.variant)
    arguments = {
        "TensorListGetItem": declared | {"index": d.int(0, count - 1)},
        "TensorListGather": declared | {"indices": d.ints([d.int(0, count)], 0, count - 1)},
        "TensorListStack": declared | {"num_elements": d.choice([-1, count])},
    }
    d.call(input_handle=handle, **arguments.get(d.op, {}))


@draws("TensorListSplit TensorListConcat TensorListConcatV2", slack=0, types=HELD)
def runs(d: Draw) -> None:
    row, lengths = d.shape(0, 2), d.ints([d.int(0, 3)], 0, 3)
    rows = {"tensor": d.values([lengths.sum(), *row]), "lengths": lengths}
    declared = {"element_shape": described(d, [-1, *row])}
    if d.op == "TensorListSplit":
        d.run("TensorListConcat", input_handle=d.call(**rows, **declared))
        return
    uneven = d.run("TensorListSplit", **rows, **declared)
    handle = uneven if d.chance() else some_list(d, [2, *row], len(lengths))
    if d.op == "TensorListConcat":
        d.call(input_handle=handle, element_shape=d.choice([None, [None, *row]]))
    else:
        d.call(input_handle=handle, leading_dims=[2] * len(lengths), **declared)


@draws(
    " ".join(
        f"TensorArray{name}{version}"
        for name in ("", "Write", "Scatter", "Split", "Read", "Gather", "Concat", "Size", "Close")
        for version in ("", "V2", "V3")
    )
    + " TensorArrayPack TensorArrayUnpack",
    slack=0,
    types=HELD,
)
def tensor_array(d: Draw) -> None:
    version = d.op[-2:] if d.op[-1].isdigit() else ""

    def step(name: str, **arguments: Any) -> Result:
        op = f"TensorArray{name}{version}"
        return d.call(**arguments) if op == d.op else d.run(op, **arguments)

    def among(*names: str) -> str:
        tested = d.op.removeprefix("TensorArray").removesuffix(version)
        return tested if tested in names else str(d.choice(names[:3]))

    shape, count = d.shape(1, 2), d.int(1, 3)
    declared = d.choice([None, shape, [None, *shape[1:]]])
    handle = step("", size=count - d.chance(0.2), element_shape=declared, dynamic_size=d.chance())
    array = {"handle": handle, "flow_in": 0.0}
    match among("Write", "Scatter", "Split", "Unpack"):
        case "Unpack":
            step("Unpack", **array, value=d.values([count, *shape]))
        case "Write":
            for index in d.sample(count - d.chance(0.2), count):
                step("Write", **array, index=index, value=d.values(shape))
        case "Scatter":
            rows = d.values([count, *shape])
            step("Scatter", **array, indices=d.sample(count, count), value=rows)
        case _:
            rows = d.values([count * shape[0], *shape[1:]])
            step("Split", **array, value=rows, lengths=[shape[0]] * count)
    step("Size", **array)
    match among("Read", "Gather", "Concat", "Pack"):
        case "Pack":
            step("Pack", **array)
        case "Read":
            step("Read", **array, index=d.int(0, count - 1))
        case "Gather":
            step("Gather", **array, indices=d.ints([d.int(0, 2)], 0, count - 1))
        case _:
            step("Concat", **array)
    step("Close", handle=handle)


@draws("OptionalNone OptionalFromValue OptionalHasValue OptionalGetValue", slack=0)
def optional(d: Draw) -> None:
    shapes = [d.shape(), d.shape()]
    if d.op == "OptionalNone" or (d.op != "OptionalFromValue" and d.chance(0.2)):
        d.run("OptionalHasValue", optional=d.run("OptionalNone"))
        return
    values = [d.array(d.values(shape), d.dtype) for shape in shapes]
    held = d.run("OptionalFromValue", components=values)
    d.run("OptionalHasValue", optional=held)
    d.run("OptionalGetValue", optional=held, output_types=[d.dtype] * 2, output_shapes=shapes)
