"""Runs generated host scripts through the driver API: script_host.py SUFFIX SCRIPT ...

The scripts use the names in this file. The current folder holds their kernels, of which those in
`ptx` or `cubin` files are loaded.
"""

import ctypes
import re
import runpy
import struct
import sys
from ctypes import addressof, c_int, c_uint64
from pathlib import Path
from random import Random

from host import NON_BLOCKING, call, driver, make, pointer_array
from model import CODES, Dim


class Module:
    """The part of a module that lies in one namespace."""

    def __init__(self, stem: str, namespace: str) -> None:
        self.ptx, self.prefix = Path(f"{stem}.ptx").read_text(), f"_ZN{len(namespace)}{namespace}"
        self.handle = make("cuModuleLoadData", Path(f"{stem}.{sys.argv[1]}").read_bytes())

    def kernel(self, name: str) -> int:
        symbol: str = re.findall(rf"\.entry ({self.prefix}{len(name)}{name}\w*)", self.ptx)[0]
        return make("cuModuleGetFunction", self.handle, symbol.encode())

    def variable(self, name: str) -> c_uint64:
        return c_uint64(make("cuModuleGetGlobal_v2", None, self.handle, f"{self.prefix}{len(name)}{name}E".encode()))


def check(status: int) -> None:
    if status:
        sys.exit(f"an allocation failed with {status}")


def numbers(ctype: str, count: int, low: int, high: int, seed: int) -> bytes:
    return struct.pack(f"{count}{CODES[ctype]}", *Random(seed).choices(range(low, high + 1), k=count))


def upload(address: c_uint64, data: bytes) -> None:
    call("cuMemcpyHtoD_v2", address, data, len(data))


def fetch(address: c_uint64, size: int) -> None:
    call("cuMemcpyDtoH_v2", ctypes.create_string_buffer(size), address, size)


def pinned(data: bytes) -> int:
    ctypes.memmove(address := make("cuMemAllocHost_v2", len(data)), data, len(data))
    return address


def new_stream() -> int:
    return make("cuStreamCreate", NON_BLOCKING)


def record(stream: int) -> int:
    call("cuEventRecord", event := make("cuEventCreate", 0), stream)
    return event


def launch(kernel: int, grid: Dim, block: Dim, stream: int, *arguments: c_uint64 | int) -> None:
    values = [c_int(it) if isinstance(it, int) else it for it in arguments]
    call("cuLaunchKernel", kernel, *grid, *block, 0, stream, pointer_array([addressof(it) for it in values]), None)


def main() -> None:
    call("cuInit", 0)
    call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
    names = {name: it for name, it in globals().items() if not name.startswith("_")}
    for script in sys.argv[2:]:
        runpy.run_path(str(Path(script).resolve()), names | {"driver": driver, "byref": ctypes.byref})


if __name__ == "__main__":
    main()
