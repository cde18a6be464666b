"""One call that lowers a model for TensorRT and compares with the source: on ONNX Runtime, and as a real network."""

import pytest

from mo.back.tensorrt.building import build_engine
from mo.back.tensorrt.executables import NetworkExecutable
from mo.back.tensorrt.network import make_network
from mo.driver.compilation import compile_model
from mo.errors import MoError
from mo.export.writer import to_model_proto
from mo.graph.checker import check
from mo.options import Options
from tests.support import Compiled, assert_same, parse, random_feed, run

OPSET = 22


def _range(info):
    dims = [str(dim.dim_value) if dim.HasField("dim_value") else "1..16" for dim in info.type.tensor_type.shape.dim]
    return f"{info.name}[{','.join(dims)}]"


def _compiled(source):
    ranges = ",".join(map(_range, source.graph.input))
    options = Options.parse(backend="tensorrt", **({"input": ranges} if ".." in ranges else {}))
    return compile_model(source, options, lambda _, context: check(context.model))


def lowered(model, weights=None, feeds=None, sizes=(6, 11), opset=OPSET, oracle=None, build=False, on_runtime=True):
    """`oracle` gives the outputs for a feed where ONNX Runtime cannot run the source. Engines are slow to `build`.

    The runtime adds up int64 as doubles, so a result with large sums is not checked `on_runtime`.
    """
    source = parse(model, opset, weights)
    context = _compiled(source)
    result, network = (
        Compiled(source, to_model_proto(context.model, OPSET if on_runtime else max(opset, OPSET)), context),
        make_network(context),
    )
    declared = {x.name: x.dtype.numpy for x in context.model.graph.inputs}
    for feed in feeds or [random_feed(source, size, seed) for seed, size in enumerate(sizes)]:
        wanted = oracle(**feed) if oracle else run(source, feed)
        feed = {name: value.astype(declared[name]) for name, value in feed.items()}
        evaluated = NetworkExecutable(network).run(feed)
        for outputs in [list(evaluated.values())] + ([run(result.proto, feed)] if on_runtime else []):
            for info, got, expected in zip(source.graph.output, outputs, wanted, strict=True):
                is_retyped = any(f"output '{info.name}'" in warning for warning in context.warnings)
                assert_same(got.astype(expected.dtype) if is_retyped else got, expected)
    if build:
        assert build_engine(network, context.options).nbytes
    return result


def assert_refused(model, op_type, weights=None, opset=OPSET):
    with pytest.raises(MoError, match=f"- {op_type} "):
        make_network(_compiled(parse(model, opset, weights)))
