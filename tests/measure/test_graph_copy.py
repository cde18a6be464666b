import numpy as np

import mo
from mo.measure.graph_copy import GraphCopy
from mo.testing import compiled

MODEL = """g (float[2] x, bool c) => (y) <float[2] k = {2, 3}> {
    a = Mul(x, k)
    y = If(c) <then_branch = t () => (u) { u = Add(a, k) }, else_branch = e () => (v) { v = Neg(a) }>
}"""


def test_a_probe_runs_an_edited_copy_and_leaves_the_graph_alone():
    seen = {}

    @mo.graph_transform()
    def look(graph, context):
        before, probe = str(graph), GraphCopy(context)
        product = probe.twin(graph.ops[0])
        name = probe.watch(probe.context.builder(product).Neg(product.output))
        with probe.executable() as runtime:
            found = runtime.run({"x": np.ones(2, np.float32), "c": np.array(True)})
        seen.update(y=found["y"].tolist(), inner=found[name].tolist(), is_same=str(graph) == before)

    compiled(MODEL, extensions=[look])
    assert seen == {"y": [4, 6], "inner": [-2, -3], "is_same": True}
