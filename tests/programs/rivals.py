"""rivals.py HOST [NUMBER...]: runs one of the functions below, each of which has one mistake."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from itertools import accumulate
from pathlib import Path


class Device:
    """The first device, with the kernels of a module beside this file loaded."""

    def __init__(self, module: str = "rivals.ptx") -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._module, context = c_void_p(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        self._call("cuModuleLoadData", byref(self._module), Path(__file__).with_name(module).read_bytes())

    def allocate(self, size: int) -> c_uint64:
        pointer = c_uint64()
        self._call("cuMemAlloc_v2", byref(pointer), c_size_t(size))
        return pointer

    def copy(self, pointer: c_uint64, kind: str, values: Sequence[float]) -> c_uint64:
        """Copies values of the type that `struct` calls `kind`, and ignores a refusal."""
        data = struct.pack(f"{len(values)}{kind}", *values)
        self._driver.cuMemcpyHtoD_v2(pointer, data, c_size_t(len(data)))
        return pointer

    def upload(self, kind: str, values: Sequence[float]) -> c_uint64:
        """Allocates room for just these values, and copies them there."""
        return self.copy(self.allocate(len(values) * struct.calcsize(kind)), kind, values)

    def zeros(self, kind: str, count: int) -> c_uint64:
        return self.upload(kind, [0] * count)

    def floats(self, count: int) -> c_uint64:
        return self.upload("f", scattered(count, 101))

    def free(self, pointer: c_uint64) -> None:
        self._call("cuMemFree_v2", pointer)

    def set_heap_size(self, size: int) -> None:
        self._call("cuCtxSetLimit", 2, c_size_t(size))

    def launch(
        self, name: str, grid: int | tuple[int, int], block: int | tuple[int, int], *arguments: c_uint64 | c_float | int
    ) -> None:
        """Launches and waits. A fault in the kernel is left for cufault to report."""
        kernel = c_void_p()
        self._call("cuModuleGetFunction", byref(kernel), self._module, name.encode())
        values = [c_int(it) if isinstance(it, int) else it for it in arguments]
        slots = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self._call("cuLaunchKernel", kernel, *dim3(grid), *dim3(block), 0, None, slots, None)
        self._driver.cuCtxSynchronize()

    def _call(self, name: str, *arguments: object) -> None:
        if error := getattr(self._driver, name)(*arguments):
            raise RuntimeError(f"{name} returned {error}")


def dim3(shape: int | tuple[int, int]) -> tuple[int, int, int]:
    return (shape, 1, 1) if isinstance(shape, int) else (*shape, 1)


def scattered(count: int, limit: int) -> list[int]:
    """Numbers below `limit`, all of which occur if there are enough."""
    return [(i * 7919 + 5) % limit for i in range(count)]


def short_table(device: Device) -> None:
    """Orders name 64 products, all rightly. The table of prices has room for 63."""
    prices = device.zeros("f", 63)
    products = device.upload("i", [order % 64 for order in range(512)])
    device.launch("look_up_prices", 2, 256, products, prices, device.zeros("f", 512))


def wrong_count(device: Device) -> None:
    """1,000 values lie in a larger workspace, whose capacity is passed as the count."""
    device.launch("square", 16, 256, device.zeros("d", 4096), device.zeros("d", 1000), 4096)


def count_in_bytes(device: Device) -> None:
    """The count of 1,000 floats is their size in bytes."""
    device.launch("negate", 16, 256, device.zeros("f", 1000), c_uint64(4000))


def ragged_buffer(device: Device) -> None:
    """The output has 1,001 bytes for 1,001 doubles, so it is misaligned when it ends at a guard page."""
    device.launch("square", 4, 256, device.zeros("d", 1001), device.allocate(1001), 1001)


def seed(device: Device, value: int) -> None:
    """Nothing stops the last 24 of the 1,024 threads."""
    device.launch("stamp", 4, 256, device.zeros("i", 1000), value)


def csr(device: Device, *lengths: int) -> None:
    """A valid matrix has rows of these lengths. The kernel reads from empty rows too."""
    offsets = device.upload("i", [0, *accumulate(lengths)])
    values, heads = device.upload("f", [1.5] * sum(lengths)), device.zeros("f", len(lengths))
    device.launch("row_heads", 1, 128, offsets, values, heads, len(lengths))


def unused_count(device: Device) -> None:
    """8,192 threads measure 300 bins. The kernel never compares its index with the count."""
    device.launch("bin_widths", 64, 128, device.upload("f", range(301)), device.zeros("f", 500), 300)


def count_of_singles(device: Device) -> None:
    """The count is of floats, and the kernel's is of pairs."""
    device.launch("scale_pairs", 16, 256, device.zeros("f", 4096), c_float(2), 4096)


def other_pitch(device: Device) -> None:
    """The kernel uses one image's pitch for both."""
    colour, grey = device.zeros("B", 1536 * 40), device.zeros("B", 512 * 40)
    device.launch("to_grey", (19, 3), (16, 16), colour, c_uint64(1536), grey, c_uint64(512), 300, 40)


def narrow_indexes(device: Device) -> None:
    """The row numbers have 32 bits, and the kernel reads 64."""
    table, rows = device.zeros("f", 100 * 64), device.upload("i", [(7 * i + 3) % 100 for i in range(16)])
    device.launch("copy_rows", 16, 32, table, rows, device.zeros("f", 16 * 64), 16, 64)


def odd_narrow_indexes(device: Device, step: int) -> None:
    """The same with 15 of them, which are misaligned when they end at a guard page."""
    table, rows = device.zeros("f", 100), device.upload("i", [(step * i + 3) % 100 for i in range(15)])
    device.launch("copy_rows", 15, 32, table, rows, device.zeros("f", 15), 15, 1)


