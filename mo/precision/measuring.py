"""What the two searches of `--precision` share: the inputs that they run on, and what happens if they cannot run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from mo.errors import MORE_MEMORY, MoError
from mo.measure.dataset import Dataset, FixedDataset
from mo.measure.runtime import CannotRun, OutOfMemory
from mo.measure.runtime.onnx_runtime import require_runtime
from mo.measure.samples.calibration_data import calibration_samples
from mo.measure.samples.reading import read_samples
from mo.options import Options
from mo.transform import Context


class UnmeasuredPrecision(NamedTuple):
    """Ops were converted without a run to show that they may be, so the result is at most partly verified."""

    doubt: str


def report_unmeasured(context: Context, what_happened: str) -> None:
    message = f"--precision {context.options.precision} {what_happened}"
    context.warn(message)
    context.results.put(UnmeasuredPrecision(message))


def require_runtime_to_measure() -> None:
    try:
        require_runtime("measuring")
    except MoError as error:
        raise CannotRun.because_of(error) from error


@contextlib.contextmanager
def reporting_failure(context: Context) -> Iterator[None]:
    """If the graph cannot be run, the block ends and the compile goes on."""
    try:
        yield
    except OutOfMemory as error:
        raise MoError(
            f"cannot measure what overflows in {context.options.precision}: {error}\n  {MORE_MEMORY}"
        ) from error
    except CannotRun as error:
        report_unmeasured(context, f"went by the graph's structure alone, and may overflow: {error}")


def given_datasets(context: Context) -> list[Dataset]:
    """All of the user's samples."""
    options = context.options
    graph = context.model.graph
    found: list[Dataset] = []
    if options.calibration_data is not None:
        found.append(FixedDataset(calibration_samples(options.calibration_data, graph), "--calibration_data"))
    if options.verify_inputs is not None:
        found.append(FixedDataset(read_samples(options.verify_inputs, graph), "--verify_inputs"))
    return found


def flags_with_samples(options: Options) -> list[str]:
    return [f"--{name}" for name in ("calibration_data", "verify_inputs") if getattr(options, name) is not None]


def measured_on(options: Options) -> str:
    return " and ".join(flags_with_samples(options)) or "generated inputs"
