"""torch's and CuPy's arrays, on their streams."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import cupy
import cupyx.scipy.sparse
import inputs
import numpy as np
import pytest
import reference
import torch
from reference import assert_same

import tvm_vision_ops as tvo

f32 = np.float32
A_WHILE = 100_000_000  # clock cycles


@pytest.fixture
def scene(rng):
    boxes, scores = inputs.clustered(rng, 3000).astype(f32), rng.random(3000, dtype=f32)
    return boxes, scores, reference.nms(boxes, scores, 0.5)


@pytest.mark.parametrize("first", [cupy, torch])
@pytest.mark.parametrize("second", [cupy, torch])
@pytest.mark.parametrize("columns", [slice(0, 4), slice(1, 5)], ids=["offset", "strided"])
def test_the_result_is_of_the_first_arguments_kind(first, second, columns, scene):
    boxes, scores, kept = scene
    wider = cupy.zeros((len(boxes) + 1, columns.stop), f32)
    wider[1:, columns] = cupy.asarray(boxes)
    given = first.from_dlpack(wider)[1:, columns]
    result = tvo.nms(given, second.from_dlpack(cupy.asarray(np.append(f32(0), scores)))[1:], 0.5)
    assert type(result) is type(given)
    assert_same(cupy.from_dlpack(result).get(), kept)


def test_inputs_are_not_copied():
    x = torch.ones(1 << 24, device="cuda")
    out = tvo.cumsum(x)
    torch.cuda.reset_peak_memory_stats()
    assert tvo.cumsum(x, out=out) is out
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < x.nbytes // 100


def test_a_strided_out():
    x, out = torch.ones((30, 20), device="cuda"), torch.zeros((20, 30), device="cuda").T
    assert torch.equal(tvo.cumsum(x, 1, out=out), x.cumsum(1))


@pytest.mark.parametrize("library", [cupy, torch])
def test_runs_on_the_callers_stream_and_waits_for_nothing(library):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream), cupy.cuda.Stream.from_external(stream):
        ones = torch.zeros(100_000, dtype=torch.int64, device="cuda")
        x = library.from_dlpack(ones)
        tvo.cumsum(x), ones.fill_(0)  # loading a kernel may wait
        torch.cuda._sleep(A_WHILE)
        ones.fill_(1)
        sums = tvo.cumsum(x)
        assert not stream.query()
        assert sums[-1].item() == len(x)


def test_a_cuda_graph_captures_a_call(scene):
    boxes, scores = (
        torch.from_numpy(scene[0][None]).cuda(),
        torch.zeros((1, 3000, 1), device="cuda"),
    )
    tvo.combined_nms(boxes, scores, 50, 50, 0.5, 0.1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = tvo.combined_nms(boxes, scores, 50, 50, 0.5, 0.1)
    for given in (scene[1], scene[1][::-1].copy()):
        scores[0, :, 0] = torch.from_numpy(given)
        graph.replay()
        expected = reference.combined_nms(scene[0][None], given[None, :, None], 50, 50, 0.5, 0.1)
        assert_same([result.cpu().numpy() for result in results], expected)


@pytest.mark.parametrize("name", ["nms", "gather"])
def test_a_call_that_waits_says_that_it_cannot_be_captured(name, scene):
    second = (scene[1], 0.5) if name == "nms" else (scene[2],)
    args = [cupy.asarray(a) if isinstance(a, np.ndarray) else a for a in (scene[0], *second)]
    expected = getattr(tvo, name)(*args).get()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(RuntimeError, match=f"{name} cannot be captured"):
            getattr(tvo, name)(*args)
        with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
            stream.end_capture()
    assert_same(getattr(tvo, name)(*args).get(), expected)


class Foreign:
    """An array of a library that has a stream of its own, and that is known only by DLPack."""

    stream = torch.cuda.Stream()

    def __init__(self, tensor):
        self.tensor, self.__dlpack_device__ = tensor, tensor.__dlpack_device__

    def __dlpack__(self, stream=None, **options):
        with torch.cuda.stream(self.stream):
            return self.tensor.__dlpack__(stream=stream or 1, **options)

    def __array_namespace__(self):
        return self

    def from_dlpack(self, array):
        with torch.cuda.stream(self.stream):
            return torch.from_dlpack(array)[-1].item()


def test_another_librarys_stream_is_respected():
    ones = torch.zeros(1 << 26, dtype=torch.int64, device="cuda")
    tvo.cumsum(Foreign(ones))
    with torch.cuda.stream(Foreign.stream):
        torch.cuda._sleep(A_WHILE)
        ones.fill_(1)
    assert tvo.cumsum(Foreign(ones)) == len(ones)


def test_several_threads_and_streams_at_once(scene):
    boxes, scores = (torch.from_numpy(array).cuda() for array in scene[:2])
    torch.cuda.synchronize()

    def work(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            return [tvo.nms(boxes, scores, 0.5).cpu().numpy() for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(work, range(4)):
            assert_same(results, (scene[2],) * 50)


def test_more_elements_than_int32_counts():
    x = torch.ones(2**31 + 5, dtype=torch.uint8, device="cuda")
    sums = tvo.cumsum(x, dtype="uint8")
    assert sums[-300:].tolist() == [i % 256 for i in range(len(x) - 299, len(x) + 1)]


def test_bfloat16_is_refused_by_name():
    with pytest.raises(TypeError, match=r"x must be .*: bfloat16"):
        tvo.cumsum(torch.ones(3, dtype=torch.bfloat16, device="cuda"))


def test_the_adaptive_resize_equals_torchs():
    x = torch.rand(2, 3, 241, 333, device="cuda")
    for size in ((100, 77), (300, 400), (1, 1)):
        resized = tvo.resize_area(x, size, layout="NCHW", mode="adaptive")
        torch.testing.assert_close(resized, torch.nn.functional.interpolate(x, size, mode="area"))


def test_their_sparse_matrices(rng):
    dense, x = f32(rng.integers(4, size=(70, 90)) // 3), f32(rng.integers(9, size=(90, 5)))
    matrix = torch.from_numpy(dense).cuda().to_sparse_csr()
    assert_same(tvo.sparse_dot(matrix, torch.from_numpy(x).cuda()).cpu().numpy(), dense @ x)
    assert_same(tvo.sparse_dot(matrix.cpu(), torch.from_numpy(x)).numpy(), dense @ x)
    matrix = cupyx.scipy.sparse.csr_matrix(cupy.asarray(dense))
    assert_same(tvo.sparse_dot(matrix, cupy.asarray(x)).get(), dense @ x)


def test_an_error_is_read_after_the_callers_stream():
    table, indices = torch.ones(9, 4, device="cuda"), torch.zeros(99, dtype=int, device="cuda")
    tvo.gather(table, indices)
    with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(IndexError):
        torch.cuda._sleep(A_WHILE)
        tvo.gather(table, indices.fill_(9))


def test_a_table_in_pinned_memory(rng):
    table, indices = cupyx.empty_pinned((5000, 6), f32), rng.integers(5000, size=50_000)
    table[...] = rng.random(table.shape)
    assert_same(tvo.gather(table, cupy.asarray(indices)).get(), table[indices])
    result = tvo.gather(torch.tensor(table).pin_memory(), torch.from_numpy(indices).cuda())
    assert_same(result.cpu().numpy(), table[indices])
    with pytest.raises(TypeError, match="table"):
        tvo.gather(torch.tensor(table), torch.from_numpy(indices).cuda())


def test_a_pinned_table_is_not_read_after_the_call():
    table, indices = torch.ones(1 << 20, 64).pin_memory(), torch.arange(1 << 20, device="cuda")
    result = tvo.gather(table, indices, sort=False)
    table[-1000:] = 0
    assert result.all()


def test_a_gradient_stays_on_the_gpu():
    x, rows = torch.rand(9, 5, device="cuda", requires_grad=True), torch.tensor([8, 2, 2]).cuda()
    (ours,) = torch.autograd.grad(tvo.cumsum(tvo.gather(x, rows), 1).square().sum(), x)
    torch.testing.assert_close(ours, torch.autograd.grad(x[rows].cumsum(1).square().sum(), x)[0])
