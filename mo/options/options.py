"""Every flag, declared once. The command line and `convert_model` both take these."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mo.errors import UsageError, did_you_mean
from mo.options import (
    appending,
    channel_values,
    detection,
    inputs,
    layouts,
    named_dims,
    op_lists,
    outputs,
    renames,
    shapes,
    spelling,
    tensorrt,
)
from mo.options.backends import BACKEND_BY_ENDING, backend_names, base_backend, infer_backend
from mo.options.combinations import NARROW_TYPES, check_combinations
from mo.options.flag import (
    Flag,
    Group,
    choice,
    file_ending_in,
    names,
    never,
    not_negative,
    paths_or_objects,
    positive_whole_number,
    switch,
    token_ids,
    whole_number,
)
from mo.options.pixels import Pixels, pixels
from mo.options.sample_data import SAMPLE_FLAGS, SampleData, sample_data, with_picture_options


def _backend(value: Any) -> str:
    return choice(*backend_names())(value)


def _is_final(options: Options) -> bool:
    """Going by way of a snapshot changes nothing in the model that is compiled from it."""
    return options.backend != "ir"


def _measures(options: Options) -> bool:
    """Whether a pass decides by running the model, on the user's samples if there are any."""
    return options.precision in NARROW_TYPES or options.quantize is not None or options.tune


_output = Group("output")
_toolchain = Group("toolchain")
_interface = Group("interface")
_preprocessing = Group("preprocessing")
_precision = Group("precision")
_transforms = Group("transforms")
_speed = Group("speed")
_tensorrt = Group("tensorrt")
_verification = Group("verification", shapes_result=never)
_messages = Group("messages", shapes_result=never)


