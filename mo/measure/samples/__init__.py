"""Reading the samples of `--verify_inputs` and `--calibration_data`. Start at `reading`."""
