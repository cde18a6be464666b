"""Which port of the model so far feeds each input of an appended one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, Graph, dims
from mo.options.appending import Appended
from mo.options.command_line import quoted
from mo.transform.context import Junction

_MOST_PORTS = 8  # of each side, in a message
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def connections_for(graph: Graph, head: Graph, appended: Appended, earlier: Sequence[Junction]) -> dict[str, str]:
    """By the head's input, the output that feeds it or the input that it shares. Any others stay inputs."""
    inputs = {data.name: data for data in graph.inputs}
    outputs = {end.name: end.data for end in graph.outputs}
    ports = inputs | outputs
    takers = {data.name: data for data in head.inputs}
    for port, name in appended.connections:
        if port not in ports and port in graph.model.source_tensors:
            raise UsageError(
                f"--append: '{port}' is an inner tensor, and only an output or an input can feed {appended.label}\n"
                f"  Compile what comes before it with --output {quoted(port)} first, and append to that result."
            )
        if port not in ports:
            raise UsageError(f"--append: nothing before {appended.label} gives '{port}'.{did_you_mean(port, ports)}")
        if name not in takers:
            raise UsageError(f"--append: {appended.label} has no input '{name}'.{did_you_mean(name, takers)}")

    typed = {name: port for port, name in appended.connections}
    required = {name: data for name, data in takers.items() if not (data.port and data.port.default)}
    shared = {name: name for name, data in required.items() if name in inputs and _fits(inputs[name], data)}
    found = {name: name for name in required if name in outputs} | typed
    if any(_namesake(name, graph, earlier) for name in found if name not in typed):
        raise _undecided(outputs, required, appended)
    if not found:
        found = _without_names(outputs, required, shared, appended)
    for name, port in found.items():
        if not _fits(ports[port], takers[name]):
            raise _misfit(_shown(port, ports[port]), _shown(name, takers[name]), appended)
    return shared | found


def doubts_about(graph: Graph, appended: Appended, earlier: Sequence[Junction]) -> Iterator[str]:
    """A warning for each port that the user named, and that an appended model's output was called too."""
    for port, name in appended.connections:
        if other := _namesake(port, graph, earlier):
            yield (
                f"--append: two models have a '{port}', and the earlier one's feeds '{name}' of {appended.label}. "
                f"The later one's is now called '{other}'."
            )


def _namesake(name: str, graph: Graph, earlier: Sequence[Junction]) -> str | None:
    """The output that had this name until it was appended."""
    renamed = {junction.own_names.get(name) for junction in earlier}
    return next((end.name for end in reversed(graph.outputs) if end.name in renamed), None)


def _without_names(
    outputs: Mapping[str, Data], takers: Mapping[str, Data], shared: Mapping[str, str], appended: Appended
) -> dict[str, str]:
    """An input with the name of an earlier input may share that or take an output, so both readings are tried."""
    if len(outputs) == len(takers) == 1:
        return dict(zip(takers, outputs, strict=True))
    others = {name: data for name, data in takers.items() if name not in shared}
    readings = [found for each in (takers, others) if (found := _in_order(outputs, each) or _by_type(outputs, each))]
    if not readings or readings[0] != readings[-1]:
        raise _undecided(outputs, takers, appended)
    return readings[0]


def _in_order(outputs: Mapping[str, Data], takers: Mapping[str, Data]) -> dict[str, str]:
    """Unless the names suggest another order, as `pred_scores, pred_boxes` after `boxes, scores` do."""
    if len(outputs) != len(takers) or not all(map(_fits, outputs.values(), takers.values())):
        return {}
    found = dict(zip(takers, outputs, strict=True))
    pairs = _fitting_pairs(outputs, takers)
    if any(_shared_words(name, port) > _shared_words(name, found[name]) for name, port in pairs):
        return {}
    return found


def _shared_words(first: str, second: str) -> int:
    words = [{word.lower() for word in _WORD.findall(name)} for name in (first, second)]
    return len(words[0] & words[1])


def _by_type(outputs: Mapping[str, Data], takers: Mapping[str, Data]) -> dict[str, str]:
    """If types and shapes leave just one way to connect every port of the side that has fewer."""
    pairs = _fitting_pairs(outputs, takers)
    found = dict(pairs)
    return found if len(pairs) == len(found) == len(set(found.values())) == min(len(outputs), len(takers)) else {}


def _fitting_pairs(outputs: Mapping[str, Data], takers: Mapping[str, Data]) -> list[tuple[str, str]]:
    return [(name, port) for name in takers for port in outputs if _fits(outputs[port], takers[name])]


def _fits(given: Data, taker: Data) -> bool:
    """Unless it provably does not."""
    if given.container is not None or taker.container is not None:
        return None in (given.container or given.dtype, taker.container or taker.dtype) or _kind(given) == _kind(taker)
    if given.dtype and taker.dtype and given.dtype is not taker.dtype:
        return False
    if given.shape is None or taker.shape is None:
        return True
    if given.rank != taker.rank:
        return False
    return not any(dims.equal(*pair) is False for pair in zip(given.shape, taker.shape, strict=True))


def _kind(data: Data) -> str:
    return "tensor_type" if data.container is None else str(data.container.WhichOneof("value"))


def _shown(name: str, data: Data) -> str:
    if data.container is not None:
        return f"'{name}' ({_kind(data).removesuffix('_type')})"
    return f"'{name}' {data.dtype or '?'}{dims.show(data.shape)}"


def _misfit(given: str, taker: str, appended: Appended) -> UsageError:
    return UsageError(
        f"--append: {given} does not fit the input {taker} of {appended.label}\n"
        "  First compile one of the two models to suit the other, with --input, --output or --layout."
    )


def _undecided(outputs: Mapping[str, Data], takers: Mapping[str, Data], appended: Appended) -> UsageError:
    def listed(ports: Mapping[str, Data]) -> str:
        shown = [_shown(*port) for port in ports.items()]
        more = f" and {len(shown) - _MOST_PORTS} more" if len(shown) > _MOST_PORTS else ""
        return (", ".join(shown[:_MOST_PORTS]) or "none") + more

    pairs = _fitting_pairs(outputs, takers)
    cause = "names and order do not tell what feeds" if pairs else "no output fits an input of"
    lines = [f"--append: {cause} {appended.label}", f"The outputs before it: {listed(outputs)}"]
    lines.append(f"Its inputs: {listed(takers)}")
    if pairs:
        lines.append(f"Say which output feeds which input, as in --append {_example(pairs, appended)}")
    return UsageError("\n  ".join(lines))


def _example(pairs: Sequence[tuple[str, str]], appended: Appended) -> str:
    chosen: dict[str, str] = {}
    for name, port in sorted(pairs, key=lambda pair: -_shared_words(*pair)):
        if name not in chosen and port not in chosen.values():
            chosen[name] = port
    path = appended.model if isinstance(appended.model, Path) else "head.onnx"
    return quoted(f"{path}({','.join(f'{port}->{name}' for name, port in chosen.items())})")
