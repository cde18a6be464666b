"""Letting every rule on data movement work on a quantized model, without knowing of quantization.

A "move" here is an op that only moves data, such as Reshape, Transpose or Pad. Exporters run these on integers, or on
floats with a Q/DQ pair after each. Either way the Q/DQ ops separate the moves from each other and from the layers. So
the redundant pairs are removed, which changes no value. The moves that remain after the middle phase get them back,
since runtimes choose integer kernels by them.

    Q ─ move ─ DQ ─ move ─ Q ─ DQ ─ Conv     becomes     Q ─ DQ ─ move ─ move ─ Conv
"""

from __future__ import annotations

from collections.abc import Iterable

from mo.graph import Data, Graph, Op, dtypes
from mo.graph.nodes import ABSENT
from mo.middle import padding
from mo.middle.pairs import QdqParams, moved_operands, pair_before
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, Context, graph_transform, rule
from mo.transform.capabilities import Feature
from mo.transform.transforms import Replacement

_OUTPUT_DTYPE_OPSET = 21  # the first in which QuantizeLinear has that attribute
_PROPAGATING = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


@graph_transform()
def set_pairs_aside(graph: Graph, context: Context) -> None:
    """Move quantized data as floats, with no Q/DQ between the moves, so that they can merge and cancel."""
    if "QuantizeLinear" not in graph.model.op_types:
        return
    ops = list(graph.walk())
    to_floats: set[Op] = set()  # the ops whose outputs are only moved and then dequantized
    for op in reversed(ops):
        if op.type == "DequantizeLinear" or has_trait(op, Trait.READS_SHAPE):
            to_floats.add(op)
            continue
        feeds_only_those = all(data.user_count and to_floats.issuperset(data.users) for data in op.outputs)
        if feeds_only_those and (op.type == "Pad" or moved_operands(op)):
            to_floats.add(op)
    for op in ops:
        if op.type == "Pad" and _fills_with_rounded_zero(op) and not _pad_enables_int8_fusion(op.output, context):
            filler = op.inputs[2].producer
            op.graph.set_input(op, 2, None)
            op.graph.remove_unused([filler])
        elif op in to_floats and op.type != "DequantizeLinear":
            _move_as_floats(op, context)
    _remove_redundant_pairs(graph, context)


def _remove_redundant_pairs(graph: Graph, context: Context) -> None:
    """A pair changes nothing if its input was dequantized with the same parameters, and only moved since."""
    known = _ParamsByTensor()
    for op in graph.walk():
        pair = pair_before(op.output) if op.type == "DequantizeLinear" else None
        if not pair or known.get(pair.source) != pair.params or _pad_enables_int8_fusion(pair.source, context):
            known.add(op)
        else:
            context.moves.read_pairs.update(name for reader in op.output.users for name in reader.sources)
            op.graph.replace_uses(op.output, pair.source)
            op.graph.remove_unused([op])


def _fills_with_rounded_zero(pad: Op) -> bool:
    pair = pair_before(pad.inputs[2]) if pad.input(2) else None
    return pair is not None and pair.source.uniform_value == 0


def _pad_enables_int8_fusion(data: Data, context: Context) -> bool:
    """On x86, ONNX Runtime fuses an int8 layer only if it has its own pair, as it does behind a Pad."""
    pad = data.made_by("Pad")
    pair = pad and pair_before(pad.inputs[0])
    if not (pad and pair) or context.target.supports(Feature.SHARED_QDQ_PAIRS):
        return False
    return pair.params.dtype is dtypes.INT8 and pad.inputs[0].user_count > 1


class _ParamsByTensor(dict[Data, QdqParams]):
    """The floats that were dequantized and have at most been moved since. Ops are added in order."""

    def add(self, op: Op) -> None:
        if op.type == "DequantizeLinear":
            params = QdqParams.of(op)
        else:
            params = _common_params(self.get(op.inputs[at]) for at in moved_operands(op))
        if params:
            self.update(dict.fromkeys(op.outputs, params))


def _common_params(candidates: Iterable[QdqParams | None]) -> QdqParams | None:
    found = dict.fromkeys(candidates)
    return next(iter(found)) if len(found) == 1 else None


def _move_as_floats(op: Op, context: Context) -> None:
    first = QdqParams.of(op.inputs[0].made_by("QuantizeLinear"))
    if first is None:
        return
    positions = moved_operands(op, first.zero)
    if not (params := _common_params(QdqParams.of(op.inputs[at].made_by("QuantizeLinear")) for at in positions)):
        return
    build = context.builder(op)
    operands = [*(params.dequantize(build, op.inputs[at]) for at in positions), *op.inputs[len(positions) :]]
    if op.type == "Pad":
        operands[2:3] = [ABSENT]
    for old, new in zip(op.outputs, build.copy(op, operands), strict=True):
        build.replace(old, params.quantize(build, new))
    build.finish()
    context.moves.on_integers.update(dict.fromkeys(op.sources, op.type))


