"""What each input and output of a model that takes token ids is for."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mo.graph import Data, Graph, Output, Port, dims, dtypes
from mo.graph.tensor import Array
from mo.measure.runtime import Values
from mo.measure.text.text import ENCODER_MASK, ENCODER_STATES, Text, batch_axis
from mo.transform import input_uses
from mo.transform.input_roles import AxisRole, InputRole, InputRoles, cache_key, names_logits, names_padding
from mo.transform.interface import fed_inputs

_PER_TOKEN = (InputRole.INDEX, InputRole.MASK, InputRole.POSITION, InputRole.SEGMENT)


class EncoderAxis(NamedTuple):
    """Where an input counts the encoder's states."""

    name: str
    key: str  # of its value in a text's state
    axis: int


@dataclass
class TokenInterface:
    """It holds names and ports only, so it outlasts the edits of the graph that it was made from."""

    ports: dict[str, Port]
    tokens: dict[InputRole, str] = field(default_factory=dict)  # the inputs that have a value for each token
    cache_position: str | None = None  # the positions once more, as a vector for the whole batch
    caches: dict[str, int] = field(default_factory=dict)  # each with the axis along which it grows
    cross_caches: list[str] = field(default_factory=list)  # the keys and values of the encoder's states
    encoder: dict[str, str] = field(default_factory=dict)  # by ENCODER_STATES and ENCODER_MASK
    switch: str | None = None  # a merged decoder's, which is false in the first step
    presents: dict[str, str] = field(default_factory=dict)  # by `cache_key`, the output that has that cache
    logits: str | None = None
    vocabulary: int | None = None

    @staticmethod
    def of(graph: Graph) -> TokenInterface | None:
        """None unless the graph takes token ids, and every other input follows from those or from an encoder."""
        inputs = fed_inputs(graph)
        if not any(data.rank == 2 and _is_integer(data) for data in inputs):
            return None
        roles = InputRoles(graph)
        interface = TokenInterface({data.name: data.port for data in inputs if data.port})
        if not all(interface._place(data, roles) for data in inputs) or InputRole.INDEX not in interface.tokens:
            return None
        interface.vocabulary = input_uses.table_size(next(data for data in inputs if data.name == interface.ids))
        interface._place_outputs(graph.outputs)
        return interface

    @property
    def ids(self) -> str:
        return self.tokens[InputRole.INDEX]

    @property
    def needs_encoder(self) -> bool:
        return bool(self.encoder or self.cross_caches)

    @property
    def can_start(self) -> bool:
        """Whether it can run the first step, before which there are no caches."""
        return bool(self.switch) or not self.cross_caches

    def encoder_axes(self) -> list[EncoderAxis]:
        direct = [EncoderAxis(name, key, 1) for key, name in self.encoder.items()]
        return direct + [EncoderAxis(name, cache_key(name), -2) for name in self.cross_caches]

    def follows(self, first: TokenInterface) -> bool:
        """Whether this decoder can run the steps after those of `first`, which must give all of its caches."""
        keys = set(map(cache_key, (*self.caches, *self.cross_caches)))
        return bool(keys) and first.can_start and keys <= first.presents.keys()

    def bounds(self, axis: int) -> tuple[float, float]:
        """Those of the batch, for axis 0, or of the number of tokens in one run."""
        return dims.bounds((self.ports[self.ids].shape or ())[axis])

    def feed(self, text: Text, start: int, stop: int) -> Values:
        """For the tokens from `start` to `stop`, in the text's own types. Its caches must hold the earlier ones."""
        feed: Values = {name: text.tokens[role][:, start:stop] for role, name in self.tokens.items()}
        if InputRole.MASK in self.tokens:
            feed[self.tokens[InputRole.MASK]] = text.tokens[InputRole.MASK][:, :stop]
        if self.cache_position:
            feed[self.cache_position] = np.arange(start, stop)
        if self.switch:
            feed[self.switch] = np.full((1,) * len(self.ports[self.switch].shape or ()), start > 0)
        for key, name in self.encoder.items():
            feed[name] = text.state[key]
        for name in (*self.caches, *self.cross_caches):
            cache = text.state.get(cache_key(name))
            if cache is None:
                feed[name] = self._empty_cache(name, text.batch)
            elif name in self.caches:
                feed[name] = cache[(slice(None),) * self.caches[name] + (slice(start),)]
            else:
                feed[name] = cache
        return feed

    def pruned(self, text: Text) -> Text:
        """Without the state that only another part of the export takes."""
        keys = {*self.encoder, *map(cache_key, (*self.caches, *self.cross_caches))}
        return replace(text, state={key: value for key, value in text.state.items() if key in keys})

    def _empty_cache(self, name: str, batch: int) -> Array:
        shape = [size if isinstance(size, int) else 0 for size in self.ports[name].shape or ()]
        shape[batch_axis(len(shape))] = batch
        return np.zeros(shape, np.float32)

    def _place(self, data: Data, roles: InputRoles) -> bool:
        """Note what the input is for. False if that is not known, or if another input is for the same."""
        name, role = data.name, roles.likely_role(data.name)
        if data.dtype is None or data.rank is None:
            return False
        if data.dtype is dtypes.BOOL and dims.static(data.shape) in ((), (1,)):
            is_first, self.switch = self.switch is None, name
            return is_first and roles.likely_role(name) is InputRole.CACHE
        if role is InputRole.POSITION and data.rank == 1:
            self.cache_position = name
            return True
        if role is InputRole.CACHE and data.dtype.is_float and data.rank >= 3:
            return self._place_cache(data, roles)
        if roles.is_from_encoder(name):
            key = ENCODER_MASK if data.rank == 2 else ENCODER_STATES
            return self.encoder.setdefault(key, name) == name
        may_be_bias = data.dtype.is_float and roles.role(name) is not InputRole.MASK
        if role is InputRole.MASK and (may_be_bias or names_padding(name)):
            return False  # ones may not mean that the tokens are seen
        return role in _PER_TOKEN and data.rank == 2 and self.tokens.setdefault(role, name) == name

    def _place_cache(self, data: Data, roles: InputRoles) -> bool:
        shape = data.shape or ()
        axes = [axis for axis, size in enumerate(shape) if not isinstance(size, int) and axis != batch_axis(len(shape))]
        if len(axes) == 1 and roles.role(data.name) is InputRole.CACHE:
            self.caches[data.name] = axes[0]
        elif len(axes) <= 1 and roles.is_from_encoder(data.name):
            self.cross_caches.append(data.name)
        elif len(axes) == 1 and roles.likely_axis_role(data.name, axes[0]) is AxisRole.CACHE:
            self.caches[data.name] = axes[0]
        else:
            return False
        return True

    def _place_outputs(self, outputs: list[Output]) -> None:
        """Caches are paired with outputs by their names, or else in order."""
        scores = [output for output in outputs if self._scores_tokens(output)]
        self.logits = scores[0].name if scores else None
        others = [output for output in outputs if output not in scores]
        self.presents = {cache_key(each.name): each.name for each in others if len(_declared_sizes(each)) > 3}
        keys = [cache_key(name) for name in self.caches]
        by_key = {cache_key(output.name): output.name for output in others}
        if by_key.keys() >= set(keys):
            self.presents |= {key: by_key[key] for key in keys}
        elif len(others) >= len(keys):
            self.presents = {key: output.name for key, output in zip(keys, others[-len(keys) :], strict=True)}

    def _scores_tokens(self, output: Output) -> bool:
        """The logits of a classifier do not."""
        width = (_declared_sizes(output) or [0])[-1]
        if width and self.vocabulary:
            return width == self.vocabulary or (names_logits(output.name) and self.vocabulary < 2 * width)
        return names_logits(output.name)


def _is_integer(data: Data) -> bool:
    return data.dtype is not None and data.dtype.is_integer


def _declared_sizes(output: Output) -> list[int]:
    """An open size is 0."""
    proto = output.port.proto
    return [dim.dim_value for dim in proto.type.tensor_type.shape.dim] if proto else []
