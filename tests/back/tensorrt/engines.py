"""One call that takes a model in ONNX's text syntax to a real engine, and checks the numbers of its network."""

from collections import Counter

from mo.back.tensorrt.building import build_engine
from mo.back.tensorrt.executables import NetworkExecutable
from mo.back.tensorrt.network import make_network
from mo.driver.compilation import compile_model
from mo.options import Options
from tests.support import assert_same, parse, random_feed, run


def ranges_of(feeds):
    """The --input that covers these feeds."""
    entries = []
    for name in feeds[0]:
        axes = zip(*(feed[name].shape for feed in feeds), strict=True)
        sizes = [f"{min(seen)}..{max(seen)}" if len(set(seen)) > 1 else str(seen[0]) for seen in axes]
        entries.append(f"{name}[{','.join(sizes)}]")
    return ",".join(entries)


def context_of(model, opset=19, weights=None, **flags):
    return compile_model(parse(model, opset, weights), Options.parse(backend="tensorrt", **flags))


def network_of(model, opset=19, weights=None, **flags):
    return make_network(context_of(model, opset, weights, **flags))


def evaluated(network, feed):
    return list(NetworkExecutable(network).run(feed).values())


def layers(network):
    return [network.network.get_layer(index) for index in range(network.network.num_layers)]


def layer_kinds(network):
    return Counter(network.trt.ILayer.type.fget(layer).name for layer in layers(network))


def built_and_compared(model, opset=19, weights=None, sizes=(4, 7), feeds=None, build=True, tolerance=1e-4, **flags):
    """Build over the range of `feeds`, or of random inputs of `sizes`, and compare with ONNX Runtime on each."""
    source = parse(model, opset, weights)
    feeds = feeds or [random_feed(source, size, seed) for seed, size in enumerate(sizes)]
    context = context_of(source, input=ranges_of(feeds), optimization_level=0, **flags)
    network = make_network(context)
    for feed in feeds:
        assert_same(evaluated(network, feed), run(source, feed), tolerance)
    if build:
        assert build_engine(network, context.options).nbytes > 0
    return network


def all_of(inputs, *lines, constants=""):
    """A model with an output for each line, since one build costs as much as many layers. A line's last op gives it."""
    body = []
    for index, line in enumerate(lines):
        *steps, last = line.split(";")
        body += [*steps, f"y{index} = {last}"]
    outputs = ", ".join(f"y{index}" for index in range(len(lines)))
    return f"g ({inputs}) => ({outputs}) {f'<{constants}>' if constants else ''} {{ {' '.join(body)} }}"
