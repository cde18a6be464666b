'''Test an extension on a small model: one call compiles it, checks the numbers, and shows the structure.

    def test_softsign_is_fused():
        model = """g (float[N,3] x) => (y) <float one = {1}> {
            size = Abs(x)
            bound = Add(size, one)
            y = Div(x, bound)
        }"""
        assert compiled_and_compared(model, extensions=[fuse_softsign]).op_types == ["Softsign"]

A model is a `ModelProto`, or a graph in ONNX's text syntax. Comparing needs ONNX Runtime.
'''

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import numpy_helper

from mo.driver.compilation import compile_model
from mo.driver.planning import plan_for
from mo.export.writer import to_model_proto
from mo.graph import Graph, Op
from mo.graph.checker import check
from mo.graph.nesting import all_nodes
from mo.graph.tensor import Array
from mo.measure.onnx_executables import FileExecutable, OnnxExecutable, ProtoExecutable
from mo.measure.weightless import WeightlessProto
from mo.options import Options
from mo.transform import Context

__all__ = ["Compiled", "compiled", "compiled_and_compared", "parse", "run"]

Weights: TypeAlias = Mapping[str, Array | Sequence[int]]
DimSizes: TypeAlias = int | Mapping[str, int]


@dataclass
class Compiled:
    """A model before and after."""

    source: onnx.ModelProto
    proto: onnx.ModelProto  # as it would be written
    context: Context

    @property
    def graph(self) -> Graph:
        """The IR after the last transform. Print it to see every op and shape."""
        return self.context.model.graph

    @property
    def op_types(self) -> list[str]:
        """Those of the written model in order, bodies included."""
        return [node.op_type for node in nodes(self.proto.graph)]

    def op(self, op_type: str) -> Op:
        """The one op of this type in the IR."""
        found = [op for op in self.graph.walk() if op.type == op_type]
        assert len(found) == 1, f"there are {len(found)} ops of type {op_type} in\n{self.graph}"
        return found[0]

    def fired(self, transform: str) -> int:
        """How many times a rule fired, which also tells of an op that was made and then written out again."""
        tallies = self.context.tallies
        return tallies[transform].changes if transform in tallies else 0


def compiled(
    model: str | onnx.ModelProto, source_opset: int = 17, weights: Weights | None = None, **flags: Any
) -> Compiled:
    """Compile with the flags of `convert_model`, checking the IR after every step. Nothing is run.

    With `tune=True` nothing is timed either: every tunable rule is applied wherever it matches.
    """
    source = parse(model, source_opset, weights)
    options = Options.parse(**flags)
    everywhere = {each.name: frozenset[str]() for each in plan_for(options).transforms} if options.tune else None
    context = compile_model(source, options, lambda _, context: check(context.model), choices=everywhere)
    return Compiled(source, to_model_proto(context.model, context.options.opset), context)


def compiled_and_compared(
    model: str | onnx.ModelProto,
    source_opset: int = 17,
    weights: Weights | None = None,
    sizes: Sequence[DimSizes] = (2, 5),
    feeds: Sequence[Mapping[str, Any]] | None = None,
    tolerance: float = 1e-4,
    **flags: Any,
) -> Compiled:
    """Compile, and assert that ONNX Runtime gives what it gave for the source.

    Both run on `feeds`, or else on random inputs for each of `sizes`: a size for all dynamic dims, or one by name.
    """
    result = compiled(model, source_opset, weights, **flags)
    with _executable(result.proto) as after, _executable(result.source) as before:
        for feed in feeds or [random_feed(result.source, size, seed) for seed, size in enumerate(sizes)]:
            assert_same(_outputs(after, feed), _outputs(before, feed), tolerance)
    onnx.shape_inference.infer_shapes(result.proto, check_type=True, strict_mode=True)
    return result


def parse(text: str | onnx.ModelProto, opset: int = 17, weights: Weights | None = None) -> onnx.ModelProto:
    """`weights` adds initializers by name: an array, or a shape to fill with random float32 between 0.5 and 1.5."""
    if isinstance(text, onnx.ModelProto):
        return text
    if not text.lstrip().startswith("<"):
        version = max(4, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]))
        text = f'<ir_version: {version}, opset_import: ["" : {opset}]> {text}'
    model, rng = onnx.parser.parse_model(text), np.random.default_rng(1)
    for name, value in (weights or {}).items():
        array = value if isinstance(value, np.ndarray) else rng.uniform(0.5, 1.5, value).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def run(model: onnx.ModelProto | str | os.PathLike[str], feed: Mapping[str, Any]) -> list[Any]:
    """The outputs of a model, or of the file at a path, on ONNX Runtime with its own optimizer off."""
    with _executable(model) as executable:
        return _outputs(executable, feed)


def _executable(model: onnx.ModelProto | str | os.PathLike[str]) -> OnnxExecutable:
    if isinstance(model, onnx.ModelProto):
        return ProtoExecutable(WeightlessProto.of(model))
    return FileExecutable(Path(model))


def _outputs(executable: OnnxExecutable, feed: Mapping[str, Any]) -> list[Any]:
    values = executable.run(dict(feed))
    return [values[info.name] for info in executable.model.proto.graph.output]


def random_feed(model: onnx.ModelProto, sizes: DimSizes, seed: int = 0) -> dict[str, Array]:
    rng, feed = np.random.default_rng(seed), {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = [
            dim.dim_value if dim.HasField("dim_value") else sizes if isinstance(sizes, int) else sizes[dim.dim_param]
            for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = rng.integers(0, 2, shape) if dtype.kind in "iub" else rng.uniform(-2, 2, shape)
        feed[info.name] = np.asarray(values, dtype)
    return feed


def assert_same(got: Any, wanted: Any, tolerance: float = 1e-4) -> None:
    if isinstance(wanted, list):
        assert len(got) == len(wanted)
        for a, b in zip(got, wanted, strict=True):
            assert_same(a, b, tolerance)
    elif wanted is None or wanted.dtype.kind != "f":
        np.testing.assert_array_equal(got, wanted, strict=True)
    else:
        tolerance = max(tolerance, 2e-2) if wanted.dtype == np.float16 else tolerance
        scale = max(1.0, np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale / 10)


def nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    return all_nodes(graph.node)
