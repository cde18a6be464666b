"""Every flag, declared once. The command line and `convert_model` both take these."""

from __future__ import annotations

import dataclasses
import textwrap
from pathlib import Path
from typing import Any

from mo.errors import UsageError, did_you_mean
from mo.options import channel_values, inputs, layouts, shapes, tensorrt
from mo.options.flag import (
    Flag,
    choice,
    file_ending_in,
    flag,
    names,
    not_negative,
    paths_or_objects,
    switch,
    whole_number,
)

BACKEND_BY_ENDING = {".onnx": "onnx", ".engine": "tensorrt", ".plan": "tensorrt", ".xml": "ir"}
_EXCLUSIVE = (
    ("batch", "input_shape"),
    ("layout", "source_layout"),
    ("layout", "target_layout"),
    ("scale", "scale_values"),
)


@dataclasses.dataclass(frozen=True)
class Options:
    output_dir: Path | None = flag(
        None,
        Path,
        "the folder to write to, or the file itself if it ends in .onnx, .engine, .plan or .xml",
        group="output",
        metavar="PATH",
        aliases=("-o",),
    )
    model_name: str | None = flag(
        None, str, "the output's name, without its ending", group="output", metavar="NAME", aliases=("-n",)
    )
    backend: str = flag(
        "onnx",
        choice("onnx", "tensorrt", "ir"),
        "what to write; by default it follows -o's ending",
        group="output",
        metavar="onnx|tensorrt|ir",
    )
    dry_run: bool = flag(False, switch, "say whether the model can be converted, and write nothing", group="output")
    opset: int | None = flag(
        None, whole_number, "the opset to write; by default the source's", group="output", metavar="N"
    )

    input: tuple[inputs.InputSpec, ...] = flag(
        (),
        inputs.inputs,
        "the inputs, in order: an inner tensor or node cuts the model there, and a value freezes it",
        group="interface",
        metavar="NAME[SHAPE]{TYPE}->VALUE,...",
    )
    output: tuple[str, ...] = flag(
        (), inputs.outputs, "the outputs, in order: tensors, nodes or node:port", group="interface", metavar="NAME,..."
    )
    input_shape: tuple[shapes.Sizes, ...] = flag(
        (),
        shapes.shapes,
        "a shape for each input, in the model's own layout; a size may be ? or a range such as 1..8",
        group="interface",
        metavar="[1,3,224,224],...",
    )
    batch: shapes.Size | None = flag(
        None,
        shapes.batch,
        "the batch size, a range such as 1..8, or -1 for any; mends a batch of 1 that the exporter hard-coded",
        group="interface",
        metavar="N",
        aliases=("-b",),
    )
    static_shape: bool = flag(False, switch, "insist that every input has fixed sizes", group="interface")
    freeze_placeholder_with_value: tuple[inputs.InputSpec, ...] = flag(
        (), inputs.frozen_inputs, "inputs to turn into constants", group="interface", metavar="NAME->VALUE,..."
    )
    layout: tuple[layouts.LayoutSpec, ...] = flag(
        (),
        layouts.layouts,
        "the model's layout and the one that callers will use, for inputs and outputs",
        group="interface",
        metavar="NAME(nhwc->nchw),...",
    )
    source_layout: tuple[layouts.LayoutSpec, ...] = flag(
        (), layouts.source_layouts, "the left half of --layout", group="interface", metavar="NAME(nhwc),..."
    )
    target_layout: tuple[layouts.LayoutSpec, ...] = flag(
        (), layouts.target_layouts, "the right half of --layout", group="interface", metavar="NAME(nchw),..."
    )
    trust_dim_names: bool = flag(False, switch, "take input dims of the same name to be equal", group="interface")

    reverse_input_channels: bool = flag(
        False, switch, "take BGR where the model takes RGB, or the reverse", group="preprocessing"
    )
    mean_values: tuple[channel_values.ChannelValues, ...] = flag(
        (),
        channel_values.means,
        "subtract these from the inputs, in the model's own channel order",
        group="preprocessing",
        metavar="NAME[R,G,B],...",
    )
    scale_values: tuple[channel_values.ChannelValues, ...] = flag(
        (), channel_values.scales, "then divide by these", group="preprocessing", metavar="NAME[R,G,B],..."
    )
    scale: float | None = flag(
        None,
        channel_values.scale,
        "or divide every float input by this",
        group="preprocessing",
        metavar="X",
        aliases=("-s",),
    )

    precision: str = flag(
        "fp32",
        choice("fp32", "fp16", "bf16"),
        "the type to compute in; inputs and outputs keep theirs",
        group="precision",
        metavar="fp32|fp16|bf16",
    )
    compress_to_fp16: bool = flag(False, switch, "store weights as fp16, and compute as before", group="precision")

    extensions: tuple[Any, ...] = flag(
        (),
        paths_or_objects,
        "Python files and folders that hold rules, graph transforms and op definitions",
        group="transforms",
        metavar="PATH",
    )
    transformations_config: Path | None = flag(
        None, Path, "replacements placed by node names, in Model Optimizer's JSON", group="transforms", metavar="F.json"
    )
    disable: tuple[str, ...] = flag((), names, "transforms to skip", group="transforms", metavar="NAME")
    enable: tuple[str, ...] = flag(
        (), names, "transforms to run that are off by default", group="transforms", metavar="NAME"
    )

    opt_shape: tensorrt.NamedShapes = flag(
        (),
        tensorrt.named_shapes,
        "the shapes to tune the engine for; by default the largest in range",
        group="tensorrt",
        metavar="NAME[SHAPE]",
    )
    minShapes: tensorrt.NamedShapes = flag(
        (), tensorrt.named_shapes, "the least shapes, as for trtexec", group="tensorrt", metavar="NAME:1x3x8x8"
    )
    optShapes: tensorrt.NamedShapes = flag(
        (), tensorrt.named_shapes, "the usual shapes, as for trtexec", group="tensorrt", metavar="NAME:4x3x8x8"
    )
    maxShapes: tensorrt.NamedShapes = flag(
        (), tensorrt.named_shapes, "the greatest shapes, as for trtexec", group="tensorrt", metavar="NAME:8x3x8x8"
    )
    shape_values: tensorrt.NamedValues = flag(
        (),
        tensorrt.named_values,
        "the values of inputs that decide shapes",
        group="tensorrt",
        metavar="NAME[3,64..512]",
    )
    workspace: int | None = flag(
        None,
        tensorrt.byte_count,
        "the most scratch memory that layers may use, as in 2G",
        group="tensorrt",
        metavar="SIZE",
    )
    optimization_level: int | None = flag(
        None, tensorrt.optimization_level, "how hard the builder searches", group="tensorrt", metavar="0..5"
    )
    compute_capability: tuple[str, ...] = flag(
        (),
        tensorrt.compute_capabilities,
        "the GPUs to build for with TensorRT-RTX",
        group="tensorrt",
        metavar="8.6,8.9",
    )
    plugins: tuple[Path, ...] = flag(
        (), tensorrt.libraries, "plugin libraries to load", group="tensorrt", metavar="LIB"
    )

    no_verify: bool = flag(False, switch, "do not check the result against the source", group="verification")
    verify_inputs: Path | None = flag(
        None, Path, "check on these arrays, named as the result's inputs", group="verification", metavar="F.npz"
    )
    tolerance: float | None = flag(
        None,
        not_negative,
        "the relative difference to allow; by default it follows the model's precision",
        group="verification",
        metavar="X",
    )

    report: Path | None = flag(
        None, file_ending_in(".html", ".json"), "write a report of what was done", group="messages", metavar="F.html"
    )
    explain: tuple[str, ...] = flag(
        (),
        names,
        "say why Transposes remain (layout), or why a rule did not match (its name)",
        group="messages",
        metavar="TOPIC",
    )
    dump_after: tuple[str, ...] = flag(
        (),
        names,
        "write the graph after this transform, as a snapshot and as ONNX for Netron",
        group="messages",
        metavar="NAME",
    )
    log_level: str = flag(
        "WARNING",
        choice("CRITICAL", "ERROR", "WARN", "WARNING", "INFO", "DEBUG", "NOTSET"),
        "ERROR hides warnings, INFO adds each stage, DEBUG adds tracebacks",
        group="messages",
        metavar="LEVEL",
    )
    silent: bool = flag(False, switch, "leave out the closing summary", group="messages")
    progress: bool | None = flag(None, switch, "show progress; by default only on a terminal", group="messages")

    @staticmethod
    def flags() -> dict[str, Flag]:
        return {field.name: field.metadata["flag"] for field in dataclasses.fields(Options)}

    @staticmethod
    def parse(**given: Any) -> Options:
        flags, values = Options.flags(), {}
        for name, value in given.items():
            if name not in flags:
                raise UsageError(f"there is no option '{name}'.{did_you_mean(name, flags)}")
            if value is not None:
                try:
                    values[name] = flags[name].parse(value)
                except (ValueError, TypeError) as error:
                    shown = value if isinstance(value, str) else textwrap.shorten(str(value), 80, placeholder=" ...")
                    raise UsageError(f"--{name} {shown}: {error}") from None
        for one, other in _EXCLUSIVE:
            if values.get(one) and values.get(other):
                raise UsageError(f"--{one} and --{other} exclude each other: give one of them")
        backend = BACKEND_BY_ENDING.get(Path(values.get("output_dir", "")).suffix.lower())
        if backend and values.setdefault("backend", backend) != backend:
            raise UsageError(f"--backend {values['backend']} does not write '{values['output_dir']}'")
        if backend and "model_name" in values:
            raise UsageError(f"-o names the file '{values['output_dir']}', so leave out --model_name, or give a folder")
        if values.get("backend") == "ir" and "opset" in values:
            raise UsageError("a snapshot has no opset to choose\n  Give --opset when you compile the snapshot to ONNX.")
        return Options(**values)

    @property
    def cuts(self) -> bool:
        """Whether a flag may name a tensor inside the model."""
        return bool(self.input or self.output or self.freeze_placeholder_with_value)

    @property
    def names_nodes(self) -> bool:
        """Whether the source's names are needed after reading, even those of constants and of dead nodes."""
        return self.cuts or self.transformations_config is not None

    @property
    def ignored(self) -> list[str]:
        """The flags that were given, but that only another back end reads."""
        if self.backend == "tensorrt":
            return []
        for_engines = (name for name, each in self.flags().items() if each.group == "tensorrt")
        return [name for name in for_engines if getattr(self, name) not in (None, ())]

    def output_path(self, source_name: str) -> Path:
        folder = self.output_dir or Path()
        if folder.suffix.lower() in BACKEND_BY_ENDING:
            return folder
        ending = next(suffix for suffix, backend in BACKEND_BY_ENDING.items() if backend == self.backend)
        default = f"{source_name}.opt" if self.backend == "onnx" else source_name
        return folder / f"{self.model_name or default}{ending}"
