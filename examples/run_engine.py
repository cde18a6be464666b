"""Load an engine and run it once on random inputs of its usual shapes. This needs an NVIDIA GPU, and nothing of mo's.

pip install cuda-bindings ml_dtypes numpy tensorrt-rtx    # or tensorrt: the edition that built the engine
mo model.onnx -o model.engine --input "image[1..8,3,224,224]"
python examples/run_engine.py model.engine

It covers engines whose output shapes follow from their input shapes.
"""

import argparse
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from cuda.bindings import driver

try:
    import tensorrt as trt
except ImportError:
    import tensorrt_rtx as trt

TYPES_NUMPY_LACKS = {trt.DataType.BF16: ml_dtypes.bfloat16, trt.DataType.FP8: ml_dtypes.float8_e4m3fn}


def numpy_type(tensorrt_type):
    return TYPES_NUMPY_LACKS.get(tensorrt_type) or trt.nptype(tensorrt_type)


def checked(result):
    """A call of the driver returns its status, and then what it made, if anything."""
    status, *made = result
    if status != driver.CUresult.CUDA_SUCCESS:
        sys.exit(f"the GPU's driver reports {status.name}")
    return made[0] if made else None


def parse_arguments(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", type=Path)
    parser.add_argument(
        "--allow_host_code",
        action="store_true",
        help="run the CPU code that an engine built with --version_compatible carries; only for a file that you trust",
    )
    return parser.parse_args(arguments)


def main(path, allow_host_code):
    checked(driver.cuInit(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(0))))))
    stream = checked(driver.cuStreamCreate(0))

    logger = trt.Logger()
    if hasattr(trt.INetworkDefinition, "add_plugin_v3"):  # RTX has no plugins
        trt.init_libnvinfer_plugins(logger, "")
    runtime = trt.Runtime(logger)
    runtime.engine_host_code_allowed = allow_host_code
    engine = runtime.deserialize_cuda_engine(path.read_bytes())
    if engine is None:
        message = f"{path} does not load on this GPU with this version of TensorRT."
        if not allow_host_code:
            message += " If it was built with --version_compatible and you trust it, give --allow_host_code."
        sys.exit(message)
    context = engine.create_execution_context()
    context.nvtx_verbosity = trt.ProfilingVerbosity.NONE
    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
    outputs = [name for name in names if name not in inputs]

    for name in inputs:
        if -1 in tuple(engine.get_tensor_shape(name)):
            _, usual, _ = engine.get_tensor_profile_shape(name, 0)
            context.set_input_shape(name, usual)

    arrays, addresses = {}, {}
    for name in inputs + outputs:
        shape, dtype = tuple(context.get_tensor_shape(name)), numpy_type(engine.get_tensor_dtype(name))
        array = arrays[name] = np.asarray(np.random.default_rng(0).random(shape), dtype)
        addresses[name] = checked(driver.cuMemAlloc(max(array.nbytes, 1)))
        context.set_tensor_address(name, int(addresses[name]))

    for name in inputs:
        checked(driver.cuMemcpyHtoDAsync(addresses[name], arrays[name].ctypes.data, arrays[name].nbytes, stream))
    if not context.execute_async_v3(int(stream)):
        sys.exit("the engine did not run")
    for name in outputs:
        checked(driver.cuMemcpyDtoHAsync(arrays[name].ctypes.data, addresses[name], arrays[name].nbytes, stream))
    checked(driver.cuStreamSynchronize(stream))

    for name in outputs:
        print(name, arrays[name].shape, arrays[name].reshape(-1)[:8])
    for address in addresses.values():
        checked(driver.cuMemFree(address))


if __name__ == "__main__":
    given = parse_arguments()
    main(given.engine, given.allow_host_code)
