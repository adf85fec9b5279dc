"""Products, factorisations and solvers of matrices."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from draw import Arguments, Draw, Shape, draws

from families.math import by_position


def flipped(rows: int, columns: int, flips: bool) -> Shape:
    return [columns, rows] if flips else [rows, columns]


@draws("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", slack=4)
def product(d: Draw) -> Arguments:
    (rows, depth, columns), flips = d.shape(3, 3), [d.chance(), d.chance()]
    batch = [] if d.op == "MatMul" else d.shape(0, 3)
    left, right = [d.narrower(batch) if "V" in d.op else batch for _ in "ab"]
    shapes = [left + flipped(rows, depth, flips[0]), right + flipped(depth, columns, flips[1])]
    names = ["transpose_a", "transpose_b"] if d.op == "MatMul" else ["adj_x", "adj_y"]
    return by_position(d, *(d.values(shape, -2, 2) for shape in shapes)) | dict(
        zip(names, flips, strict=False)
    )


@draws("Einsum", slack=4)
def einsum(d: Draw) -> Arguments:
    sizes, batch = dict(zip("abcd", d.shape(4, 4), strict=False)), d.shape(0, 2)
    terms, shapes = [], []
    for _ in range(d.choice([1, 2, 2])):
        labels = [d.choice("abcd") for _ in range(d.int(0, 3))]
        if d.chance(0.3):
            labels.insert(d.int(0, len(labels)), "...")
        terms.append(labels)
        shapes.append(
            [n for x in labels for n in (d.narrower(batch) if x == "..." else [sizes[x]])]
        )
    used = sorted({label for term in terms for label in term})
    result = [label for label in used if label == "..." or d.chance(0.6)]
    result += [label for label in result if label != "..." and d.chance(0.1)]
    d.random.shuffle(result)
    equation = ",".join(map("".join, terms)) + "->" + "".join(result)
    return {"inputs": [d.values(shape, -2, 2) for shape in shapes], "equation": equation}


@draws("Cross")
def cross(d: Draw) -> Arguments:
    shape = [*d.shape(0, 3), 3]
    return {"a": d.values(shape, -2, 2), "b": d.values(shape, -2, 2)}


def matrices(d: Draw, batch: Shape, rows: int, columns: int) -> np.ndarray:
    """Well-conditioned ones, whose rows still need pivoting."""
    noise = d.array(d.values([*batch, rows, columns], -1, 1), d.dtype)
    return noise + (2 + rows) * np.eye(rows, columns)[d.sample(rows, rows)]


def order(d: Draw) -> int:
    return d.choice([0, 1, 2, 3, 3, 4, 5, 19])


@draws("Lu MatrixInverse MatrixDeterminant LogMatrixDeterminant", slack=4)
def square(d: Draw) -> Arguments:
    n = order(d)
    return {"input": matrices(d, d.shape(0, 1), n, n) * d.chance(0.9) / 8}


@draws("Cholesky", slack=4)
def cholesky(d: Draw) -> Arguments:
    n = order(d)
    a = matrices(d, d.shape(0, 1), n, n)
    return {"input": a @ a.conj().swapaxes(-1, -2)}


@draws("Qr", slack=8)
def qr(d: Draw) -> Arguments:
    return {"input": matrices(d, d.shape(0, 1), order(d), d.int(1, 5))}


@draws("Svd", slack=100)
def svd(d: Draw) -> Arguments:
    rows, columns = order(d), order(d)
    values = d.values([*d.shape(0, 1, empty=False), rows, columns])
    # Only small real matrices get TensorFlow's signs; identities.rs checks the others.
    has_vectors = columns < 16 and not d.dtype.is_complex and d.chance(0.8)
    d.generator = replace(d.generator, unspecified=[] if has_vectors else [1, 2])
    return {"input": values, "compute_uv": has_vectors}


# An eigenvector's sign is arbitrary; identities.rs checks the vectors.
@draws("SelfAdjointEigV2", slack=20, unspecified=[1])
def eigen(d: Draw) -> Arguments:
    n = order(d)
    values = d.array(d.values([*d.shape(0, 1), n, n]), d.dtype)
    return {"input": np.where(np.eye(n), values.real, values)}


@draws("SparseMatMul", slack=4)
def mostly_zeros(d: Draw) -> Arguments:
    (m, k, n), flip_a, flip_b = d.shape(3, 3), d.chance(), d.chance()
    # Small integers, since TensorFlow rounds one operand to bfloat16 if the other is.
    a, b = d.ints([k, m] if flip_a else [m, k], -2, 2), d.ints([n, k] if flip_b else [k, n], -2, 2)
    return {"a": a, "b": b, "transpose_a": flip_a, "transpose_b": flip_b}


@draws("MatrixSolve MatrixTriangularSolve MatrixSolveLs", slack=8)
def solve(d: Draw) -> Arguments:
    n, batch = order(d), d.shape(0, 2, empty=False)
    if d.op == "MatrixTriangularSolve":
        matrix = d.array(d.values([*d.narrower(batch), n, n], -1, 1), d.dtype) + 4 * np.eye(n)
        return {"matrix": matrix, "rhs": d.values([*d.narrower(batch), n, d.int(0, 3)])}
    rhs = d.values([*batch, n, d.int(0, 3)])
    if d.op == "MatrixSolve":
        return {"matrix": matrices(d, batch, n, n), "rhs": rhs}
    ridge = d.choice([0, 0.5])
    return {"matrix": matrices(d, batch, n, d.int(1, 5)), "rhs": rhs, "l2_regularizer": ridge}
