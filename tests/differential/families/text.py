"""Ops on strings."""

from __future__ import annotations

import base64
import gzip
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from draw import TYPES, Arguments, Draw, Shape, draws

PIECES = [
    *(
        piece.encode()
        for piece in "a b Ab the 42 7 é É ß Σ İ 日本 😀 , . - _ ' \" \\ [ ] & <".split()
    ),
    *(b" ", b" ", b"  ", b"\t", b"\n", b"\v"),
]
MALFORMED = [
    b"\xff",
    b"\x80",
    b"\xe6\x97",
    b"\xf0\x9f",
    b"\xed\xa0\x80",
    b"\xc0\xaf",
    b"\x00",
    b"\x01",
]
PATTERNS = [
    *r"a \s+ \w+ \W \d{2} \D \S+$ ^ $ \b \B b* (a|b)(.) (?i)AB . .* (?s).+".split(),
    *r"\p{Lu} \PL \p{^Han} \<\> \Q.-\E|\Q[".split(),
    *r"[^\w\s] [\d\-_] [[:punct:]] [^[:alpha:]] []a] [^]a] [[] [&&a] [+--] [a-]".split(),
    *r"a{ a{,2} a{1,2}? \x41\142 \x{e9} (?P<x>a)|b (?m)^\w (?U)\w+ ( a) [a \1 (?=a) \C*".split(),
    r"""[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']""",
    "",
]
NUMERALS = [
    *"0 -0 1 +7 -12 007 2147483647 -2147483649 4294967295 18446744073709551615".split(),
    *"1.5 -.5 2. 1e3 1E-50 1e400 inf -Infinity nan 0.1 16777217 0x10 0x1.8p1 1_0 x --1 1e".split(),
    *("", " 3 ", "\t4\n", "1 2"),
]


def phrase(d: Draw, malformed: bool = False, longest: int = 7) -> bytes:
    pool = PIECES + MALFORMED * (2 * malformed)
    return b"".join(d.choice(pool) for _ in range(d.int(0, longest)))


def strings(shape: Sequence[int], make: Callable[[], Any]) -> np.ndarray:
    made = [tf.compat.as_bytes(make()) for _ in range(math.prod(shape))]
    return np.array(made, dtype=object).reshape(shape)


def phrases(d: Draw, shape: Shape | None = None, malformed: bool = False) -> np.ndarray:
    return strings(d.shape(0, 2) if shape is None else shape, lambda: phrase(d, malformed))


def row_splits(d: Draw, rows: int, values: int) -> list[int]:
    return [0, *sorted(d.int(0, values) for _ in range(rows - 1)), values] if rows else [0]


@draws("StringLower StringUpper")
def case(d: Draw) -> Arguments:
    encoding = d.choice(["", "utf-8"])
    return {"input": phrases(d, malformed=not encoding), "encoding": encoding}


@draws("StringStrip StringLength EncodeBase64")
def plain(d: Draw) -> Arguments:
    return {"input": phrases(d, malformed=True)}


@draws("Substr")
def substr(d: Draw) -> Arguments:
    shape = d.shape(0, 2)
    places = d.choice([[], shape, d.narrower(shape)])
    texts = strings(shape, lambda: phrase(d) + "abé".encode())
    return {"input": texts, "pos": d.ints(places, -3, 4), "len": d.ints(places, -d.chance(0.2), 5)}


@draws("StringJoin")
def join(d: Draw) -> Arguments:
    shape = d.shape(0, 2)
    inputs = [phrases(d, d.choice([[], shape, shape])) for _ in range(d.int(1, 3))]
    return {"inputs": inputs, "separator": d.choice(["", ", "])}


@draws("ReduceJoin")
def reduce_join(d: Draw) -> Arguments:
    shape = d.shape(0, 3)
    axes = [axis - len(shape) * d.chance() for axis in d.sample(d.int(0, len(shape)), len(shape))]
    return {
        "inputs": phrases(d, shape),
        "reduction_indices": axes,
        "separator": d.choice(["", "|"]),
    }


@draws("UnsortedSegmentJoin")
def segment_join(d: Draw) -> Arguments:
    outer, count = d.shape(1, 2), d.int(1, 4)
    ids = {"segment_ids": d.ints(outer, 0, count - 1), "num_segments": count}
    return {"inputs": phrases(d, outer + d.shape(0, 1)), "separator": d.choice(["", "|"])} | ids


