"""Rules and whole-graph transforms: how they are declared, ordered and run."""

from mo.transform.builder import Builder
from mo.transform.context import Context
from mo.transform.definitions import OpDefinition
from mo.transform.matcher import Match
from mo.transform.transforms import GraphTransform, Placement, Rule, Transform, graph_transform, rule

__all__ = [
    "Builder",
    "Context",
    "GraphTransform",
    "Match",
    "OpDefinition",
    "Placement",
    "Rule",
    "Transform",
    "graph_transform",
    "rule",
]
