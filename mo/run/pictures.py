"""Pictures as values for an input: upright, in RGB from 0 to 255, and resized where the input needs that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mo.errors import UsageError, missing_extra
from mo.graph import Dim, Shape, dims
from mo.graph.tensor import Array

ENDINGS = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_MODES: dict[Dim | None, str] = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels


def require_pillow() -> None:
    try:
        import PIL.Image  # noqa: F401
    except ImportError:
        raise UsageError(missing_extra("reading pictures", "pillow", "pictures")) from None


def batches(files: Sequence[Path], name: str, shape: Shape | None) -> Iterator[tuple[Path, Array]]:
    """Arrays for the input `name`, each with its first file. The first pictures fill up the last batch."""
    shape = shape or ()
    channel_axes = [axis for axis in (-3, -1) if len(shape) in (3, 4) and shape[axis] in _MODES]
    if len(channel_axes) != 1:
        raise UsageError(
            f"pictures need an input with 1, 3 or 4 channels either before or after its height and width, "
            f"but '{name}' is {dims.show(shape)}\n  Give arrays instead, or fix the channels with --input_shape."
        )
    are_last = channel_axes == [-1]
    mode, sides = _MODES[shape[channel_axes[0]]], shape[-3:-1] if are_last else shape[-2:]
    count = _nearest(1, shape[0]) if len(shape) == 4 else 1
    for start in range(0, len(files), count):
        first = _pixels(files[start], mode, sides)
        others = (_pixels(files[(start + at) % len(files)], mode, first.shape[:2]) for at in range(1, count))
        batch = np.stack([first, *others])
        batch = batch if are_last else batch.transpose(0, 3, 1, 2)
        yield files[start], batch if len(shape) == 4 else batch[0]


def _pixels(file: Path, mode: str, sides: Shape) -> Array:
    """Height, width and channels."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as stored:
            picture: Any = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I;16"):  # converting would clip it to white
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            if picture.mode in ("I", "F"):
                raise ValueError("its pixels have no fixed range, so give it as an array")
            picture = picture.convert("RGBA").convert(mode)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"cannot read the picture '{file}': {error}") from error
    size = _nearest(picture.width, sides[1]), _nearest(picture.height, sides[0])
    return np.atleast_3d(picture.resize(size, Image.Resampling.BILINEAR))


def _nearest(size: int, dim: Dim | None) -> int:
    low, high = (size, size) if dim is None else dims.bounds(dim)
    return int(max(low, min(size, high), 1))
