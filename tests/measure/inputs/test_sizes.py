"""Generated sizes reach the ends of their ranges and test what was inferred, within a budget."""

import math
import sys

import pytest

import mo
from mo.measure.inputs import InputRanges
from mo.measure.runtime import CannotRun
from tests.support import parse

OPEN = "g (float[N,S] x) => (y) { y = Abs(x) }"
PRODUCT = "g (float[2,K] a, float[L,3] b) => (y) { y = MatMul(a, b) }"
DECODER = """g (float[1,2,S,4] new, float[1,T] mask, float[1,2,P,4] past) => (y) <int64[1] last = {-1}> {
    both = Concat<axis=2>(past, new)
    weights = Unsqueeze(mask, last)
    y = Mul(both, weights)
}"""


def accept(feed):
    return {}


@pytest.mark.parametrize(
    "ranges", [{"input": "x[2..5,3..600]"}, {"limits": InputRanges({"x": [(2, 3), (3, 50), (5, 600)]})}]
)
def test_both_ends_of_a_range_are_tried_and_nothing_outside(searched, ranges):
    found = searched(OPEN, **ranges)
    assert {(2, 3), (5, 600)} <= set(found.shapes())
    assert all(2 <= n <= 5 and 3 <= s <= 600 for n, s in found.shapes())
    assert not found.unreached


def test_a_range_from_zero_is_tried_empty(searched):
    assert (0, 4) in searched(OPEN, input="x[0..3,4]").shapes()


def test_tops_that_are_too_much_together_are_tried_one_at_a_time(searched):
    found = searched(OPEN, input="x[1..20000,1..20000]", run=accept)
    assert tuple(map(max, zip(*found.shapes(), strict=True))) == (20000, 20000)
    assert not found.unreached


def test_a_top_beyond_the_budget_is_unreached(searched):
    model = "g (float[S,1] x) => (y) { row = Transpose(x) scores = MatMul(x, row) y = ReduceMax(scores) }"
    found = searched(model, input="x[1..1000000,1]", run=accept)
    reached = max(found.shapes())[0]
    assert 1000 < reached < 2**13
    assert found.unreached == {("x", 0): 1000000}


def test_a_top_that_the_source_refuses_is_unreached(searched):
    model = """g (float[S] x) => (y) <int64[1] start = {0}> {
        length = Shape(x)
        places = Slice(table, start, length)
        y = Add(x, places)
    }"""
    found = searched(model, {"table": (512,)}, input="x[1..600]")
    assert (max(found.shapes()), found.unreached) == ((512,), {("x", 0): 600})


def test_open_dims_of_a_cheap_model_are_tried_long(searched):
    batch, length = map(max, zip(*searched(OPEN).shapes(), strict=True))
    assert (batch > 64, length > 1024) == (True, True)


def test_a_decoder_gets_a_mask_that_covers_its_cache_and_also_an_empty_cache(searched):
    found = searched(DECODER)
    sizes = [(x.feed["new"].shape[2], x.feed["past"].shape[2], x.feed["mask"].shape[1]) for x in found.trials]
    assert all(new + past == total for new, past, total in sizes)
    assert any(past == 0 for _, past, _ in sizes)


def test_the_source_is_given_sizes_against_each_learned_fact(searched):
    found = searched(PRODUCT)
    assert [(feed["a"].shape[1], feed["b"].shape[0]) for feed in found.refused] == [(7, 1), (7, 8)]
    assert not found.shortfalls


def test_a_costly_source_is_given_one_size_against_each_fact(searched):
    found = searched("g (float[2000,K] x, float[L,2000] w) => (y) { y = MatMul(x, w) }", run=refuse_unequal)
    assert [len(feed["w"]) for feed in found.refused] == [1]
    assert not found.shortfalls


def test_a_wrong_fact_is_caught():
    @mo.graph_transform()
    def take_as_equal(graph, context):
        facts, (a, b) = context.model.facts, (data.shape[0] for data in graph.inputs)
        facts.learning = True
        facts.learn_equal(a, b)
        facts.learning = False

    @mo.rule("Sum")
    def stack(op, build):
        rows = build.Concat(*(build.Unsqueeze(x, [0]) for x in op.inputs), axis=0)
        return build.ReduceSum(rows, [0], keepdims=0)

    source = parse("g (float[N] a, float[N] b) => (y) { y = Sum(a, b, a) }")
    with pytest.raises(mo.MismatchError, match=r"a\[7\], b\[1\]"):
        mo.convert_model(source, extensions=[take_as_equal, stack])


