import itertools

import numpy as np
import pytest
import scipy.sparse
import tvm
from interfaces import ARRAYS, ENABLED, PUBLIC, STATIC_ENABLED, STATIC_GRAPH, STATIC_TE
from reference import assert_same

from tvm_vision_ops.ir import compat

FORMS = list(itertools.product(["left", "right"], [False, True], [False, True]))


def csr(rng, lengths, columns, dtype="float32", index="int32"):
    """Small whole numbers, so that every grouping of the sums is exact. Columns repeat."""
    indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(index)
    data = rng.integers(-3, 4, indptr[-1]).astype(dtype)
    indices = rng.integers(max(columns, 1), size=indptr[-1]).astype(index)
    return (data, indices, indptr), (len(lengths), columns)


def skewed(rng, rows, columns, **types):
    """Many empty rows, and one that holds most of the matrix."""
    lengths = rng.integers(20, size=rows) * (rng.random(rows) < 0.6)
    lengths[rows // 3] = 2 * lengths.sum() + 1
    return csr(rng, lengths, columns, **types)


def check(api, rng, matrix, width, side="left", flips_matrix=False, flips_dense=False, dtype=None):
    triple, shape = matrix
    expected = scipy.sparse.csr_array(triple, shape, copy=True)
    expected = expected.T if flips_matrix else expected
    sides = [expected.shape[side == "left"], *([] if width is None else [width])]
    dense = rng.integers(-3, 4, sides if side == "left" else sides[::-1])
    dense = dense.astype(dtype or triple[0].dtype)
    expected = expected @ dense if side == "left" else dense @ expected
    pairs = [(triple, flips_matrix), (dense.T.copy() if flips_dense else dense, flips_dense)]
    (a, flips_a), (b, flips_b) = pairs if side == "left" else pairs[::-1]
    result = api.sparse_dot(a, b, transpose_a=flips_a, transpose_b=flips_b, shape=shape)
    assert result.dtype == expected.dtype
    assert_same(result, expected)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_every_form(form, rng):
    matrix = skewed(rng, 150, 70)
    for width in (None, 1, 3, 5, 16, 37):
        check(ARRAYS, rng, matrix, width, *form)


@pytest.mark.parametrize("flips", [False, True])
def test_every_width(kernels, flips, rng):
    matrix = skewed(rng, 40, 23)
    for width in (1, 2, 3, 4, 7, 8, 9, 16, 31, 33, 64, 100, 128, 129, 300):
        check(kernels, rng, matrix, width, "left", flips)
    check(kernels, rng, matrix, 21, "right", flips)


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_TE, STATIC_GRAPH], ids=str)
@pytest.mark.parametrize("flips", [False, True])
def test_each_interface(api, flips, rng):
    matrix = skewed(rng, 300, 50, dtype="float64", index="int64")
    check(api, rng, matrix, 9, "right", flips)
    check(api, rng, matrix, None, "left", flips)


def test_the_wider_float_wins(rng):
    check(ARRAYS, rng, skewed(rng, 50, 50, dtype="float64"), 20, dtype="float32")
    check(ARRAYS, rng, skewed(rng, 50, 50), 20, "right", dtype="float64")


@pytest.mark.parametrize("flips", [False, True])
def test_rows_against_the_cuts(flips, rng):
    shapes = [[], [0], [1], [0] * 5000, [5000], [0, 0, 2047, 0, 2046, 1, 0], [511] * 9, [7] * 1200]
    for lengths in [*shapes, *(rng.zipf(1.6, 300).clip(0, 3000) - 1 for _ in range(3))]:
        for width in (0, 1, 4, 12):
            check(ARRAYS, rng, csr(rng, lengths, 9), width, "left", flips)
    check(ARRAYS, rng, csr(rng, [0, 0], 0), 3, "left", flips)


@pytest.mark.large
@pytest.mark.parametrize("form", FORMS[::2], ids=str)
def test_large_matrices(form, rng):
    for matrix in (skewed(rng, 30_000, 20_000), csr(rng, [300] * 500, 400)):
        for width in (1, 8, 80):
            check(ARRAYS, rng, matrix, width, *form)


