"""The files of text that flags name, as editors and shells save them."""

from __future__ import annotations

import json
from pathlib import Path


def text_lines(path: Path) -> list[str]:
    """From UTF-8, or the UTF-16 that PowerShell's `>` writes. ValueError says why it cannot be read."""
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("it is not text in UTF-8 or UTF-16\n  Save it as UTF-8.") from None
    if "\0" in text:
        raise ValueError("it is not text")
    return text.splitlines()
