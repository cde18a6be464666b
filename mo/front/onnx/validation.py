"""What a model's opsets and nodes must satisfy before the compiler relies on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx
from onnx import AttributeProto

from mo.errors import MoError
from mo.graph import Data, schemas
from mo.ops.history.changes import OLDEST_OPSET


def check_opsets(opsets: Mapping[str, int]) -> None:
    if opsets.get("", 0) > schemas.NEWEST_OPSET:
        raise MoError(
            f"the model uses opset {opsets['']}, and the newest that onnx {onnx.__version__} knows is "
            f"{schemas.NEWEST_OPSET}\n  Upgrade the onnx package, or export the model at an older opset."
        )
    if schemas.INTERNAL in opsets:
        raise MoError(f"the model imports the domain '{schemas.INTERNAL}', which is reserved")


def check_node(
    node: onnx.NodeProto,
    name: str,
    domain: str,
    inputs: Sequence[Data],
    attributes: Sequence[tuple[str, AttributeProto]],
    opsets: Mapping[str, int],
) -> None:
    subject = f"{node.op_type} '{name}'"
    if domain not in opsets:
        raise MoError(f"{subject} is of the domain '{domain or 'ai.onnx'}', which the model does not import")
    if not node.output or "::" in node.op_type:
        raise MoError(f"{subject} has no output, or its type is not a plain name")
    opset = opsets[domain]
    if (schema := schemas.schema(node.op_type, opset, domain)) is None:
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
    if not schema.min_inputs <= len(inputs) <= schema.max_inputs and any(inputs[schema.max_inputs :] or [True]):
        raise MoError(f"{subject} has {len(inputs)} inputs, which is not what {node.op_type} takes at opset {opset}")
    for key, attribute in attributes:
        if (expected := schema.attribute_types.get(key, attribute.type)) != attribute.type:
            found, wanted = (AttributeProto.AttributeType.Name(kind).lower() for kind in (attribute.type, expected))
            raise MoError(f"attribute '{key}' of {subject} is of type {found}, and must be {wanted}")
    if schema.required and (missing := schema.required.difference(key for key, _ in attributes)):
        raise MoError(f"{subject} lacks its attribute '{min(missing)}'")


def check_same_definition(node: onnx.NodeProto, name: str, own_version: int, model_version: int) -> None:
    """Only standard ops can be converted, so any other must mean the same once its function is inlined."""
    own, model = (schemas.schema(node.op_type, version, node.domain) for version in (own_version, model_version))
    if own is not None and (model is None or model.since != own.since):
        raise MoError(
            f"{node.op_type} '{name}' is of version {own_version} of '{node.domain}', and the model imports version "
            f"{model_version}\n  Have the model and its functions import the same version."
        )
