"""Gives PyTorch back what it loses with its pool off: memory statistics, and tensors for other processes."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

# The order of `Statistics` in the shim. With no pool, each allocation is a segment that is wholly in use.
GROUPS = ("all", "small_pool", "large_pool")
MEASURES = (
    ("allocation", "segment", "active"),
    ("allocated_bytes", "reserved_bytes", "active_bytes"),
    ("requested_bytes",),
)
FIELDS = ("current", "peak", "allocated", "freed")
Statistics = ctypes.c_uint64 * len(FIELDS) * len(MEASURES) * len(GROUPS)

# PyTorch's file of counters: a header that starts with the number of its users, then 64-bit counts.
HEADER_WORDS = 8
COUNTERS = 10_000
HANDLE_BYTES = 64


def statistics(device: int, resets_peaks: bool = False, resets_totals: bool = False) -> Any:
    found = Statistics()
    ctypes.CDLL(None).cufault_pytorch_memory(device, resets_peaks, resets_totals, found)
    return found


def filled(stats: dict[str, Any], device: int) -> dict[str, Any]:
    """Leaves them as they are if the program has turned the pool back on."""
    if not stats.get("reserved_bytes", {}).get("all", {}).get("peak"):
        for group, measures in zip(GROUPS, statistics(device)):
            for names, values in zip(MEASURES, measures):
                for name in stats.keys() & names:
                    stats[name][group] = dict(zip(FIELDS, values))
    return stats


class Loans:
    """Keeps each storage that was sent until its receiver counts it down, as PyTorch's own sender does."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.files: list[Any] = []
        self.spare: list[tuple[bytes, memoryview, int]] = []
        self.kept: list[tuple[tuple[bytes, memoryview, int], object]] = []

    def collect(self) -> None:
        with self.lock:
            loans, self.kept = self.kept, []
            for counter, storage in loans:
                _, counts, index = counter
                if counts[index] > 0:
                    self.kept.append((counter, storage))
                else:
                    self.spare.append(counter)

    def lend(self, storage: object) -> tuple[bytes, int]:
        """The name of the counter's file, and its index there."""
        with self.lock:
            self.collect()
            if not self.spare:
                self.add_file()
            name, counts, index = counter = self.spare.pop()
            counts[index] = 1
            self.kept.append((counter, storage))
            return name, index

    def add_file(self) -> None:
        file = tempfile.NamedTemporaryFile(dir="/dev/shm", prefix="cufault-")  # noqa: SIM115 - it lasts until exit
        self.files.append(file)
        file.truncate(8 * (HEADER_WORDS + COUNTERS))
        words = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        words[0] = 1
        name, counts = b"/" + os.fsencode(os.path.basename(file.name)), words[HEADER_WORDS:]
        self.spare = [(name, counts, index) for index in range(COUNTERS)]


LOANS = Loans()


def share(storage: Any) -> tuple[Any, ...]:
    """What `_share_cuda_` returns. The receiver needs no help: it takes the driver's own handle too."""
    torch = sys.modules["torch"]
    driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(HANDLE_BYTES)
    address, base = ctypes.c_uint64(storage.data_ptr()), ctypes.c_uint64()
    with torch.cuda.device(storage.device):
        # This takes the place of PyTorch's event, and gives a queue's thread a context.
        torch.cuda.current_stream().synchronize()
        error = driver.cuMemGetAddressRange_v2(ctypes.byref(base), None, address)
        if error := error or driver.cuIpcGetMemHandle(handle, base):
            raise RuntimeError(f"cannot share this tensor with PyTorch's pool off: CUDA error {error}")
    offset, no_event = address.value - base.value, (bytes(HANDLE_BYTES), False)
    return (storage.device.index, handle.raw, storage.nbytes(), offset, *LOANS.lend(storage), *no_event)


def follow(native: ModuleType, names: tuple[str, ...], then: Callable[..., Any]) -> None:
    """Has `then` take the result and the arguments of each of these functions that the release has."""

    def followed(real: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            LOANS.collect()
            return then(real(*arguments), *arguments)

        return call

    for name in names:
        if hasattr(native, name):
            setattr(native, name, followed(getattr(native, name)))


def restore(torch: ModuleType) -> None:
    def reset_peaks(_: None, device: int) -> None:
        statistics(device, resets_peaks=True)

    def reset_totals(_: None, device: int) -> None:
        statistics(device, resets_totals=True)

    def share_cuda(storage: Any) -> Any:
        try:
            return real_share(storage)
        except RuntimeError as error:
            if "invalid device pointer" not in str(error):
                raise
        return share(storage)

    if not hasattr(ctypes.CDLL(None), "cufault_pytorch_memory") or not hasattr(torch, "UntypedStorage"):
        return
    follow(torch._C, ("_cuda_memoryStats", "_accelerator_getDeviceStats"), filled)
    follow(torch._C, ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"), reset_peaks)
    follow(torch._C, ("_cuda_resetAccumulatedMemoryStats", "_accelerator_resetAccumulatedStats"), reset_totals)
    follow(torch._C, ("_cuda_ipc_collect",), lambda result: result)
    real_share, torch.UntypedStorage._share_cuda_ = torch.UntypedStorage._share_cuda_, share_cuda
