"""A graph in the middle of a compile, made fit for ONNX Runtime, and inputs to run it on."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from mo.driver import pipeline
from mo.export.opset import OpsetCapabilities
from mo.graph import Model
from mo.measure.runtime import Values
from mo.options import Options
from mo.transform import Context
from mo.transform.runner import run_plan

_OPSET = 21  # has every quantized type, and is the last at which ONNX Runtime has all of its kernels


def runnable(model: Model, target: type[OpsetCapabilities] = OpsetCapabilities) -> Context:
    """The model is lowered in place."""
    opset = max(model.opsets.get("", 0), _OPSET)
    run_plan(pipeline.LOWERING, context := Context(model, Options(opset=opset), target(opset)))
    return context


def write_runnable(model: Model, path: Path) -> None:
    from mo.export.writer import write_onnx

    write_onnx(model, runnable(model).options.opset, path)


def made_up_runs(context: Context, run: Callable[[Values], Values]) -> Iterator[tuple[Values, Values]]:
    """The ordinary feeds that the verifier would make up, each with what it gave."""
    from mo.measure.inputs import BoundaryValues, InputRanges, InputSearch
    from mo.verify.reference.adapter import Preprocessing

    spread = Preprocessing(context.options, context.model.graph, context.interface.port_names).spread
    search = InputSearch(run, spread, context.model, InputRanges(), True, BoundaryValues())
    trials = itertools.chain(search.planned(), search.further())
    return ((trial.feed, results) for trial, results in trials if not trial.is_extreme)
