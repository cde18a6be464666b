"""What each input of a model is for, and what each of its axes counts. Only this module reads meaning into names."""

from __future__ import annotations

import enum
import functools
import re

from mo.graph import Data, Dim, Graph, dims
from mo.transform import input_uses
from mo.transform.interface import dim_names, fed_inputs


class InputRole(enum.Enum):
    INDEX = "index"  # picks elements, as token ids do
    POSITION = "position"  # each token's place in its sequence
    SEGMENT = "segment"  # which sentence each token is in; only its name tells it from an index
    MASK = "mask"  # zeros and ones that hide tokens from attention
    CACHE = "cache"  # the keys or values of earlier tokens, to which new ones are appended
    OTHER = "other"


class AxisRole(enum.Enum):
    BATCH = "batch"
    CACHE = "cache"  # the tokens in a cache, of which a decoder starts with none
    TOTAL = "total"  # the cached tokens and the new ones together, as along a decoder's mask
    SEQUENCE = "sequence"  # any other length: tokens, time steps, a height or a width


class InputRoles:
    """The roles of a graph's inputs, by input name. Make one and pass it on; it does not follow later edits.

    `role` and `axis_role` rest on the graph alone, so renaming an input or its dims does not change them. Whatever
    bears on a verdict must ask those. `likely_role` and `likely_axis_role` also consult the names where the graph
    shows nothing, and are for advice and defaults. The roles of axes need inferred shapes; masks and indices do not.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._inputs = {data.name: data for data in graph.inputs}
        fed = fed_inputs(graph)
        self.cache_axes = {data.name: axis for data in fed if (axis := input_uses.cache_axis(data)) is not None}
        self._roles = {data.name: self._infer_role(data) for data in fed}

    def role(self, name: str) -> InputRole:
        return self._roles.get(name, InputRole.OTHER)

    def axis_role(self, name: str, axis: int) -> AxisRole:
        if self.cache_axes.get(name) == axis:
            return AxisRole.CACHE
        if (name, axis) in self._batch_axes:
            return AxisRole.BATCH
        if self.cache_axes and self.role(name) is InputRole.MASK and self._spans_the_cache(name, axis):
            return AxisRole.TOTAL
        return AxisRole.SEQUENCE

    def likely_role(self, name: str) -> InputRole:
        role, lowered = self.role(name), name.lower()
        dtype = self._inputs[name].dtype
        # A table of positions or of segments is read like one of tokens.
        if role in (InputRole.INDEX, InputRole.OTHER) and dtype is not None and dtype.is_integer:
            if "position" in lowered:
                return InputRole.POSITION
            if re.search("type_id|segment", lowered):
                return InputRole.SEGMENT
        if role is InputRole.OTHER and _names_a_cache(name):
            return InputRole.CACHE
        if role is InputRole.OTHER and "mask" in lowered:
            return InputRole.MASK
        return role

    def likely_axis_role(self, name: str, axis: int) -> AxisRole:
        role = self.axis_role(name, axis)
        if role is AxisRole.CACHE:
            return role
        label = self._label(name, axis).lower()
        if "batch" in label:
            return AxisRole.BATCH
        if _names_a_cache(label):
            return AxisRole.TOTAL if "+" in label else AxisRole.CACHE
        if role is AxisRole.BATCH or (axis == 0 and self._inputs[name].rank == 1):
            return AxisRole.BATCH
        # A rank of 4 suggests a cache, unless the graph shows which inputs are caches.
        has_cache_rank = (self._inputs[name].rank or 0) > 3 and not self.cache_axes
        may_be_cache = self.likely_role(name) is InputRole.CACHE or has_cache_rank
        if may_be_cache and "+" not in label and self.is_addend(self._size(name, axis)):
            return AxisRole.CACHE
        # An encoder's mask spans the encoder's tokens, to which nothing is appended.
        if "total" in label or (self.likely_role(name) is InputRole.MASK and "encoder" not in name.lower()):
            return AxisRole.TOTAL
        return AxisRole.SEQUENCE

    def is_from_encoder(self, name: str) -> bool:
        """Whether it is named as an encoder's, or has a dim that is so named and that the model's own ids lack."""
        ids = [data for data in self._inputs.values() if self.role(data.name) is InputRole.INDEX]
        labels = set(dim_names(self._inputs[name])).difference(*map(dim_names, ids))
        return any(re.search("encoder|cross", each.lower()) for each in (name, *labels))

    def is_addend(self, size: Dim) -> bool:
        """Whether the graph adds this size to another open one, as it does the cached tokens and the new ones."""
        return not isinstance(size, int) and (size.atom in self._addends or minuend(size) is not None)

    def _infer_role(self, data: Data) -> InputRole:
        if data.name in self.cache_axes:
            return InputRole.CACHE
        if data.dtype is not None and data.dtype.is_integer and input_uses.is_rotary_position(data):
            return InputRole.POSITION
        if input_uses.is_index(data):  # also if a mask is made from it, by comparing with the padding token
            return InputRole.INDEX
        return InputRole.MASK if input_uses.is_attention_mask(data) else InputRole.OTHER

    @functools.cached_property
    def _batch_axes(self) -> set[tuple[str, int]]:
        """Each input's own batch axis. A vector has one only if it is as long as another input's batch."""
        found = {(name, axis) for name in self._inputs if (axis := self._own_batch_axis(name)) is not None}
        ranked = {(name, axis) for name, axis in found if self._inputs[name].rank}
        open_axes = {place for place in ranked if not isinstance(self._size(*place), int)}
        labels = {self._label(*place) for place in open_axes} - {""}
        sizes = {self._size(*place) for place in open_axes}
        for name in (name for name, data in self._inputs.items() if data.rank == 1):
            if self._size(name, 0) in sizes or self._label(name, 0) in labels:
                found.add((name, 0))
        return found

    def _own_batch_axis(self, name: str) -> int | None:
        data = self._inputs[name]
        if data.rank in (0, 1):
            return None
        if name in self.cache_axes and data.rank == 5:  # keys and values stacked: [2, batch, heads, tokens, size]
            return 1
        return input_uses.recurrent_batch_axis(data) or 0

    def _spans_the_cache(self, name: str, axis: int) -> bool:
        """A mask's last axis does, unless it is as long as another input, or may span the keys of an encoder."""
        if axis + 1 != self._inputs[name].rank:
            return False
        cache_ranks = {self._inputs[cache].rank for cache in self.cache_axes}
        for other in self._inputs.values():
            role = self.role(other.name)
            if role is not InputRole.MASK and self._size(name, axis) in (other.shape or ()):
                return False
            if role is InputRole.OTHER and other.rank == 4 and 4 in cache_ranks:
                return False
        return True

    @functools.cached_property
    def _addends(self) -> set[dims.Atom]:
        sizes = {size for op in self._graph.walk() for data in op.outputs for size in data.shape or ()}
        addends: set[dims.Atom] = set()
        for size in sizes:
            open_terms = [term for term in dims.terms(size) if term]
            if len(open_terms) > 1:
                addends.update(term[0] for term in open_terms if len(term) == 1)
        return addends

    def _size(self, name: str, axis: int) -> Dim:
        return (self._inputs[name].shape or ())[axis]

    def _label(self, name: str, axis: int) -> str:
        labels = dim_names(self._inputs[name])
        return labels[axis] if axis < len(labels) else ""


