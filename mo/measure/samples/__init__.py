"""Read the samples of `--verify_inputs` and `--calibration_data`.

Start at `reading`. `sample_files` finds the files; `array_files`, `tensor_files` and `images` read each format; and
`splitting` matches arrays with inputs and splits them into feeds.
"""
