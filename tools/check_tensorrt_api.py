"""Check every class, member, enum and signature that mo uses against the real bindings of data-centre TensorRT.

    python -m tools.check_tensorrt_api ["10.3.*" "10.*" "11.*"]

The bindings install and import with no GPU, once empty libraries stand in for TensorRT's, which takes a C compiler. No
Builder can be made with them. So the uses are recorded on TensorRT-RTX, while ONNX's node cases are lowered for each
release, and those in code that needs a GPU are read from its source.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from tools.api_check.bindings import described
from tools.api_check.matching import faults
from tools.api_check.uses import recorded_uses, written_uses

RELEASES = ("10.3.*", "10.*", "11.*")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("releases", nargs="*", default=RELEASES, help="as pip takes them; each stands for its newest")
    parser.add_argument("--cache", type=Path, default=Path("build/bindings"), help="where the bindings go")
    arguments, failed = parser.parse_args(), False
    for release in arguments.releases:
        api = described(release, arguments.cache)
        uses = recorded_uses(api) | written_uses(api)
        found = [*faults(uses, api), *api["faults"]]
        print(f"TensorRT {api['version']}: {len(uses)} uses, {len(found)} faults", *sorted(found), sep="\n  ")
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
