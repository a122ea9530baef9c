"""Each case of the corpus is right, or is known to raise. `make onnx-table` renews the list."""

import json
import os

import corpus
import pytest

from tvm_vision_ops.importers import tested
from tvm_vision_ops.ir import compat

IS_TABULATING = "TVO_TABULATING" in os.environ


@pytest.fixture(scope="module")
def refused():
    return set(json.loads(corpus.OUTCOMES.read_text())[compat.GRAPH_LEVEL]["refused"])


@pytest.mark.parametrize("name", corpus.cases())
def test_right_or_refused(name, request, monkeypatch, record_property):
    case = corpus.cases()[name]
    if IS_TABULATING:
        monkeypatch.setattr(tested, "require", lambda *feature: record_property("uses", feature))
    try:
        results = case.results()
    except Exception as error:  # in the import, the build or the run
        if IS_TABULATING or name in request.getfixturevalue("refused"):
            pytest.skip(str(error).strip().rpartition("\n")[2])
        raise
    case.check(results)
