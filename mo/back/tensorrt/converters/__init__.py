"""A file for each family of ops. Importing them fills the table in `support`."""

from mo.back.tensorrt.converters import (  # noqa: F401
    attention,
    control_flow,
    convolution,
    elementwise,
    gather_scatter,
    matrices,
    normalization,
    quantization,
    recurrent,
    reduction,
    sampling,
    shuffles_and_slices,
    sources,
)
