"""`tune` searches a layer's tile and algorithm, and its record changes how weights are packed."""

from nets import Net

import tvm_vision_ops as tvo
from tvm_vision_ops.core import records


def test_a_record_for_a_convolution_reaches_the_plan(rng, tmp_path):
    net, path = Net(rng, 1, 32, 20, 20), tmp_path / "tuned.log"
    output = net.Relu(net.conv("x", 32, 32))
    start = {"cpu.conv.winograd": 2, "cpu.tile.vectors": 1}
    module = tvo.from_onnx(net.model(output))
    (result,) = tvo.tune(module, records=path, trials=2, start=start, progress=False)
    assert (result.workload.name, result.trials, result.failures) == ("tvo.conv", 2, 0)

    records.append(path, records.Entry(result.workload, start, 1e-6, {"ratio": 1}))
    (line,) = (
        step.reason for step in net.check(output, records=path).report() if "conv " in step.reason
    )
    assert "vectors=1" in line and "winograd=2" in line
