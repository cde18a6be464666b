"""Compile each of ONNX's node cases for TensorRT, build its engine, and check its network's numbers on the CPU.

    python -m tools.sweep_tensorrt [--only REGEX] [--no_build] [--release 10.3] [--parser] [--jobs N] [--write PAGE]

The exit status is 1 if a network gives wrong numbers, or if mo fails in any way other than a refusal.
"""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from onnx.reference import ReferenceEvaluator

from mo.back.tensorrt.building import build_engine
from mo.back.tensorrt.editions import assuming_release
from mo.back.tensorrt.evaluator import CannotEvaluate
from mo.back.tensorrt.executables import NetworkExecutable
from mo.back.tensorrt.lowering import dispatch  # noqa: F401  loaded once, for every worker and for the page
from mo.back.tensorrt.network import Network, make_network
from mo.driver.compilation import compile_model
from mo.errors import MoError, UsageError
from mo.graph import dtypes
from mo.ops.families.generators import is_random
from mo.options import Options
from mo.transform import Context
from tools.node_cases import NodeCase, node_cases

# Cases that miss their tolerance by the rounding of an op-by-op evaluation: the cause, and the error that it explains.
ROUNDING: dict[str, tuple[str, float]] = {
    r"(logsoftmax_small_log_probability|sce_small_loss)_float16_.*": ("log(1 + x) is 0 for x under a step of 1", 1e-3),
    r"(logsoftmax_small_log_probability|sce_small_loss)_float32_.*": ("log(1 + x) is 0 for x under a step of 1", 2e-7),
    r"(logsoftmax_small_log_probability|sce_small_loss)_float64_.*": ("log(1 + x) is 0 for x under a step of 1", 2e-16),
    r"attention_4d_causal_fp16_expanded": ("two steps of float16", 5e-4),
    r"dft_inverse(_opset19)?|basic_deform_conv_with_padding": ("2e-7 beside an exact zero", 3e-7),
}

_PATIENCE = 300  # seconds for one case


class Verdict(Enum):
    RIGHT = "built, and right"
    RETYPED = "built, and right, with an input or output in another type (reported)"
    ROUNDING = "built, and differs only by rounding"
    NARROWED = "built, and right only for its float64 inputs as float32 holds them (reported)"
    UNCHECKED = "built, but not evaluable"
    WRONG = "built, and wrong"
    REFUSED = "refused"
    CRASHED = "crashed"

    @property
    def is_built(self) -> bool:
        return self not in (Verdict.REFUSED, Verdict.CRASHED)


@dataclass(frozen=True)
class SweepResult:
    case: NodeCase
    verdict: Verdict
    detail: str = ""
    parser_builds: bool = False


def _network(case: NodeCase) -> tuple[Context, Network]:
    """An input that decides a shape needs a range, and is given the one value that the case feeds it."""
    context = compile_model(case.model, Options.parse(backend="tensorrt"))
    try:
        return context, make_network(context)
    except UsageError as error:
        names = [name for name in case.feeds if f"'{name}'" in str(error)]
        if "--shape_values" not in str(error) or any(case.feeds[name].dtype.kind != "i" for name in names):
            raise
    values = ",".join(f"{name}{case.feeds[name].reshape(-1).tolist()}" for name in names)
    context = compile_model(case.model, Options.parse(backend="tensorrt", shape_values=values))
    return context, make_network(context)


def judge(case: NodeCase, build: bool = True) -> tuple[Verdict, str]:
    try:
        context, network = _network(case)
        if build:
            build_engine(network, context.options)
    except MoError as error:
        return Verdict.REFUSED, _cause(str(error))
    graph = context.model.graph
    if any(is_random(op) for op in graph.walk()):
        return Verdict.UNCHECKED, "its values are random"
    ports = [x.port for x in graph.inputs] + [output.port for output in graph.outputs]
    declared = {port.name: port.dtype for port in ports if port and port.dtype}
    values = case.feeds | case.expected
    retyped = {
        name: values[name].astype(dtype.numpy)
        for name, dtype in declared.items()
        if dtypes.from_numpy(values[name].dtype) is not dtype and any(f"'{name}'" in x for x in context.warnings)
    }
    case = replace(case, expected={name: retyped.get(name, value) for name, value in case.expected.items()})
    try:
        outputs = NetworkExecutable(network).run(case.feeds | retyped)
    except CannotEvaluate as error:
        return Verdict.UNCHECKED, str(error)
    if (difference := case.difference(outputs)) is None:
        return Verdict.RETYPED if retyped else Verdict.RIGHT, ""
    for pattern, (cause, error_explained) in ROUNDING.items():
        is_listed = re.fullmatch(f"test_(?:{pattern})", case.name)
        if is_listed and replace(case, atol=error_explained).difference(outputs) is None:
            return Verdict.ROUNDING, cause
    narrowed = {name: retyped[name].astype(x.dtype) for name, x in case.feeds.items() if name in retyped}
    if any(not np.array_equal(x, case.feeds[name], equal_nan=True) for name, x in narrowed.items()):
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(case.model).run(list(outputs), case.feeds | narrowed)
        wanted = {name: np.asarray(y, outputs[name].dtype) for name, y in zip(outputs, results, strict=True)}
        if replace(case, expected=wanted).difference(outputs) is None:
            return Verdict.NARROWED, difference
    return Verdict.WRONG, difference


