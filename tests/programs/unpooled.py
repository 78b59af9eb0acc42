"""Stands in for PyTorch with its pool off. Imported as `torch`, beside a `libc10_cuda.so` that only makes calls."""

from __future__ import annotations

import contextlib
import ctypes
import struct
from pathlib import Path
from types import SimpleNamespace
from typing import Any

driver = ctypes.CDLL("libcuda.so.1")
allocator = ctypes.CDLL(str(Path(__file__).with_name("libc10_cuda.so")))
_C = SimpleNamespace(_cuda_memoryStats=lambda _: {"allocated_bytes": {}}, _cuda_resetPeakMemoryStats=lambda _: None)
cuda = SimpleNamespace(device=contextlib.nullcontext, current_stream=lambda: SimpleNamespace(synchronize=int))


class UntypedStorage:
    device = SimpleNamespace(index=0)

    def __init__(self, size: int) -> None:
        self.size, self.address = size, ctypes.c_uint64()
        assert allocator.call(driver.cuMemAlloc_v2, ctypes.byref(self.address), ctypes.c_size_t(size)) == 0

    def __del__(self) -> None:
        driver.cuMemFree_v2(self.address)

    def data_ptr(self) -> int:
        return self.address.value

    def nbytes(self) -> int:
        return self.size

    def _share_cuda_(self) -> Any:
        raise RuntimeError("invalid device pointer")


def show() -> None:
    found = _C._cuda_memoryStats(0)["allocated_bytes"]["all"]
    print(found["current"], found["peak"])


def main() -> None:
    context = ctypes.c_void_p()
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    # Another library's memory does not count.
    driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(4096))
    UntypedStorage(1000)
    _, _, size, offset, name, index, _, _ = UntypedStorage(100)._share_cuda_()
    assert (size, offset) == (100, 0)
    show()
    with open(b"/dev/shm" + name, "r+b") as counters:
        counters.seek(64 + 8 * index)
        counters.write(struct.pack("q", 0))
    show()
    _C._cuda_resetPeakMemoryStats(0)
    show()
