"""How the values of one set of generated inputs are distributed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

IntegerMode: TypeAlias = Literal["any", "modest", "small", "counting", "one", "flattening", "binary", "zero"]
"""Fallbacks for a source that refuses random integers, from the least restricted down.

Only "any" follows the distribution's kind. "counting" (0, 1, 2...) suits axes, and "flattening" (-1, 1, 1...) suits the
target shape of a Reshape.
"""

Kind: TypeAlias = Literal[
    "uniform",
    "wide",
    "special",
    "ties",
    "zeros",
    "patches",
    "large",
    "spikes",
    "offset",
    "padded",
    "out of range",
    "far out of range",
    "integer bounds",
    "sentinels",
]


@dataclass(frozen=True)
class Distribution:
    """
    Attributes:
        kind: One of these:
            "uniform": from `low` to `high`.
            "wide": log-uniform up to the input's largest magnitude, with special values in a quarter of the places.
            "special": only zero, boundary values, round numbers and the ends of the valid range.
            "ties": only -1, 0 and 1, so that many values are equal.
            "zeros": only zero, as in silence or a black image.
            "patches": constant over whole regions. A deep network averages noise out, and sees all of it alike.
            "large": uniform, but integers that cannot overflow exceed what narrower types hold.
            "spikes": silence, and then noise with rare outliers, of which the last is the largest.
            "offset": little variation around a high level, as in air pressures or timestamps.
            "padded": uniform, but a matrix of integers that are no indices is drawn as a mask.
            "out of range": uniform, but indices that the source clamps or replaces pass the end of their table.
            "far out of range": the same, with indices as large as hashes are.
            "integer bounds": special for integers, and uniform for floats.
            "sentinels": uniform, but each row of floats has one boundary value, such as -999 for a missing one.
        within_result: Keep even extreme indices within the result's range, for a source that refused its own.
        seed: Seeds the generator. It also rotates the special values and alternates the switches.
        overrides: What to feed the inputs that have defaults. None leaves them out.
        masks: For masks and other bool tensors: the side of the padding, random holes, all true or all false.
        frees_masks: Draw a float mask like any other float.
        switches: Values for the inputs that are a single bool, in place of those that the seed picks.
        keeps_outputs_short: Scale down a float vector that sizes depend on, such as the voice of a speech model.
    """

    kind: Kind = "uniform"
    low: float = -2
    high: float = 2
    seed: int = 0
    integers: IntegerMode = "any"
    overrides: Literal["near", "negated"] | None = None
    masks: Literal["right", "left", "holes", "on", "off"] = "holes"
    frees_masks: bool = False
    switches: tuple[bool, ...] = ()
    keeps_outputs_short: bool = False
    within_result: bool = False

    @property
    def is_tiny(self) -> bool:
        return self.high - self.low <= 0.1

    @property
    def has_fixed_integers(self) -> bool:
        """Whether integers follow a fallback pattern, whatever their range."""
        return self.integers not in ("any", "modest")

    @property
    def is_extreme(self) -> bool:
        """Whether the source may overflow or be ill-conditioned on such values."""
        if self.masks == "off" or self.overrides == "negated":  # a row with no token, or a negative variance
            return True
        return self.kind not in ("uniform", "patches") or self.is_tiny or self.high - self.low >= 5
