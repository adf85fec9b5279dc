"""Random numbers, which must be TensorFlow's very own for the same seeds."""

from __future__ import annotations

import tensorflow as tf
from draw import Arguments, Draw, draws

from families.nn import known


def seeded(d: Draw, **arguments: object) -> Arguments:
    """With a seed in whichever form the op takes one."""
    if not d.op.startswith("Stateless"):
        # TensorFlow caches kernels, streams and all, so no two cases may share their seeds.
        return known(d, seed=d.int(1, 2**62), seed2=d.int(-(2**62), 2**62), **arguments)
    key, counter = d.ints([1], 0, 2**62), d.choice([d.ints([2], 0, 2**62), [2**64 - 2, 7]])
    seed = d.ints([2], -(2**31), 2**31 - 1)
    counter = d.array(tf.constant(counter, tf.uint64).numpy(), tf.uint64)
    return known(d, seed=seed, key=key, counter=counter, alg=d.choice([1, 3]), **arguments)


@draws(
    "RandomUniform StatelessRandomUniform StatelessRandomUniformV2 RandomUniformInt "
    "StatelessRandomUniformInt StatelessRandomUniformIntV2 StatelessRandomUniformFullInt "
    "StatelessRandomUniformFullIntV2 StatelessRandomGetKeyCounter "
    "StatelessRandomGetKeyCounterAlg StatelessRandomGetAlg",
    slack=0,
)
def uniform(d: Draw) -> Arguments:
    shape = d.shape() if d.chance(0.9) else [300]
    return seeded(d, shape=shape, minval=d.int(-9, 9), maxval=d.choice([9, 10, 2**31 - 1]))


@draws(
    "RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2 "
    "TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2"
)
def normal(d: Draw) -> Arguments:
    return seeded(d, shape=d.shape() if d.chance(0.9) else [300])


@draws("RandomShuffle StatelessShuffle", slack=0)
def shuffle(d: Draw) -> Arguments:
    return seeded(d, value=d.values(d.shape()))


@draws("Multinomial StatelessMultinomial")
def multinomial(d: Draw) -> Arguments:
    return seeded(d, logits=d.values([d.int(0, 3), d.int(1, 5)]), num_samples=d.int(0, 7))


@draws("RngReadAndSkip")
def read_and_skip(d: Draw) -> None:
    name = f"generator{d.int(0, 2**62)}"
    handle = d.run("VarHandleOp", dtype=tf.int64, shape=[3], shared_name=name)
    state = d.choice([d.ints([3], 0, 2**62), [-5, 1, 2]])
    d.run("AssignVariableOp", resource=handle, value=state, dtype=tf.int64)
    d.call(resource=handle, alg=1, delta=d.int(0, 99))
    d.run("ReadVariableOp", resource=handle, dtype=tf.int64)