def _cause(message: str) -> str:
    """The first reason that an error gives, with no names of nodes."""
    lines = message.splitlines()
    line = lines[1] if lines[0].endswith(":") and len(lines) > 1 else lines[0]
    line = re.sub(r"the value(s?) of '.*' decide", r"the value\1 of input\1 decide", line)
    return re.sub(r" '[^']*'(, '[^']*')*( and \d+ more)?", "", line).strip("- ")


def parser_builds(case: NodeCase) -> bool:
    from tools.calibrate_evaluator import ParsedModel

    model = ParsedModel(case.model)
    if not model.parsed:
        return False
    builder = model.network.builder
    return builder.build_serialized_network(model.network, builder.create_builder_config()) is not None


def _work(cases: Sequence[NodeCase], build: bool, ask_parser: bool, pipe: Connection) -> None:
    for case in cases:
        try:
            verdict, detail = judge(case, build)
        except Exception as error:
            verdict, detail = Verdict.CRASHED, repr(error)
        pipe.send((verdict, detail, ask_parser and not verdict.is_built and parser_builds(case)))


def sweep(
    cases: Sequence[NodeCase], build: bool = True, ask_parser: bool = False, jobs: int = 1
) -> Iterator[SweepResult]:
    shares = [_sweep_share(cases[start::jobs], build, ask_parser) for start in range(jobs)]
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*shares)))


def _sweep_share(cases: Sequence[NodeCase], build: bool, ask_parser: bool) -> Iterator[SweepResult]:
    """The work is done in a child process, and another takes over if TensorRT ends it."""
    done = 0
    while done < len(cases):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("fork").Process(
            target=_work, args=(cases[done:], build, ask_parser, sender), daemon=True
        )
        worker.start()
        sender.close()
        try:
            for case in cases[done:]:
                done += 1
                if not receiver.poll(_PATIENCE):
                    raise EOFError
                yield SweepResult(case, *receiver.recv())
        except EOFError:
            yield SweepResult(cases[done - 1], Verdict.CRASHED, "the process died or hung")
        finally:
            worker.kill()
            worker.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to run, by name")
    parser.add_argument("--no_build", action="store_true", help="make and evaluate the networks, but no engines")
    parser.add_argument("--release", metavar="10.3", help="lower for this data-centre release; implies --no_build")
    parser.add_argument("--parser", action="store_true", help="try NVIDIA's parser on the cases that mo refuses")
    parser.add_argument("--verbose", action="store_true", help="list the refused cases too")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many processes share the cases")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="write the table of supported ops; implies --parser")
    arguments = parser.parse_args()
    if arguments.release is None:
        return _run(arguments, parser)
    arguments.no_build = True
    with assuming_release(arguments.release):
        return _run(arguments, parser)


def _run(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    if arguments.write and (arguments.only or arguments.no_build):
        parser.error("--write needs every case built")
    outcomes, cases = [], list(node_cases(arguments.only))
    for outcome in sweep(
        cases, not arguments.no_build, arguments.parser or bool(arguments.write), max(arguments.jobs, 1)
    ):
        outcomes.append(outcome)
        if outcome.detail and (arguments.verbose or outcome.parser_builds or outcome.verdict is not Verdict.REFUSED):
            note = ", though the parser builds it" if outcome.parser_builds else ""
            print(f"{outcome.case.name} {outcome.verdict.value}{note}: {outcome.detail}", flush=True)
    counts = Counter(outcome.verdict for outcome in outcomes)
    for verdict in Verdict:
        print(f"{counts[verdict]:5} {verdict.value}")
    if arguments.write:
        from tools.tensorrt_ops_page import page

        arguments.write.write_text(page(outcomes))
    return 1 if counts[Verdict.WRONG] or counts[Verdict.CRASHED] else 0


if __name__ == "__main__":
    sys.exit(main())
