from tests.back.tensorrt.lowering.checks import assert_refused, lowered


def test_a_sequence_of_known_length_dissolves():
    model = """g (float[N,5] x) => (y, z, count) <int64 two = {2}, int64 back = {-2}> {
        parts = SplitToSequence<axis=1>(x, two)
        longer = SequenceInsert(parts, x, back)
        shorter = SequenceErase(longer, two)
        y = ConcatFromSequence<axis=1>(shorter)
        z = SequenceAt(longer, back)
        count = SequenceLength(longer)
    }"""
    assert not any("Sequence" in op_type for op_type in lowered(model).op_types)


def test_a_sequence_as_long_as_a_dynamic_dim_is_refused():
    model = "g (float[N,5] x) => (y) { rows = SplitToSequence(x) \n y = ConcatFromSequence<axis=1>(rows) }"
    assert_refused(model, "SplitToSequence")


def test_an_optional_that_is_made_here_dissolves():
    model = """g (float[2] x) => (y, has) {
        maybe = Optional(x) \n has = OptionalHasElement(maybe)
        content = OptionalGetElement(maybe) \n y = Neg(content)
    }"""
    assert not any("Optional" in op_type for op_type in lowered(model).op_types)