def pruned(rng, density, columns, **types):
    """Sorted columns, but for a row near the end that is shuffled."""
    (data, _, indptr), shape = csr(rng, [int(density * columns)] * 90, columns, **types)
    rows = [np.sort(rng.permutation(columns)[: indptr[1]]) for _ in range(90)]
    rng.shuffle(rows[-3])
    return (data, np.concatenate(rows).astype(indptr.dtype), indptr), shape


@pytest.mark.parametrize(("dtype", "index"), [("float32", "int32"), ("float64", "int64")])
def test_pruned_layers_times_a_vector(api, dtype, index, rng):
    for density, columns in [(1, 63), (1, 64), (0.9, 131), (0.5, 333), (0.3, 500), (0.17, 701)]:
        check(api, rng, pruned(rng, density, columns, dtype=dtype, index=index), None)


@pytest.mark.parametrize("index", ["int32", "int64"])
def test_a_stray_column_of_a_pruned_layer_is_refused(index, rng):
    triple, shape = pruned(rng, 0.5, 300, index=index)
    limits, indices, x = np.iinfo(index), triple[1], np.ones(300, "float32")
    for place in (0, 149, 150, 1216, 1217, len(indices) - 1):
        for stray in (-1, 300, limits.min, limits.max, limits.max - 7):
            good, indices[place] = indices[place], stray
            with pytest.raises((ValueError, *host_errors()), match="column"):
                ARRAYS.sparse_dot(triple, x, shape=shape)
            indices[place] = good


def test_spare_room_and_infinities_count_for_nothing():
    triple = np.float32([2, np.inf, np.nan]), np.int32([0, 1, 99]), np.int32([0, 1, 2, 2])
    for x in (np.float32([3, 1, np.nan]), np.float32([[3, 3], [1, 1], [np.nan, np.inf]])):
        result = ARRAYS.sparse_dot(triple, x)
        np.testing.assert_array_equal(result.T, np.broadcast_to([6, np.inf, 0], result.T.shape))


@pytest.mark.parametrize("flips", [False, True])
def test_a_malformed_matrix_is_refused(api, flips, rng):
    (data, indices, indptr), shape = csr(rng, [5] * 900, 900)
    places = [
        (0, 1),
        (0, -1),
        (1, -9),
        (450, 0),
        (450, 2**31 - 1),
        (900, 4501),
        (900, -1),
        (899, 4600),
    ]
    faults = [(indptr, *fault, "indptr") for fault in places]
    faults += [(indices, *fault, "column") for fault in ((0, -1), (4499, 900), (2000, -(2**31)))]
    x = np.ones((900, 2), "float32")
    for array, place, value, word in faults:
        good, array[place] = array[place], value
        with pytest.raises((ValueError, *host_errors()), match=word):
            api.sparse_dot((data, indices, indptr), x, transpose_a=flips, shape=shape)
        array[place] = good
    check(api, rng, ((data, indices, indptr), shape), 2, "left", flips)


def host_errors():
    return [tvm.TVMError] if compat.HAS_RELAY else []


@pytest.mark.skipif(not compat.HAS_RELAY, reason="Relax has no sparse operator")
@pytest.mark.parametrize("graphs", [ENABLED, STATIC_ENABLED], ids=str)
@pytest.mark.parametrize("sparse_lhs", [False, True])
def test_relays_own(graphs, sparse_lhs, rng):
    triple, shape = skewed(rng, 60, 30)
    dense = rng.integers(4, size=(7, 30)).astype("float32")
    expected = scipy.sparse.csr_array(triple, shape, copy=True) @ dense.T
    result = graphs.sparse_dense(dense, triple, sparse_lhs=sparse_lhs)
    assert_same(result, expected if sparse_lhs else expected.T)


@pytest.mark.parametrize("rows", [8, 16, 32])
def test_rows_that_are_whole_vectors(rows, rng):
    """Their check has no loop left, which once led LLVM 22 to reject the kernel on TVM 0.19."""
    weights = scipy.sparse.random_array(
        (rows, 64), density=0.25, format="csr", dtype="float32", rng=0
    )
    x = rng.random((4, 64), "float32")
    result = STATIC_TE.sparse_dot(
        x, (weights.data, weights.indices, weights.indptr), transpose_b=True
    )
    np.testing.assert_allclose(result, x @ weights.T, rtol=1e-5)
