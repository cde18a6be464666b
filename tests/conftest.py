import os

from hypothesis.internal.conjecture import providers

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Hypothesis also draws from the literals of whichever modules happen to be imported, so that even a seeded test would
# depend on the tests that ran before it. There is no setting for that.
providers._get_local_constants = lambda: providers._local_constants
