"""Correct programs that use cooperative groups, CUB and libcu++."""

from model import blocks
from silent.draft import Draft, shape
from silent.shapes.correct import CORRECT


@shape(CORRECT)
def group_tiles(d: Draft) -> None:
    d.headers += ["cooperative_groups.h"]
    (n, grid), lanes = d.whole((64, 128)), d.constant("LANES", [4, 8, 16, 32])
    d.input("src", n)
    d.output("dst", n // lanes)
    body = """
        namespace cg = cooperative_groups;
        __shared__ T tile[B];
        const auto group = cg::tiled_partition<LANES>(cg::this_thread_block());
        tile[t] = src[i];
        group.sync();
        T sum = tile[t ^ 1];
        for (int s = LANES / 2; s > 0; s /= 2) sum += group.shfl_down(sum, s);
        if (group.thread_rank() == 0) dst[i / LANES] = sum;"""
    d.run(body, grid)


@shape(CORRECT)
def coalesced_append(d: Draft) -> None:
    d.headers += ["cooperative_groups.h"]
    n, grid = d.ragged((64, 128))
    d.input("src", n)
    d.cleared("used", 1, "int")
    d.cleared("dst", n)
    body = """
        if (i >= n || src[i] > T(60)) return;
        const auto group = cooperative_groups::coalesced_threads();
        int first;
        if (group.thread_rank() == 0) first = atomicAdd(used, (int)group.size());
        dst[group.shfl(first, 0) + group.thread_rank()] = src[i];"""
    d.run(body, grid, n=n)


@shape(CORRECT)
def cub_reduce(d: Draft) -> None:
    """The threads past the end pass a value that was never set."""
    d.headers += ["cub/block/block_reduce.cuh"]
    n, grid = d.ragged((64, 96, 128))
    d.input("src", n)
    d.output("dst", grid)
    algorithm = d.random.choice(["WARP_REDUCTIONS", "RAKING"])
    d.declare(f"using Reduce = cub::BlockReduce<T, B, cub::BLOCK_REDUCE_{algorithm}>;")
    body = """
        __shared__ Reduce::TempStorage tile;
        T value;
        if (i < n) value = src[i];
        const T sum = Reduce(tile).Sum(value, min(B, n - (int)blockIdx.x * B));
        if (t == 0) dst[blockIdx.x] = sum;"""
    d.run(body, grid, n=n)


@shape(CORRECT)
def cub_load_and_scan(d: Draft) -> None:
    d.headers += [f"cub/block/block_{it}.cuh" for it in ("load", "scan", "store")]
    n, items = d.ragged((64, 128))[0], d.constant("ITEMS", [2, 3, 4])
    d.input("src", n)
    d.output("dst", n)
    d.declare(f"""
        using Load = cub::BlockLoad<T, B, ITEMS, cub::BLOCK_LOAD_{d.random.choice(["TRANSPOSE", "WARP_TRANSPOSE"])}>;
        using Scan = cub::BlockScan<T, B, cub::BLOCK_SCAN_{d.random.choice(["RAKING", "WARP_SCANS"])}>;
        using Store = cub::BlockStore<T, B, ITEMS, cub::BLOCK_STORE_WARP_TRANSPOSE>;""")
    body = """
        __shared__ union { Load::TempStorage load; Scan::TempStorage scan; Store::TempStorage store; } tile;
        const int first = blockIdx.x * B * ITEMS, valid = min(B * ITEMS, n - first);
        T items[ITEMS];
        Load(tile.load).Load(src + first, items, valid, T(0));
        __syncthreads();
        Scan(tile.scan).InclusiveSum(items, items);
        __syncthreads();
        Store(tile.store).Store(dst + first, items, valid);"""
    d.run(body, blocks(n, d.block * items), n=n)


@shape(CORRECT, ["float", "int"])
def double_buffered_copy(d: Draft) -> None:
    d.headers += ["cuda_pipeline_primitives.h"]
    (n, grid), rounds = d.whole((64, 128)), d.random.randint(2, 5)
    d.input("src", n * rounds)
    d.output("dst", n)
    body = """
        __shared__ T tile[2][B];
        T sum = 0;
        __pipeline_memcpy_async(&tile[0][t], &src[i], sizeof(T));
        __pipeline_commit();
        for (int k = 0; k < rounds; k++) {
            if (k + 1 < rounds) __pipeline_memcpy_async(&tile[(k + 1) % 2][t], &src[(k + 1) * n + i], sizeof(T));
            __pipeline_commit();
            __pipeline_wait_prior(1);
            __syncthreads();
            sum += tile[k % 2][B - 1 - t];
            __syncthreads();
        }
        dst[i] = sum;"""
    d.run(body, grid, n=n, rounds=rounds)


@shape(CORRECT)
def barrier_pipeline(d: Draft) -> None:
    d.headers += ["cuda/barrier"]
    block, grid, rounds = d.threads((64, 128)), d.random.randint(2, 6), d.random.randint(2, 4)
    d.input("src", block * grid * rounds)
    d.output("dst", block * grid)
    body = """
        __shared__ T tile[B];
        __shared__ cuda::barrier<cuda::thread_scope_block> gate;
        if (t == 0) init(&gate, B);
        __syncthreads();
        T sum = 0;
        for (int k = 0; k < rounds; k++) {
            cuda::memcpy_async(&tile[t], &src[k * n + i], cuda::aligned_size_t<sizeof(T)>(sizeof(T)), gate);
            gate.arrive_and_wait();
            sum += tile[B - 1 - t];
            gate.wait(gate.arrive());
        }
        dst[i] = sum;"""
    d.run(body, grid, n=block * grid, rounds=rounds)


@shape(CORRECT)
def release_and_acquire(d: Draft) -> None:
    d.headers += ["cuda/atomic"]
    n, grid = d.whole((64,))
    d.input("src", n)
    d.scratch("mid", grid)
    d.cleared("arrived", 1, "int")
    d.output("dst", 1)
    body = """
        if (t != 0) return;
        mid[blockIdx.x] = src[i];
        cuda::atomic_ref<int, cuda::thread_scope_device> counter(*arrived);
        if (counter.fetch_add(1, cuda::memory_order_acq_rel) != gridDim.x - 1) return;
        T sum = 0;
        for (int k = 0; k < gridDim.x; k++) sum += mid[k];
        *dst = sum;"""
    d.run(body, grid)
