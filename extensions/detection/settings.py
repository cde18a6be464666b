"""DetectionOutput's attributes, which have the names and meanings of OpenVINO's DetectionOutput-8."""

from __future__ import annotations

from typing import Any, NamedTuple

import mo

_CORNER, _CENTER_SIZE = "caffe.PriorBoxParameter.CORNER", "caffe.PriorBoxParameter.CENTER_SIZE"
_DEFAULTS = {
    "background_label_id": 0,
    "clip_after_nms": 0,
    "clip_before_nms": 0,
    "code_type": _CORNER,
    "confidence_threshold": 0.0,
    "top_k": -1,
    "variance_encoded_in_target": 0,
}
_REQUIRED = ("keep_top_k", "nms_threshold")
_ONLY_VALUE = {"share_location": 1, "decrease_label_id": 0, "normalized": 1}
_IGNORED = ("input_height", "input_width", "objectness_score")  # they matter only to forms that are refused


class Settings(NamedTuple):
    background: int
    top_k: int  # candidates of each class, before suppression; -1 for all
    keep_top_k: int  # boxes of each image, after it; -1 for all
    confidence_threshold: float
    nms_threshold: float
    is_centred: bool
    has_variances: bool
    clips_before: bool
    clips_after: bool


def settings_of(op: mo.Op) -> Settings:
    known = (*_REQUIRED, *_DEFAULTS, *_ONLY_VALUE, *_IGNORED)
    given: dict[str, Any] = _DEFAULTS | op.attrs
    if unknown := given.keys() - known:
        raise mo.MoError(f"DetectionOutput has no attribute '{min(unknown)}'\n  It has {', '.join(known)}.")
    for name in _REQUIRED:
        if name not in given:
            raise mo.MoError(f"DetectionOutput needs the attribute '{name}'")
    if isinstance(given["keep_top_k"], tuple) and given["keep_top_k"]:
        given["keep_top_k"] = given["keep_top_k"][0]

    def value(name: str, is_supported: Any, supported: str) -> Any:
        if not is_supported(given[name]):
            raise mo.MoError(f"DetectionOutput does not support {name}={given[name]!r}\n  It must be {supported}.")
        return given[name]

    def switch(name: str) -> bool:
        return bool(value(name, lambda x: x in (0, 1), "true or false"))

    def count(name: str) -> int:
        return value(name, lambda x: isinstance(x, int) and (x > 0 or x == -1), "a positive whole number, or -1")

    for name, only in _ONLY_VALUE.items():
        if name in given:
            value(name, (only,).__contains__, "true" if only else "false")
    code_type = value("code_type", lambda x: x in (_CORNER, _CENTER_SIZE), f"'{_CORNER}' or '{_CENTER_SIZE}'")
    return Settings(
        background=value("background_label_id", lambda x: isinstance(x, int), "a whole number"),
        top_k=count("top_k"),
        keep_top_k=count("keep_top_k"),
        confidence_threshold=value("confidence_threshold", lambda x: isinstance(x, int | float) and x == x, "a number"),
        nms_threshold=value("nms_threshold", lambda x: isinstance(x, int | float) and 0 <= x <= 1, "from 0 to 1"),
        is_centred=code_type == _CENTER_SIZE,
        has_variances=not switch("variance_encoded_in_target"),
        clips_before=switch("clip_before_nms"),
        clips_after=switch("clip_after_nms"),
    )