@dataclasses.dataclass(frozen=True)
class Options:
    output_dir: Path | None = _output.flag(
        None,
        Path,
        "the folder to write to, or the file itself if it ends in .onnx, .engine, .plan, .trt or .xml",
        "PATH",
        "-o",
        shapes_result=never,
    )
    model_name: str | None = _output.flag(
        None, str, "the output's name, without its extension", "NAME", "-n", shapes_result=never
    )
    backend: str = _output.flag(
        "onnx",
        _backend,
        "what to write; by default it follows the extension of -o",
        "onnx|onnxruntime|tensorrt|ir",
        shapes_result=_is_final,
    )
    dry_run: bool = _output.flag(
        False, switch, "say whether the model can be converted, and write nothing", shapes_result=never
    )
    opset: int | None = _output.flag(None, whole_number, "the opset to write; by default the source's", "N")
    standard_ops: bool = _output.flag(False, switch, "expand ONNX Runtime's contrib ops into standard ops")
    strip_metadata: bool = _output.flag(False, switch, "drop the exporter's doc strings, stack traces and paths")

    avoid_ops: tuple[str, ...] = _toolchain.flag(
        (),
        op_lists.op_types,
        "op types that the result must not have; they are written in others",
        "OP,...",
        spell=spelling.as_set,
    )
    supported_ops: op_lists.SupportedOps | None = _toolchain.flag(
        None,
        op_lists.supported_ops,
        "the only op types that the result may have: OP,..., or a file with one a line or a Markdown table",
        "FILE",
        spell=str,
    )
    max_rank: int | None = _toolchain.flag(
        None, positive_whole_number, "the most axes that a tensor may have; by default as many as in the source", "N"
    )

    append: tuple[appending.Appended, ...] = _interface.flag(
        (),
        appending.appended,
        "a model to run on the outputs; the other flags apply to the whole",
        "MODEL(OUTPUT->INPUT,...)",
        stands_alone=True,
    )
    input: tuple[inputs.InputSpec, ...] = _interface.flag(
        (),
        inputs.inputs,
        "the inputs, in order: an inner tensor or node cuts the model there, and a value freezes it",
        "NAME[SHAPE]{TYPE}->VALUE,...",
    )
    output: tuple[str, ...] = _interface.flag(
        (),
        inputs.outputs,
        "the outputs, in order: tensors, nodes, node:port, or patterns with *",
        "NAME[INDEX]{TYPE},...",
        spell=outputs.spelled_outputs,
    )
    rename: tuple[renames.Rename, ...] = _interface.flag(
        (),
        renames.renames,
        "new names for inputs and outputs; other flags use the old ones",
        "OLD=NEW,...",
        spell=spelling.as_set,
    )
    input_shape: tuple[shapes.Sizes, ...] = _interface.flag(
        (),
        shapes.shapes,
        "a shape for each input, in the model's own layout; a size may be ? or a range such as 1..8",
        "[1,3,224,224],...",
        spell=shapes.show_all,
    )
    dims: named_dims.NamedDims = _interface.flag(
        (),
        named_dims.named_dims,
        "sizes, ranges or sums for the inputs' named dims; also declares dims of the same name equal",
        "NAME=1..8,...",
        spell=spelling.as_set,
    )
    batch: shapes.Size | None = _interface.flag(
        None,
        shapes.batch,
        "the batch size, a range such as 1..8, or -1 for any; also rewrites ops in which the exporter hard-coded one",
        "N",
        "-b",
    )
    static_shape: bool = _interface.flag(False, switch, "fail unless every input has a static shape")
    freeze_placeholder_with_value: tuple[inputs.InputSpec, ...] = _interface.flag(
        (), inputs.frozen_inputs, "inputs to turn into constants", "NAME->VALUE,..."
    )
    layout: tuple[layouts.LayoutSpec, ...] = _interface.flag(
        (),
        layouts.layouts,
        "the model's layout and the one that callers will use, for inputs and outputs",
        "NAME(nhwc->nchw),...",
        spell=spelling.by_name,
    )
    source_layout: tuple[layouts.LayoutSpec, ...] = _interface.flag(
        (),
        layouts.source_layouts,
        "the model's own layout: the left half of --layout",
        "NAME(nhwc),...",
        spell=spelling.by_name,
    )
    target_layout: tuple[layouts.LayoutSpec, ...] = _interface.flag(
        (),
        layouts.target_layouts,
        "the layout that callers will use: the right half of --layout",
        "NAME(nchw),...",
        spell=spelling.by_name,
    )
    trust_dim_names: bool = _interface.flag(False, switch, "take input dims of the same name to be equal")
    single_token_steps: bool = _interface.flag(
        False, switch, "declare that a decoder's batch of several rows gets one token a run once its cache holds any"
    )

    reverse_input_channels: bool = _preprocessing.flag(
        False, switch, "take BGR where the model takes RGB, or the reverse"
    )
    mean_values: tuple[channel_values.ChannelValues, ...] = _preprocessing.flag(
        (),
        channel_values.means,
        "subtract these from the inputs, in the model's own channel order",
        "NAME[R,G,B],...",
        spell=spelling.by_name,
    )
    scale_values: tuple[channel_values.ChannelValues, ...] = _preprocessing.flag(
        (),
        channel_values.scales,
        "divide the inputs by these, after subtracting the means",
        "NAME[R,G,B],...",
        spell=spelling.by_name,
    )
    scale: float | None = _preprocessing.flag(
        None, channel_values.scale, "divide every float input by this one number", "X", "-s"
    )

    resize: detection.Resizing | None = _preprocessing.flag(
        None, detection.resizing, "take an image of any size, and scale it to the model's", "linear|letterbox|crop"
    )
    resize_from: shapes.Sizes | None = _preprocessing.flag(
        None,
        detection.frame_sizes,
        "the range of heights and widths that --resize accepts; an engine needs it",
        "120..480,160..640",
    )
    nms: detection.Suppression | None = _interface.flag(
        None,
        detection.suppression,
        "end a detector with non-maximum suppression, and give a fixed number of boxes",
        "top=100,score=0.25,iou=0.45",
    )

    precision: str = _precision.flag(
        "fp32",
        choice("fp32", "fp16", "bf16"),
        "the type to compute in, where it does not overflow, by default the source's; inputs and outputs keep theirs",
        "fp32|fp16|bf16",
    )
    narrow_io: tuple[str, ...] = _precision.flag(
        (),
        inputs.ports,
        'give these float32 inputs and outputs the type of --precision; "*" is all',
        "NAME,...",
        spell=spelling.as_set,
    )
    compress_to_fp16: bool = _precision.flag(False, switch, "store weights as fp16, and compute as before")
    keep_precision: tuple[str, ...] = _precision.flag(
        (), names, "nodes to keep at their source precision, by name, by a pattern with *, or by op type", "NAME"
    )
    quantize: str | None = _precision.flag(
        None,
        choice("int8", "fp8", "int4"),
        "quantize, keeping the most sensitive layers in float; int4 is weight-only",
        "int8|fp8|int4",
    )
    calibration_data: SampleData | None = _precision.flag(
        None,
        sample_data,
        "real inputs for calibration and for measuring --precision, given as for --verify_inputs",
        "PATH",
    )
    encoder: Path | None = _precision.flag(
        None,
        Path,
        "for a decoder: its encoder, whose inputs --calibration_data and --verify_inputs then hold",
        "MODEL",
    )
    other_decoder: Path | None = _precision.flag(
        None,
        Path,
        "the decoder for the steps that this one does not run; by default it is found by optimum's file names",
        "MODEL",
    )
    start_ids: tuple[int, ...] = _precision.flag(
        (), token_ids, "the token ids with which the texts that a decoder generates for mo start", "ID,..."
    )
    min_snr: float | None = _precision.flag(
        None, not_negative, "the minimum SQNR (signal-to-quantization-noise ratio) of every output, in dB", "DB"
    )

    extensions: tuple[Any, ...] = _transforms.flag(
        (),
        paths_or_objects,
        "Python files and folders that hold rules, graph transforms and op definitions",
        "PATH",
        spell=spelling.files_or_objects,
    )
    transformations_config: Path | None = _transforms.flag(
        None, Path, "replacements placed by node names, in Model Optimizer's JSON", "F.json"
    )
    disable: tuple[str, ...] = _transforms.flag((), names, "transforms to skip", "NAME")
    enable: tuple[str, ...] = _transforms.flag((), names, "transforms to run that are off by default", "NAME")

    tune: bool = _speed.flag(False, switch, "time the tunable rewrites on this CPU, and keep those that gain")
    tune_budget: int = _speed.flag(90, positive_whole_number, "the time that --tune may take; by default 90", "SECONDS")
    benchmark: bool = _speed.flag(False, switch, "time the source and the result", shapes_result=never)
    threads: int = _speed.flag(
        1,
        positive_whole_number,
        "the threads to tune and benchmark with; by default 1",
        "N",
        shapes_result=lambda options: options.tune,
    )

    profile: tuple[named_dims.NamedDims, ...] = _tensorrt.flag(
        (),
        named_dims.profiles,
        "add an optimization profile, written as --dims is",
        "NAME=1..8,...",
        stands_alone=True,
        spell=spelling.as_set,
    )
    opt_shape: tensorrt.NamedShapes = _tensorrt.flag(
        (),
        tensorrt.named_shapes,
        "the shapes to tune and benchmark for; for an engine, by default the largest in range",
        "NAME[SHAPE]",
        spell=tensorrt.spelled_shapes,
        shapes_result=lambda options: options.tune or options.backend == "tensorrt",
    )
    minShapes: tensorrt.NamedShapes = _tensorrt.flag(
        (), tensorrt.named_shapes, "the minimum shapes, as for trtexec", "NAME:1x3x8x8", spell=tensorrt.spelled_shapes
    )
    optShapes: tensorrt.NamedShapes = _tensorrt.flag(
        (),
        tensorrt.named_shapes,
        "the shapes to optimize for, as for trtexec",
        "NAME:4x3x8x8",
        spell=tensorrt.spelled_shapes,
    )
    maxShapes: tensorrt.NamedShapes = _tensorrt.flag(
        (), tensorrt.named_shapes, "the maximum shapes, as for trtexec", "NAME:8x3x8x8", spell=tensorrt.spelled_shapes
    )
    shape_values: tensorrt.NamedValues = _tensorrt.flag(
        (),
        tensorrt.named_values,
        "the values of shape tensors: inputs that decide shapes",
        "NAME[3,64..512]",
        spell=tensorrt.spelled_values,
    )
    workspace: int | None = _tensorrt.flag(
        None, tensorrt.byte_count, "the builder's workspace limit, as in 2G", "SIZE", spell=tensorrt.spelled_bytes
    )
    optimization_level: int | None = _tensorrt.flag(
        None, tensorrt.optimization_level, "the builder's optimization level: higher searches longer", "0..5"
    )
    compute_capability: tuple[str, ...] = _tensorrt.flag(
        (), tensorrt.compute_capabilities, "the GPUs to build for with TensorRT-RTX", "8.6,8.9", spell=spelling.as_set
    )
    max_aux_streams: int | None = _tensorrt.flag(
        None, tensorrt.stream_count, "the most auxiliary CUDA streams, which run layers in parallel; by default 2", "N"
    )
    no_tf32: bool = _tensorrt.flag(False, switch, "disable TF32, which multiplies float32 with a 10-bit mantissa")
    timing_cache: Path | None = _tensorrt.flag(None, Path, "keep the timings of the builder or --tune here", "FILE")
    refit: bool = _tensorrt.flag(False, switch, "let the engine's weights be replaced later")
    strip_weights: bool = _tensorrt.flag(
        False, switch, "leave the weights out of the engine, to be put back by a refit"
    )
    version_compatible: bool = _tensorrt.flag(False, switch, "let later releases of TensorRT load the engine")
    plugins: tuple[Path, ...] = _tensorrt.flag((), tensorrt.libraries, "plugin libraries to load", "LIB")

    no_verify: bool = _verification.flag(False, switch, "do not check the result against the source")
    strict: bool = _verification.flag(False, switch, 'fail, and write nothing, unless the outcome is "verified"')
    verify_inputs: SampleData | None = _verification.flag(
        None,
        sample_data,
        "check on your own data too: an .npz or .npy, or a folder of those, of images or of ONNX test data",
        "PATH",
        shapes_result=_measures,
    )
    no_generated_inputs: bool = _verification.flag(False, switch, "check on the data of --verify_inputs alone")
    pixels: Pixels | None = _verification.flag(
        None,
        pixels,
        "how to normalize the images of --verify_inputs and --calibration_data: imagenet, a range such as "
        "0..1, or mean=[R,G,B],std=[R,G,B], and bgr if so; the model is not changed",
        "imagenet|0..1|...",
        shapes_result=lambda options: _measures(options) or options.resize is not None,
    )
    tolerance: float | None = _verification.flag(
        None,
        not_negative,
        "the relative difference to allow; by default it follows the source's types and --precision",
        "X",
    )

    report: Path | None = _messages.flag(
        None, file_ending_in(".html", ".json"), "write a report of what was done", "F.html"
    )
    explain: tuple[str, ...] = _messages.flag(
        (), names, "say why Transposes remain (layout), or why a rule did not match (its name)", "TOPIC"
    )
    dump_after: tuple[str, ...] = _messages.flag(
        (), names, "write the graph after this transform, as a snapshot and as ONNX for Netron", "NAME"
    )
    log_level: str = _messages.flag(
        "WARNING",
        choice("CRITICAL", "ERROR", "WARN", "WARNING", "INFO", "DEBUG", "NOTSET"),
        "ERROR hides warnings, INFO adds each stage, DEBUG adds tracebacks",
        "LEVEL",
    )
    silent: bool = _messages.flag(False, switch, "leave out the closing summary")
    progress: bool | None = _messages.flag(None, switch, "show progress; by default only on a terminal")

    # The type that --narrow_io gives. It is kept apart from `precision`, so that compiling again in fp32 for
    # verification gives the same inputs and outputs.
    narrow_type: str | None = None
    # Whether --precision fp32 was given, which converts other floats. Without the flag the source's types are kept.
    converts_to_float32: bool = False
    # Whether 16-bit floats become float32 for the sake of --quantize. It stays set in the compile without that flag.
    widens_to_quantize: bool = False
    # The flags as they were given, for advice that repeats the command.
    typed: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def flags() -> dict[str, Flag]:
        return {field.name: field.metadata["flag"] for field in dataclasses.fields(Options) if field.metadata}

    @staticmethod
    def parse(**given: Any) -> Options:
        flags = Options.flags()
        values: dict[str, Any] = {}
        for name, value in given.items():
            if name not in flags:
                raise UsageError(f"there is no option '{name}'.{did_you_mean(name, flags)}")
            same_data = [other for other in SAMPLE_FLAGS if other in values and given[other] is value]
            if name in SAMPLE_FLAGS and same_data:
                values[name] = values[same_data[0]]  # an iterator that both flags were given can be read only once
            elif value is not None:
                try:
                    values[name] = flags[name].parse(value)
                except (ValueError, TypeError) as error:
                    raise UsageError(f"--{name} {_shown(value)}: {error}") from None
        infer_backend(values)
        check_combinations(values)
        narrow_type = NARROW_TYPES[values["precision"]] if values.get("narrow_io") else None
        values["converts_to_float32"] = values.get("precision") == "fp32"
        values |= with_picture_options(values)
        typed = {name: value for name, value in given.items() if value is not None}
        return Options(**values, narrow_type=narrow_type, typed=typed)

    @property
    def verifies(self) -> bool:
        return not (self.no_verify or self.dry_run)

    @property
    def sample_paths(self) -> list[Path]:
        """The files and folders of --calibration_data and --verify_inputs."""
        given = (self.calibration_data, self.verify_inputs)
        return [data.source for data in given if data and isinstance(data.source, Path)]

    @property
    def appended_paths(self) -> list[Path]:
        return [each.model for each in self.append if isinstance(each.model, Path)]

    @property
    def cuts(self) -> bool:
        """Whether a flag may name a tensor inside the model."""
        return bool(self.input or self.output or self.freeze_placeholder_with_value)

    @property
    def declared_dims(self) -> named_dims.NamedDims:
        """The sizes that the result must be right for: those of --dims, and of every profile of an engine."""
        return named_dims.overall(self.dims, self.engine_profiles)

    @property
    def engine_profiles(self) -> tuple[named_dims.NamedDims, ...]:
        return self.profile if self.backend == "tensorrt" else ()

    @property
    def names_nodes(self) -> bool:
        """Whether the source's names are needed after reading, even those of constants and of dead nodes."""
        return self.cuts or self.transformations_config is not None

    @property
    def ignored(self) -> list[str]:
        """The flags that were given, but that only another back end reads."""
        if self.backend == "tensorrt":
            return []
        also_read = {"opt_shape": self.tune or self.benchmark, "timing_cache": self.tune}
        for_engines = (name for name, each in self.flags().items() if each.group == _tensorrt.title)
        for_engines = (name for name in for_engines if not also_read.get(name))
        return [name for name in for_engines if (value := getattr(self, name)) is not False and value not in (None, ())]

    def output_path(self, source_name: str) -> Path:
        folder = self.output_dir or Path()
        if folder.suffix.lower() in BACKEND_BY_ENDING:
            return folder
        ending = next(suffix for suffix, backend in BACKEND_BY_ENDING.items() if backend == base_backend(self.backend))
        default = f"{source_name}.opt" if ending == ".onnx" else source_name
        return folder / f"{self.model_name or default}{ending}"


def _shown(value: Any) -> str:
    """The command line gives a list for a flag that is repeated."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    return value if isinstance(value, str) else textwrap.shorten(str(value), 80, placeholder=" ...")
