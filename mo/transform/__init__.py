"""Rules and whole-graph transforms: how they are declared, ordered and run."""

from mo.transform.builder import Builder
from mo.transform.context import Context
from mo.transform.definitions import OpDefinition
from mo.transform.transforms import GraphTransform, Rule, Transform, graph_transform, rule

__all__ = ["Builder", "Context", "GraphTransform", "OpDefinition", "Rule", "Transform", "graph_transform", "rule"]
