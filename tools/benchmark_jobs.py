"""What `benchmark` runs in processes of their own: benchmark_jobs.py JOB ARGUMENTS. Each imports only what it needs."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

_LARGE = 2**30


def _companion(source: str, result: str) -> str | None:
    """The name for the result's weights, if the source's are in a large file beside it."""
    beside = Path(source).parent.glob(f"{Path(source).stem}*.data")
    return f"{Path(result).name}.data" if any(file.stat().st_size > _LARGE for file in beside) else None


def run_onnxsim(source: str, result: str) -> None:
    import onnx
    from onnxsim import simplify

    location = _companion(source, result)
    onnx.save_model(simplify(source)[0], result, save_as_external_data=location is not None, location=location)


def run_onnxslim(source: str, result: str) -> None:
    from onnxslim import slim

    slim(source, result)


def run_onnxscript(source: str, result: str) -> None:
    from onnx_ir import load, save
    from onnxscript.optimizer import optimize

    save(optimize(load(source)), result, external_data=_companion(source, result))


def run_ort(source: str, result: str) -> None:
    import onnxruntime as ort

    settings = ort.SessionOptions()
    settings.optimized_model_filepath = result
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC  # higher ones write its own ops
    if location := _companion(source, result):
        settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", location)
    ort.InferenceSession(source, settings, ["CPUExecutionProvider"])


def run_count(model: str) -> None:
    from mo.front.onnx.scanner import scan
    from mo.report.census import census_of_proto

    with Path(model).open("rb") as file:
        print(sum(census_of_proto(scan(file), None)["ops"].values()))


def _save(nodes: list[Any], weights: list[Any], shape: list[int | str], path: str) -> None:
    import onnx

    x, y = (onnx.helper.make_tensor_value_info(name, 1, shape) for name in (nodes[0].input[0], nodes[-1].output[0]))
    graph = onnx.helper.make_graph(nodes, "benchmark", [x], [y], weights)
    onnx.save_model(onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)


def run_nodes(count: str, path: str) -> None:
    """Residual blocks of ten nodes, as a channels-last framework exports them."""
    import numpy as np
    from onnx.helper import make_node
    from onnx.numpy_helper import from_array

    rng, nodes, weights = np.random.default_rng(0), [], []
    for n in range(int(count) // 10):
        for name, shape in (("kernel", (4, 4, 3, 3)), ("scale", (4,)), ("shift", (4,))):
            weights.append(from_array(rng.normal(0, 0.02, shape).astype(np.float32), f"{name}{n}"))
        nodes += [
            make_node("Transpose", [f"x{n}"], [f"a{n}"], perm=[0, 3, 1, 2]),
            make_node("Conv", [f"a{n}", f"kernel{n}"], [f"b{n}"], pads=[1] * 4),
            make_node("Transpose", [f"b{n}"], [f"c{n}"], perm=[0, 2, 3, 1]),
            make_node("Mul", [f"c{n}", f"scale{n}"], [f"d{n}"]),
            make_node("Add", [f"d{n}", f"shift{n}"], [f"e{n}"]),
            make_node("Shape", [f"x{n}"], [f"size{n}"]),
            make_node("Reshape", [f"e{n}", f"size{n}"], [f"f{n}"]),
            make_node("Tanh", [f"f{n}"], [f"g{n}"]),
            make_node("Identity", [f"g{n}"], [f"h{n}"]),
            make_node("Add", [f"x{n}", f"h{n}"], [f"x{n + 1}"]),
        ]
    _save(nodes, weights, ["batch", 6, 10, 4], path)


def run_width(count: str, path: str) -> None:
    """Inputs whose dims are all unrelated: a Sum of as many, and a chain of Concats that takes in one at a time."""
    import onnx
    from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

    names = [f"x{n}" for n in range(int(count))]
    nodes = [make_node("Sum", names, ["c0"])]
    nodes += [make_node("Concat", [f"c{n}", name], [f"c{n + 1}"], axis=0) for n, name in enumerate(names)]
    *inputs, output = (make_tensor_value_info(name, 1, [None, 4]) for name in (*names, nodes[-1].output[0]))
    graph = make_graph(nodes, "benchmark", inputs, [output])
    onnx.save_model(make_model(graph, ir_version=8, opset_imports=[make_opsetid("", 17)]), path)


def run_megabytes(size: str, path: str) -> None:
    """Dense layers of 16 MB each, in an external file."""
    import numpy as np
    import onnx

    rng, nodes, weights, data = np.random.default_rng(0), [], [], Path(path).with_suffix(".data")
    with data.open("wb") as file:
        for n in range(int(size) // 16):
            place = {"location": data.name, "offset": file.tell(), "length": 16 << 20}
            notes = [onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()]
            weights.append(
                onnx.TensorProto(name=f"w{n}", dims=[2048, 2048], data_type=1, data_location=1, external_data=notes)
            )
            file.write(rng.random((2048, 2048), np.float32).data)
            nodes.append(onnx.helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"p{n}"]))
            nodes.append(onnx.helper.make_node("Tanh", [f"p{n}"], [f"x{n + 1}"]))
    _save(nodes, weights, ["batch", 2048], path)


if __name__ == "__main__":
    globals()[f"run_{sys.argv[1]}"](*sys.argv[2:])
