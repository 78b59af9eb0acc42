"""Reads of memory that nothing wrote. The values reach an output but no address, so nothing faults."""

from model import blocks
from silent.draft import NUMBERS, Draft, Kind, shape

GLOBAL = Kind("uninitialized-global", ("uninitialized-memory",))
SHARED = Kind("uninitialized-shared", ("uninitialized-memory",))


@shape(GLOBAL, NUMBERS)
def plain_accumulator(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", n)
    if not d.faulty:
        d.clear("dst")
    kernel = d.kernel("if (i < n) dst[i] += src[i];", "n")
    for _ in range(d.random.randint(1, 4)):
        d.launch(kernel, grid, n=n)


@shape(GLOBAL)
def atomic_accumulator(d: Draft) -> None:
    (n, grid), groups = d.ragged(), d.random.choice([1, 1, 5, 32])
    d.input("src", n)
    d.output("dst", groups)
    if not d.faulty:
        d.clear("dst")
    d.run("if (i < n) atomicAdd(&dst[i % groups], src[i]);", grid, n=n, groups=groups)


@shape(GLOBAL)
def short_memset(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", n)
    d.clear("dst", d.either(n * d.width(), n))
    d.run("if (i < n) dst[i] = dst[i] > src[i] ? dst[i] : src[i];", grid, n=n)


@shape(GLOBAL)
def short_copy(d: Draft) -> None:
    n, grid = d.ragged()
    d.scratch("src", n).written = False
    d.call("cuMemcpyHtoD_v2", "src", d.data(n), d.either(n * d.width(), n))
    d.output("dst", n)
    d.run("for (int k = i; k < n; k += gridDim.x * B) dst[k] = src[k] * T(3);", blocks(grid, 2), n=n)


@shape(GLOBAL, NUMBERS)
def grid_rounded_down(d: Draft) -> None:
    n, grid = d.ragged()
    d.scratch("mid", n)
    d.output("dst", n)
    d.launch(d.kernel("if (i < n) mid[i] = T(i % 50);", "n", blamed=False), d.either(grid, grid - 1), n=n)
    d.run("if (i < n) dst[i] = mid[n - 1 - i] + T(1);", grid, n=n)


@shape(GLOBAL)
def unwritten_border(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.scratch("mid", n)
    d.cleared("dst", 1)
    body = """
        if (i > 0 && i < n - 1) mid[i] = src[i + 1] - src[i - 1];
        $(else if (i < n) mid[i] = 0; ~>)$"""
    d.launch(d.kernel(body, "n", blamed=False), grid, n=n)
    d.run("if (i < n) atomicAdd(dst, mid[i] * mid[i]);", grid, n=n)


@shape(SHARED)
def ragged_tile(d: Draft) -> None:
    n, grid = d.ragged((64, 128, 256))
    d.input("src", n)
    d.output("dst", grid)
    body = """
        __shared__ T tile[B];
        $(tile[t] = i < n ? src[i] : T(0); ~> if (i < n) tile[t] = src[i];)$
        for (int s = B / 2; s > 0; s /= 2) {
            __syncthreads();
            if (t < s) tile[t] += tile[t + s];
        }
        if (t == 0) dst[blockIdx.x] = tile[0];"""
    d.run(body, grid, n=n)


@shape(SHARED, NUMBERS)
def unloaded_halo(d: Draft) -> None:
    n, grid = d.whole()
    d.input("src", n + 2)
    d.output("dst", n)
    body = """
        __shared__ T tile[B + 2];
        tile[t + 1] = src[i + 1];
        $(if (t == 0) tile[0] = src[i]; ~>)$
        $(if (t == B - 1) tile[B + 1] = src[i + 2]; ~>)$
        __syncthreads();
        dst[i] = tile[t] + tile[t + 1] + tile[t + 2];"""
    d.run(body, grid)


@shape(SHARED, NUMBERS)
def unset_counter(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", grid, "int")
    body = """
        __shared__ int hits;
        $(if (t == 0) hits = 0; ~>)$
        __syncthreads();
        if (i < n && src[i] < T(60)) atomicAdd(&hits, 1);
        __syncthreads();
        if (t == 0) dst[blockIdx.x] = hits;"""
    d.run(body, grid, n=n)


@shape(SHARED)
def table_longer_than_block(d: Draft) -> None:
    n, grid = d.whole((64, 96, 128))
    d.input("src", d.constant("ENTRIES", [160, 200, 256]))
    d.output("dst", n)
    body = """
        __shared__ T tile[ENTRIES];
        $(for (int k = t; k < ENTRIES; k += B) tile[k] = src[k]; ~> tile[t] = src[t];)$
        __syncthreads();
        dst[i] = tile[i * 7 % ENTRIES];"""
    d.run(body, grid)
