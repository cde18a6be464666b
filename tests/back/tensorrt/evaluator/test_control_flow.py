import numpy as np
import pytest

from mo.back.tensorrt.evaluator import CannotEvaluate, loops
from mo.back.tensorrt.evaluator.layer import KERNELS
from tests.back.tensorrt.evaluator.building import assert_close, noise, out, trt


def counted(net, count):
    loop = net.add_loop()
    loop.add_trip_limit(count, trt.TripLimit.COUNT)
    return loop


def accumulate(net, loop, start, step):
    """A recurrence that adds `step` in each iteration."""
    total = loop.add_recurrence(start)
    total.set_input(1, net.binary("SUM", out(total), step))
    return out(total)


def last(loop, tensor):
    return out(loop.add_loop_output(tensor, trt.LoopOutput.LAST_VALUE))


def stacked(loop, tensor, length, kind="CONCATENATE", axis=0):
    layer = loop.add_loop_output(tensor, getattr(trt.LoopOutput, kind), axis)
    layer.set_input(1, length)
    return out(layer)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("kind", ["CONCATENATE", "REVERSE"])
def test_iterators_and_outputs_on_an_inner_axis(net, reverse, kind):
    x, count = noise(2, 3), net.constant(3)
    loop = counted(net, count)
    column = out(loop.add_iterator(net.input(x), 1, reverse))
    total = accumulate(net, loop, net.constant([0.0, 0.0]), column)
    columns, sums = net.run(stacked(loop, column, count, kind, 1), last(loop, total))
    assert_close(columns, x[:, ::-1] if reverse != (kind == "REVERSE") else x)
    assert_close(sums, x.sum(1))


@pytest.mark.parametrize(("count", "expected"), [(None, 12), (2, 6), (9, 12), (0, 0)])
def test_the_first_limit_reached_ends_a_loop(net, count, expected):
    loop = net.add_loop() if count is None else counted(net, net.constant(count))
    total = accumulate(net, loop, net.input(0), net.constant(3))
    loop.add_trip_limit(net.binary("LESS", total, net.constant(10)), trt.TripLimit.WHILE)
    assert net.run(last(loop, total)) == expected


def test_recurrences_advance_together(net):
    loop = counted(net, net.constant(10))
    a, b = loop.add_recurrence(net.input(0)), loop.add_recurrence(net.input(1))
    a.set_input(1, out(b))
    b.set_input(1, net.binary("SUM", out(a), out(b)))
    assert net.run(last(loop, out(a))) == 55


def test_a_loop_over_nothing_keeps_dynamic_shapes(net):
    count = net.input(0)
    loop = counted(net, count)
    row = out(loop.add_iterator(net.input(noise(0, 4), dynamic=True)))
    assert net.run(stacked(loop, net.binary("SUM", row, row), count)).shape == (0, 4)


def test_what_no_iteration_wrote_is_not_a_number(net):
    loop = counted(net, net.constant(2))
    total = accumulate(net, loop, net.input(1.0), net.constant(1.0))
    np.testing.assert_array_equal(net.run(stacked(loop, total, net.constant(3))), [1, 2, np.nan])


def test_nested_loops_share_a_name_and_outer_values(net):
    x, weights = noise(3, 4), noise(3)
    outer = counted(net, net.constant(3))
    row, weight = (out(outer.add_iterator(net.input(value))) for value in (x, weights))
    inner = counted(net, net.constant(4))
    inner.name = outer.name
    dot = accumulate(net, inner, net.constant(0.0), net.binary("PROD", out(inner.add_iterator(row)), weight))
    assert_close(net.run(stacked(outer, last(inner, dot), net.constant(3))), x.sum(1) * weights)


def test_an_inner_trip_count_may_come_from_the_outer_loop(net):
    outer = counted(net, net.constant(4))
    one = net.input(1)
    inner = counted(net, accumulate(net, outer, net.constant(0), one))
    ones = last(inner, accumulate(net, inner, net.constant(0), one))
    assert net.run(stacked(outer, ones, net.constant(4))).tolist() == [0, 1, 2, 3]


def test_invariants_are_computed_once_and_outlive_the_loop(net, monkeypatch):
    calls, unary = [], KERNELS["UNARY"]
    monkeypatch.setitem(KERNELS, "UNARY", lambda *arguments: calls.append(1) or unary(*arguments))
    step = out(net.add_unary(net.input(2.0), trt.UnaryOperation.NEG))
    total = net.constant(0.0)
    for _ in range(2):
        loop = counted(net, net.constant(5))
        total = last(loop, accumulate(net, loop, total, step))
    assert net.run(net.binary("SUM", total, step)) == -22
    assert len(calls) == 1


def test_an_endless_loop_is_given_up(net, monkeypatch):
    monkeypatch.setattr(loops, "MAX_WHILE_ITERATIONS", 20)
    loop = net.add_loop()
    total = accumulate(net, loop, net.input(1), net.constant(1))
    loop.add_trip_limit(net.binary("GREATER", total, net.constant(0)), trt.TripLimit.WHILE)
    with pytest.raises(CannotEvaluate, match="not ended after 20"):
        net.run(last(loop, total))


def test_iterating_past_the_end_is_refused(net):
    count = net.input(3)
    loop = counted(net, count)
    with pytest.raises(CannotEvaluate, match=r"iterator layer .* item 2 of 2"):
        net.run(stacked(loop, out(loop.add_iterator(net.input([1.0, 2.0]))), count))


def test_an_assertion_in_a_loop_is_checked_in_every_iteration(net):
    loop = counted(net, net.constant(5))
    total = accumulate(net, loop, net.input(0), net.constant(1))
    net.add_assertion(net.binary("LESS", total, net.constant(3)), "too far")
    with pytest.raises(CannotEvaluate, match="too far"):
        net.run(last(loop, total))


def test_only_the_branch_taken_is_run(net):
    conditional, flag = net.add_if_conditional(), net.input(True)
    conditional.set_condition(flag)
    x = out(conditional.add_input(net.input([1.0, 2.0])))
    random = out(net.add_fill((2,), trt.FillOperation.RANDOM_NORMAL, trt.float32))
    result = out(conditional.add_output(net.binary("SUM", x, x), net.binary("SUM", x, random)))
    assert net.run(result).tolist() == [2, 4]
    net.feeds[flag.name] = np.array(False)
    with pytest.raises(CannotEvaluate, match="random"):
        net.run(net.add_identity(result))


def test_a_conditional_in_a_loop_chooses_in_every_iteration(net):
    count = net.constant(3)
    loop, conditional = counted(net, count), net.add_if_conditional()
    conditional.set_condition(out(loop.add_iterator(net.input([True, False, True]))))
    chosen = out(conditional.add_output(net.constant(1.0), net.constant(2.0)))
    assert net.run(stacked(loop, chosen, count)).tolist() == [1, 2, 1]


@pytest.mark.parametrize(("flag", "expected"), [(True, 8), (False, 2)])
def test_a_loop_in_a_conditional(net, flag, expected):
    conditional = net.add_if_conditional()
    conditional.set_condition(net.input(flag))
    x = out(conditional.add_input(net.input(2.0)))
    loop = counted(net, net.constant(3))
    assert net.run(conditional.add_output(last(loop, accumulate(net, loop, x, x)), x)) == expected
