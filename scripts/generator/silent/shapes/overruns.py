"""Accesses one element outside an array. Each bound is an argument, so that the compiler cannot see the overrun."""

from silent.draft import NUMBERS, Draft, Kind, shape

BOUNDS = ("out-of-bounds", "missing-bounds-check", "undersized-allocation")
SHARED = Kind("shared-overrun", ("shared-memory-overrun",), needs_ptx=True)
LOCAL = Kind("local-overrun", BOUNDS, needs_ptx=True)
VARIABLE = Kind("variable-overrun", BOUNDS)
GLOBAL = Kind("global-overrun", BOUNDS)
ODD = range(9, 40, 2)


@shape(SHARED, NUMBERS)
def halo_without_room(d: Draft) -> None:
    n, grid = d.whole((64, 96, 128, 256))
    d.input("src", n + 2)
    d.output("dst", n)
    body = """
        __shared__ T tile[B + $(2 ~> 1)$];
        __shared__ T taps[3];
        if (t < 3) taps[t] = T(t + 1);
        __syncthreads();
        for (int k = t; k < B + span - 1; k += B) tile[k] = src[blockIdx.x * B + k];
        __syncthreads();
        T sum = 0;
        for (int k = 0; k < span; k++) sum += taps[k] * tile[t + k];
        dst[i] = sum;"""
    d.run(body, grid, span=3)


@shape(SHARED, NUMBERS)
def mirrored_table(d: Draft) -> None:
    (n, grid), entries = d.whole(), d.constant("ENTRIES", ODD)
    d.input("src", entries)
    d.output("dst", n)
    body = """
        __shared__ T tile[ENTRIES], squares[ENTRIES];
        if (t < n) tile[t] = src[t], squares[t] = src[t] * src[t];
        __syncthreads();
        dst[i] = tile[$(n - 1 ~> n)$ - i % n] + squares[i % n];"""
    d.run(body, grid, n=entries)


@shape(SHARED, ["int", "unsigned char"])
def clearing_one_more(d: Draft) -> None:
    (n, grid), bins = d.whole(), d.constant("BINS", ODD)
    d.input("src", n, below=bins)
    d.cleared("dst", bins, "int")
    body = """
        __shared__ int tile[BINS], largest[BINS];
        if (t $(< ~> <=)$ n) tile[t] = 0;
        __syncthreads();
        if (t < n) largest[t] = 0;
        __syncthreads();
        atomicAdd(&tile[src[i]], 1);
        atomicMax(&largest[src[i]], t);
        __syncthreads();
        if (t < n) atomicAdd(&dst[t], tile[t] * largest[t]);"""
    d.run(body, grid, n=bins)


@shape(LOCAL, NUMBERS)
def local_window(d: Draft) -> None:
    (n, grid), span = d.whole((64, 128)), d.constant("SPAN", ODD)
    d.input("src", n + span)
    d.output("dst", n)
    body = """
        T recent[SPAN];
        for (int k = 0; k $(< ~> <=)$ span; k++) recent[k] = src[i + k];
        dst[i] = recent[i % span] + recent[(i + 3) % span];"""
    d.run(body, grid, span=span)


@shape(LOCAL)
def local_differences(d: Draft) -> None:
    (n, grid), span = d.whole((64, 128)), d.constant("SPAN", ODD)
    d.input("src", n)
    d.output("dst", n)
    body = """
        T terms[SPAN];
        for (int k = 0; k < span; k++) terms[k] = src[i] * T(k);
        const int at = i % $((span - 1) ~> span)$;
        dst[i] = terms[at + 1] - terms[at];"""
    d.run(body, grid, span=span)


@shape(LOCAL)
def local_buckets(d: Draft) -> None:
    (n, grid), span = d.whole((64, 128)), d.constant("SPAN", ODD)
    d.input("src", n)
    d.output("dst", n)
    body = """
        T buckets[SPAN] = {};
        for (int k = 0; k < 4; k++) buckets[(i + k) % span$(~>  + 1)$] = src[i] + T(k);
        dst[i] = buckets[i % span] + buckets[span / 2];"""
    d.run(body, grid, span=span)


def variable(d: Draft, space: str) -> int:
    """Declares and fills `table`, between two neighbours. Gives its length."""
    entries = d.constant("ENTRIES", ODD)
    d.declare(f"{space} T leading[4], table[ENTRIES], trailing[4];")
    d.host(f"upload(module.variable('table'), {d.data(entries)})")
    return entries


@shape(VARIABLE)
def constant_polynomial(d: Draft) -> None:
    (n, grid), entries = d.ragged((64, 128)), variable(d, "__constant__")
    d.input("src", n, below=2)
    d.output("dst", n)
    body = """
        if (i >= n) return;
        T sum = leading[0] + trailing[0];
        for (int k = 0; k $(< ~> <=)$ terms; k++) sum = sum * src[i] + table[k];
        dst[i] = sum;"""
    d.run(body, grid, n=n, terms=entries)


@shape(VARIABLE, NUMBERS)
def interpolated_table(d: Draft) -> None:
    (n, grid), entries = d.ragged(), variable(d, d.random.choice(["__constant__", "__device__"]))
    d.output("dst", n)
    body = """
        const int at = i % $((knots - 1) ~> knots)$;
        if (i < n) dst[i] = (table[at] + table[at + 1]) / T(2) + leading[0] + trailing[0];"""
    d.run(body, grid, n=n, knots=entries)


@shape(VARIABLE, NUMBERS)
def device_table_reset(d: Draft) -> None:
    d.threads()
    entries = variable(d, "__device__")
    d.run("if (t $(< ~> <=)$ n) table[t] = T(t + 1);", 1, n=entries)


@shape(GLOBAL, NUMBERS)
def inclusive_bound(d: Draft) -> None:
    n, grid = d.ragged()
    d.output("dst", n)
    d.run("if (i $(< ~> <=)$ n) dst[i] = T(i % 90);", grid, n=n)


@shape(GLOBAL, NUMBERS)
def next_neighbour(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("dst", n)
    d.run("if (i < n$( - 1 ~>)$) dst[i] = src[i + 1] - src[i];", grid, n=n)


@shape(GLOBAL, NUMBERS)
def previous_neighbour(d: Draft) -> None:
    n, grid = d.ragged()
    d.cleared("dst", n)
    d.input("src", n)
    d.run("if ($(i > 0 &&  ~>)$i < n) dst[i] = src[i] - src[i - 1];", grid, n=n)


@shape(GLOBAL, NUMBERS)
def store_before_start(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("dst", n)
    d.run("if (i < n$( && i > 0 ~>)$) dst[i - 1] = src[i];", grid, n=n)


@shape(GLOBAL, NUMBERS)
def reversed_from_end(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("dst", n)
    d.run("for (int k = i; k < n; k += gridDim.x * B) dst[$(n - 1 ~> n)$ - k] = src[k];", grid // 2, n=n)


@shape(GLOBAL)
def no_room_for_total(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", d.either(n + 1, n))
    d.run("if (i == 0) dst[0] = 0;\nif (i < n) dst[i + 1] = src[i] * T(2);", grid, n=n)
