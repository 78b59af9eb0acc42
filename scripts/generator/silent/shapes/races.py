"""Races within one launch. Unless a kind needs PTX, its threads race across warps."""

from model import blocks
from silent.draft import NUMBERS, Draft, Kind, shape

RACE = ("data-race",)
MISSING_BARRIER = Kind("missing-barrier", RACE)
MISSING_SYNCWARP = Kind("missing-syncwarp", RACE, needs_ptx=True)
MISSING_ATOMIC = Kind("missing-atomic", RACE)
IN_PLACE = Kind("in-place-update", RACE)
ONE_PLACE = Kind("conflicting-stores", RACE)
TREES = (128, 256, 512)


@shape(MISSING_BARRIER)
def tree_reduction(d: Draft) -> None:
    n, grid = d.ragged(TREES)
    d.input("src", n)
    d.output("dst", grid)
    body = """
        __shared__ T tile[B];
        tile[t] = i < n ? src[i] : T(0);
        $(__syncthreads(); ~>)$
        for (int s = B / 2; s > 0; s >>= 1) {
            if (t < s) tile[t] += tile[t + s];
            $(__syncthreads(); ~>)$
        }
        if (t == 0) dst[blockIdx.x] = tile[0];"""
    d.run(body, grid, n=n)


@shape(MISSING_BARRIER)
def block_scan(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", n)
    body = """
        __shared__ T tile[B];
        tile[t] = i < n ? src[i] : T(0);
        __syncthreads();
        for (int s = 1; s < blockDim.x; s *= 2) {
            const T before = t >= s ? tile[t - s] : T(0);
            $(__syncthreads(); ~>)$
            tile[t] += before;
            $(__syncthreads(); ~>)$
        }
        if (i < n) dst[i] = tile[t];"""
    d.run(body, grid, n=n)


@shape(MISSING_BARRIER)
def tiled_product(d: Draft) -> None:
    side = d.constant("W", [8, 16])
    rows, columns, depth = (side * d.random.randint(2, 4) for _ in range(3))
    d.input("src", rows * depth)
    d.input("weights", depth * columns)
    d.output("dst", rows * columns)
    body = """
        __shared__ T tile[W][W], other[W][W];
        const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * W + y, column = blockIdx.x * W + x;
        T sum = 0;
        for (int base = 0; base < depth; base += W) {
            tile[y][x] = src[row * depth + base + x];
            other[y][x] = weights[(base + y) * columns + column];
            $(__syncthreads(); ~>)$
            for (int k = 0; k < W; k++) sum += tile[y][k] * other[k][x];
            $(__syncthreads(); ~>)$
        }
        dst[row * columns + column] = sum;"""
    d.run(body, (columns // side, rows // side), (side, side), depth=depth, columns=columns)


@shape(MISSING_BARRIER, NUMBERS)
def transpose(d: Draft) -> None:
    side, height = d.constant("W", [16, 32]), d.random.choice([4, 8, 16])
    rows, columns = (d.random.randint(side + 1, 4 * side) for _ in range(2))
    d.input("src", rows * columns)
    d.output("dst", rows * columns)
    body = """
        __shared__ T tile[W][W + 1];
        const int left = blockIdx.x * W, top = blockIdx.y * W, x = threadIdx.x;
        for (int y = threadIdx.y; y < W; y += blockDim.y)
            if (top + y < rows && left + x < columns) tile[y][x] = src[(top + y) * columns + left + x];
        $(__syncthreads(); ~>)$
        for (int y = threadIdx.y; y < W; y += blockDim.y)
            if (left + y < columns && top + x < rows) dst[(left + y) * rows + top + x] = tile[x][y];"""
    d.run(body, (blocks(columns, side), blocks(rows, side)), (side, height), rows=rows, columns=columns)


@shape(MISSING_BARRIER, NUMBERS)
def tiled_stencil(d: Draft) -> None:
    (n, grid), radius = d.whole(), d.constant("R", [1, 2, 3, 5])
    d.input("src", n + 2 * radius)
    d.output("dst", n)
    body = """
        __shared__ T tile[B + 2 * R];
        tile[t] = src[i];
        if (t < 2 * R) tile[B + t] = src[B + i];
        $(__syncthreads(); ~>)$
        T sum = 0;
        for (int k = 0; k <= 2 * R; k++) sum += tile[t + k];
        dst[i] = sum;"""
    d.run(body, grid)


@shape(MISSING_BARRIER, ["int", "unsigned char", "short"])
def shared_histogram(d: Draft) -> None:
    (n, grid), bins = d.ragged(), d.constant("BINS", [10, 16, 64, 100])
    d.input("src", n, below=bins)
    d.cleared("dst", bins, "unsigned")
    body = """
        __shared__ unsigned tile[BINS];
        for (int k = t; k < BINS; k += B) tile[k] = 0;
        $(__syncthreads(); ~>)$
        if (i < n) atomicAdd(&tile[src[i]], 1u);
        $(__syncthreads(); ~>)$
        for (int k = t; k < BINS; k += B) atomicAdd(&dst[k], tile[k]);"""
    d.run(body, grid, n=n)


@shape(MISSING_BARRIER)
def broadcast_per_row(d: Draft) -> None:
    (n, grid), rounds = d.whole(), d.random.randint(2, 4)
    d.input("src", n * rounds)
    d.output("dst", n * rounds)
    body = """
        __shared__ T pivot;
        for (int k = 0; k < rounds; k++) {
            if (t == 0) pivot = src[k * n + i];
            $(__syncthreads(); ~>)$
            dst[k * n + i] = src[k * n + i] - pivot;
            $(__syncthreads(); ~>)$
        }"""
    d.run(body, grid, n=n, rounds=rounds)


@shape(MISSING_BARRIER, NUMBERS)
def global_exchange(d: Draft) -> None:
    n, grid = d.whole()
    d.input("src", n)
    d.cleared("mid", n)
    d.output("dst", n)
    body = """
        mid[i] = src[i] + T(1);
        $(__syncthreads(); ~>)$
        dst[i] = mid[blockIdx.x * B + B - 1 - t];"""
    d.run(body, grid)


@shape(MISSING_SYNCWARP, NUMBERS)
def warp_rotation(d: Draft) -> None:
    n, grid = d.whole((32, 64, 128, 256))
    d.input("src", n)
    d.output("dst", n)
    body = """
        __shared__ T tile[B / 32][32];
        tile[t / 32][t % 32] = src[i];
        $(__syncwarp(); ~>)$
        dst[i] = tile[t / 32][(t + shift) % 32];"""
    d.run(body, grid, shift=d.random.randint(1, 31))


@shape(MISSING_SYNCWARP)
def warp_tail(d: Draft) -> None:
    n, grid = d.whole((64,))
    d.input("src", n)
    d.output("dst", grid)
    body = """
        __shared__ T tile[B];
        T sum = tile[t] = src[i];
        __syncthreads();
        if (t >= 32) return;
        for (int s = 32; s > 0; s /= 2) {
            if (t < s) tile[t] = sum += tile[t + s];
            $(__syncwarp(); ~>)$
        }
        if (t == 0) dst[blockIdx.x] = sum;"""
    d.run(body, grid)


@shape(MISSING_SYNCWARP)
def warp_butterfly(d: Draft) -> None:
    n, grid = d.whole((32, 64, 128))
    d.input("src", n)
    d.output("dst", n)
    body = """
        __shared__ T tile[B];
        T value = src[i];
        for (int s = 1; s < span; s *= 2) {
            tile[t] = value;
            $(__syncwarp(); ~>)$
            value += tile[t ^ s];
            $(__syncwarp(); ~>)$
        }
        dst[i] = value;"""
    d.run(body, grid, span=d.random.choice([8, 16, 32]))


@shape(MISSING_ATOMIC, ["int", "unsigned char", "short"])
def global_histogram(d: Draft) -> None:
    (n, grid), bins = d.ragged(), d.random.randint(4, 40)
    d.input("src", n, below=bins)
    d.cleared("dst", bins, "int")
    d.run("if (i < n) $(atomicAdd(&dst[src[i]], 1) ~> dst[src[i]]++)$;", grid, n=n)


@shape(MISSING_ATOMIC)
def shared_total(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", grid)
    body = """
        __shared__ T total;
        if (t == 0) total = 0;
        __syncthreads();
        if (i < n) $(atomicAdd(&total, src[i]) ~> total += src[i])$;
        __syncthreads();
        if (t == 0) dst[blockIdx.x] = total;"""
    d.run(body, grid, n=n)


@shape(MISSING_ATOMIC)
def total_of_blocks(d: Draft) -> None:
    n, grid = d.ragged((64, 128, 256))
    d.input("src", n)
    d.cleared("dst", 1)
    body = """
        __shared__ T tile[B];
        tile[t] = i < n ? src[i] * src[i] : T(0);
        for (int s = B / 2; s > 0; s /= 2) {
            __syncthreads();
            if (t < s) tile[t] += tile[t + s];
        }
        if (t == 0) $(atomicAdd(dst, tile[0]) ~> *dst += tile[0])$;"""
    d.run(body, grid, n=n)


@shape(MISSING_ATOMIC, NUMBERS)
def compaction(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n, varied=True)
    d.cleared("dst", n)
    d.cleared("used", 1, "int")
    d.run("if (i < n && src[i] > T(40)) dst[$(atomicAdd(used, 1) ~> (*used)++)$] = src[i];", grid, n=n)


@shape(IN_PLACE)
def relaxation(d: Draft) -> None:
    n, grid = d.ragged()
    d.updated("mid", n)
    d.cleared("dst", n)
    d.run("if (i > 0 && i < n - 1) $(dst ~> mid)$[i] = (mid[i - 1] + mid[i + 1]) / T(2);", grid, n=n)


@shape(IN_PLACE, NUMBERS)
def shift_down(d: Draft) -> None:
    n, grid = d.ragged()
    d.updated("mid", n)
    d.cleared("dst", n)
    shift = d.random.choice([1, 7, 32, d.block])
    d.run("if (i + shift < n) $(dst ~> mid)$[i] = mid[i + shift];", grid, n=n, shift=shift)


@shape(IN_PLACE)
def aliased_blur(d: Draft) -> None:
    """The kernel is right, and the host passes one image as both its input and its output."""
    rows, columns = d.random.randint(20, 70), d.random.randint(20, 70)
    d.input("src", rows * columns)
    d.cleared("dst", rows * columns)
    body = """
        const int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, at = y * columns + x;
        if (x < 1 || y < 1 || x >= columns - 1 || y >= rows - 1) return;
        dst[at] = (src[at - 1] + src[at + 1] + src[at - columns] + src[at + columns]) / T(4);"""
    kernel, grid = d.kernel(body, "rows", "columns"), (blocks(columns, 16), blocks(rows, 8))
    d.launch(kernel, grid, (16, 8), rows=rows, columns=columns, dst=d.either("dst", "src"))


@shape(IN_PLACE, NUMBERS)
def reversal(d: Draft) -> None:
    n, grid = d.ragged()
    d.updated("dst", n)
    body = """
        if (i >= $(n / 2 ~> n)$) return;
        const T kept = dst[i];
        dst[i] = dst[n - 1 - i];
        dst[n - 1 - i] = kept;"""
    d.run(body, grid, n=n)


@shape(ONE_PLACE)
def block_results(d: Draft) -> None:
    n, grid = d.whole()
    d.input("src", n, below=30_000, varied=True)
    d.cleared("dst", grid)
    body = """
        if (t != 0) return;
        T sum = 0;
        for (int k = 0; k < 16; k++) sum += src[i + k];
        dst[$(blockIdx.x ~> threadIdx.x)$] = sum;"""
    d.run(body, grid)


@shape(ONE_PLACE, NUMBERS)
def forgotten_row(d: Draft) -> None:
    block, across, rows = d.threads((64, 128)), d.random.randint(1, 4), d.random.randint(2, 12)
    d.input("src", block * across * rows, varied=True)
    d.cleared("dst", block * across * rows)
    body = "dst[$(blockIdx.y * n + i ~> i)$] = src[blockIdx.y * n + i] * T(2);"
    d.run(body, (across, rows), n=block * across)


@shape(ONE_PLACE, NUMBERS)
def last_match(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n, varied=True)
    d.cleared("dst", 1, "int")
    d.run("if (i < n && src[i] > T(70)) $(atomicMax(dst, i) ~> *dst = i)$;", grid, n=n)


@shape(ONE_PLACE)
def overlapping_chunks(d: Draft) -> None:
    """Each block's last element is the next one's first."""
    n, grid = d.whole()
    d.cleared("dst", n + 1)
    d.run("for (int k = t; k $(< ~> <=)$ n; k += B) dst[blockIdx.x * n + k] = T(k + 1);", grid, n=d.block)
