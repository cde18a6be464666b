"""What the writer and the reader of snapshots agree on. docs/snapshots.md is the specification."""

from __future__ import annotations

import math
import re
import struct
from pathlib import Path
from typing import TypeGuard

ROOT = "mo_snapshot"
VERSION = 1

_UNSAFE = re.compile("[\\\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2})?")
_USUAL_NAN = "7ff8000000000000"


class BadValue(Exception):
    """The text of an XML attribute is not what the format allows. A plain ValueError would hide our own bugs."""


def is_snapshot(source: object) -> TypeGuard[Path]:
    return isinstance(source, Path) and source.suffix.lower() == ".xml"


def weights_path(path: Path) -> Path:
    return path.with_suffix(".bin")


def escaped(text: str | bytes) -> str:
    """Any bytes as text that XML carries unchanged."""
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    return _UNSAFE.sub(lambda x: "".join(f"\\x{byte:02x}" for byte in x[0].encode(errors="surrogateescape")), text)


def unescaped(text: str) -> bytes:
    def byte(found: re.Match[bytes]) -> bytes:
        if found[1] is None:
            raise BadValue("a backslash must be written \\x5c")
        return bytes([int(found[1][1:], 16)])

    return _ESCAPE.sub(byte, text.encode())


def float_text(number: float) -> str:
    """Text from which the very same 64 bits come back."""
    if not math.isnan(number):
        return repr(float(number))
    bits = struct.pack(">d", number).hex()
    return "nan" if bits == _USUAL_NAN else f"nan:{bits}"


def float_from(text: str) -> float:
    if re.fullmatch("nan(:[7f]ff[0-9a-f]{13})?", text):
        return struct.unpack(">d", bytes.fromhex(text[4:] or _USUAL_NAN))[0]
    if not re.fullmatch(r"[-+]?(inf|([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)", text):
        raise BadValue("expected a number")
    return float(text)