@draws("StringNGrams")
def ngrams(d: Draw) -> Arguments:
    count = d.int(0, 9)
    return {
        "data": phrases(d, [count]),
        "data_splits": row_splits(d, d.int(1, 4), count),
        "ngram_widths": [d.int(1, 5) for _ in range(d.int(1, 2))],
        "pad_width": d.int(-1, 3),
        **{"separator": d.choice(["", "|"]), "left_pad": "<", "right_pad": d.choice(["", ">"])},
    }


@draws("StringSplit")
def split(d: Draw) -> Arguments:
    return {"input": phrases(d, d.shape(1, 1)), "delimiter": d.choice(["", " ", " ,a"])}


@draws("StringSplitV2")
def split_v2(d: Draw) -> Arguments:
    separator, limit = d.choice(["", "", " ", "  ", "é"]), d.choice([-1, -1, 0, 1, 2])
    return {"input": phrases(d, d.shape(1, 1)), "sep": separator, "maxsplit": limit}


@draws("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong")
def buckets(d: Draw) -> Arguments:
    texts = strings(
        [8], lambda: d.random.randbytes(d.choice([d.int(0, 9), d.int(9, 70), d.int(65, 200), 128]))
    )
    key = {"key": [d.int(0, 2**63 - 1), d.int(-9, 9)]} if "Strong" in d.op else {}
    name = "string_tensor" if d.op == "StringToHashBucket" else "input"
    return {name: texts, "num_buckets": d.choice([1000, 2**63 - 1])} | key


@draws("Fingerprint")
def fingerprint(d: Draw) -> Arguments:
    return {"data": d.values(d.shape(1, 3)), "method": "farmhash64"}


@draws("StringToNumber", slack=0)
def to_number(d: Draw) -> Arguments:
    pool = d.choice([NUMERALS[:4], NUMERALS])
    return {"string_tensor": strings(d.choice([[], [1], [2, 1]]), lambda: d.choice(pool))}


@draws("AsString")
def as_string(d: Draw) -> Arguments:
    scale = d.choice([1e-5, 4, 100, 1e7 if d.dtype.size > 2 else 100])
    style = {"scientific": False, "shortest": False}
    precision = -1
    if d.dtype.is_floating or d.dtype.is_complex:
        style[d.choice(["scientific", "shortest"])] = d.chance(0.7)
        precision = d.choice([-1, 0, 2, 12])
    layout = {"width": d.choice([-1, 3, 12]), "fill": d.choice(["", "", *" +-0#"])}
    values = d.special(d.shape(0, 2), -scale, scale)
    return {"input": values, "precision": precision} | style | layout


@draws("StringFormat")
def string_format(d: Draw) -> Arguments:
    def one() -> np.ndarray:
        # TensorFlow shows complex numbers as "?", and no bools as nothing at all.
        dtype = d.choice([dtype for dtype in TYPES if not dtype.is_complex])
        shape = d.shape(0, 3, empty=dtype != tf.bool)
        return phrases(d, shape, True) if dtype == tf.string else d.array(d.special(shape), dtype)

    inputs = [one() for _ in range(d.int(1, 2))]
    d.spoils &= all(tensor.dtype != bool for tensor in inputs)
    ends = d.int(1, 3) if d.chance(0.8) else -1
    template = "a " + " and ".join("{}" for _ in inputs)
    return {"inputs": inputs, "template": template, "placeholder": "{}", "summarize": ends}


@draws("PrintV2")
def print_v2(d: Draw) -> Arguments:
    return {"input": "", "end": ""}


@draws("RegexReplace StaticRegexReplace")
def regex_replace(d: Draw) -> Arguments:
    rewrite = d.choice(["", "_", r"<\0>", r"\1\\", "$0"])
    return {"input": phrases(d, [12]), "pattern": d.choice(PATTERNS), "rewrite": rewrite}


@draws("RegexFullMatch StaticRegexFullMatch")
def regex_match(d: Draw) -> Arguments:
    return {"input": strings([40], lambda: phrase(d, longest=2)), "pattern": d.choice(PATTERNS)}


@draws("DecodeBase64")
def decode_base64(d: Draw) -> Arguments:
    def coded() -> bytes:
        text = base64.urlsafe_b64encode(d.random.randbytes(d.int(0, 7)))
        return text.rstrip(b"=") if d.chance() else text + b"+" * d.chance(0.05)

    return {"input": strings(d.shape(0, 1), coded)}


