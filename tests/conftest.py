import contextlib
import importlib
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Hypothesis also draws from the literals of whichever of our modules are imported, and has no setting against that.
# With all of them imported first, a seeded test does not depend on the tests that were collected or run before it.
ROOT = Path(__file__).parent.parent
for folder, package in (("mo", "mo"), ("extensions", "mo_extensions"), ("tools", "tools")):
    for path in sorted((ROOT / folder).rglob("*.py")):
        if path.stem != "__main__":
            name = ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts])
            with contextlib.suppress(ModuleNotFoundError):  # a tool may need TensorRT
                importlib.import_module(name.removesuffix(".__init__"))
