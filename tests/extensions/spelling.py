"""Models from formulas in Python's syntax, one op for each operator or call, exactly as they are written."""

import ast
import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support import parse

_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Pow", ast.MatMult: "MatMul"}


def spelled(inputs, formula, opset=17, outputs="y", **weights):
    """`spelled("float[N,3] x", "c = x - 1; y = Relu(c)")`. A number has the first input's type, and a list is int64."""
    model = parse(f"g ({inputs}) => ({outputs}) {{ }}", opset, weights)
    graph, serials = model.graph, itertools.count()
    dtype = helper.tensor_dtype_to_np_dtype(graph.input[0].type.tensor_type.elem_type)

    def emit(node, names=None):
        if isinstance(node, ast.Name):
            return node.id
        names = names or [f"t{next(serials)}"]
        if not any(isinstance(inner, ast.Name) for inner in ast.walk(node)):
            value = ast.literal_eval(node)
            array = np.array(value, np.int64 if isinstance(value, list) else dtype)
            graph.initializer.append(numpy_helper.from_array(array, names[0]))
            return names[0]
        if isinstance(node, ast.Call):
            attributes = {each.arg: ast.literal_eval(each.value) for each in node.keywords}
            made = helper.make_node(node.func.id, [emit(each) for each in node.args], names, **attributes)
        elif isinstance(node, ast.BinOp):
            made = helper.make_node(_OPERATORS[type(node.op)], [emit(node.left), emit(node.right)], names)
        else:
            made = helper.make_node("Neg", [emit(node.operand)], names)
        graph.node.append(made)
        return names[0]

    for statement in ast.parse("\n".join(line.strip() for line in formula.splitlines())).body:
        emit(statement.value, [each.id for each in ast.walk(statement.targets[0]) if isinstance(each, ast.Name)])
    return onnx.ModelProto.FromString(model.SerializeToString())
