"""Models of one op of ONNX Runtime's, and holding their standard forms against its kernel."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import mo
from mo.report.costs import flops
from mo.testing import compiled, compiled_and_compared, nodes


class Fixed:
    """An operand that is an initializer. Any other array is an input."""

    def __init__(self, array):
        self.array = np.asarray(array)


def floats(*shape, dtype=np.float32):
    floats.calls = getattr(floats, "calls", 0) + 1
    return np.random.default_rng([floats.calls % 8, *shape]).normal(size=shape).astype(dtype)


def weights(*shape, dtype=np.float32):
    return Fixed(floats(*shape, dtype=dtype))


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


class Node:
    """`outputs` has a 1 for each result that is read. Inputs' axes of a size in `open_sizes` are declared dynamic."""

    def __init__(self, op_type, *operands, outputs=(1,), source_opset=17, open_sizes=(), **attributes):
        names = ["" if x is None else f"x{at}" for at, x in enumerate(operands)]
        self.feed = {name: x for name, x in zip(names, operands, strict=True) if isinstance(x, np.ndarray)}
        results = [f"y{at}" if is_read else "" for at, is_read in enumerate(outputs)]
        domain = "" if op_type == "SimplifiedLayerNormalization" else "com.microsoft"
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [f"d{n}" if n in open_sizes else n for n in x.shape]
            )
            for name, x in self.feed.items()
        ]
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, "it", domain=domain, **attributes)],
            "g",
            inputs,
            [onnx.ValueInfoProto(name=name) for name in results if name],
            [numpy_helper.from_array(x.array, n) for n, x in zip(names, operands, strict=True) if isinstance(x, Fixed)],
        )
        imports = [helper.make_opsetid("", source_opset), helper.make_opsetid("com.microsoft", 1)]
        self.model, self.op_type = helper.make_model(graph, ir_version=10, opset_imports=imports), op_type

    def check(self, opsets=(None, 23), tolerance=1e-4):
        """It stays unless asked, its inferred shapes are the kernel's, and so are the numbers of its standard form."""
        kept = compiled(self.model)
        assert kept.op_types == [self.op_type]
        for end, array in zip(kept.graph.outputs, mo.testing.run(self.model, self.feed), strict=True):
            assert end.data.dtype.numpy == array.dtype
            assert all(a == b for a, b in zip(end.data.shape, array.shape, strict=True) if isinstance(a, int))
        for opset in opsets:
            flags = {"standard_ops": True, "opset": opset, "tolerance": tolerance}
            result = compiled_and_compared(self.model, feeds=[self.feed], **flags)
            assert [entry.domain for entry in result.proto.opset_import] == [""]
            assert all(onnx.defs.has(node.op_type) and not node.domain for node in nodes(result.proto.graph))
        if isinstance(standard_flops := flops(result.graph), int) and flops(kept.graph):
            assert flops(kept.graph) == standard_flops
        return result

    def check_refused(self, variant):
        assert compiled(self.model).op_types == [self.op_type]
        with pytest.raises(mo.MoError, match=f"{self.op_type} 'it' cannot be written in standard ops: .*{variant}"):
            compiled(self.model, standard_ops=True)
