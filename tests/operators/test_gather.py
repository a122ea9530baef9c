import numpy as np
import pytest
import tvm
from interfaces import ARRAYS, PUBLIC, STATIC_ENABLED, STATIC_GRAPH, STATIC_TE
from reference import assert_same

import tvm_vision_ops as tvo
from tvm_vision_ops.hosts.routing import MIN_TABLE_BYTES
from tvm_vision_ops.ir import compat


def table_of(rng, *shape, dtype="float32"):
    return rng.integers(2 if dtype == "bool" else 100, size=shape).astype(dtype)


def take(table, indices, mode):
    if mode == "skip":
        return np.concatenate([table, np.zeros_like(table[:1])])[np.maximum(indices, -1)]
    return table.take(indices % len(table) if mode == "wrap" else indices, axis=0, mode=mode)


@pytest.mark.parametrize("sort", ["auto", True])
@pytest.mark.parametrize("index", ["int32", "int64"])
@pytest.mark.parametrize("mode", ["raise", "clip", "wrap", "skip"])
def test_modes(mode, index, sort, rng):
    limits = np.iinfo(index)
    low = -300 if mode == "raise" else -1000
    indices = rng.integers(low, 300 if mode in ("raise", "skip") else 1000, (5, 260)).astype(index)
    indices[0, :2] = {"raise": (-300, 299), "skip": (limits.min, 299)}.get(
        mode, (limits.min, limits.max)
    )
    for width in (1, 6, 70):
        table = table_of(rng, 300, width)
        assert_same(ARRAYS.gather(table, indices, mode=mode, sort=sort), take(table, indices, mode))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint16", "float32", "int64"])
def test_every_width(kernels, dtype, rng):
    indices = rng.integers(20, size=33)
    for width in (0, 1, 2, 3, 4, 5, 8, 15, 16, 17, 32, 63, 64, 65, 128, 256, 257, 1000):
        table = table_of(rng, 20, width, dtype=dtype)
        result = kernels.gather(table, indices)
        assert result.dtype == dtype
        assert_same(result, table[indices])


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_TE, STATIC_GRAPH], ids=str)
def test_ranks(api, rng):
    for shape, count in (((9,), (40,)), ((9, 2, 3), (2, 5)), ((9, 4), (0, 3)), ((9, 4), ())):
        table, indices = table_of(rng, *shape), np.asarray(rng.integers(-9, 9, count))
        result = api.gather(table, indices, sort=len(shape) == 3)
        assert result.shape == count + shape[1:]
        assert_same(result, table[indices])


@pytest.mark.parametrize(
    ("dtype", "out_dtype"),
    [("float16", "float32"), ("float32", "float16"), ("int8", "int64"), ("uint8", "float32")],
)
def test_casts(dtype, out_dtype, rng):
    indices = rng.integers(-2, 50, 99)
    for width in (1, 12, 300):
        table = (rng.random((50, width)) * 100).astype(dtype)
        result = ARRAYS.gather(table, indices, mode="skip", out_dtype=out_dtype)
        assert result.dtype == out_dtype
        assert_same(result, take(table, indices, "skip").astype(out_dtype))


@pytest.mark.parametrize("mode", ["raise", "skip"])
def test_an_index_out_of_range(api, mode, rng):
    table, kinds = (
        table_of(rng, 3, 2),
        (IndexError, tvm.TVMError if compat.HAS_RELAY else IndexError),
    )
    for place, index in [(0, 3), (1000, 2**40), *[(77, -4)] * (mode == "raise")]:
        indices = np.zeros(1001, "int64")
        indices[place] = index
        with pytest.raises(IndexError if api is ARRAYS else kinds, match="indices"):
            api.gather(table, indices, mode=mode)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("count", [1, 19])
def test_the_ends_of_the_range(api, dtype, count, rng):
    table, limits = table_of(rng, 2, 6), np.iinfo(dtype)
    for index in (-2, -1, 0, 1):
        assert_same(api.gather(table, np.full(count, index, dtype)), table[[index] * count])
    for index in (limits.min, -3, 2, limits.max):
        with pytest.raises((IndexError, RuntimeError), match="indices"):
            api.gather(table, np.full(count, index, dtype))


@pytest.mark.parametrize("mode", ["raise", "clip", "wrap"])
def test_an_empty_table(mode):
    table = np.zeros((0, 4), "float32")
    assert ARRAYS.gather(table, np.zeros(0, "int64"), mode=mode).shape == (0, 4)
    with pytest.raises(IndexError):
        ARRAYS.gather(table, np.zeros(1, "int64"), mode=mode)


@pytest.mark.parametrize("sort", [False, True])
def test_out_keeps_skipped_rows_and_survives_an_error(device, sort, rng):
    table, out = device.upload(np.float32([[1, 2], [3, 4]])), device.upload(np.full((3, 2), 9, "f"))
    tvo.gather(table, device.upload(np.int32([1, -1, 0])), mode="skip", sort=sort, out=out)
    with pytest.raises(IndexError):
        tvo.gather(table, device.upload(np.int32([0, 0, 2])), sort=sort, out=out)
    assert device.download(out).tolist() == [[3, 4], [9, 9], [1, 2]]


@pytest.mark.large
@pytest.mark.parametrize("sort", [False, True])
def test_a_table_of_more_than_two_billion_elements(sort, rng):
    table = np.zeros((2**27 + 9, 17), "uint8")
    indices = np.append(rng.integers(len(table), size=100_000), [-1, 0]).astype("int32")
    table[indices[-99:]] = table_of(rng, 99, 17)
    assert_same(ARRAYS.gather(table, indices, sort=sort), table[indices])


@pytest.mark.parametrize("mode", ["clip", "wrap", "fast"])
def test_tvms_own_take_keeps_its_mode(mode, rng):
    table = table_of(rng, rows := MIN_TABLE_BYTES // 64, 16)
    indices = rng.integers(*((0, rows) if mode == "fast" else (-2 * rows, 2 * rows)), (2, 200))
    expected = take(table, indices, mode.replace("fast", "raise"))
    assert_same(STATIC_ENABLED.take(table, indices, axis=0, mode=mode), expected)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_any_byte_but_zero_is_true(dtype):
    table = np.uint8([[255, 0, 2, 1] * 2] * 3)
    result = ARRAYS.gather(table.view(bool), np.int64([2, 0]), out_dtype=dtype)
    assert_same(result, (table[:2] > 0).astype(dtype))
