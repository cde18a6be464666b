"""Small random changes to bytes, to text and to the structure of a model."""

from __future__ import annotations

import contextlib
import re
from random import Random

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from mo.graph.nesting import all_graphs

_INTS = (0, 1, -1, 2, -2, 3, 5, -7, 33, 100, 2**31 - 1, 2**40, 2**63 - 1, -(2**63))
_FLOATS = (0.0, -0.0, -1.0, 0.5, 1e30, float("inf"), float("nan"))
_WORDS = (
    *map(str, (*_INTS, *_FLOATS, 10**30, 1e999)),
    *"[](){}<>,.:?-+*/\\\"'& x",
    *("", "..", "...", "->", "é", "²", "٣", "\0", "\n", "\\xff", "null", "true", "[]", "{}", "s0", "div(s0,0)"),
)


def mutated_bytes(random: Random, content: bytes) -> bytes:
    data = bytearray(content)
    for _ in range(random.choice((1, 1, 2, 4))):
        at = random.randrange(min(len(data), random.choice((200, len(data)))) or 1)
        match random.randrange(8):
            case 0:
                del data[at : at + random.choice((1, 8, len(data)))]
            case 1:
                data[at:at] = random.choice((random.randbytes(3), b"\xff" * 10, data[at : at + 16]))
            case _:
                data[at : at + 1] = [random.choice((0, 1, 2, 7, 127, 255, random.randrange(256)))]
    return bytes(data)


def mutated_text(random: Random, text: str, within: str = r"[\s\S]+") -> str:
    """Change a word or a sign in one of the stretches that match `within`."""
    spans = [found.span(found.lastindex or 0) for found in re.finditer(within, text)] or [(0, 0)]
    start, end = random.choice(spans)
    tokens = re.findall(r"\w+|\W", text[start:end]) or [""]
    at, word = random.randrange(len(tokens)), random.choice(random.choice((_WORDS, re.findall(r"\w+", text) or _WORDS)))
    tokens[at] = random.choice((word, word, tokens[at] + word, "", tokens[at] * 2, f"{tokens[at]} {tokens[at]}"))
    return text[:start] + "".join(tokens) + text[end:]


def mutated_document(random: Random, text: str) -> str:
    """XML or JSON, mostly changed in ways that leave it well-formed."""
    lines = text.splitlines(keepends=True)
    at = random.randrange(len(lines))
    match random.randrange(8):
        case 0:
            del lines[at]
        case 1:
            lines.insert(random.choice((at, random.randrange(len(lines)))), lines[at])
        case 2:
            lines[at] = re.sub(r' \w+="[^"]*"(?=[^"]*$)', "", lines[at])
        case 3:
            return mutated_text(random, text)
        case _:
            return mutated_text(random, text, r'[=:] ?"([^"]*)"|: ([^"\n,]+)')
    return "".join(lines)


