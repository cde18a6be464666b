"""Patterns: sub-graphs written as the maths that they compute.

    from mo.patterns import ops, tensor

    x = tensor("x")

    @mo.rule(x * (ops.Erf(x / math.sqrt(2)) + 1) * 0.5)
    def gelu(match: mo.Match, build: mo.Builder) -> mo.Data:
        return build.Gelu(match[x])

`+ - * / **` match by meaning. Operands may come in any order and any brackets, `x / 2` is `x * 0.5`, `a / b` is
`a * Reciprocal(b)`, `x * x` is `x**2`, and `x**-0.5` is `1 / Sqrt(x)`. Nothing is multiplied out: write
`2 * (a + b) | 2 * a + 2 * b` for both. Integer division is not `/`: write `ops.Div`.

`ops.Name(inputs, attributes)` matches that very op, as ONNX's newest opset has it. An input is a pattern, a number, a
list of numbers, or None for one left out. An op with further inputs matches only if the last is `...`. An attribute is
a value, a function that tests the value, or an `attribute`; those not named may be anything.

A number matches a constant of that value, to five digits or the precision of its type (for a double, to all of them).
It does not match a constant that broadcasts the other operand to a larger shape.

| To match | Write | The match gives |
|---|---|---|
| any tensor | `x = tensor("x")` | `match[x]`, a `Data` |
| any constant | `w = constant("w")` | `match[w].value`, an array |
| any one number | `eps = number("eps")` | `match[eps]`, a float |
| any value of an attribute | `ops.Softmax(x, axis=(axis := attribute("axis")))` | `match[axis]` |
| an op, to read more of it | `conv = ops.Conv(x, ...)` | `match.op(conv)["group"]` |
| a step that may be absent | `optional(conv + w)` | `w in match`, `match.get(w)` |
| one form or another | `ops.Relu(x) | ops.Max(x, 0)` | |
| only some tensors | `x.where(lambda data: data.rank == 4)` | |
| an op's second result | `ops.TopK(x, ...).output(1)` | |

A pattern object that is used twice stands for the same tensor both times. A pattern does not match while something
outside it reads one of its inner results, since that work would then be done twice; see `allow_shared` in `mo.rule`.

By default a rule runs after the bundled fusions, and so finds `ops.Gelu(x)` or `ops.GroupNormalization(x, ...)`,
whatever the exporter and the opset. A pattern that spells out the whole of a fusion, as the one above does, is offered
those places just before they would be fused.
`--explain RULE` shows where a pattern came nearest to matching, and what it expected there.
"""

from mo.transform.patterns import Ops, Pattern, attribute, constant, number, optional, tensor

ops = Ops()

__all__ = ["Pattern", "attribute", "constant", "number", "ops", "optional", "tensor"]
