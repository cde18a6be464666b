from mo.ops.inference import infer_graph


def test_listing(graph):
    infer_graph(graph)
    assert str(graph).splitlines() == [
        "graph(%x: float[n,2], %count: int64[]):",
        "  %2: float[n,2] <- Relu(%x)  # relu",
        "  %3: float[n,2] <- Add(%x, [1.0,2.0])  # add",
        "  %4: float[n,2] <- Loop(%count, True, %3)  # y",
        "    body(%i: int64[], %c: bool[...], %v: float[n,2]):",
        "      %8: float[n,2] <- Mul(%v, %2)  # mul",
        "      return c=%c, mul=%8",
        "  return y=%4",
    ]