def many_products(count):
    inputs = ", ".join(f"float[N{i},K{i}] x{i}" for i in range(count))
    products = " ".join(f"y{i} = MatMul(x{i}, w)" for i in range(count))
    return f"g ({inputs}, float[K,2] w) => ({', '.join(f'y{i}' for i in range(count))}) {{ {products} }}"


def refuse_unequal(feed):
    if any(x.shape[1] != len(feed["w"]) for name, x in feed.items() if name != "w"):
        raise CannotRun("dimension mismatch")
    return {}


def test_facts_beyond_the_budget_are_a_shortfall(searched, monkeypatch):
    monkeypatch.setattr("mo.measure.inputs.search._FACTS_BUDGET", 0)
    (shortfall,) = searched(many_products(3), run=refuse_unequal).shortfalls
    assert "only 1 of the 6 sets" in shortfall


@pytest.mark.parametrize("sizes", ["?,?", "1..4,1..9"])
def test_the_search_grows_linearly_with_the_inputs(searched, sizes):
    def calls(count):
        names, total = [f"x{i}" for i in range(count)], 0
        model = f"""g ({", ".join(f"float[?,?] {x}" for x in names)}) => ({", ".join(f"{x}_" for x in names)}) {{
            {" ".join(f"{x}_ = Abs({x})" for x in names)}
        }}"""

        def count_call(frame, event, _):
            nonlocal total
            total += event == "call" and "inputs" in frame.f_code.co_filename.rsplit("verify", 1)[-1]

        sys.setprofile(count_call)
        try:
            searched(model, run=accept, input=",".join(f"{x}[{sizes}]" for x in names))
        finally:
            sys.setprofile(None)
        return total

    assert calls(80) < 5 * calls(20)


def test_a_costly_model_gets_few_sets_and_small_ones(searched):
    layers = " ".join(f"x{i + 1} = Conv<pads=[1,1,1,1]>(x{i}, w)" for i in range(40))
    found = searched(f"g (float[N,128,H,W] x0) => (x40) {{ {layers} }}", {"w": (128, 128, 3, 3)}, run=accept)
    assert sum(0 not in shape for shape in found.shapes("x0")) <= 6 < len(searched(OPEN).trials)
    assert max(map(math.prod, found.shapes("x0"))) <= 128 * 32 * 32


def test_a_refusal_of_values_leads_to_other_values_at_the_same_sizes(searched):
    def run(feed):
        if feed["x"].min() < 0 or feed["x"].max() > 1:
            raise CannotRun("input index out of range")
        return {}

    found = searched("g (int64[N,S] x) => (y) { y = Abs(x) }", run=run)
    assert {feed["x"].shape for feed in found.refused} == {found.shapes()[0]}


def test_a_source_that_keeps_crashing_is_left_alone(searched):
    runs = []

    def crash(feed):
        runs.append(feed)
        raise CannotRun("it died", is_crash=True)

    with pytest.raises(CannotRun, match=r"accepted none .*it died"):
        searched(OPEN, run=crash)
    assert len(runs) == 2


@pytest.mark.parametrize(("depth", "count"), [(1, 5), (3000, 1)])
def test_further_sets_are_few_on_a_costly_model(searched, depth, count):
    model = f'g (float[{depth},1] x) => (y) {{ rows = Mul(x, w) y = Einsum<equation="ab,cb->ac">(rows, rows) }}'
    planned, every = (searched(model, {"w": (depth,)}, run=accept, further=x).trials for x in (False, True))
    assert len(every) - len(planned) == count


def test_dims_that_are_open_in_name_only_are_found():
    model = "g (float[a,b,c] x) => (y) <int64[2] to = {5,12}> { flat = Reshape(x, to) y = Sin(flat) }"
    assert mo.convert_model(parse(model)).verification.status == "verified"
