"""What a model's opsets and nodes must satisfy before the compiler relies on them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

import onnx
from onnx import AttributeProto

from mo.errors import MoError, broken
from mo.front.onnx.nodes import SourceNode
from mo.graph import ABSENT, Data, Op, dtypes, limits, schemas
from mo.ops.history.changes import LEGACY, OLDEST_OPSET

_SWITCHES = (
    *("allowzero", "ceil_mode", "count_include_pad", "exclusive", "is_causal", "keepdims", "largest"),
    *("noop_with_empty_axes", "reverse", "saturate", "select_last_index", "sorted", "training_mode"),
)
_CHOICES: dict[str, tuple[object, ...]] = {**dict.fromkeys(_SWITCHES, (0, 1)), "round_mode": ("up", "down", "nearest")}
_KIND_NAMES = {code: name for name, code in AttributeProto.AttributeType.items()}


def check_opsets(opsets: Mapping[str, int]) -> None:
    check_names(opsets)
    for domain, version in opsets.items():
        if not (0 if domain else 1) <= version < 2**31:
            raise broken(f"the model imports version {version} of '{domain or 'ai.onnx'}', and there is none such")
    if opsets.get("", 0) > schemas.NEWEST_OPSET:
        raise MoError(
            f"the model uses opset {opsets['']}, and the newest that onnx {onnx.__version__} knows is "
            f"{schemas.NEWEST_OPSET}\n  Upgrade the onnx package, or export the model at an older opset."
        )
    if schemas.INTERNAL in opsets:
        raise broken(f"the model imports the domain '{schemas.INTERNAL}', which is reserved")


def check_node(
    node: SourceNode,
    name: str,
    domain: str,
    inputs: Sequence[Data],
    attributes: Sequence[tuple[str, AttributeProto]],
    opsets: Mapping[str, int],
) -> None:
    subject = f"{node.op_type} '{name}'"
    if domain not in opsets:
        raise broken(f"{subject} is of the domain '{domain or 'ai.onnx'}', which the model does not import")
    if not node.output or not node.op_type or "::" in node.op_type or domain.startswith(LEGACY):
        raise broken(f"{subject} has no output, or its type is not a plain name")
    opset = opsets[domain]
    schema, kinds = schemas.schema(node.op_type, opset, domain), [(key, x.type) for key, x in attributes]
    if kinds and not domain and (newest := schemas.schema(node.op_type)) is not None:
        # The IR gives the newest meaning also to an op or an attribute that its own opset lacks.
        _check_kinds(subject, newest, [x for x in kinds if schema is None or x[0] not in schema.attribute_types])
    if schema is None:
        return
    if (
        not domain
        and opset < OLDEST_OPSET
        and schema.since != getattr(schemas.schema(node.op_type, OLDEST_OPSET), "since", 0)
    ):
        raise MoError(
            f"{subject} is in its form of opset {opset}, and mo reads ops as they are from opset {OLDEST_OPSET} on\n"
            "  Convert the model first, with onnx.version_converter."
        )
    check_against_schema(subject, schema, inputs, len(node.output), kinds)


def check_against_schema(
    subject: str, schema: schemas.Schema, inputs: Sequence[Data], outputs: int, kinds: Collection[tuple[str, int]]
) -> None:
    """`kinds` has each attribute's name and type."""
    if not schema.min_inputs <= len(inputs) <= schema.max_inputs and any(inputs[schema.max_inputs :] or [True]):
        raise broken(f"{subject} has {len(inputs)} inputs, which is not what its form of opset {schema.since} takes")
    if not schema.native.min_output <= outputs <= schema.native.max_output:
        raise broken(f"{subject} has {outputs} outputs, which is not what its form of opset {schema.since} gives")
    if ABSENT in inputs:
        formals = schema.native.inputs
        for index, data in enumerate(inputs[: schema.max_inputs]):
            formal = formals[min(index, len(formals) - 1)]
            if not data and formal.option != onnx.defs.OpSchema.FormalParameterOption.Optional:
                raise broken(f"{subject} leaves out its input '{formal.name}', which is not optional")
    _check_kinds(subject, schema, kinds)
    if schema.required and (missing := schema.required.difference(key for key, _ in kinds)):
        raise broken(f"{subject} lacks its attribute '{min(missing)}'")


def _check_kinds(subject: str, schema: schemas.Schema, kinds: Iterable[tuple[str, int]]) -> None:
    for key, kind in kinds:
        if (expected := schema.attribute_types.get(key, kind)) != kind:
            found, wanted = (_KIND_NAMES.get(each, "unknown").lower() for each in (kind, expected))
            raise broken(f"attribute '{key}' of {subject} is of type {found}, and must be {wanted}")


def check_choices(op: Op) -> None:
    """Runtimes do not agree on what other values mean: a 2 is true to one, and false to the next."""
    for key, value in op.attrs.items():
        if key in _CHOICES and op.schema and key in op.schema.attribute_types and value not in _CHOICES[key]:
            raise broken(f"attribute '{key}' of {op} is {value!r}, and must be {' or '.join(map(repr, _CHOICES[key]))}")


def check_declaration(info: onnx.ValueInfoProto) -> None:
    inner = info.type
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        inner = inner.map_type.value_type if kind == "map_type" else getattr(inner, kind).elem_type
    tensor = inner.tensor_type
    if tensor.elem_type:
        dtypes.from_code(tensor.elem_type)
    limits.check_rank(f"'{info.name}'", len(tensor.shape.dim))
    check_names([info.name, *(dim.dim_param for dim in tensor.shape.dim)])


def check_names(names: Iterable[str | bytes]) -> None:
    """Protobuf gives bytes in place of text that is not UTF-8."""
    for name in names:
        if isinstance(name, bytes):
            raise broken(f"the name {name[:60]!r} is not UTF-8 text, as ONNX requires")


def check_size(proto: onnx.ModelProto) -> None:
    """Count what inlining would make without doing it, since functions that call others twice double at each level."""
    functions = {(function.name, function.overload, function.domain): function for function in proto.functions}
    counted: dict[tuple[str, str, str], int] = {}

    def count(nodes: Sequence[onnx.NodeProto], depth: int) -> int:
        if depth > limits.DEEPEST_CALLS + limits.DEEPEST_BODIES:
            return 0  # the reader refuses this as soon as it gets there
        total = len(nodes)
        if not functions:
            return total
        for node in nodes:
            total += sum(count(x.g.node, depth + 1) for x in node.attribute if x.type == AttributeProto.GRAPH)
            if (key := (node.op_type, node.overload, node.domain)) in functions:
                if key not in counted:
                    counted[key] = 0  # as it does a function that calls itself
                    counted[key] = count(functions[key].node, depth + 1)
                total += counted[key]
        return total

    limits.check_node_count(count(proto.graph.node, 0))


def check_same_definition(node: SourceNode, name: str, own_version: int, model_version: int) -> None:
    """Only standard ops can be converted, so any other must mean the same once its function is inlined."""
    own, model = (schemas.schema(node.op_type, version, node.domain) for version in (own_version, model_version))
    if own is not None and (model is None or model.since != own.since):
        raise MoError(
            f"{node.op_type} '{name}' is of version {own_version} of '{node.domain}', and the model imports version "
            f"{model_version}\n  Have the model and its functions import the same version."
        )
