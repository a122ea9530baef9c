"""Each kind of layer in its awkward forms, several to a model, beside onnxruntime."""

import numpy as np
import pytest
from nets import Net, stock_steps, targets

from tvm_vision_ops.core import records
from tvm_vision_ops.importers.plain import resize


def kernels(compiled):
    return [step.reason.split()[2] for step in compiled.report()]


def check_all_ours(net, *outputs, **options):
    compiled = net.check(*outputs, **options)
    assert not stock_steps(compiled)
    return compiled


def test_windows_that_are_not_square_or_not_centred(rng):
    net = Net(rng, 2, 12, 13, 17)
    cases = [
        ((1, 7), (1, 1), (1, 1), (0, 3, 0, 3)),
        ((3, 1), (1, 1), (1, 1), (1, 0, 1, 0)),
        ((2, 2), (1, 1), (1, 1), (0, 0, 1, 1)),
        ((3, 3), (2, 1), (1, 1), (0, 4, 1, 0)),
        ((4, 4), (4, 4), (1, 1), (0, 0, 0, 0)),
        ((6, 6), (2, 2), (1, 1), (2, 2, 2, 2)),
        ((1, 1), (3, 2), (1, 1), (1, 2, 0, 5)),
        ((3, 2), (1, 3), (5, 2), (5, 0, 5, 1)),
    ]
    outputs = [
        net.Conv(
            "x",
            net.weights(24, 12 // group, *size),
            kernel_shape=size,
            strides=strides,
            dilations=dilations,
            pads=pads,
            group=group,
        )
        for size, strides, dilations, pads in cases
        for group in (1, 12)
    ]
    check_all_ours(net, *outputs)


@pytest.mark.parametrize("side", [2, 3, 4])
def test_each_winograd_tile(rng, monkeypatch, side):
    monkeypatch.setattr(records, "config_for", lambda _: {"cpu.conv.winograd": side})
    net = Net(rng, 2, 35, 15, 22)
    x = net.Relu("x")
    outputs = [net.conv(x, 35, 50), net.conv(x, 35, 21, 3, 2), net.conv(x, 35, 35, 5, group=5)]
    assert f"winograd={side}" in str(check_all_ours(net, *outputs).report())


def test_paired_products_of_badly_scaled_factors(rng, monkeypatch):
    monkeypatch.setattr(records, "config_for", lambda _: {"cpu.tile.paired": 2})
    net = Net(rng, 37, 131)
    terms, columns, rows = (10.0 ** rng.uniform(-9, 9, n) for n in ((131, 1), 75, (37, 1)))
    weights = np.float32(net.weights(131, 75) * terms * columns)
    weights[7] = weights[:, 3] = 0
    compiled, x = (
        net.check(net.MatMul("x", weights)),
        np.float32(abs(net.inputs["x"]) / terms.T * rows),
    )
    x[5] = 0
    error = compiled(x) - x.astype("float64") @ weights
    assert abs(error / rows / columns).max() < 1e-5


@pytest.mark.parametrize("target", targets())
def test_weights_that_outgrow_the_cache(rng, target):
    net = Net(rng, 1, 300, 7, 9)
    check_all_ours(net, net.conv(net.conv("x", 300, 520), 520, 1100, 1), target=target)


def test_weights_that_are_inputs(rng):
    net = Net(rng, 2, 18, 11, 9)
    x = net.Conv("x", net.input(net.weights(34, 9, 3, 3)), net.input(net.weights(34)), group=2)
    moments = [net.input(rng.random(34) + 0.5) for _ in range(4)]
    x = net.Relu(net.BatchNormalization(x, *moments))
    x = net.Conv(x, net.input(net.weights(34, 1, 3, 3)), group=34, pads=[1] * 4)
    x = net.ConvTranspose(x, net.input(net.weights(34, 5, 3, 3)), strides=[2, 2])
    rows = net.Flatten(net.Conv(x, net.input(net.weights(3, 5, 1, 1))))
    check_all_ours(net, net.Gemm(rows, net.input(net.weights(7, 3 * 19 * 15)), transB=1))


def test_transposed_convolutions(rng):
    net = Net(rng, 2, 6, 5, 7)
    cases = [
        ((3, 3), (2, 2), (1, 1, 1, 1), (1, 1), 1),
        ((5, 2), (3, 1), (4, 0, 2, 1), (2, 0), 2),
        ((1, 2), (2, 3), (0, 0, 0, 0), (0, 0), 1),
        ((4, 4), (2, 2), (1, 1, 1, 1), (0, 0), 6),
    ]
    outputs = [
        net.ConvTranspose(
            "x",
            net.weights(6, 3, *size),
            kernel_shape=size,
            strides=strides,
            pads=pads,
            output_padding=extra,
            group=group,
        )
        for size, strides, pads, extra, group in cases
    ]
    check_all_ours(net, *outputs)


def test_pools(rng):
    net = Net(rng, 2, 19, 12, 15)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
    outputs = [
        net.MaxPool("x", **window),
        net.MaxPool("x", kernel_shape=[2, 3], dilations=[2, 3], pads=[1, 0, 0, 2]),
        net.MaxPool("x", kernel_shape=[9, 9], pads=[4] * 4),
        net.AveragePool("x", **window),
        net.AveragePool("x", count_include_pad=1, pads=[1] * 4, **window),
        net.GlobalMaxPool("x"),
        *(net.ReduceMean("x", axes) for axes in ([1], [3], [0, 2])),
    ]
    check_all_ours(net, *outputs)


def test_resizes(rng, monkeypatch):
    monkeypatch.delitem(resize.RULES, "Resize")  # or the importer would rewrite some as gathers
    net = Net(rng, 1, 17, 6, 8)
    x = net.Relu("x")
    modes = [("linear", c, "floor") for c in ("half_pixel", "align_corners", "asymmetric")]
    modes += [("nearest", "asymmetric", "ceil"), ("nearest", "half_pixel", "round_prefer_floor")]
    outputs = [
        net.Resize(
            x, "", "", size, mode=mode, coordinate_transformation_mode=place, nearest_mode=rounding
        )
        for mode, place, rounding in modes
        for size in ([1, 17, 12, 32], [1, 17, 4, 13])
    ]
    check_all_ours(net, *outputs)


def test_products_of_any_rank(rng):
    net = Net(rng, 2, 3, 21, 30)
    vector, other = net.input(net.weights(30)), net.input(net.weights(3, 30, 17))
    turned = net.Transpose("x", perm=[0, 1, 3, 2])
    outputs = [
        net.MatMul("x", other),
        net.MatMul("x", net.weights(2, 1, 30, 5)),
        net.MatMul(net.weights(40, 21), "x"),
        net.MatMul("x", turned),
        net.MatMul(turned, "x"),
        net.MatMul(vector, net.weights(30, 200)),
    ]
    net.check(*outputs)


def test_attention_and_a_spelled_out_layer_norm(rng):
    net = Net(rng, 2, 50, 48)
    centred = net.Sub("x", net.ReduceMean("x", [-1]))
    x = net.Div(centred, net.Sqrt(net.Add(net.ReduceMean(net.Pow(centred, 2.0), [-1]), 1e-5)))

    def heads(*order):
        projected = net.Add(net.MatMul(x, net.weights(48, 48)), net.weights(48))
        return net.Transpose(net.Reshape(projected, [2, 50, 4, 12]), perm=order)

    scores = net.Softmax(net.Mul(net.MatMul(heads(0, 2, 1, 3), heads(0, 2, 3, 1)), 0.3))
    mixed = net.Transpose(net.MatMul(scores, heads(0, 2, 1, 3)), perm=[0, 2, 1, 3])
    found = kernels(
        check_all_ours(
            net, net.Add("x", net.MatMul(net.Reshape(mixed, [2, 50, 48]), net.weights(48, 48)))
        )
    )
    assert (found.count("layer_norm"), found.count("reduce")) == (1, 0)


def test_stems_shuffles_pads_and_norms(rng):
    net = Net(rng, 2, 3, 20, 28)
    phases = [net.Slice("x", [i, j], [99, 99], [2, 3], [2, 2]) for j in (0, 1) for i in (0, 1)]
    x = net.conv(net.Concat(*phases, axis=1), 12, 24)
    halves = net.Transpose(net.Reshape(x, [2, 2, 12, 10, 14]), perm=[0, 2, 1, 3, 4])
    x = net.Pad(net.Reshape(halves, [2, 24, 10, 14]), [0, 0, 1, 2, 0, 0, 2, 1], mode="reflect")
    x = net.InstanceNormalization(
        net.conv(x, 24, 24, pads=[0] * 4), net.weights(24), net.weights(24)
    )
    x = net.conv(net.Pad(net.PRelu(x, net.weights(24, 1, 1)), [0, 0, 0, 0, 0, 0, 1, 1]), 24, 24)
    x = net.Pad(net.DepthToSpace(x, blocksize=2, mode="CRD"), [0, 1, 0, 0, 0, 2, 0, 3], 1.5)
    check_all_ours(net, net.LogSoftmax(net.Clip(x, -1.0, 2.0), axis=1))


def test_concat_split_upsample_and_batch_norm_take_no_step(rng):
    net = Net(rng, 1, 3, 16, 16)
    fine = net.conv("x", 3, 32)
    coarse = net.Relu(
        net.BatchNormalization(net.conv(fine, 32, 16, 3, 2), *rng.random((4, 16)) + 0.5)
    )
    left, right = net.Split(fine, [8, 24], axis=1, results=2)
    joined = net.Concat(net.Resize(coarse, "", [1.0, 1, 2, 2], mode="nearest"), left, axis=1)
    last = net.Add(net.conv(joined, 24, 24, 1), right)
    found = kernels(check_all_ours(net, net.GlobalAveragePool(last)))
    assert found[:4] == ["conv", "conv", "matmul", "reduce"]


def test_a_nan_spreads_no_further_than_the_docs_say(rng):
    net = Net(rng, 2, 32, 40, 40)
    compiled, x = net.check(net.conv("x", 32, 32)), net.inputs["x"]
    clean = compiled(x)
    for poison in (np.nan, np.inf):
        x[0, 5, 20, 21] = poison
        result, near = compiled(x), np.s_[0, :, 14:27, 15:28]
        assert not np.isfinite(result[0, :, 19:22, 20:23]).any()
        result[near] = clean[near]
        np.testing.assert_array_equal(result, clean)
