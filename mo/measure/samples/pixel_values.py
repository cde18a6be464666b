"""From a picture's pixels to the values that an input takes. Where the flags leave that open, it is refused."""

from __future__ import annotations

import numpy as np

from mo.errors import UsageError
from mo.graph import Data
from mo.graph.tensor import Array
from mo.options.pixels import are_for_bytes, are_for_unit_range, unit_statistics_error
from mo.options.sample_data import PictureOptions

_BYTE_WHITE, _WORD_WHITE = 255, 65535
_DARK_BITS = 14  # cameras and scanners store 10, 12 or 14 bits in 16
_CHOICES = """\
  Say which, with one of these. They normalize the pictures alone, and leave the model as it is:
    --pixels imagenet   for 0..1 with ImageNet's mean and std, as most of torchvision and timm take
    --pixels 0..1       or --pixels -1..1, or --pixels 0..255
    --pixels "mean=[0.5,0.5,0.5],std=[0.25,0.25,0.25]"
  Add ,bgr for a model that takes BGR. Or have the result normalize, with --mean_values and --scale_values."""


def input_values(stored: Array, white: int, data: Data, options: PictureOptions) -> Array:
    """`stored` is height, width and channels in RGB order, from 0 to `white`."""
    pixels, channels = options.pixels, stored.shape[-1]
    low, high = _range_of(data, white, options)
    values = low + stored.astype(np.float64) * (high - low) / white
    if pixels.is_bgr:
        values = _red_and_blue_swapped(values)
    for name, numbers in (("mean", pixels.mean), ("std", pixels.std)):
        if len(numbers) not in (0, 1, channels):
            raise UsageError(
                f"--pixels has {len(numbers)} values for the {name}, but '{data.name}' has {channels} channel(s)\n"
                '  Give one value, or one for each channel, as in --pixels "mean=0.45,std=0.225".'
            )
    values = (values - np.array(pixels.mean or 0)) / np.array(pixels.std or 1)
    if options.reverses_channels:
        values = _red_and_blue_swapped(values)
    return values if takes_floats(data) else np.rint(values).astype(np.int64)


def white_of_16_bits(brightest: int, data: Data, options: PictureOptions) -> int:
    """The stored value that stands for white. A file does not say how many of its 16 bits are in use."""
    pixels = options.pixels
    if pixels.range is None and takes_floats(data):
        raise UsageError(
            f"it is a 16-bit picture, and no flag says what range of floats '{data.name}' takes\n"
            "  Give --pixels 0..65535 for the values as they are stored, or a range and the bits that are in use, as "
            "in --pixels 0..1,bits=12."
        )
    if pixels.bits is not None:
        if brightest >= 2**pixels.bits:
            raise UsageError(f"it holds {brightest}, which is beyond the {pixels.bits} bits that --pixels gives")
        return (1 << pixels.bits) - 1
    is_fed_as_stored = _range_of(data, _WORD_WHITE, options) == (0, _WORD_WHITE)
    if 0 < brightest < 2**_DARK_BITS and not is_fed_as_stored:
        raise UsageError(
            f"it is a 16-bit picture whose values reach only {brightest}, so it would be nearly black\n"
            "  Add the bits that are in use to --pixels, as in bits=12, or bits=16 if it is that dark."
        )
    return _WORD_WHITE


def takes_floats(data: Data) -> bool:
    return data.dtype is not None and data.dtype.is_float


def _red_and_blue_swapped(values: Array) -> Array:
    channels = values.shape[-1]
    return values if channels == 1 else values[..., [2, 1, 0, 3][:channels]]


def _range_of(data: Data, white: int, options: PictureOptions) -> tuple[float, float]:
    """The values of black and white, before the mean and std of --pixels."""
    pixels, means, scales = options.pixels, options.means, options.scales
    low, high = pixels.range or (0, _BYTE_WHITE)
    if not takes_floats(data):
        if pixels.mean or pixels.std or high - low < _BYTE_WHITE:
            raise UsageError(
                f"--pixels makes fractions, but '{data.name}' takes {data.dtype}\n"
                "  Leave it out. To normalize inside the result, give --mean_values and --scale_values."
            )
        if pixels.range is None and data.dtype is not None and data.dtype.bits > 8:
            return 0, white
        return low, high
    result_normalizes = any(means) or any(scale != 1 for scale in scales)
    if pixels.range is None and not result_normalizes:
        raise UsageError(
            f"'{data.name}' takes floats, and no flag says which values it takes for a picture\n{_CHOICES}"
        )
    if result_normalizes and (pixels.mean or pixels.std or low < 0 or (high <= 1 and are_for_bytes(means, scales))):
        raise UsageError(
            "the pictures would be normalized twice: by --pixels, and by the means and scales in the result\n"
            "  Leave out --pixels, or leave out the means and scales to keep the model's interface."
        )
    if high == _BYTE_WHITE and are_for_unit_range(means, scales):
        error = unit_statistics_error(means, scales, "the pictures are fed")
        if are_for_bytes(means, scales):
            raise error
        raise UsageError(f"{error}\n  Or keep them, for a result that takes 0 to 1, and give --pixels 0..1.")
    return low, high
