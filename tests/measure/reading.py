"""The feeds that the user's data gives for some inputs."""

from mo.front.onnx.loader import load_onnx
from mo.measure.samples.reading import read_samples
from mo.options import Options
from tests.support import parse


def graph_with(inputs):
    return load_onnx(parse(f"g ({inputs}) => (y) {{ y = Identity(x) }}", 21)).graph


def data_of(source, **flags):
    return Options.parse(verify_inputs=source, **flags).verify_inputs


def feeds(source, inputs, **flags):
    return [sample.feed for sample in read_samples(data_of(source, **flags), graph_with(inputs))]
