"""hazards.py HOST [NUMBER...]: runs one of the functions below. A `mistake` of 0 makes it correct."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from ctypes import addressof, byref, c_size_t, c_uint64, c_void_p

from rivals import Device


class StreamDevice(Device):
    """Its launches do not wait."""

    def call(self, name: str, *arguments: object) -> None:
        self._call(name, *arguments)

    def make(self, name: str, flags: int) -> c_void_p:
        handle = c_void_p()
        self._call(name, byref(handle), flags)
        return handle

    def queue(self, stream: c_void_p, name: str, blocks: int, threads: int, *values: c_uint64, call: str = "") -> None:
        kernel, slots = c_void_p(), (c_void_p * len(values))(*map(addressof, values))
        self._call("cuModuleGetFunction", byref(kernel), self._module, name.encode())
        self._call(call or "cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, stream, slots, None)


def reverse(device: Device) -> None:
    device.launch("reverse_hastily", 1, 128, device.floats(128))


def swap(device: Device, mistake: int) -> None:
    device.launch("swap_neighbours", 1, 64, device.floats(64), mistake)


def tally(device: Device, mistake: int) -> None:
    device.launch("tally", 4, 32, device.upload("i", [n % 32 for n in range(128)]), device.zeros("i", 32), mistake)


def flag(device: Device, mistake: int) -> None:
    device.launch("raise_flag", 3, 64, device.zeros("i", 1), mistake)


def last_block(device: Device, mistake: int) -> None:
    device.launch("last_block_sums", 5, 1, device.allocate(20), device.zeros("I", 1), device.zeros("f", 1), mistake)


def any_set(device: Device, everyone: int) -> None:
    device.launch("any_set", 1, 64, device.upload("i", [1, 1] + [0] * 62), device.allocate(256), everyone)


def count_volatile(device: Device) -> None:
    device.launch("count_volatile", 2, 1, device.zeros("i", 1))


def count_in_block(device: Device, blocks: int) -> None:
    device.launch("count_in_block", blocks, 64, device.zeros("i", 1))


def harmless(device: StreamDevice) -> None:
    device.launch("own_bytes", 1, 61, device.zeros("B", 61))
    device.launch("multiply_by_swapping", 2, 64, device.upload("I", [1]))
    device.launch("add_to_bytes", 1, 1, device.zeros("B", 61), 60)
    device.launch("own_scratch", 1, 64, device.zeros("i", 64))
    device.launch("leave_early", 1, 64, device.floats(40), 40)
    device.launch("copy_words", 1, 32, device.copy(device.allocate(128), "i", [7] * 10), device.allocate(128))
    device.launch("count_until", 1, 1, device.zeros("I", 1), 2_000_000, 1)
    device.queue(c_void_p(), "wait_for_grid", 2, 1, device.allocate(16), call="cuLaunchCooperativeKernel")


def accumulate(device: StreamDevice, cleared: int) -> None:
    """`cleared` is the size of the memset in bytes."""
    sums = device.allocate(400)
    if cleared:
        device.call("cuMemsetD8_v2", sums, 0, c_size_t(cleared))
    device.launch("accumulate", 2, 64, device.zeros("f", 100), sums, 100)


def copied_then_used(device: Device) -> None:
    copy = device.allocate(128)
    device.launch("copy_words", 1, 32, device.allocate(128), copy)
    device.launch("accumulate", 1, 32, copy, device.zeros("f", 32), 32)


def masked(device: Device, mask: int) -> None:
    device.launch("low_bytes", 1, 32, device.allocate(128), device.allocate(128), mask)


def tile(device: Device, mistake: int) -> None:
    device.launch("sum_tile", 1, 64, device.floats(40), device.allocate(4), 40, mistake)


def some_wait(device: Device, waiting: int) -> None:
    device.launch("some_wait", 1, 64, device.floats(64), waiting)


def warp_sum(device: Device, lanes: int) -> None:
    device.launch("warp_sum", 1, 32, device.floats(32), lanes)


def too_many(device: Device) -> None:
    device.launch("wait_for_too_many", 1, 64, device.allocate(4))


def spill(device: Device, last: int) -> None:
    device.launch("spill", 1, 32, device.allocate(128), last)


def shift(device: Device, source: int, target: int) -> None:
    device.launch("shift_bytes", 4, 256, device.zeros("B", 1001), device.allocate(1001), 1001, source, target)


def late_wait(device: StreamDevice) -> None:
    """The check has long finished when the program learns of the fault."""
    device.queue(c_void_p(), "copy_words", 1, 256, device.zeros("i", 256), device.allocate(512))
    time.sleep(2.5)
    device.call("cuCtxSynchronize")


def one_bad_pick(device: Device) -> None:
    """In a block that the interpreter does not get to."""
    picks = [5] * 400_000
    picks[333_333] = 101
    device.launch("gather", 3125, 128, device.upload("i", picks), device.floats(100), device.allocate(1_600_000))


def late_pick(device: Device, name: int) -> None:
    """Only one of many like launches goes out of bounds: with a write if `name` is 0, or else a read."""
    picks, table, out = device.allocate(4), device.floats(100), device.allocate(4)
    for round_ in range(90):
        device.copy(picks, "i", [100 if round_ == 80 else 0])
        device.launch(["scatter", "gather"][name], 1, 1, picks, table, out)


def made_again(device: StreamDevice, size: int) -> None:
    """Every launch has the same bytes, but for the last the input has been made again with `size`."""
    source, target = device.zeros("B", 1001), device.allocate(1001)
    for _ in range(70):
        device.launch("shift_bytes", 4, 256, source, target, 1001, 0, 0)
    # An address comes back only once frees have outrun the unmapping, which takes longer on a busy GPU.
    freed = [*(device.allocate(1) for _ in range(500)), source]
    for buffer in freed:
        device.free(buffer)
    assert any(device.zeros("B", size).value == source.value for _ in freed)
    device.launch("shift_bytes", 4, 256, source, target, 1001, 0, 0)


def count_until(device: Device, limit: int, step: int) -> None:
    out = device.zeros("I", 1)
    print(os.getpid(), flush=True)
    device.launch("count_until", 1, 1, out, limit, step)


def spin(device: Device) -> None:
    never_set = device.zeros("i", 1)
    print(os.getpid(), flush=True)
    device.launch("spin", 1, 1, never_set)


def streams(device: StreamDevice, offset: int, waits: int) -> None:
    """One stream fills the first half of a buffer, and another reads it from `offset` on."""
    source, middle, out = device.zeros("i", 32), device.zeros("i", 64), device.allocate(128)
    one, other, event = (device.make(name, 1) for name in ("cuStreamCreate", "cuStreamCreate", "cuEventCreate"))
    device.call("cuCtxSynchronize")
    device.queue(one, "copy_words", 1, 32, source, middle)
    if waits:
        device.call("cuEventRecord", event, one)
        device.call("cuStreamWaitEvent", other, event, 0)
    device.queue(other, "copy_words", 1, 32, c_uint64(middle.value + offset), out)
    device.call("cuCtxSynchronize")


def frames(device: Device, keeps: int) -> None:
    """No buffer is freed. If it `keeps` them, each is used again at the end, as weights are."""
    source = device.zeros("i", 32)
    buffers = []
    for _ in range(20):
        buffers.append(device.allocate(128))
        device.launch("copy_words", 1, 32, source, buffers[-1])
    for buffer in buffers * keeps:
        device.launch("copy_words", 1, 32, buffer, source)


def pool(device: Device, threads: int, frees: int) -> None:
    """Describes two adjoining regions as NVTX's headers would, with each struct as 64-bit words."""

    def words(*values: int) -> ctypes.Array[c_uint64]:
        return (c_uint64 * len(values))(*values)

    slots = words(*[0] * 63)
    segment = words(1, len(slots), addressof(slots))
    tool = ctypes.CDLL(os.environ["NVTX_INJECTION64_PATH"])
    assert tool.InitializeInjectionNvtxExtension(words(1 << 32, 1, addressof(segment), 0, 0)) == 1
    register_heap, _, _, register, _, unregister = map(ctypes.CFUNCTYPE(c_uint64, c_uint64, c_void_p), slots[:6])

    start = device.zeros("i", 1024).value
    whole, regions, first = words(4096, start), words(128, start, 256, start + 128), words(start)
    heap = register_heap(0, words(0, 1 | 1 << 32, 16, addressof(whole), 0, 0))
    register(0, words(1 << 32, heap, 2, 16, addressof(regions), 0))
    if frees:
        unregister(0, words(1 << 32, 1, 8, addressof(first)))
    device.launch("copy_words", 1, threads, c_uint64(start + 128), c_uint64(start))


if __name__ == "__main__":
    globals()[sys.argv[1]](StreamDevice("hazards.ptx"), *map(int, sys.argv[2:]))
