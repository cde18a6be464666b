"""Rules and whole-graph transforms: how they are declared, ordered and run."""

from mo.transform.attention import AttentionBlock, ScoreOp
from mo.transform.builder import Builder
from mo.transform.capabilities import Feature
from mo.transform.config.rules import ConfigMatch, config_rule
from mo.transform.context import Context
from mo.transform.definitions import OpDefinition
from mo.transform.known import fixed_size, known_shape, reduced_axes
from mo.transform.matcher import Match
from mo.transform.requirements import Requirements
from mo.transform.transforms import GraphTransform, Rule, Transform, graph_transform, rule

__all__ = [
    "AttentionBlock",
    "Builder",
    "ConfigMatch",
    "Context",
    "Feature",
    "GraphTransform",
    "Match",
    "OpDefinition",
    "Requirements",
    "Rule",
    "ScoreOp",
    "Transform",
    "config_rule",
    "fixed_size",
    "graph_transform",
    "known_shape",
    "reduced_axes",
    "rule",
]
