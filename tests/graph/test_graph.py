import pytest

from mo.errors import MoError
from mo.graph import ABSENT, Model, Port, Tensor
from mo.graph.checker import check
from mo.graph.graph import constant


def add(graph, op_type, *inputs):
    return graph.add_op(op_type, inputs, name=op_type.lower(), sources=("source",))


def test_capture_is_a_use(graph, ops):
    assert ops["relu"].output.users == [ops["mul"]]
    assert ops["y"]["body"].captures() == [ops["relu"].output]
    assert ops["y"].reads == (*ops["y"].inputs, ops["relu"].output)
    assert graph.remove_unused([ops["relu"]]) == []


def test_order_follows_edits_through_captures(graph, ops):
    late = add(graph, "Neg", graph.inputs[0])
    graph.replace_uses(ops["relu"].output, late.output)
    assert [op.name for op in graph.walk()] == ["relu", "add", "neg", "mul", "y"]
    check(graph.model)


def test_replacing_uses_keeps_the_output_name_and_spares_some(graph, ops):
    after = add(graph, "Neg", ops["y"].output)
    graph.replace_uses(ops["y"].output, after.output, sparing=[after])
    assert (graph.outputs[0].name, graph.outputs[0].data, after.inputs) == ("y", after.output, (ops["y"].output,))
    check(graph.model)


def test_removing_an_op_takes_its_body_and_all_that_only_it_needed(graph, ops):
    graph.remove_output(graph.outputs[0])
    assert not any(op.is_alive for op in ops.values())
    assert (graph.nodes(), graph.model.use_count) == (graph.inputs, 0)
    check(graph.model)


def test_value_read_twice_is_still_read_when_one_use_goes(graph):
    x, other = graph.inputs[0], constant(Tensor.of(1.0))
    op = add(graph, "Mul", x, x)
    graph.set_input(op, 0, other)
    assert op in x.users
    graph.set_input(op, 0, x)
    assert other not in graph.nodes()
    check(graph.model)


def test_optional_inputs_and_attributes(graph):
    op = add(graph, "Clip", graph.inputs[0], None, None)
    assert len(op.inputs) == 1
    graph.set_input(op, 2, constant(Tensor.of(1.0)))
    assert (op.inputs[1], op.input(1), op.input(5)) == (ABSENT, None, None)
    assert op.reads == (op.inputs[0], op.inputs[2])
    softmax = add(graph, "Softmax", op.output)
    graph.set_attribute(softmax, "axis", 0)
    assert softmax["axis"] == 0
    graph.set_attribute(softmax, "axis", None)
    assert softmax["axis"] == -1


def test_edit_queues_the_op_and_the_reader_that_is_left_alone(graph, ops):
    graph.model.touched.clear()
    graph.set_input(ops["add"], 0, ops["relu"].output)
    assert graph.model.touched == {ops["add"]: True, ops["relu"]: False}


def test_adopting_moves_an_op_between_scopes(graph, ops):
    body = ops["y"]["body"]
    body.adopt(ops["relu"])
    assert body.ops == [ops["relu"], ops["mul"]]
    assert not graph.sees(ops["relu"].output)
    check(graph.model)


def test_cycle_is_named(graph, ops):
    graph.set_input(ops["relu"], 0, ops["y"].output)
    with pytest.raises(MoError, match="cycle: Relu 'relu' needs Loop 'y' needs Relu 'relu'"):
        list(graph.walk())


def test_deep_graph_needs_no_recursion():
    graph = Model().graph
    chain = [add(graph, "Neg") for _ in range(3000)]
    for op, source in zip(chain, [*(op.output for op in chain[1:]), graph.add_input(Port("x"))], strict=True):
        graph.set_inputs(op, [source])
    assert graph.ops == chain[::-1]
    assert graph.remove_unused(chain[:1]) == chain
