"""Print the extra that installs the edition of TensorRT for this machine's GPU: `tensorrt-rtx` or `tensorrt`.

It asks NVIDIA's driver alone, so it runs before either edition is installed.
"""

from __future__ import annotations

import sys

from mo.back.tensorrt.cuda import compute_capability, has_gpu
from mo.back.tensorrt.editions import RTX_DEFAULT_CAPABILITIES


def extra_for(capability: str) -> str:
    """TensorRT-RTX if its default engines run on a GPU of this compute capability, such as "86"."""
    is_later = int(capability) > int(RTX_DEFAULT_CAPABILITIES[-1])
    return "tensorrt-rtx" if capability in RTX_DEFAULT_CAPABILITIES or is_later else "tensorrt"


def main() -> None:
    if not has_gpu():
        sys.exit("error: no NVIDIA GPU is found. `make test` and tools/compare_with_parser.py work without one.")
    print(extra_for(compute_capability()))


if __name__ == "__main__":
    main()
