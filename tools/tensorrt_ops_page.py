"""The page of supported ops, from the tables of converters and lowerings and from a sweep of the node cases."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import onnx

import mo.back.tensorrt.capabilities  # noqa: F401  fill the table of converters
from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.support import converters, lowering_of
from mo.export.lowering.decomposition import decomposition_of
from mo.graph import schemas
from tools.node_cases import NodeCase

if TYPE_CHECKING:
    from tools.sweep_tensorrt import SweepResult

_TEXT = """\
# Ops and types for TensorRT

This page is generated. To measure again and rewrite it:

    python -m tools.sweep_tensorrt --jobs 3 --write docs/tensorrt-ops.md

An op that TensorRT has a layer for is *converted*. Any other op, form or type is first *lowered*: written in ops that
can be. What remains is refused, all in one error, before anything is built.

## Types

| Type | Inside the network | As an input or output |
|---|---|---|
| float32, float16, bfloat16, int32, int64, bool | As it is | As it is |
| uint8, int8 | Computed in int32, wrapping around as the type does | As it is |
| uint16, int16; uint32 | Computed in int32; int64, wrapping around as the type does | Widened, with a warning |
| float64 | Narrowed to float32, with a warning; arithmetic is then only partly verified | Narrowed, with a warning |
| int4, float4e2m1, float8e4m3fn | For QuantizeLinear and DequantizeLinear | For those two ops |
| uint64, strings, complex and the other small types | Refused | Refused |
| Sequences and optionals | Dissolved, if their length is known | Refused |

## What lowering costs

| Op | Becomes | Limit or cost |
|---|---|---|
| Quantization with a zero point; Integer ops | Arithmetic on floats | int8 speed needs `--quantize`; warns |
| Scatter with a reduction | A masked reduction | Time is places × updates; warns if large |
| Mod of floats | About 100 elementwise ops | Exact below 10³⁸; by a variable, for quotients under 2²⁴ |
| Integer MatMul | Mul and ReduceSum | Exact, and slower than a matrix layer |
| DFT, STFT | A MatMul with a constant matrix | A fixed length of at most 4,096; the whole engine does without TF32 |
| Dilated AveragePool | Gathers | Not with both `ceil_mode` and `count_include_pad`, where runtimes differ |
| Det | Gaussian elimination | A fixed size of at most 32 |
| RoiAlign | Gathers | Needs a `sampling_ratio` above 0 |
| DeformConv | GridSample and Conv | 2-D, with a fixed height and width |

## ONNX's node cases

These are the {total:,} cases of onnx {onnx}, on {edition}. Weights, Resize arguments and every integer
input but the first are made initializers, as real models have them. An input that decides a shape gets its fed value
as `--shape_values`. A case counts as built when TensorRT makes a real engine of it.
Its network is then read back and evaluated on the CPU, and compared with the case's expected output at the case's
own tolerance. That checks the network as defined, not TensorRT's kernels: no engine was run.

**{built:,} cases build.**

"""


def page(outcomes: Sequence[SweepResult]) -> str:
    built = sum(outcome.verdict.is_built for outcome in outcomes)
    text = _TEXT.format(total=len(outcomes), onnx=onnx.__version__, edition=installed_edition(), built=built)
    counts = Counter(outcome.verdict for outcome in outcomes)
    text += _table(
        ["SweepResult", "Cases"], [(x.value.capitalize(), f"{counts[x]:,}") for x in type(outcomes[0].verdict)]
    )
    listed: dict[str, Callable[[SweepResult], bool]] = {
        "Built, and not shown to be right": lambda x: x.verdict.is_built and bool(x.detail),
        "Built by NVIDIA's parser, and not by mo": lambda x: x.parser_builds,
    }
    for title, belongs in listed.items():
        names = defaultdict(list)
        for outcome in filter(belongs, outcomes):
            names[f"{outcome.verdict.value.capitalize()}: {outcome.detail}"].append(outcome.case.name[len("test_") :])
        rows = [(cause, ", ".join(f"`{name}`" for name in names[cause])) for cause in sorted(names)]
        text += f"\n### {title}\n\n" + (_table(["Cause", "Cases"], rows) if rows else "None.\n")
    causes = Counter(outcome.detail.split(": ")[-1] for outcome in outcomes if not outcome.verdict.is_built)
    text += "\n### Refused, by the first cause\n\n" + _table(["Cause", "Cases"], causes.most_common())
    text += "\n## Ops\n\nThe counts are of the cases that consist of that one op. *Simplified* ops are gone by the time"
    text += " that the back end runs.\n\n"
    return text + _table(["Op", "How", "Cases built"], _op_rows(outcomes))


def _op_rows(outcomes: Sequence[SweepResult]) -> Iterable[tuple[str, str, str]]:
    by_op = defaultdict(list)
    for outcome in outcomes:
        by_op[_sole_op(outcome.case)].append(outcome.verdict.is_built)
    names = {native.name for native in onnx.defs.get_all_schemas() if not native.domain}
    for name in sorted(names | {name for name in by_op if name}):
        built = by_op[name]
        how = " or ".join(_ways(name)) or ("simplified" if any(built) else "not supported")
        yield name, how, f"{sum(built)} of {len(built)}" if built else ""


def _ways(name: str) -> Iterable[str]:
    converted = name in converters.built_in
    if converted:
        yield "converted"
    native = getattr(schemas.schema(name), "native", None)
    has_body = native is not None and (native.has_function or native.has_context_dependent_function)
    is_dissolved = name in ("Optional", "SequenceConstruct", "SequenceEmpty")  # by the lowerings of their readers
    is_listed = name in lowering_of.built_in or name in decomposition_of.built_in
    if is_listed or is_dissolved or (has_body and not converted):
        yield "lowered"


def _sole_op(case: NodeCase) -> str | None:
    nodes = case.model.graph.node
    if len(nodes) != 1 or "expanded" in case.name:
        return None
    return f"{nodes[0].domain}::{nodes[0].op_type}".removeprefix("::")


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, *rows]
    text = ["| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |\n" for line in lines]
    return "".join([text[0], "|" + "---|" * len(head) + "\n", *text[1:]])
