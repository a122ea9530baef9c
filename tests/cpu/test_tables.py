"""Sparse matrices and tables, as other libraries hold them."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from reference import assert_same

import tvm_vision_ops as tvo

f32 = np.float32


@pytest.mark.parametrize("kind", ["csr_array", "csr_matrix", "csc_array"])
def test_scipys_matrices(kind, rng):
    dense = rng.integers(5, size=(30, 40)) * (rng.random((30, 40)) < 0.2) * 1.0
    matrix, x = getattr(scipy.sparse, kind)(dense), rng.integers(9, size=(40, 60)).astype(f32)
    assert_same(tvo.sparse_dot(matrix, x[:, ::2]), dense @ x[:, ::2])
    assert_same(tvo.sparse_dot(matrix, x[:30, 0], transpose_a=True), dense.T @ x[:30, 0])
    assert_same(tvo.sparse_dot(x.T, matrix.T), x.T @ dense.T)
    with pytest.raises(ValueError, match="disagree"):
        tvo.sparse_dot(matrix, x[1:])
    with pytest.raises(TypeError, match="CSR or CSC"):
        tvo.sparse_dot(matrix.tocoo(), x)


def test_a_real_product_is_close(rng):
    matrix = scipy.sparse.random_array((40, 50_000), density=0.5, dtype=f32, rng=rng).tocsr()
    for x in (rng.random(50_000, dtype=f32), rng.random((50_000, 20), dtype=f32)):
        np.testing.assert_allclose(tvo.sparse_dot(matrix, x), matrix @ x.astype(float), rtol=3e-6)


@pytest.mark.parametrize("width", [(), (1,), (5,)])
def test_a_malformed_matrix_leaves_out_alone(width):
    count = 20_000
    triple = np.ones(count, f32), np.zeros(count, "int32"), np.arange(count + 1)
    triple[1][-1], out = 3, np.full((count, *width), 7, f32)
    with pytest.raises(ValueError, match="column"):
        tvo.sparse_dot(triple, np.ones((3, *width), f32), out=out)
    assert (out == 7).all()


VIEWS = {
    "whole": lambda table: table,
    "some columns": lambda table: table[:, 3:9],
    "every other row, backwards": lambda table: table[::-2],
    "transposed": lambda table: table.reshape(16, -1).T,
    "one column": lambda table: table[:, 5],
    "every other element": lambda table: table.reshape(-1, 2, 8)[..., ::2],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("sort", ["auto", True])
def test_a_table_is_never_copied(view, sort, tmp_path, rng):
    cells = rng.random((100_000, 16), dtype=f32)
    cells.tofile(tmp_path / "table")
    for whole in (cells, np.memmap(tmp_path / "table", f32, "r", shape=cells.shape)):
        table = VIEWS[view](whole)
        indices = rng.integers(-len(table), len(table), 500)
        assert_same(tvo.gather(table, indices, sort=sort), table[indices])
        tracemalloc.start()
        tvo.gather(table, indices, sort=sort)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100_000


def test_a_mapped_table_that_is_larger_than_memory_and_cold(tmp_path, rng):
    table = np.memmap(tmp_path / "holes", "int64", "w+", shape=(2**32, 16))
    indices = rng.integers(len(table), size=300)
    table[indices[::9]] = 1 + indices[::9, None]
    indices[7] = -5
    result = tvo.gather(table, indices, mode="skip")
    assert_same(result, table[indices])


def test_awkward_tables(tmp_path, rng):
    table, indices = rng.random((50, 4, 6)), rng.integers(50, size=9)
    for awkward in (table[:, 1:3, :5], table.astype(">f8")):
        assert_same(tvo.gather(awkward, indices), awkward[indices].astype(float))
    assert tvo.gather([[1, 2], [3, 4]], [1]).tolist() == [[3, 4]]
    with pytest.raises(ValueError, match="not copied"):
        tvo.gather(np.memmap(tmp_path / "swapped", ">f4", "w+", shape=(9, 9)), [0])


def test_a_strided_out_keeps_its_skipped_rows():
    out = np.full((3, 4), 9, f32)
    tvo.gather(f32([[1, 2], [3, 4]]), np.int32([1, -1, 0]), mode="skip", out=out[:, ::2])
    assert out.tolist() == [[3, 9, 4, 9], [9, 9, 9, 9], [1, 9, 2, 9]]
