"""The flags that shaped a result, as its metadata and its report record them."""

from __future__ import annotations

import onnx

from mo.options.command_line import flag_words
from mo.options.options import Options
from mo.version import __version__

VERSION_KEY, FLAGS_KEY = "mo.version", "mo.flags"
RANGES_KEY = "mo.input_ranges"  # the writer fills this in


def recorded_flags(options: Options) -> str:
    """In the order of their declarations, and without those that have their default values."""
    defaults = Options()
    values: dict[str, object] = {}
    for name, flag in Options.flags().items():
        value = getattr(options, name)
        is_default = value == getattr(defaults, name) and not (name == "precision" and options.converts_to_float32)
        if is_default or name in options.ignored or not flag.shapes_result(options):
            continue
        if value is True:
            values[name] = True
        elif flag.stands_alone:
            values[name] = list(map(flag.spell, value))
        else:
            values[name] = flag.spell(value)
    return " ".join(flag_words(values))


def record_in_metadata(header: onnx.ModelProto, options: Options) -> None:
    """A source that mo wrote was shaped by its own flags, so those stay, each compile's on a line."""
    entries = {entry.key: entry for entry in header.metadata_props}
    earlier = entries[FLAGS_KEY].value if FLAGS_KEY in entries else ""
    lines = [str(line) for line in (earlier, recorded_flags(options)) if line]
    for key, text in ((VERSION_KEY, __version__), (FLAGS_KEY, "\n".join(lines))):
        if text:
            entry = entries.get(key) or header.metadata_props.add(key=key)
            entry.value = text.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
