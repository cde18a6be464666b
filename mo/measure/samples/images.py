"""Image files as values for an input: rotated by their EXIF data, and with the input's channels, size and layout."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mo.errors import UsageError, missing_extra
from mo.graph import Data, Dim, Shape, dims
from mo.graph.tensor import Array
from mo.measure.samples.pixel_values import input_values, takes_floats, white_of_16_bits
from mo.measure.samples.splitting import declared_shape
from mo.options.sample_data import PictureOptions

SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_MODES: dict[Dim | None, str] = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels


def require_pillow() -> None:
    try:
        import PIL.Image  # noqa: F401
    except ImportError:
        raise UsageError(missing_extra("reading pictures", "pillow", "pictures")) from None


def _channel_axes(shape: Shape) -> list[int]:
    return [axis for axis in (-3, -1) if len(shape) in (3, 4) and shape[axis] in _MODES]


def takes_float_images(data: Data) -> bool:
    shape = declared_shape(data) or ()
    return takes_floats(data) and len(shape) == 4 and bool(_channel_axes(shape))


def batches(files: Sequence[Path], data: Data, options: PictureOptions) -> Iterator[tuple[Path, Array]]:
    """Arrays for the input `data`, each with its first file. The last batch is padded with the first images."""
    shape = declared_shape(data) or ()
    channel_axes = _channel_axes(shape)
    if len(channel_axes) != 1:
        raise UsageError(
            f"pictures need an input with 1, 3 or 4 channels either before or after its height and width, "
            f"but '{data.name}' is {dims.show(shape)}\n  Give arrays instead, or fix the channels with --input_shape."
        )
    is_channels_last = channel_axes == [-1]
    height_and_width = shape[-3:-1] if is_channels_last else shape[-2:]
    mode = _MODES[shape[channel_axes[0]]]
    count = _clamp(1, shape[0]) if len(shape) == 4 else 1

    def values(file: Path, height_and_width: Shape) -> Array:
        return input_values(*_pixels(file, mode, height_and_width, data, options), data, options)

    for start in range(0, len(files), count):
        first = values(files[start], height_and_width)
        others = (values(files[(start + at) % len(files)], first.shape[:2]) for at in range(1, count))
        batch = np.stack([first, *others])
        batch = batch if is_channels_last else batch.transpose(0, 3, 1, 2)
        yield files[start], batch if len(shape) == 4 else batch[0]


def _pixels(file: Path, mode: str, height_and_width: Shape, data: Data, options: PictureOptions) -> tuple[Array, int]:
    """The pixels as [height, width, channels], and the value that stands for white."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as stored:
            is_16_bit = _is_16_bit(stored)
            picture: Any = ImageOps.exif_transpose(stored)
        size = _clamp(picture.width, height_and_width[1]), _clamp(picture.height, height_and_width[0])
        if is_16_bit and picture.mode.startswith("I"):
            grey = np.asarray(picture).astype(np.float32)
            white = white_of_16_bits(int(grey.max()), data, options)
            grey = np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR))
            return np.dstack([np.full_like(grey, white) if band == "A" else grey for band in mode]), white
        if picture.mode in ("I", "F"):
            raise ValueError("its pixels have no fixed range, so give it as an array")
        if is_16_bit:
            _check_upper_bytes(np.asarray(picture.convert("RGB")), options)
        return np.atleast_3d(picture.convert("RGBA").convert(mode).resize(size, Image.Resampling.BILINEAR)), 255
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, UsageError) as error:
        raise UsageError(f"cannot read the picture '{file}': {error}") from error


def _is_16_bit(stored: Any) -> bool:
    """Call it before the pixels are loaded. For a colour image, only the decoder's arguments show it."""
    if stored.mode.startswith("I;16") or (stored.mode == "I" and stored.format == "PPM"):
        return True
    return any(re.search(r";16[BLN]", str(tile[3])) for tile in getattr(stored, "tile", None) or ())


def _check_upper_bytes(upper: Array, options: PictureOptions) -> None:
    """Pillow reads only the upper byte of 16-bit colours, which will do if the picture uses its whole range."""
    bits = options.pixels.bits
    if bits != 16 and (bits is not None or upper.max() < 64):
        raise UsageError(
            "it is a 16-bit picture in colour that would be nearly black, as only its upper 8 bits can be read\n"
            "  Give it as an array, or add bits=16 to --pixels if it is that dark."
        )


def _clamp(size: int, dim: Dim | None) -> int:
    low, high = (size, size) if dim is None else dims.bounds(dim)
    return int(max(low, min(size, high), 1))