def bytes_or_elements(device: Device) -> None:
    """Either 600 floats are counted in bytes, or 2,400 are allocated and copied in elements: the calls are the same."""
    device.launch("saxpy", 10, 256, 2400, c_float(2), device.floats(600), device.floats(600))


def four_good_steps(device: Device, count: int) -> tuple[c_uint64, c_uint64]:
    x, y = device.floats(count), device.floats(count)
    for _ in range(4):
        device.launch("saxpy", (count + 255) // 256, 256, count, c_float(0.5), x, y)
    return x, y


def stale_buffer(device: Device) -> None:
    """The problem grows from 500 to 800, and y is not allocated again."""
    x, y = four_good_steps(device, 500)
    device.free(x)
    device.launch("saxpy", 4, 256, 800, c_float(0.5), device.floats(800), y)


def stale_count(device: Device) -> None:
    """The problem shrinks from 800 to 500, and the count stays 800."""
    for buffer in four_good_steps(device, 800):
        device.free(buffer)
    device.launch("saxpy", 4, 256, 800, c_float(0.5), device.floats(500), device.floats(500))


def embed(device: Device, tokens: Sequence[int]) -> None:
    table, out = device.floats(50 * 16), device.allocate(4 * len(tokens) * 16)
    device.launch("embed", len(tokens), 32, table, device.upload("i", tokens), out, 16)


def table_lacks_new_tokens(device: Device) -> None:
    """Two tokens were added to a vocabulary of 50, and the table did not grow."""
    embed(device, [50, *scattered(38, 50), 51])


def tokens_from_one(device: Device) -> None:
    """The 50 tokens are numbered from 1."""
    embed(device, [token + 1 for token in scattered(60, 50)])


def multiply_90_rows(device: Device, rows: int, uploaded_offsets: int) -> None:
    offsets = [0, *accumulate(2 + row % 4 for row in range(90))]
    starts = device.upload("i", offsets[:uploaded_offsets])
    columns, values = device.upload("i", scattered(offsets[-1], 90)), device.floats(offsets[-1])
    device.launch("spmv", 1, 128, rows, starts, columns, values, device.floats(90), device.allocate(4 * 90))


def offsets_without_end(device: Device) -> None:
    """The n + 1 offsets are allocated and copied as n."""
    multiply_90_rows(device, rows=90, uploaded_offsets=90)


def offsets_counted_as_rows(device: Device) -> None:
    """The number of offsets is passed as the number of rows."""
    multiply_90_rows(device, rows=91, uploaded_offsets=91)


def partial_sums_rounded_down(device: Device) -> None:
    """The grid is rounded up, and the number of partial sums down."""
    device.launch("block_sum", 8, 128, device.floats(1000), device.allocate(4 * (1000 // 128)), 1000)


def block_too_many(device: Device) -> None:
    """The grid is n / 128 + 1, for an n that divides evenly."""
    device.launch("block_sum", 9, 128, device.floats(1024), device.allocate(4 * 8), 1024)


def no_room_for_ghosts(device: Device) -> None:
    """Both fields of a rod of 300 lack the two ghost cells."""
    device.launch("heat", 3, 128, device.floats(300), device.zeros("f", 300), 300, c_float(0.1))


def ghosts_counted(device: Device) -> None:
    """The count of a rod of 254 includes the two ghost cells."""
    device.launch("heat", 2, 128, device.floats(256), device.zeros("f", 256), 256, c_float(0.1))


def stride_or_height_in_bytes(device: Device) -> None:
    """512 floats lie in a workspace. They are 16 rows whose stride is in bytes, or 4 rows that are counted in bytes."""
    image = device.copy(device.allocate(4096), "f", [1] * 512)
    device.launch("brighten", (1, 2), (32, 8), image, 128, 32, 16, c_float(2))


def unchecked_stride_in_bytes(_: Device) -> None:
    """16 rows of 32 doubles lie in a workspace. At the stride as given they are 2 rows, as many as the grid has."""
    device = Device("unchecked_rows.ptx")
    device.launch("clear_rows", (1, 2), (32, 8), device.copy(device.allocate(8192), "d", [1] * 512), 256)


def padded_stride(device: Device) -> None:
    """A dense image is given the stride of a padded one."""
    device.launch("brighten", (4, 2), (16, 16), device.floats(50 * 24), 64, 50, 24, c_float(1.5))


def padding_not_allocated(device: Device) -> None:
    """Rows are padded to 64, but the allocation is dense, so the copy is refused."""
    image = device.copy(device.allocate(4 * 50 * 24), "f", scattered(64 * 24, 101))
    device.launch("brighten", (4, 2), (16, 16), image, 64, 50, 24, c_float(1.5))


def one_channel_allocated(device: Device) -> None:
    """The colour image is allocated and copied with one byte a pixel, like the grey one."""
    device.launch("rgb_to_grey", 5, 256, device.upload("B", scattered(1200, 256)), device.allocate(1200), 1200)


def channels_counted_as_pixels(device: Device) -> None:
    """The colour image's size in bytes is passed as the number of pixels."""
    device.launch("rgb_to_grey", 15, 256, device.upload("B", scattered(3600, 256)), device.allocate(1200), 3600)


def byte_counts(device: Device, size: int, last_bin: int) -> None:
    """Counts one item in each of `size` bins, and then one in `last_bin`."""
    bins = [*range(size), last_bin]
    device.launch("count_in_bytes", 1, 128, device.zeros("B", size), device.upload("i", bins), len(bins))


if __name__ == "__main__":
    globals()[sys.argv[1]](Device(), *map(int, sys.argv[2:]))
