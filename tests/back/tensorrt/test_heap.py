import platform
import subprocess
import sys

import pytest

# glibc raises its threshold to the size of a mapped block that is freed, unless someone has ever set it.
PROGRAM = """
import ctypes
import mo
from mo.testing import parse

mo.convert_model(parse("g (float[2] x) => (y) { y = Relu(x) }"), output_dir="m.engine", no_verify=True)
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
for _ in range(2):
    block = libc.malloc(31 << 20)
    print(bool(ctypes.c_size_t.from_address(block - ctypes.sizeof(ctypes.c_size_t)).value & 2))  # whether it is mapped
    libc.free(block)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="this reads the headers of glibc's blocks")
def test_building_leaves_the_allocator_of_a_caller_adaptive(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, cwd=tmp_path)
    assert printed.split() == [
        "True",
        "False",
    ]
