"""The nodes that give way to ONNX's own definitions of them as functions."""

from __future__ import annotations

from typing import Any

import onnx
import onnx_ir

from ...ir import compat
from .tensors import Call

DOMAIN = "tvo.bodies"
_ALWAYS = {"Attention", "RotaryEmbedding", "CausalConvWithState", "GroupedMatMul"}
_ALWAYS |= {"MeanVarianceNormalization", "RMSNormalization"}
_ALWAYS |= {"Celu", "GeGLU", "SwiGLU", "Swish", "CenterCropPad", "Pack", "Unpack"}
_ALWAYS |= {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}
_ALWAYS |= {"BlackmanWindow", "HammingWindow", "HannWindow"}


def _is_wanted(call: Call) -> bool:
    match call.kind:
        case "Gelu":
            return call.attributes.get("approximate") == "tanh"
        case "LayerNormalization":  # Relax has neither the mean nor the deviation
            return any(value.uses() or value.is_graph_output() for value in call.node.outputs[1:])
        case "Gemm":
            return any(call[n].shape is not None and call[n].rank != 2 for n in (0, 1))
        case "GroupNormalization":
            return compat.HAS_RELAY
    return call.kind in _ALWAYS


def expand(call: Call, model: Any) -> bool:
    """Makes the node a call of a function of the model's, which the optimizer inlines."""
    if not _is_wanted(call):
        return False
    node, schema = call.node, onnx.defs.get_schema(call.kind, call.opset)
    for name, attribute in schema.attributes.items():
        if name not in node.attributes and attribute.default_value.type:
            node.attributes.add(onnx_ir.from_proto(attribute.default_value))
    if (body := _body(schema, call)) is None:
        return False
    node.domain, node.overload = DOMAIN, str(len(model.functions))
    proto = onnx.FunctionProto.FromString(body)
    del proto.output[len(node.outputs) :]
    defined = {name for step in proto.node for name in step.output}
    for name in (name for name in proto.output if name not in defined):  # the node omits these
        proto.node.append(onnx.helper.make_node("Identity", [proto.input[0]], [name]))
    function = onnx_ir.from_proto(proto)
    function.domain, function.name, function.overload = node.op_identifier()
    function.opset_imports[""], model.opset_imports[DOMAIN] = call.opset, 1
    model.functions[function.identifier()] = function
    return True


def _body(schema: Any, call: Call) -> bytes | None:
    """The latest that the model's opset allows."""
    general = schema.has_function
    known = (
        schema.function_opset_versions
        if general
        else schema.context_dependent_function_opset_versions
    )
    if not (versions := [version for version in known if version <= call.opset]):
        return None
    if general:
        return bytes(schema.get_function_with_opset_version(max(versions)))
    types = [
        onnx.TypeProto() if value is None else onnx_ir.serde.serialize_value(value).type
        for value in call.node.inputs
    ]
    body = schema.get_context_dependent_function_with_opset_version(
        max(versions),
        onnx_ir.to_proto(call.node).SerializeToString(),
        [each.SerializeToString() for each in types],
    )
    if not body:
        raise NotImplementedError("ONNX has no definition for these inputs")
    return bytes(body)
