"""Barriers and warp masks that not all of their threads reach.

A GPU counts the warps that arrive at a barrier, wherever in the code they do, and counts those that have
exited as arrived. So a kernel ends if whole warps skip its barriers. It may hang if part of a warp does.
"""

from silent.draft import NUMBERS, Draft, Kind, shape

# The accesses that such a barrier was to order also race.
BARRIER = Kind("divergent-barrier", ("barrier-misuse", "data-race"))
MASK = Kind("warp-mask", ("barrier-misuse",))
WIDE = (128, 192, 256)


@shape(BARRIER, NUMBERS)
def loaders_wait_alone(d: Draft) -> None:
    n, grid = d.whole(WIDE)
    d.input("weights", d.constant("TAPS", [32, 64]))
    d.input("src", n)
    d.output("dst", n)
    body = """
        __shared__ T tile[TAPS];
        if (t < TAPS) {
            tile[t] = weights[t];
        $(}
        __syncthreads(); ~>     __syncthreads();
        })$
        dst[i] = src[i] * tile[(t + 5) % TAPS];"""
    d.run(body, grid)


@shape(BARRIER)
def barrier_in_each_step(d: Draft) -> None:
    n, grid = d.whole((128, 256, 512))
    d.input("src", n)
    d.output("dst", n)
    body = """
        __shared__ T tile[B];
        tile[t] = src[i];
        __syncthreads();
        for (int s = B / 2; s >= 32; s /= 2) {
            if (t < s) {
                tile[t] += tile[t + s];
            $(}
            __syncthreads(); ~>     __syncthreads();
            })$
        }
        __syncthreads();
        dst[i] = src[i] + tile[t % 32];"""
    d.run(body, grid)


def strided_rounds(d: Draft, idle: int) -> None:
    """In the last round, `idle` threads have no element."""
    block, grid = d.threads(WIDE), d.random.randint(2, 8)
    n = block * d.random.randint(2, 4) - idle
    d.input("src", n * grid)
    d.output("dst", block * grid)
    body = """
        __shared__ T tile[B];
        T sum = 0;
        for (int k = t; $(k - t ~> k)$ < n; k += B) {
            tile[t] = k < n ? src[blockIdx.x * n + k] : T(0);
            __syncthreads();
            sum += tile[B - 1 - t];
            __syncthreads();
        }
        tile[t] = sum;
        __syncthreads();
        dst[i] = tile[(t + 1) % B];"""
    d.run(body, grid, n=n)


@shape(BARRIER)
def uneven_trips(d: Draft) -> None:
    strided_rounds(d, d.random.choice([32, 64, 96]))


@shape(BARRIER, cpu_only=True)
def uneven_trips_in_warp(d: Draft) -> None:
    strided_rounds(d, d.random.randrange(1, 96, 2))


@shape(BARRIER, NUMBERS)
def barrier_in_helper(d: Draft) -> None:
    n, grid = d.whole(WIDE)
    d.input("src", n)
    d.output("dst", n)
    d.declare("""
        __device__ __noinline__ void publish(T* slot, T value, bool wanted) {
            if (wanted) *slot = value;
            __syncthreads();
        }""")
    body = """
        __shared__ T tile[B];
        tile[t] = 0;
        const bool odd = t / 32 % 2;
        $(~> if (odd) )$publish(&tile[t], src[i], odd);
        __syncthreads();
        dst[i] = tile[B - 1 - t];"""
    d.run(body, grid)


@shape(BARRIER, NUMBERS, cpu_only=True)
def barrier_under_bounds_check(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", grid * d.block)
    body = """
        __shared__ T tile[B];
        tile[t] = 0;
        __syncthreads();
        if (i < n) {
            tile[t] = src[i];
        $(}
        __syncthreads(); ~>     __syncthreads();
        })$
        const T mirrored = tile[B - 1 - t];
        __syncthreads();
        dst[i] = mirrored;"""
    d.run(body, grid, n=n)


@shape(MASK)
def sum_of_departed_lanes(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("dst", 1)
    body = """
        $(~> if (i >= n) return;)$
        T sum = i < n ? src[i] : T(0);
        for (int s = 16; s > 0; s /= 2) sum += __shfl_down_sync(0xffffffff, sum, s);
        if (t % 32 == 0) atomicAdd(dst, sum);"""
    d.run(body, grid, n=n)


@shape(MASK)
def departed_last_lane(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", n)
    body = """
        $(~> if (i >= n) return;)$
        const T mine = src[min(i, n - 1)], last = __shfl_sync(0xffffffff, mine, 31);
        if (i < n) dst[i] = last - mine;"""
    d.run(body, grid, n=n)


@shape(MASK)
def departed_partner(d: Draft) -> None:
    n, grid = d.whole()
    d.input("src", n)
    d.output("dst", n // 2)
    body = """
        const T mine = src[i];
        $(~> if (t % 2) return;)$
        const T pair = mine + __shfl_xor_sync(0xffffffff, mine, 1);
        if (t % 2 == 0) dst[i / 2] = pair;"""
    d.run(body, grid)


@shape(MASK, cpu_only=True)
def lane_outside_its_mask(d: Draft) -> None:
    n, grid = d.whole()
    d.input("src", n)
    d.output("dst", n)
    mask = d.random.choice(["0xffff", "0xfffffff", "0x7fffffff"])
    use = d.random.choice(["__shfl_sync(mask, src[i], 0)", "T(__popc(__ballot_sync(mask, src[i] > T(50))))"])
    d.run(f"const unsigned mask = $(0xffffffff ~> {mask})$;\ndst[i] = {use};", grid)
