import errno
import os

import pytest

from mo.graph.storage import SourceFile, Span


def refuse_after_ten_bytes(source, target, count, at, to):
    if at > 3:
        raise OSError(errno.EXDEV, "across devices")
    return os.pwrite(target, os.pread(source, 10, at), to)


@pytest.mark.parametrize("system", ["as it is", "without the call", "refusing midway"])
def test_a_span_is_copied_whatever_the_system_offers(tmp_path, monkeypatch, system):
    content = bytes(range(200))
    (tmp_path / "source").write_bytes(content)
    if system == "without the call":
        monkeypatch.delattr(os, "copy_file_range", raising=False)
    elif system == "refusing midway":
        monkeypatch.setattr(os, "copy_file_range", refuse_after_ten_bytes, raising=False)
    with (tmp_path / "target").open("wb") as file:
        file.write(b"head")
        Span(SourceFile(tmp_path / "source"), 3, 100).copy_to(file)
        file.write(b"tail")
    assert (tmp_path / "target").read_bytes() == b"head" + content[3:103] + b"tail"
