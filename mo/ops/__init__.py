"""What the compiler knows about each op: one record, which the file of its family fills in."""

from mo.ops import families  # noqa: F401 (they define the records)
