"""Every flag, declared once. The command line and `convert_model` both take these."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from mo.errors import UsageError, did_you_mean
from mo.options.flag import Flag, choice, flag, names, paths_or_objects, switch

_BACKENDS = {".onnx": "onnx", ".engine": "tensorrt", ".plan": "tensorrt", ".xml": "ir"}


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
    opset: int | None = flag(None, int, "the opset to write; by default the source's", group="output", metavar="N")

    trust_dim_names: bool = flag(False, switch, "take input dims of the same name to be equal", group="interface")

    extensions: tuple[Any, ...] = flag(
        (),
        paths_or_objects,
        "Python files and folders that hold rules, graph transforms and op definitions",
        group="transforms",
        metavar="PATH",
        repeats=True,
    )
    disable: tuple[str, ...] = flag((), names, "transforms to skip", group="transforms", metavar="NAME", repeats=True)
    enable: tuple[str, ...] = flag(
        (), names, "transforms to run that are off by default", group="transforms", metavar="NAME", repeats=True
    )

    no_verify: bool = flag(False, switch, "do not check the result against the source", group="verification")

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
                    raise UsageError(f"--{name} {value}: {error}") from None
        backend = _BACKENDS.get(Path(values.get("output_dir", "")).suffix.lower())
        if backend and values.setdefault("backend", backend) != backend:
            raise UsageError(f"--backend {values['backend']} does not write '{values['output_dir']}'")
        return Options(**values)

    def output_path(self, source_name: str) -> Path:
        folder = self.output_dir or Path()
        if folder.suffix.lower() in _BACKENDS:
            return folder
        ending = next(suffix for suffix, backend in _BACKENDS.items() if backend == self.backend)
        default = f"{source_name}.opt" if self.backend == "onnx" else source_name
        return folder / f"{self.model_name or default}{ending}"
