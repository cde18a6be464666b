"""Running an encoder on the user's data, for what its decoder takes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mo.errors import UsageError
from mo.graph import Graph, dims
from mo.graph.tensor import Array
from mo.measure.runtime import Values
from mo.measure.samples.calibration_data import calibration_samples
from mo.measure.text.interface import TokenInterface
from mo.measure.text.parts import ModelFile
from mo.measure.text.text import ENCODER_MASK, ENCODER_STATES
from mo.options.sample_data import SampleData
from mo.transform.input_roles import InputRole, InputRoles


def encoded_rows(
    encoder: ModelFile, graph: Graph, data: SampleData, decoder: TokenInterface, flag: str
) -> Iterator[tuple[str, dict[str, Array]]]:
    """For each sample its label, and the encoder's states and mask. `graph` is the encoder's."""
    roles = InputRoles(graph)
    masks = [each.name for each in graph.inputs if roles.likely_role(each.name) is InputRole.MASK]
    with encoder.executable() as executable:
        for sample in calibration_samples(data, graph, f"{flag}, for the encoder", is_batch=lambda _: True):
            states = _states_among(executable.run(sample.feed), decoder)
            # An encoder of audio shortens its input, and its mask then does not span the states.
            fitting = [sample.feed[name] for name in masks if np.shape(sample.feed.get(name, ())) == states.shape[:2]]
            mask = fitting[0] if fitting else np.ones(states.shape[:2], np.int64)
            for row in range(len(states)):
                yield sample.label, {ENCODER_STATES: states[row : row + 1], ENCODER_MASK: mask[row : row + 1]}


def _states_among(outputs: Values, decoder: TokenInterface) -> Array:
    """The first output that has the rank and the width that the decoder takes."""
    port = decoder.ports.get(decoder.encoder.get(ENCODER_STATES, ""))
    shape = port.shape if port and port.shape else ()
    for value in outputs.values():
        if shape and np.ndim(value) == len(shape) and dims.equal(value.shape[-1], shape[-1]) is not False:
            return value
    raise UsageError(
        f"--encoder: none of its outputs fits the states that the decoder takes, which are {dims.show(shape)}\n"
        "  Name the encoder of the same export."
    )