@graph_transform()
def put_pairs_back(graph: Graph, context: Context) -> None:
    """Give the moves that are left the Q/DQ that they had, by which runtimes choose integer kernels."""
    if context.moves.read_pairs or context.moves.on_integers:
        _restore_pairs(graph, context)
    if (context.target.opset or 0) >= _OUTPUT_DTYPE_OPSET and "DequantizeLinear" in graph.model.op_types:
        _keep_loadable(graph, context)


def _restore_pairs(graph: Graph, context: Context) -> None:
    moves = context.moves
    known = _ParamsByTensor()
    rounded = dict[tuple[Data, Graph], Data]()
    ends = [end for scope in graph.scopes() for end in scope.outputs]
    for op in (*graph.walk(), *ends):
        known.add(op)
        if moves.read_pairs.isdisjoint(op.sources) or has_trait(op, Trait.READS_SHAPE | Trait.QUANTIZATION):
            continue
        for at, data in enumerate(op.inputs):
            if data in known and not data.made_by("DequantizeLinear"):
                if (data, op.graph) not in rounded:
                    rounded[data, op.graph] = known[data].round(context.builder(op), data)
                op.graph.set_input(op, at, rounded[data, op.graph])
    if context.target.supports(Feature.INTEGER_DATA_MOVEMENT):
        for op in graph.walk():
            # A new kind of op, such as a DepthToSpace made of Reshapes, may have no kernel for these integers.
            before = [moves.on_integers.get(name) for name in op.sources]
            if before and all(before) and op.type in (*before, "Reshape", "Transpose"):
                _move_as_integers(op, context.builder(op))


def _keep_loadable(graph: Graph, context: Context) -> None:
    """Avoid an int8 QuantizeLinear that has both a zero point and `output_dtype`, also one that ONNX Runtime would add.

    On x86 a default session turns int8 pairs into uint8, forgets that attribute, and then refuses its own graph. It
    adds such a pair after each of the `_PROPAGATING` ops that reads a DequantizeLinear and has no pair yet. So those
    pairs are written here, without the attribute. They change no value.
    """
    for op in list(graph.walk()):
        if op.type == "QuantizeLinear" and op.input(2) and op["output_dtype"] == dtypes.INT8.code:
            op.graph.set_attribute(op, "output_dtype", None)
        source = op.inputs[0].made_by("DequantizeLinear") if op.type in _PROPAGATING else None
        if source is None or source.inputs[0].is_constant or not source.input(2):
            continue
        params = QdqParams.of(source)
        readers = [x for x in op.output.users if x.type != "QuantizeLinear"]
        if params is None or params.dtype is not dtypes.INT8 or not readers:
            continue
        rounded = params.round(context.builder(op), op.output)
        for reader in readers:
            reader.graph.set_inputs(reader, [rounded if data is op.output else data for data in reader.inputs])


def _move_as_integers(op: Op, build: Builder) -> None:
    sources = [op.inputs[at].made_by("DequantizeLinear") for at in moved_operands(op)]
    readers = [x for data in op.outputs for x in data.users if not has_trait(x, Trait.READS_SHAPE)]
    if not sources or not (params := _common_params(map(QdqParams.of, (*sources, *readers)))):
        return
    operands = [*(x.inputs[0] for x in sources if x), *op.inputs[len(sources) :]]
    if op.type == "Pad":
        operands[2:3] = [build.constant(params.zero, params.dtype)]
    results = build.copy(op, operands)
    if all(map(build.context.target.can_spell, build.made)):
        for old, new in zip(op.outputs, results, strict=True):
            for reader in old.users:
                if reader in readers:
                    build.replace(reader.output, new)
                else:
                    reader.graph.set_input(reader, 0, new)
    build.finish()


@rule("Conv")
def absorb_padding_across_pair(op: Op, build: Builder) -> Replacement:
    """Zeros stay zeros in a Q/DQ pair, so a Conv can do the padding that comes before one."""
    pair = pair_before(op.inputs[0])
    pad = pair and pair.source.made_by("Pad")
    if not (pair and pad and pad.output.sole_user and moved_operands(pad) and op.inputs[0].sole_user):
        return None
    if _pad_enables_int8_fusion(pad.output, build.context):
        return None
    [padded] = build.copy(pad, [pair.params.round(build, pad.inputs[0]), *pad.inputs[1:]])
    [result] = build.copy(op, [padded, *op.inputs[1:]])
    return padding.absorb_padding.function(result.producer, build) if result.producer else None


@rule("Slice")
def absorb_cropping_across_pair(op: Op, build: Builder) -> Data | None:
    """A convolution can do the cropping that comes after its Q/DQ pair."""
    pair = pair_before(op.inputs[0])
    layer = pair and pair.source.made_by("Conv", "ConvTranspose")
    if not (pair and layer and layer.output.sole_user and op.inputs[0].sole_user):
        return None
    if not layer.output.users[0].output.sole_user:
        return None
    [cropped] = build.copy(op, [build.copy(layer)[0], *op.inputs[1:]])
    result = cropped.producer and padding.absorb_cropping.function(cropped.producer, build)
    return pair.params.round(build, result) if isinstance(result, Data) else None
