"""Correct programs that a careless checker would flag."""

from silent.draft import NUMBERS, Draft, Kind, shape

CORRECT = Kind("correct", ())


@shape(CORRECT, ["int", "unsigned"])
def mixed_atomics(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("dst", 3)
    body = """
        if (i >= n) return;
        atomicAdd(&dst[0], src[i]);
        atomicOr(&dst[1], src[i]);
        if (src[i] > dst[2]) atomicMax(&dst[2], src[i]);"""
    d.run(body, grid, n=n)


@shape(CORRECT, ["float"])
def compare_and_swap(d: Draft) -> None:
    n, grid = d.ragged((64, 128))
    d.input("src", n)
    d.cleared("dst", 8, "int")
    body = """
        if (i >= n) return;
        int seen = dst[i % 8], assumed;
        do {
            assumed = seen;
            seen = atomicCAS(&dst[i % 8], assumed, __float_as_int(fmaxf(src[i], __int_as_float(assumed))));
        } while (seen != assumed);"""
    d.run(body, grid, n=n)


@shape(CORRECT)
def last_block_reduction(d: Draft) -> None:
    n, grid = d.ragged((64, 128, 256))
    d.input("src", n)
    d.scratch("mid", grid)
    d.cleared("tickets", 1, "unsigned")
    d.cleared("dst", 1)
    body = """
        __shared__ T tile[B];
        __shared__ bool last;
        tile[t] = i < n ? src[i] : T(0);
        for (int s = B / 2; s > 0; s /= 2) {
            __syncthreads();
            if (t < s) tile[t] += tile[t + s];
        }
        if (t == 0) {
            mid[blockIdx.x] = tile[0];
            __threadfence();
            last = atomicInc(tickets, gridDim.x) == gridDim.x - 1;
            __threadfence();
        }
        __syncthreads();
        if (last)
            for (int k = t; k < gridDim.x; k += B) atomicAdd(dst, mid[k]);"""
    d.run(body, grid, n=n)


@shape(CORRECT)
def chained_blocks(d: Draft) -> None:
    """Each block waits for the one before it. They are few enough to run at once."""
    block, grid = d.threads((32, 64)), d.random.randint(2, 8)
    d.input("src", block * grid)
    d.cleared("ready", grid, "int")
    d.output("dst", grid)
    body = """
        if (t != 0) return;
        volatile int* flags = ready;
        T sum = src[i];
        if (blockIdx.x > 0) {
            while (!flags[blockIdx.x - 1]) {}
            __threadfence();
            sum += dst[blockIdx.x - 1];
        }
        dst[blockIdx.x] = sum;
        __threadfence();
        flags[blockIdx.x] = 1;"""
    d.run(body, grid)


@shape(CORRECT, NUMBERS)
def flag_between_warps(d: Draft) -> None:
    n, grid = d.whole((64, 128))
    d.input("src", n)
    d.output("dst", grid)
    body = """
        __shared__ T message;
        __shared__ volatile int ready;
        if (t == 0) ready = 0;
        __syncthreads();
        if (t == 32) {
            message = src[i];
            __threadfence_block();
            ready = 1;
        } else if (t == 0) {
            while (!ready) {}
            __threadfence_block();
            dst[blockIdx.x] = message;
        }"""
    d.run(body, grid)


@shape(CORRECT)
def spin_lock(d: Draft) -> None:
    n, grid = d.whole((64, 128))
    d.input("src", n)
    d.cleared("lock", 1, "int")
    d.cleared("dst", 1)
    body = """
        if (t != 0) return;
        while (atomicCAS(lock, 0, 1) != 0) {}
        __threadfence();
        *dst += src[i];
        __threadfence();
        atomicExch(lock, 0);"""
    d.run(body, grid)


@shape(CORRECT, NUMBERS)
def same_value_stores(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("found", 1, "int")
    d.output("dst", grid, "int")
    body = """
        __shared__ int any;
        any = 0;
        __syncthreads();
        if (i < n && src[i] < T(80)) any = 1, *found = 1;
        __syncthreads();
        dst[blockIdx.x] = any;"""
    d.run(body, grid, n=n)


@shape(CORRECT)
def padded_structs(d: Draft) -> None:
    n, grid = d.whole((64, 128, 256))
    d.declare("struct alignas(16) Item { char tag; T value; };")
    d.input("src", n)
    d.scratch("mid", n, "Item", width=16)
    d.output("copies", n, "Item", width=16)
    d.output("dst", n)
    d.run("mid[i].tag = t % 3;\nmid[i].value = src[i];", grid)
    body = """
        __shared__ uint4 tile[B];
        tile[t] = reinterpret_cast<const uint4*>(mid)[i];
        __syncthreads();
        reinterpret_cast<uint4*>(copies)[i] = tile[B - 1 - t];"""
    d.run(body, grid)
    d.run("const Item item = copies[i];\ndst[i] = item.tag ? item.value : T(0);", grid)


@shape(CORRECT, NUMBERS)
def return_before_barrier(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", n)
    body = """
        __shared__ T tile[B];
        if (i >= n) return;
        tile[t] = src[i];
        __syncthreads();
        dst[i] = tile[t] + tile[t / 2];"""
    d.run(body, grid, n=n)


@shape(CORRECT)
def full_mask_shuffles(d: Draft) -> None:
    """Only the slots of `tile` that have a warp are written, and only those are used."""
    n, grid = d.ragged()
    d.input("src", n)
    d.output("dst", grid)
    body = """
        __shared__ T tile[32];
        T sum = i < n ? src[i] : T(0);
        for (int s = 16; s > 0; s /= 2) sum += __shfl_down_sync(0xffffffff, sum, s);
        if (t % 32 == 0) tile[t / 32] = sum;
        __syncthreads();
        if (t >= 32) return;
        sum = t < B / 32 ? tile[t] : T(0);
        for (int s = 16; s > 0; s /= 2) sum += __shfl_xor_sync(0xffffffff, sum, s);
        if (t == 0) dst[blockIdx.x] = sum;"""
    d.run(body, grid, n=n)


@shape(CORRECT)
def mask_from_ballot(d: Draft) -> None:
    """What a shuffle gives from a lane outside the mask is not used."""
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("dst", 1)
    body = """
        const unsigned mask = __ballot_sync(0xffffffff, i < n);
        if (i >= n) return;
        T sum = src[i];
        for (int s = 16; s > 0; s /= 2) {
            const T other = __shfl_down_sync(mask, sum, s);
            if (t % 32 + s < __popc(mask)) sum += other;
        }
        if (t % 32 == 0) atomicAdd(dst, sum);"""
    d.run(body, grid, n=n)


@shape(CORRECT, ["unsigned char", "short"])
def bytes_of_one_word(d: Draft) -> None:
    n, grid = d.whole()
    d.input("src", n)
    d.output("dst", n)
    body = """
        __shared__ T tile[B];
        tile[t] = src[i];
        __syncthreads();
        dst[t * gridDim.x + blockIdx.x] = tile[t ^ 1];"""
    d.run(body, grid)


@shape(CORRECT, ["float", "int"])
def asynchronous_copy(d: Draft) -> None:
    n, grid = d.whole()
    d.input("src", n)
    d.output("dst", n)
    body = """
        __shared__ __align__(16) T tile[B];
        if (t % 4 == 0) {
            const unsigned to = __cvta_generic_to_shared(&tile[t]);
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(src + i) : "memory");
        }
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        dst[i] = tile[B - 1 - t];"""
    d.run(body, grid)


@shape(CORRECT, ["float", "double"])
def streams_on_halves(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.updated("dst", 2 * n)
    d.streams("first", "second")
    kernel = d.kernel("if (i < n) dst[start + i] += src[i];", "n", "start")
    d.launch(kernel, grid, stream="first", n=n, start=0)
    if d.random.random() < 0.5:
        d.launch(kernel, grid, stream="second", n=n, start=n)
    else:
        d.launch(kernel, grid, stream="second", n=n, start=0, dst=f"c_uint64(dst.value + {n * d.width()})")


@shape(CORRECT, ["float", "double"])
def streams_in_turn(d: Draft) -> None:
    """Ordered by an event, through a third stream, and by the host."""
    n, grid = d.ragged()
    d.updated("dst", n)
    d.streams("first", "second", "third")
    kernel = d.kernel("if (i < n) dst[i] = dst[i] / T(2) + T(1);", "n")
    d.launch(kernel, grid, stream="first", n=n)
    d.call("cuStreamWaitEvent", "second", "record(first)", 0)
    d.call("cuStreamWaitEvent", "third", "record(second)", 0)
    d.launch(kernel, grid, stream="third", n=n)
    d.call("cuStreamSynchronize", "third")
    d.launch(kernel, grid, stream="second", n=n)
    d.call("cuEventSynchronize", "record(second)")
    d.launch(kernel, grid, stream="first", n=n)


@shape(CORRECT)
def streams_with_atomics(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("dst", 16)
    d.streams("first", "second")
    kernel = d.kernel("if (i < n) atomicAdd(&dst[i % 16], src[i]);", "n")
    for stream in "first", "second":
        d.launch(kernel, grid, stream=stream, n=n)


@shape(CORRECT, NUMBERS)
def live_at_exit(d: Draft) -> None:
    n, grid = d.ragged()
    d.input("src", n)
    d.cleared("dst", n)
    d.scratch("reserve", 1 << 18)
    d.run("if (i < n) dst[i] += src[i];", grid, n=n)
    d.buffers.clear()


@shape(CORRECT)
def layers_live_at_exit(d: Draft) -> None:
    """One line allocates them all, and all are in use to the end."""
    n, grid = d.ragged((64,))
    d.input("src", n)
    d.cleared("dst", n)
    d.host("layers = []", f"for layer in range({d.random.randint(6, 24)}):")
    d.indent = "    "
    d.allocate("weights", n * d.width())
    d.host(f"upload(weights, {d.data(n)})", "layers.append(weights)")
    d.indent = ""
    d.host("for weights in layers * 3:")
    d.indent = "    "
    d.launch(d.kernel("if (i < n) dst[i] += src[i];", "n"), grid, n=n, src="weights")
    d.indent = ""
