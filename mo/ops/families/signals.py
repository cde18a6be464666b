"""Fourier transforms and their windows."""

from __future__ import annotations

from mo.ops.axes import BY_SAMPLE
from mo.ops.record import Trait, define
from mo.ops.reference import by_reference

define("DFT", Trait.GROWS, evaluate=by_reference(1 << 14))
define("STFT", Trait.GROWS, axes=BY_SAMPLE, evaluate=by_reference(1 << 12))
define("BlackmanWindow HammingWindow HannWindow", evaluate=by_reference(1 << 14))