def declares_batch(data: Data) -> bool:
    """Whether the input's first axis is open and named as a batch, which says that its rows are separate samples."""
    shape = data.port.shape if data.port else None
    return bool(shape and "batch" in str(shape[0]).lower())


def minuend(size: Dim) -> Dim | None:
    """The total, where the graph knows one part of a sum as that total less the other parts."""
    terms = {monomial: factor for monomial, factor in dims.terms(size).items() if monomial}
    added = [monomial for monomial, factor in terms.items() if factor > 0]
    return dims.from_terms({added[0]: 1}) if len(added) == 1 < len(terms) else None


def cache_key(name: str) -> str:
    """What the names of a cache's input and output share: `past_key_values.0.key` and `present.0.key` give `0.key`."""
    words = re.findall(r"[a-z]+|\d+", name.lower().replace("key_values", ""))
    return ".".join(word for word in words if word not in ("past", "present", "new", "in", "out", "input", "output"))


def names_logits(name: str) -> bool:
    return "logit" in name.lower()


def names_padding(name: str) -> bool:
    """PyTorch's `key_padding_mask` marks the tokens to hide, where an attention mask marks those to see."""
    return "pad" in name.lower()


def _names_a_cache(name: str) -> bool:
    return "past" in name.lower() or "cache" in name.lower()
