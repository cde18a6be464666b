"""The parts of `tools.check_tensorrt_api`."""
