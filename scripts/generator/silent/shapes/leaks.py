"""Loops that allocate, launch and do not free."""

from silent.draft import NUMBERS, Draft, Kind, Memory, shape

LEAK = Kind("memory-leak", ("memory-leak",))
STAGE = "if (i < n) mid[i] = src[i] + T(1);"


def begin_rounds(d: Draft, least: int = 20) -> tuple[int, int]:
    """Opens the script's loop, in which `mid` is to be allocated."""
    n, grid = d.ragged((64, 96))
    d.input("src", n)
    d.cleared("dst", n)
    d.buffers["mid"] = Memory("T", n * d.width(), written=True)
    d.host(f"for step in range({d.random.randint(least, least + 20)}):")
    d.indent = "    "
    return n, grid


def end_rounds(d: Draft, free: str = "call('cuMemFree_v2', mid)") -> None:
    d.call("cuCtxSynchronize")
    d.host(d.either(free, ""))
    d.indent = ""
    del d.buffers["mid"]


@shape(LEAK, NUMBERS)
def scratch_per_round(d: Draft) -> None:
    n, grid = begin_rounds(d)
    d.allocate("mid", n * d.width())
    d.launch(d.kernel(STAGE, "n", blamed=False), grid, n=n)
    d.launch(d.kernel("if (i < n) dst[i] += mid[i];", "n", blamed=False), grid, n=n)
    end_rounds(d)


@shape(LEAK, NUMBERS)
def one_of_two_freed(d: Draft) -> None:
    n, grid = begin_rounds(d)
    d.allocate("batch", n * d.width())
    d.allocate("mid", n * d.width())
    d.host(f"upload(batch, {d.data(n)})")
    d.launch(d.kernel(STAGE, "n", blamed=False), grid, n=n, src="batch")
    d.host(f"fetch(mid, {n * d.width()})")
    d.call("cuMemFree_v2", "batch")
    end_rounds(d)


@shape(LEAK, NUMBERS)
def sizes_that_vary(d: Draft) -> None:
    n, grid = begin_rounds(d)
    d.host(f"items = {n} - step * 37 % 100")
    d.allocate("mid", f"items * {d.width()}")
    d.launch(d.kernel(STAGE, "n", blamed=False), grid, n="items")
    end_rounds(d)


@shape(LEAK, NUMBERS)
def skipped_free(d: Draft) -> None:
    """Every other round is freed."""
    n, grid = begin_rounds(d, least=48)
    d.allocate("mid", n * d.width())
    d.launch(d.kernel(STAGE, "n", blamed=False), grid, n=n)
    d.host("if step % 2:", f"    fetch(mid, {n * d.width()})", "    call('cuMemFree_v2', mid)", "    continue")
    end_rounds(d)


@shape(LEAK, NUMBERS)
def stream_ordered_scratch(d: Draft) -> None:
    n, grid = begin_rounds(d)
    d.host(f"check(driver.cuMemAllocAsync(byref(mid := c_uint64()), c_uint64({n * d.width()}), None))")
    d.launch(d.kernel(STAGE, "n", blamed=False), grid, n=n)
    end_rounds(d, "call('cuMemFreeAsync', mid, 0)")
