"""Which record serves which kernel, and files that are not as they should be."""

import codecs
import json
import warnings
from pathlib import Path

import interfaces
import numpy as np
import pytest
import tvm

import tvm_vision_ops as tvo
from tvm_vision_ops import ir, ops
from tvm_vision_ops.core import records, strategy
from tvm_vision_ops.core.operands import Spec
from tvm_vision_ops.core.workload import Workload

BLOCK = "cpu.scan.block"
X = np.arange(5000, dtype="int16")


def fresh(interface):
    if interface is interfaces.ARRAYS:
        return interface
    return interfaces.Interface("", interface.namespace, interface.build, static=True)


@pytest.mark.parametrize(
    "interface",
    [interfaces.ARRAYS, interfaces.TE, interfaces.GRAPH, interfaces.ENABLED],
    ids=str,
)
def test_records_apply_inside_the_block(interface, path, write_record, values_read):
    write_record(ops.cumsum(X, 0, dtype="int16"), {BLOCK: 64})
    with tvo.apply_records(path):
        result = fresh(interface).cumsum(X, 0, dtype="int16")
    assert values_read[BLOCK] == 64
    np.testing.assert_array_equal(result, X.cumsum(dtype="int16"))
    fresh(interface).cumsum(X, 0, dtype="int16")
    assert values_read[BLOCK] == 2048


def test_a_record_serves_its_own_target_and_shape(path, write_record, values_read):
    write_record(ops.cumsum(X), {BLOCK: 64}, tvm.target.Target({"kind": "llvm", "mcpu": "core2"}))
    write_record(ops.cumsum(X[:-1]), {BLOCK: 512})
    with tvo.apply_records(path):
        tvo.cumsum(X)
        assert values_read[BLOCK] == 2048
        tvo.cumsum(X[:-1])
        assert values_read[BLOCK] == 512


def test_the_closest_and_then_the_latest_record_serves(path, write_record, values_read):
    write_record(ops.cumsum(X), {BLOCK: 8192})
    write_record(ops.cumsum(X), {BLOCK: 64})
    write_record(
        ops.cumsum(Spec((ir.Value(ir.compat.tir.Var("n", "int64")),), "int16")), {BLOCK: 512}
    )
    with tvo.apply_records(path):
        tvo.cumsum(X)
        assert values_read[BLOCK] == 64
        tvo.cumsum(X[:7])
        assert values_read[BLOCK] == 512


def test_thresholds_are_no_part_of_a_record(path, write_record, values_read):
    boxes, scores = np.ones((9, 4), "float16"), np.ones(9, "float16")
    write_record(ops.nms(boxes, scores, 0.3), {"cpu.nms.span": 8192})
    with tvo.apply_records(path):
        tvo.nms(boxes, scores, 0.6, max_output=5)
    assert values_read["cpu.nms.span"] == 8192


def test_useless_lines_cost_one_warning(path, write_record):
    write_record(ops.cumsum(X), {"cpu.scan.retired": 1})
    good = write_record(ops.cumsum(X), {BLOCK: 64})
    write_record(ops.cumsum(X), {BLOCK: 3})
    foreign = {"input": ["llvm", "conv2d_NCHWc.x86", [], {}], "config": {}, "result": []}
    path.write_bytes(path.read_bytes() + json.dumps(foreign).encode() + b"\n" + good.encode()[:50])
    with pytest.warns(UserWarning, match="passed over 3 of its lines") as caught:
        assert [entry.config for entry in records.read(path)] == [good.config]
    assert len(caught) == 1


@pytest.mark.parametrize("is_trial", [False, True])
def test_a_line_may_be_cut_anywhere(path, write_record, is_trial):
    entry = write_record(ops.cumsum(X), {BLOCK: 64})._replace(is_trial=is_trial)
    line = entry.encode()
    for before in (b"", line):
        for cut in range(len(line)):
            path.write_bytes(before + line[:cut])
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                records.prepare_to_append(path)
            records.append(path, entry)
            assert path.read_bytes() == before + line * (1 + (cut == len(line) - 1))


@pytest.mark.parametrize("start", [codecs.BOM_UTF8, b"\0 damaged\n", b"# Mine\n"])
def test_a_file_may_start_with_something_else(path, write_record, start):
    entry = write_record(ops.cumsum(X), {BLOCK: 64})
    path.write_bytes(start + entry.encode() + b"a note")
    with pytest.warns(UserWarning, match="passed over"):
        assert [found.config for found in records.prepare_to_append(path)] == [entry.config]
    assert path.read_bytes() == start + entry.encode() + b"a note\n"


@pytest.mark.parametrize("content", [b"\x08\x07 a model, by mistake", b"# Notes\nBuy milk"])
def test_another_file_is_refused_and_left_alone(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a file of tuning records"):
        tvo.tune(lambda: tvo.cumsum(X), records=path)
    assert path.read_bytes() == content
    with pytest.raises(FileNotFoundError), tvo.apply_records(path.with_name("missing.log")):
        pass


@pytest.mark.filterwarnings("error")
def test_format_1_opens_whole():
    stored = Path(__file__).with_name("records_v1.log")
    entries = records.read(stored)
    assert len(entries) == len(stored.read_text().splitlines())
    assert entries[-1].workload.extents == (5000, 5000)
    assert entries[-1].config == {"cpu.nms.candidates_per_result": 8, "cpu.nms.tier_fraction": 20}


@pytest.mark.filterwarnings("error")
def test_shipped_records_are_current_and_apply_by_default():
    strategy.load_packs()
    entries = [entry for file in records.shipped for entry in records.read(file)]
    assert any(entry.config for entry in entries)
    for workload, config, *_ in entries:
        assert records.config_for(workload) == config
        elsewhere = Workload.of(workload.operator, workload.specs(), tvm.target.Target("llvm"))
        assert records.config_for(elsewhere) == {}