def mutated_model(random: Random, seed: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto.FromString(seed.SerializeToString())
    for _ in range(random.choice((1, 1, 2))):
        graph = random.choice([model.graph, *all_graphs(model.graph)])
        change = random.choice((_attribute, _attribute, _operands, _op_type, _weight, _weight, _port, _port, _opset))
        with contextlib.suppress(IndexError):  # there is nothing of that kind to change
            change(random, graph, model)
    return model


def _attribute(random: Random, graph: onnx.GraphProto, model: onnx.ModelProto) -> None:
    node = random.choice(graph.node)
    kinds = {each.name: each.type for each in node.attribute}
    if onnx.defs.has(node.op_type):
        kinds |= {name: int(each.type) for name, each in onnx.defs.get_schema(node.op_type).attributes.items()}
    name = random.choice(sorted(kinds))
    old = next((each for each in node.attribute if each.name == name), AttributeProto())
    ints = list(old.ints)
    if old.name:
        node.attribute.remove(old)
    at = random.randrange(len(ints) + 1)
    ints[at : at + random.randrange(2)] = random.choices(_INTS, k=random.randrange(3))
    values = {
        AttributeProto.INT: random.choice(_INTS),
        AttributeProto.INTS: ints,
        AttributeProto.FLOAT: random.choice(_FLOATS),
        AttributeProto.FLOATS: random.choices(_FLOATS, k=random.randrange(3)),
        AttributeProto.STRING: random.choice(("", "SAME_LOWER", "linear", "reflect", "none", b"\xff")),
        AttributeProto.STRINGS: ["Relu"] * random.randrange(3),
        AttributeProto.TENSOR: numpy_helper.from_array(np.ones([random.randrange(3)] * random.randrange(3), "i4")),
    }
    kind = kinds[name] if random.random() < 0.9 else random.choice(list(values))
    if kind in values and random.random() < 0.9:
        node.attribute.append(helper.make_attribute(name, values[kind], attr_type=kind))


def _operands(random: Random, graph: onnx.GraphProto, model: onnx.ModelProto) -> None:
    index = random.choice(range(len(graph.node)))
    node = graph.node[index]
    known = [x.name for x in (*graph.input, *graph.initializer)] + [
        x for each in graph.node[:index] for x in each.output
    ]
    names, choices = (node.input, known) if random.random() < 0.75 else (node.output, ["new", "new", *known[:1]])
    listed, at = list(names), random.randrange(len(names) + 1)
    listed[at : at + random.choice((0, 1, 1))] = random.choices(["", *choices], k=random.choice((0, 1, 1)))
    names[:] = listed


def _op_type(random: Random, graph: onnx.GraphProto, model: onnx.ModelProto) -> None:
    node = random.choice(graph.node)
    fitting = (x for x in onnx.defs.get_all_schemas() if not x.domain and x.min_input <= len(node.input) <= x.max_input)
    node.op_type = random.choice(sorted(each.name for each in fitting))
    if random.random() < 0.7:
        del node.attribute[:]


def _weight(random: Random, graph: onnx.GraphProto, model: onnx.ModelProto) -> None:
    tensor = random.choice(graph.initializer)
    if random.random() < 0.15:
        tensor.dims.append(random.choice(_INTS))
        return
    with contextlib.suppress(ValueError, TypeError, OverflowError, NotImplementedError), np.errstate(all="ignore"):
        array = numpy_helper.to_array(tensor).copy()
        match random.randrange(5):
            case 0:
                array = array.astype(helper.tensor_dtype_to_np_dtype(random.choice((1, 2, 6, 7, 9, 10, 11, 16))))
            case 1:
                array = random.choice((array[None], array.reshape(-1), np.resize(array, ())))
            case 2:
                array = np.resize(array, [random.choice((size, size, 0, 1, size + 1)) for size in array.shape])
            case _:
                array.flat[random.choice(range(array.size))] = random.choice(
                    _FLOATS if array.dtype.kind == "f" else _INTS
                )
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _port(random: Random, graph: onnx.GraphProto, model: onnx.ModelProto) -> None:
    ports = random.choice((graph.input, graph.input, graph.output))
    info = random.choice(ports)
    tensor = info.type.tensor_type
    match random.randrange(8):
        case 0:
            tensor.elem_type = random.randrange(31)
        case 1:
            tensor.shape.dim.add(dim_value=random.choice((0, 1, 2)))
        case 2:
            tensor.shape.dim.remove(random.choice(tensor.shape.dim))
        case 3:
            random.choice(tensor.shape.dim).dim_value = random.choice(_INTS)
        case 4:
            random.choice(tensor.shape.dim).dim_param = "N"
        case 5:
            tensor.ClearField("shape") if random.random() < 0.7 else info.ClearField("type")
        case 6:
            info.type.CopyFrom(helper.make_sequence_type_proto(info.type))
        case _:
            ports.remove(info) if random.random() < 0.7 else ports.append(info)


def _opset(random: Random, graph: onnx.GraphProto, model: onnx.ModelProto) -> None:
    random.choice(model.opset_import).version = random.choice((*range(-1, 31), 2**40))
