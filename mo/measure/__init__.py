"""Running a model and looking at its tensors. An `Executable` runs it, and a `Dataset` has the inputs to run it on."""
