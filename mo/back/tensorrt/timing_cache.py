"""`--timing_cache`: the builder's measurements, kept from one build for the next."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mo.back.staging import staged
from mo.back.tensorrt.editions import Edition
from mo.back.tensorrt.log import raising_logged_errors
from mo.errors import UsageError


@contextlib.contextmanager
def timing_cache(edition: Edition, config: Any, path: Path | None) -> Iterator[None]:
    """A file that is no cache for this GPU and release is refused, and so never written over."""
    if path is None or not edition.has_timing_cache:
        yield
        return

    def refusal(cause: str) -> str:
        return f"--timing_cache: cannot use '{path}': {cause}\n  Name a new file."

    try:
        earlier = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise UsageError(refusal(error.strerror or str(error))) from error
    with raising_logged_errors(edition.trt, refusal):
        cache = config.create_timing_cache(earlier)
        if cache is None or not config.set_timing_cache(cache, False):
            raise UsageError(refusal(f"it is no timing cache for {edition} on this GPU"))
    with staged(path, [], "--timing_cache") as temporary:
        yield
        temporary.write_bytes(memoryview(cache.serialize()))
