"""A file for each family of ops. Importing them fills the table in `support`."""

from mo.back.tensorrt.converters import (  # noqa: F401
    control_flow,
    convolution,
    elementwise,
    indexing,
    matrices,
    movement,
    normalization,
    quantization,
    recurrent,
    reduction,
    sampling,
    sources,
)
