"""Telling what a file is, when it is no model that mo reads, and how to get ONNX from it."""

from __future__ import annotations

import contextlib
import re
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path

from mo.errors import MoError, did_you_mean

_AGAIN = "Copy or download the file again."
_TORCH = "Load it in PyTorch, and export the model with torch.onnx.export."
_KERAS = 'Load it in Keras, and call model.export("model.onnx", format="onnx"), or use tf2onnx.'
_SAVED_MODEL = "Convert it: python -m tf2onnx.convert --saved-model FOLDER --output model.onnx"
_UNPACK = "Unpack it, and give the .onnx file inside."
_WEIGHTS_ONLY = "Load it into its model in the framework that it came from, and export that to ONNX."
_ONE_WAY = "That cannot be turned back: give the ONNX model that it was made from."

_BY_CONTENT = (
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    (
        rb"(?is)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b",
        "a saved web page",
        "Download the file itself, by its raw link: on Hugging Face, /resolve/ in place of /blob/.",
    ),
    (rb"(?s)[^<]{0,8}(<[?!][^>]*>\s*)*<net\b", "a model in OpenVINO's IR", _ONE_WAY),
    (rb"(?s).{4}TFL3", "a TFLite model", "Convert it: python -m tf2onnx.convert --tflite FILE --output model.onnx"),
    (rb"(?s).{4}ORTM", "a model in ONNX Runtime's own format", _ONE_WAY),
    (rb"\x89HDF\r\n", "an HDF5 file, as Keras saves", _KERAS),
    (rb"[fpv]trt", "a TensorRT engine", _ONE_WAY),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch checkpoint", _TORCH),
    (rb"GGUF", "a GGUF file", _WEIGHTS_ONLY),
    (rb'(?s).{4}\0{4}\{"', "a safetensors file, with weights and no graph", _WEIGHTS_ONLY),
    (rb"(?s)\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar", "an archive", _UNPACK),
    (rb"(?s)\x08\x01\x12.{1,5}\x0a.*(serve|StatefulPartitionedCall)", "a TensorFlow SavedModel", _SAVED_MODEL),
    (
        rb"(?s)\x0a.{1,5}\x0a.{1,200}\x12(\x0bPlaceholder|\x05Const)",
        "a TensorFlow GraphDef",
        "Convert it with python -m tf2onnx.convert --graphdef.",
    ),
    (rb"\s*[{[]\s*[\"{]", "JSON", "Give the .onnx file that came with it. If it is ONNX as JSON, save it as binary."),
    (
        rb"\s*<?\s*ir_version\s*:",
        "ONNX as text",
        "Load it with onnx.load, and save it under a name that ends in .onnx.",
    ),
    (rb"\0{64}", "filled with zeros", _AGAIN),
)
_BY_MEMBER = (
    (r"(?i)\.onnx$", "a zip archive", _UNPACK),
    (r"(data|constants)\.pkl$|archive_format$", "a PyTorch checkpoint", _TORCH),
    (r"model\.weights\.h5$", "a Keras model", _KERAS),
)
_BY_NAME = (
    (r"saved_model\.pb(txt)?$", "a TensorFlow SavedModel", _SAVED_MODEL),
    (r"\.(engine|plan|trt)$", "by its name a TensorRT engine", _ONE_WAY),
    (r"\.(pdmodel|pdiparams)$", "by its name a Paddle model", "Convert it with paddle2onnx."),
    (r"\.onnx[._]data$", "by its name a model's external data", "Give the .onnx file beside it."),
)
_SNAPSHOT = re.compile(rb"(?s)[^<]{0,8}(<\?[^>]*>\s*)?<mo_snapshot\b")


def what_it_is(path: Path) -> str | None:
    """The rest of a message that begins with the path, if the file is of a kind that is known."""
    found = _folder(path) if path.is_dir() else _file(path)
    return found and f"is {found[0]}, not an ONNX model\n  {found[1]}"


@contextlib.contextmanager
def opening(path: Path) -> Iterator[None]:
    """Refuse what is no plain file, and explain any failure to read."""
    try:
        if stat.S_ISDIR(mode := path.stat().st_mode):
            raise MoError(f"'{path}' {what_it_is(path)}")
        if not stat.S_ISREG(mode):
            raise MoError(f"'{path}' is a pipe or a device, and mo reads weights in place\n  Save it as a file first.")
        yield
    except OSError as error:
        raise MoError(_why_unreadable(path, error)) from error


def _why_unreadable(path: Path, error: OSError) -> str:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        return f"cannot read '{error.filename or path}': {error.strerror or error}\n  Check the file's permissions."
    hint = ""
    if path.is_symlink():
        hint = f" It is a link to '{path.readlink()}', which is missing."
    elif re.match(r"\w{2,}:[/\\]", str(path)):
        hint = " mo works offline: download the model first."
    else:
        with contextlib.suppress(OSError):
            hint = did_you_mean(path.name, _models_in(path.parent))
    return f"cannot read '{path}': there is no such file\n  Check the path.{hint}"


def _models_in(folder: Path) -> list[str]:
    return sorted(file.name for file in folder.iterdir() if file.suffix.lower() in (".onnx", ".xml"))


def _folder(path: Path) -> tuple[str, str]:
    if any((path / name).exists() for name in ("saved_model.pb", "saved_model.pbtxt")):
        return "the folder of a TensorFlow SavedModel", _SAVED_MODEL
    inside = [f"'{path / name}'" for name in _models_in(path)[:3]]
    return "a folder", f"Give the model's file{', such as ' if inside else ''}{' or '.join(inside)}."


def _file(path: Path) -> tuple[str, str] | None:
    with path.open("rb") as file:
        head = file.read(4096)
    if not head:
        return "an empty file", _AGAIN
    if head.startswith(b"PK"):
        return _zip(path)
    if _SNAPSHOT.match(head) and path.suffix.lower() != ".xml":
        return "a snapshot", "Give it a name that ends in .xml, with its .bin beside it."
    found = [(kind, remedy) for pattern, kind, remedy in _BY_CONTENT if re.match(pattern, head)]
    found += [(kind, remedy) for pattern, kind, remedy in _BY_NAME if re.search(pattern, path.name.lower())]
    if path.suffix.lower() == ".bin" and (twin := path.with_suffix(".xml")).is_file():
        found.insert(0, ("a file of weights", f"Give '{twin}'."))
    return next(iter(found), None)


def _zip(path: Path) -> tuple[str, str]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        return "a zip archive that is cut short", _AGAIN
    for pattern, kind, remedy in _BY_MEMBER:
        if any(re.search(pattern, member) for member in members):
            return kind, remedy
    return "a zip archive", "It holds no .onnx file: export the model to ONNX from the framework that it came from."
