"""A file for each family of ops. Importing them fills the table in `support`."""

from mo.back.tensorrt.converters import elementwise

__all__ = ["elementwise"]