@draws("DecodeRaw DecodePaddedRaw", slack=0)
def decode_raw(d: Draw) -> Arguments:
    size, shape = d.types["out_type"].size * d.int(1, 3), d.shape(0, 2)
    if d.types["out_type"] == tf.bool:
        return {"bytes": strings(shape, lambda: bytes(d.int(0, 1) for _ in range(size)))}
    if d.op == "DecodeRaw":
        return {"bytes": strings(shape, lambda: d.random.randbytes(size))}
    texts = strings(shape, lambda: d.random.randbytes(d.int(0, 2 * size)))
    return {"input_bytes": texts, "fixed_length": size}


@draws("DecodeCompressed")
def decompress(d: Draw) -> Arguments:
    kind, pack = d.choice(
        [("", bytes), ("ZLIB", zlib.compress), ("GZIP", lambda text: gzip.compress(text, mtime=0))]
    )
    return {"bytes": strings(d.shape(0, 1), lambda: pack(phrase(d))), "compression_type": kind}


@draws("DecodeCSV", slack=0)
def decode_csv(d: Draw) -> Arguments:
    types = [d.choice([tf.float32, tf.int32, tf.int64, tf.string]) for _ in range(d.int(1, 4))]
    numbers, texts = ["1", " -2", '"3"', "", "NA"], ["a b", '"a,""b"""', "", '""', "NA"]
    faults = ['a"', '"a"b', "1,2", "x\n"]

    def record() -> str:
        pools = [faults if d.chance(0.02) else texts if t == tf.string else numbers for t in types]
        return ",".join(d.choice(pool) for pool in pools)

    chosen = sorted(d.sample(d.int(1, len(types)), len(types))) if d.chance() else []
    kept = [types[column] for column in chosen] or types
    defaults = [d.array(d.values(d.choice([[], [1], [1], [1], [0]])), dtype) for dtype in kept]
    options = {"select_cols": chosen, "na_value": "NA", "use_quote_delim": d.chance(0.9)}
    return {"records": strings(d.shape(0, 1), record), "record_defaults": defaults} | options


@draws("SerializeTensor")
def serialize(d: Draw) -> Arguments:
    return {"tensor": d.special(d.shape())}


@draws("ParseTensor", slack=0)
def parse_tensor(d: Draw) -> Arguments:
    proto = tf.make_tensor_proto(d.array(d.special(d.shape()), d.dtype), d.dtype)
    return {"serialized": proto.SerializeToString(), "out_type": d.dtype}


@draws("UnicodeDecode UnicodeDecodeWithOffsets UnicodeTranscode")
def unicode_decode(d: Draw) -> Arguments:
    name = d.choice(["UTF-8", "utf8", "UTF-16-BE", "UTF-16LE", "UTF-16", "UTF-32-BE", "latin1"])

    def text() -> bytes:
        if "8" in name or name == "latin1":
            return phrase(d, d.chance(0.3))
        return ("a" + phrase(d).decode()).encode(name) + b"\xd8" * d.chance(0.1)

    # After the first string, TensorFlow takes a byte order mark for a character.
    d.spoils &= name != "UTF-16"
    texts = strings([] if name == "UTF-16" else d.shape(0, 2), text)
    return {"input": texts, "input_encoding": name, "replacement_char": d.choice([0xFFFD, 63])}


@draws("UnicodeEncode")
def unicode_encode(d: Draw) -> Arguments:
    pool = [0, 65, 0xE9, 0x65E5, 0x1F600] * 6 + [-1, 0xD800, 0xFFFE, 0x110000]
    points = [d.choice(pool) for _ in range(d.int(0, 8))]
    return {"input_values": points, "input_splits": row_splits(d, d.int(1, 3), len(points))}


@draws("UnicodeScript")
def unicode_script(d: Draw) -> Arguments:
    letters = [ord(letter) for letter in "aéЖΩאع日あア한กअ1 😀\u0301"]
    return {"input": [d.choice([*letters, -1, 0x110000]) for _ in range(8)]}


@draws("ShardedFilename ShardedFilespec")
def sharded(d: Draw) -> Arguments:
    shard = {"shard": d.int(0, 200_000)} if d.op == "ShardedFilename" else {}
    return {"basename": phrase(d), "num_shards": d.int(1, 9)} | shard
