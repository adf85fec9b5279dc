"""Ops that parse Examples, look keys up in tables and write summaries."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from draw import Arguments, Draw, Result, Shape, draws

from families.text import strings

FEATURE_TYPES = [tf.float32, tf.int64, tf.string]


@dataclass
class Feature:
    key: str
    dtype: Any
    #: `None` if it is sparse or ragged.
    shape: Shape | None

    def fill(self, d: Draw, feature: Any) -> None:
        """Mostly as the schema says; now and then with nothing, or another type or length."""
        dtype = d.choice(FEATURE_TYPES) if d.chance(0.01) else self.dtype
        shape = [
            d.int(0, 3) if dim < 0 else dim for dim in self.shape or [-(self.shape is None) or 1]
        ]
        values = d.array(d.values([5] if d.chance(0.01) else shape), dtype).ravel().tolist()
        lists = [feature.float_list, feature.int64_list, feature.bytes_list]
        if not d.chance(0.03):
            lists[FEATURE_TYPES.index(dtype)].value.extend(values)


def features(d: Draw, stem: str, shapes: list[Any]) -> list[Feature]:
    count = d.int(stem == "dense", 2)
    return [Feature(f"{stem}{i}", d.choice(FEATURE_TYPES), d.choice(shapes)) for i in range(count)]


def group(d: Draw, prefix: str, ragged: bool, shapes: list[Any]) -> tuple[list[Feature], Arguments]:
    """Some features, and the arguments that describe them."""
    sparse, dense = features(d, "sparse", [None]), features(d, "dense", shapes)
    rows = features(d, "ragged", [None]) if ragged else []
    given = {
        "sparse_keys": [f.key for f in sparse],
        "sparse_types": [f.dtype for f in sparse],
        "dense_keys": [f.key for f in dense],
        "dense_shapes": [
            tf.TensorShape([n if n >= 0 else None for n in f.shape or []]) for f in dense
        ],
    }
    if ragged:
        given["ragged_keys"] = [f.key for f in rows]
        given["ragged_value_types"] = [f.dtype for f in rows]
        given["ragged_split_types"] = [d.choice([tf.int32, tf.int64]) for _ in rows]
    if prefix == "feature_list_":
        given["dense_types"] = [f.dtype for f in dense]
    else:
        sizes: list[Shape] = [
            [] if -1 in (f.shape or []) else d.choice([f.shape] * 4 + [[0]]) for f in dense
        ]
        given["dense_defaults"] = [
            d.array(d.values(s), f.dtype) for s, f in zip(sizes, dense, strict=True)
        ]
    return sparse + dense + rows, {prefix + name: value for name, value in given.items()}


def serialized(d: Draw, plain: list[Feature], lists: list[Feature]) -> np.ndarray:
    def one() -> bytes:
        # Without lists, this is encoded as an Example is.
        example = tf.train.SequenceExample()
        for feature in [f for f in [*plain, Feature("other", tf.int64, None)] if d.chance(0.85)]:
            feature.fill(d, example.context.feature[feature.key])
        for feature in [f for f in lists if d.chance(0.9)]:
            steps = example.feature_lists.feature_list[feature.key]
            for _ in range(d.int(0, 3)):
                feature.fill(d, steps.feature.add())
        return b"\xff" if d.chance(0.01) else bytes(example.SerializeToString(deterministic=True))

    # For one example, TensorFlow leaves the row splits of ragged features unset.
    splits = any(feature.key.startswith("ragged") for feature in plain + lists)
    d.spoils &= not splits
    single = "Single" in d.op or (d.op.endswith("V2") and not splits and d.chance())
    return strings([] if single else [d.int(0, 4)], one)


@draws("ParseExample ParseExampleV2 ParseSingleExample", slack=0)
def parse_example(d: Draw) -> Arguments:
    plain, given = group(d, "", d.op.endswith("V2"), [[], [2], [2, 1], [-1], [-1, 2]])
    sparse, dense = len(given["sparse_keys"]), len(given["dense_keys"])
    count = (
        {"Nsparse": sparse, "Ndense": dense} if d.op == "ParseExample" else {"num_sparse": sparse}
    )
    names: Arguments = {} if "Single" in d.op else {"names": []}
    return given | count | names | {"serialized": serialized(d, plain, [])}


@draws("ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample", slack=0)
def parse_sequence(d: Draw) -> Arguments:
    newest = d.op.endswith("V2")
    plain, context = group(d, "context_", newest, [[], [2]])
    lists, steps = group(d, "feature_list_", newest, [[], [2]])
    given = context | steps | {"serialized": serialized(d, plain, lists)}
    for kind in ["context_sparse", "feature_list_sparse", "feature_list_dense", "context_dense"]:
        given[f"N{kind}"] = len(given[f"{kind}_keys"])
    if newest:
        del given["Ncontext_dense"]
    optional = {key: d.chance(0.7) for key in given["feature_list_dense_keys"]}
    keys = [key for key in optional if optional[key]]
    given["feature_list_dense_missing_assumed_empty"] = [*optional.values()] if newest else keys
    return given | {"debug_name": "" if "Single" in d.op else []}


PAIRS = [(tf.string, tf.int64), (tf.int64, tf.string), (tf.int64, tf.float32), (tf.int32, tf.int32)]


class Table:
    """A table of the kind that the op under test makes or needs."""

    def __init__(self, d: Draw) -> None:
        self.d, (self.key, self.value) = d, d.choice(PAIRS)
        changes = "Insert" in d.op or "Remove" in d.op
        kinds = [
            "MutableHashTable",
            "MutableHashTableOfTensors",
            *["HashTable"] * (2 - 2 * changes),
        ]
        kind = "HashTableV2" if "Initialize" in d.op else d.choice(kinds) + "V2"
        self.kind = d.op if "HashTable" in d.op else kind
        self.mutable, self.inner = "Mutable" in self.kind, [2] * ("OfTensors" in self.kind)
        given: Arguments = {"key_dtype": self.key, "value_dtype": self.value}
        if "Anonymous" not in self.kind:
            given["shared_name"] = f"t{d.random.getrandbits(64):x}"
        if self.inner:
            given["value_shape"] = self.inner
        if "Dense" in self.kind:
            d.types["key_dtype"] = self.key
            given |= {"empty_key": self.keys(98), "deleted_key": self.keys(99)}
        self.handle = self.step(self.kind, **given)

    def step(self, op: str, **arguments: Any) -> Result:
        return self.d.call(**arguments) if op == self.d.op else self.d.run(op, **arguments)

    def keys(self, numbers: Any) -> np.ndarray:
        return self.d.array(
            np.char.mod(b"%d", numbers) if self.key == tf.string else numbers, self.key
        )

    def add(self, op: str) -> None:
        count = self.d.int(1, 5)
        keys = self.d.ints([count], 0, 6) if self.d.chance(0.2) else self.d.sample(count, 7)
        types = ("Tkey", "Tval") if "Initialize" in op else ("Tin", "Tout")
        entries = {"keys": self.keys(keys), "values": self.d.values([count, *self.inner])}
        self.step(
            op,
            table_handle=self.handle,
            **entries,
            **dict(zip(types, (self.key, self.value), strict=True)),
        )

    def find(self) -> None:
        shape = self.d.shape(1, 1) if "Dense" in self.kind else self.d.shape(0, 2)
        each = self.mutable and "Dense" not in self.kind and self.d.chance(0.3)
        given = {"keys": self.keys(self.d.ints(shape, 0, 8)), "Tin": self.key, "Tout": self.value}
        default = self.d.values(shape * each + self.inner)
        self.step("LookupTableFindV2", table_handle=self.handle, default_value=default, **given)


@draws(
    "HashTableV2 MutableHashTableV2 MutableHashTableOfTensorsV2 MutableDenseHashTableV2 "
    "AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors "
    "InitializeTableV2 LookupTableImportV2 LookupTableInsertV2 LookupTableRemoveV2 "
    "LookupTableFindV2 LookupTableSizeV2",
    slack=0,
)
def tables(d: Draw) -> None:
    table = Table(d)
    if "Dense" not in table.kind and d.chance(0.95):
        table.add(d.op if "Initialize" in d.op else "LookupTableImportV2")
    if table.mutable:
        table.add("LookupTableInsertV2")
        gone = table.keys(d.ints([2], 0, 8))
        table.step("LookupTableRemoveV2", table_handle=table.handle, keys=gone, Tin=table.key)
        table.add("LookupTableInsertV2")
    table.step("LookupTableSizeV2", table_handle=table.handle)
    table.find()


@draws("LookupTableExportV2", slack=0)
def export(d: Draw) -> None:
    """One entry, because the order of several is the hash table's own."""
    table = Table(d)
    entry = {"keys": table.keys([3]), "values": d.values([1, *table.inner])}
    d.run(
        "LookupTableImportV2", table_handle=table.handle, Tin=table.key, Tout=table.value, **entry
    )
    d.call(table_handle=table.handle, Tkeys=table.key, Tvalues=table.value)


@draws("TensorSummaryV2")
def tensor_summary(d: Draw) -> Arguments:
    metadata = d.choice([b"", b"\x12\x04loss"])
    return {"tag": "t", "tensor": d.values(d.shape()), "serialized_summary_metadata": metadata}


@draws("ScalarSummary")
def scalar_summary(d: Draw) -> Arguments:
    shape = d.shape(0, 1)
    return {"tags": strings(shape, lambda: d.choice("abc")), "values": d.values(shape)}


@draws("MergeSummary")
def merge_summary(d: Draw) -> Arguments:
    tags = [d.choice("abcdef") for _ in range(d.int(1, 3))]
    return {"inputs": [d.run("ScalarSummary", T=tf.float32, tags=tag, values=1.5) for tag in tags]}
