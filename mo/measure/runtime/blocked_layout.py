"""The size of the channel blocks in which ONNX Runtime runs its fast Convs on this CPU."""

from __future__ import annotations

import functools

import onnx

from mo.measure.runtime.onnx_runtime import optimized_by_runtime

_ONE_CHANNEL_CONV = """
<ir_version: 7, opset_import: ["": 13]>
probe (float[1,1,8,8] x) => (float[1,1,8,8] y) <float[1,1,1,1] w = {2}> { y = Conv(x, w) }
"""


@functools.cache
def channel_block_size() -> int:
    """8 with AVX2, 16 with AVX-512, and 1 where the runtime has no blocked (NCHWc) layout.

    The runtime has no call for this. But its optimizer pads a Conv's weights to a whole block of output channels.
    """
    probe = onnx.parser.parse_model(_ONE_CHANNEL_CONV)
    graph = onnx.load_from_string(optimized_by_runtime(probe.SerializeToString())).graph
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    for node in graph.node:
        if (node.domain, node.op_type) == ("com.microsoft.nchwc", "Conv"):
            return shapes[node.input[1]][0]
    return 1
