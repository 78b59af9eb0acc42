"""Correct kernels of many shapes, each with random types and sizes."""

from collections.abc import Callable
from random import Random

from model import Argument, Buffer, Dim, Pointer, Program, size_of

NUMBERS = ["float", "float", "double", "int", "__half", "short", "unsigned char"]
SUMMABLE = ["float", "double", "int", "__half"]
VECTORS = {"float": ["float2", "float4"], "int": ["int2", "int4"], "double": ["double2"], "__half": ["__half2"]}
X = "const I x = blockIdx.x * blockDim.x + threadIdx.x;"
XY = X + "\nconst I y = blockIdx.y * blockDim.y + threadIdx.y;"
XYZ = XY + "\nconst I z = blockIdx.z * blockDim.z + threadIdx.z;"


class Draft:
    """Collects a kernel's arguments while a shape draws them."""

    def __init__(self, random: Random, elements: list[str]) -> None:
        self.random = random
        self.element = random.choice(elements)
        self.index = random.choice(["int", "int", "int", "unsigned", "size_t", "long long"])
        self.arguments: list[Argument] = []

    def threads(self) -> int:
        return self.random.choice([32, 64, 96, 128, 256, 512])

    def tile(self) -> tuple[int, int]:
        return self.random.choice([(16, 16), (32, 8), (8, 8), (32, 4), (16, 4)])

    def size(self, name: str, low: int, high: int, block: int = 0, bounds: bool = True) -> int:
        """A size among the arguments, which leaves the last block partly idle."""
        value = self.random.choice([n for n in range(low, high) if not block or n % block])
        self.arguments.append(Argument(name, "I", value, bounds=bounds))
        return value

    def scalar(self, name: str) -> None:
        self.arguments.append(Argument(name, "float", self.random.choice([0.5, 1.0, 2.5, 3.0])))

    def give(self, buffer: Buffer, offset: int = 0) -> Buffer:
        ctype = "T" if buffer.ctype == self.element and buffer.values is None else buffer.ctype
        const = "" if buffer.written or buffer.pointers else "const "
        self.arguments.append(Argument(buffer.name, f"{const}{ctype}*", Pointer(buffer, offset)))
        return buffer

    def array(self, name: str, rows: int, row: int = 1, written: bool = False) -> Buffer:
        return self.give(Buffer(name, self.element, rows * row, row, written=written))

    def matrix(self, name: str, stride: str, rows: int, columns: int, written: bool = False, align: int = 1) -> Buffer:
        pitch = blocks(columns, padding := align * self.random.choice([1, 1, 4, 32])) * padding
        buffer = self.array(name, rows, pitch, written)
        self.arguments.append(Argument(stride, "I", pitch, strides=buffer))
        return buffer

    def indexes(self, name: str, count: int, limit: int) -> Buffer:
        values = [0, limit - 1, *(self.random.randrange(limit) for _ in range(count - 2))]
        self.random.shuffle(values)
        ctype = self.random.choice(["int", "int", "unsigned", "long long"])
        return self.give(Buffer(name, ctype, count, values=values, limit=limit, relayed=self.random.random() < 0.4))

    def guarded(self, condition: str, work: str) -> str:
        return self.random.choice([f"if ({condition}) {{\n{work}\n}}", f"if (!({condition})) return;\n{work}"])

    def program(self, shape: str, body: str, work: tuple[int, ...], block: tuple[int, ...]) -> Program:
        """Launched with enough blocks for `work` threads along each axis."""
        for argument in self.arguments:
            argument.ctype = self.index if argument.ctype == "I" else argument.ctype
        grid = dim(tuple(map(blocks, work, block)))
        return Program(shape, self.element, self.index, body, self.arguments, grid, dim(block))


def blocks(count: int, block: int) -> int:
    return -(-count // block)


def dim(sizes: tuple[int, ...]) -> Dim:
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def axpy(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    n = d.size("n", 200, 3000, block := d.threads())
    d.array("a", n), d.array("b", n, written=True)
    d.scalar("alpha")
    return d.program("axpy", X + "\n" + d.guarded("[[x < n]]", "b[x] = T(alpha) * a[x] + b[x];"), (n,), (block,))


def clamp(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    n, block = d.size("n", 1100, 3000), random.choice([32, 64, 128])
    d.array("in", n), d.array("out", n, written=True)
    d.scalar("top")
    body = """for (I i = blockIdx.x * blockDim.x + threadIdx.x; [[i <: n]]; i += blockDim.x * gridDim.x)
    out[i] = lesser(in[i], T(top));"""
    program = d.program("clamp", body, (block * random.randint(1, 4),), (block,))
    program.helpers = "template <typename V> __device__ V lesser(V a, V b) { return a < b ? a : b; }"
    return program


def last_chunk(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    block = d.threads()
    chunk, before = block * random.randint(2, 4), random.randint(1, 5)
    n = random.choice([chunk, random.randrange(1, chunk)])
    d.arguments.append(Argument("n", "I", n))
    for name in "in", "out":
        buffer = Buffer(name, d.element, before * chunk + n, written=name == "out", chunked=True)
        d.give(buffer, offset=before * chunk * buffer.width)
    program = d.program("last_chunk", X + "\n" + d.guarded("x < n", "out[x] = in[x] + in[x];"), (chunk,), (block,))
    program.chunk = chunk * (n < chunk)
    return program


def swizzle(random: Random) -> Program:
    d = Draft(random, list(VECTORS))
    vector = random.choice(VECTORS[d.element])
    lanes, n = int(vector[-1]), d.size("vectors", 100, 1500, block := d.threads())
    for buffer in d.array("in", n, lanes), d.array("out", n, lanes, written=True):
        buffer.wide = lanes * buffer.width
    work = f"{vector} v = reinterpret_cast<const {vector}*>(in)[x];\nv.x = v.x + v.y;\n"
    work += f"reinterpret_cast<{vector}*>(out)[x] = v;"
    return d.program("swizzle", X + "\n" + d.guarded("[[x < vectors]]", work), (n,), (block,))


def row_heads(random: Random) -> Program:
    d = Draft(random, list(VECTORS))
    vector = random.choice(VECTORS[d.element])
    lanes, rows = int(vector[-1]), d.size("rows", 40, 400, block := d.threads())
    table = d.matrix("table", "ld", rows, random.randint(4, 30), align=lanes)
    table.wide = lanes * table.width
    d.array("heads", rows, written=True)
    work = f"const {vector} v = *reinterpret_cast<const {vector}*>(table + x * ld);\nheads[x] = v.x + v.y"
    work += " + v.z + v.w;" if lanes == 4 else ";"
    return d.program("row_heads", X + "\n" + d.guarded("[[x < rows]]", work), (rows,), (block,))


def block_sums(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    n = d.size("n", 1100, 2500, block := random.choice([128, 256, 512]))
    d.array("in", n), d.array("sums", blocks(n, block), written=True)
    dynamic = random.random() < 0.6
    declared = "T* part = reinterpret_cast<T*>(pool);" if dynamic else f"__shared__ T part[/*block*/{block}];"
    body = f"""{declared}\n{X}
part[threadIdx.x] = [[x < n]] ? in[x] : T(0);
__syncthreads();
for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {{
    if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
    __syncthreads();
}}
if (threadIdx.x == 0) sums[blockIdx.x] = part[0];"""
    program = d.program("block_sums", body, (n,), (block,))
    program.shared = block * size_of(d.element) * dynamic
    return program


def dot(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    n = d.size("n", 300, 2000, block := d.threads())
    d.array("a", n), d.array("b", n), d.array("total", 1, written=True)
    body = f"""{X}
T sum = T(0);
if ([[x < n]]) sum = a[x] * b[x];
for (int away = 16; away > 0; away /= 2) sum += __shfl_down_sync(~0u, sum, away);
if (threadIdx.x % 32 == 0) atomicAdd(total, sum);"""
    return d.program("dot", body, (n,), (block,))


def row_norms(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    rows, columns = d.size("rows", 9, 30, warps := random.choice([2, 4, 8])), d.size("columns", 33, 120, bounds=False)
    d.matrix("m", "ld", rows, columns), d.array("norms", rows, written=True)
    work = """T sum = T(0);
for (I c = threadIdx.x % 32; c < columns; c += 32) sum += m[row * ld + c] * m[row * ld + c];
for (int away = 16; away > 0; away /= 2) sum += __shfl_xor_sync(~0u, sum, away);
if (threadIdx.x % 32 == 0) norms[row] = sum;"""
    body = "const I row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;\n" + d.guarded("[[row < rows]]", work)
    return d.program("row_norms", body, (32 * rows,), (32 * warps,))


def gain(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    tile = d.tile()
    width, height = d.size("width", 20, 70, tile[0], bounds=False), d.size("height", 18, 50, tile[1])
    d.matrix("src", "src_pitch", height, width), d.matrix("dst", "dst_pitch", height, width, written=True)
    work = "dst[y * dst_pitch + x] = src[y * src_pitch + x] * T(2);"
    return d.program("gain", XY + "\n" + d.guarded("x < width && [[y < height]]", work), (width, height), tile)


def fill_pitched(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    tile = d.tile()
    width, height = d.size("width", 20, 70, tile[0], bounds=False), d.size("height", 18, 50, tile[1])
    pitch = blocks(width * size_of(d.element), 512) * 512
    d.array("image", height, pitch // size_of(d.element), written=True)
    d.scalar("level")
    d.arguments.append(Argument("pitch", "size_t", pitch))
    work = "T* row = (T*)(/*bytes*/(char*)image + y * pitch);\nrow[x] = T(level);"
    return d.program("fill_pitched", XY + "\n" + d.guarded("x < width && [[y < height]]", work), (width, height), tile)


def blend(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    tile = d.tile()
    width, height = d.size("width", 20, 60, tile[0]), d.size("height", 18, 40, tile[1])
    channels = random.choice([1, 3, 4])
    d.array("top", height, width * channels), d.array("canvas", height, width * channels, written=True)
    work = f"""for (int c = 0; c < {channels}; c++)
    canvas[(y * width + x) * {channels} + c] += top[(y * width + x) * {channels} + c];"""
    return d.program("blend", XY + "\n" + d.guarded("[[x < width]] && [[y < height]]", work), (width, height), tile)


def diffuse(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    block = random.choice([(8, 4, 4), (8, 8, 2), (4, 4, 4), (16, 2, 2)])
    nx, ny, nz = (d.size(name, 5, 15, edge) for name, edge in zip(["nx", "ny", "nz"], block))
    d.array("now", nz, nx * ny), d.array("next", nz, nx * ny, written=True)
    work = """const I at = (z * ny + y) * nx + x;
T sum = now[at];
if (<<x + 1 < nx>>) sum += now[at + 1];
if (<<y + 1 < ny>>) sum += now[at + nx];
if (<<z + 1 < nz>>) sum += now[at + nx * ny];
next[at] = sum;"""
    body = XYZ + "\n" + d.guarded("[[x < nx]] && [[y < ny]] && [[z < nz]]", work)
    return d.program("diffuse", body, (nx, ny, nz), block)


def smooth(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    n, reach = d.size("n", 200, 2000, block := d.threads()), random.randint(1, 4)
    d.array("signal", n), d.array("out", n, written=True)
    work = f"""T sum = signal[x];
if (<<x >= {reach}>>) sum += signal[(long long)x - {reach}];
if (<<x + {reach} < n>>) sum += signal[x + {reach}];
out[x] = sum;"""
    return d.program("smooth", X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))


def transpose(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    edge = random.choice([8, 16])
    rows, columns = d.size("rows", 18, 50, edge, bounds=False), d.size("columns", 18, 50, edge, bounds=False)
    d.matrix("in", "ld_in", rows, columns), d.matrix("out", "ld_out", columns, rows, written=True)
    body = f"""__shared__ T tile[{edge}][{edge + 1}];\n{XY}
if (x < columns && [[y < rows]]) tile[threadIdx.y][threadIdx.x] = in[y * ld_in + x];
__syncthreads();
const I r = blockIdx.x * {edge} + threadIdx.y, c = blockIdx.y * {edge} + threadIdx.x;
if ([[r < columns]] && c < rows) out[r * ld_out + c] = tile[threadIdx.x][threadIdx.y];"""
    return d.program("transpose", body, (columns, rows), (edge, edge))


def gemm(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    tile = d.tile()
    m, n, k = d.size("m", 9, 24, tile[1]), d.size("n", 9, 24, tile[0], bounds=False), d.size("k", 5, 14)
    d.matrix("a", "lda", m, k), d.matrix("b", "ldb", k, n), d.matrix("c", "ldc", m, n, written=True)
    work = """T sum = T(0);
for (I i = 0; [[i <: k]]; i++) sum += a[y * lda + i] * b[i * ldb + x];
c[y * ldc + x] = sum;"""
    program = d.program("gemm", XY + "\n" + d.guarded("x < n && [[y < m]]", work), (n, m), tile)
    program.swaps = [("m", "k")] * (m > k)
    return program


def tensor_gemm(random: Random) -> Program:
    d = Draft(random, ["__half"])
    m, n, k = (16 * random.randint(2, 5) for _ in range(3))
    d.arguments.append(Argument("k", "I", k))
    d.matrix("a", "lda", m, k, align=8), d.matrix("b", "ldb", k, n, align=8)
    d.matrix("c", "ldc", m, n, written=True, align=8)
    body = """using namespace nvcuda::wmma;
fragment<matrix_a, 16, 16, 16, __half, row_major> left;
fragment<matrix_b, 16, 16, 16, __half, row_major> right;
fragment<accumulator, 16, 16, 16, __half> sum;
fill_fragment(sum, 0.f);
for (I i = 0; i < k; i += 16) {
    load_matrix_sync(left, a + blockIdx.y * 16 * lda + i, lda);
    load_matrix_sync(right, b + i * ldb + blockIdx.x * 16, ldb);
    mma_sync(sum, left, right, sum);
}
store_matrix_sync(c + blockIdx.y * 16 * ldc + blockIdx.x * 16, sum, ldc, mem_row_major);"""
    return d.program("tensor_gemm", body, (2 * n, m // 16), (32, 1))


def gemv(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    rows, columns = d.size("rows", 40, 100, block := random.choice([32, 64])), d.size("columns", 6, 36)
    d.array("m", rows, columns), d.array("v", columns), d.array("out", rows, written=True)
    work = "T sum = T(0);\nfor (I c = 0; [[c <: columns]]; c++) sum += m[x * columns + c] * v[c];\nout[x] = sum;"
    program = d.program("gemv", X + "\n" + d.guarded("[[x < rows]]", work), (rows,), (block,))
    program.swaps = [("rows", "columns")]
    return program


def running_sums(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    columns, rows = d.size("columns", 40, 150, block := random.choice([32, 64]), bounds=False), d.size("rows", 5, 25)
    d.matrix("cells", "stride", rows, columns, written=True)
    work = """T sum = T(0), *cell = cells + x;
for (I r = 0; [[r <: rows]]; r++, cell += stride) *cell = sum += *cell;"""
    program = d.program("running_sums", X + "\n" + d.guarded("x < columns", work), (columns,), (block,))
    program.swaps = [("columns", "rows")]
    return program


def add_bias(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    channels, plane = d.size("channels", 3, 12, bounds=False), d.size("plane", 9, 64, bounds=False)
    total, block = random.randint(2, 4) * channels * plane, d.threads()
    d.arguments.append(Argument("total", "I", total, bounds=total % block > 0))
    d.array("maps", total // plane, plane, written=True), d.array("bias", channels)
    guard = "[[x < total]]" if total % block else "x < total"
    body = X + "\n" + d.guarded(guard, "maps[x] += bias[x / plane % channels];")
    return d.program("add_bias", body, (total,), (block,))


def drift(random: Random) -> Program:
    d = Draft(random, ["float", "double"])
    n, spare = d.size("n", 100, 1200, block := d.threads()), random.randint(0, 4)
    d.give(Buffer("bodies", "Body", n, width=(6 + spare) * size_of(d.element), written=True))
    d.scalar("dt")
    work = "Body& body = bodies[x];\nfor (int axis = 0; axis < 3; axis++) body.at[axis] += dt * body.speed[axis];"
    program = d.program("drift", X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))
    program.helpers = f"struct Body {{ {d.element} at[3], speed[3]{f', rest[{spare}]' * (spare > 0)}; }};"
    return program


def gather(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    n, limit = d.size("n", 100, 1500, block := d.threads()), random.randint(30, 3000)
    d.indexes("picks", n, limit), d.array("out", n, written=True)
    d.array("source", limit).indirect = True
    body = X + "\n" + d.guarded("[[x < n]]", "/*assert*/out[x] = source[picks[x]];")
    return d.program("gather", body, (n,), (block,))


def embed(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    tokens, words, features = random.randint(8, 40), random.randint(20, 500), d.size("features", 12, 90)
    d.indexes("picks", tokens, words), d.array("out", tokens, features, written=True)
    d.array("table", words, features).indirect = True
    body = """const I x = blockIdx.x;
/*assert*/const T* row = table + picks[x] * features;
for (I f = threadIdx.x; [[f <: features]]; f += blockDim.x) out[x * features + f] = row[f];"""
    return d.program("embed", body, (tokens * 32,), (32,))


def histogram(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    n, limit = d.size("n", 200, 1500, block := d.threads()), random.randint(10, 300)
    d.indexes("picks", n, limit), d.array("weights", n)
    d.array("bins", limit, written=True).indirect = True
    body = X + "\n" + d.guarded("[[x < n]]", "/*assert*/atomicAdd(&bins[picks[x]], weights[x]);")
    return d.program("histogram", body, (n,), (block,))


def spmv(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    rows, columns, starts = d.size("rows", 40, 300, block := d.threads()), random.randint(40, 400), [0]
    for _ in range(rows):
        starts.append(starts[-1] + random.randint(1, 6))
    d.give(Buffer("starts", "int", rows + 1, values=starts)), d.indexes("picks", starts[-1], columns)
    d.array("entries", starts[-1]), d.array("out", rows, written=True)
    d.array("v", columns).indirect = True
    work = "T sum = T(0);\nfor (int e = starts[x]; e < starts[x + 1]; e++) sum += entries[e] * v[picks[e]];\n"
    return d.program("spmv", X + "\n" + d.guarded("[[x < rows]]", work + "out[x] = sum;"), (rows,), (block,))


def scale_batch(random: Random) -> Program:
    d = Draft(random, SUMMABLE)
    items, n = random.randint(4, 12), d.size("n", 40, 250, block := random.choice([32, 64]))
    if random.random() < 0.6:
        pool = Buffer("pool", d.element, items * n, n, written=True, indirect=True)
        entries = [Pointer(pool, item * n * pool.width) for item in range(items)]
    else:
        entries = [Pointer(Buffer(f"item{item}", d.element, n, written=True, indirect=True)) for item in range(items)]
    d.give(Buffer("items", "T*", items, pointers=entries))
    d.scalar("factor")
    body = X + "\n" + d.guarded("[[x < n]]", "items[blockIdx.y][x] *= T(factor);")
    return d.program("scale_batch", body, (n, items), (block, 1))


def mirror_rows(random: Random) -> Program:
    d = Draft(random, NUMBERS)
    rows, length, block = random.randint(2, 4), d.size("length", 600, 1500, bounds=False), d.threads()
    d.array("rows", rows, length, written=True)
    body = """T *staged = reinterpret_cast<T*>(pool), *row = rows + blockIdx.x * length;
for (I i = threadIdx.x; i < length; i += blockDim.x) staged[i] = row[i];
__syncthreads();
for (I i = threadIdx.x; i < length; i += blockDim.x) row[i] = staged[length - 1 - i];"""
    program = d.program("mirror_rows", body, (rows * block,), (block,))
    program.shared = length * size_of(d.element)
    return program


def descend(random: Random) -> Program:
    d = Draft(random, ["int", "float", "double"])
    n, depth, slots = d.size("n", 5, 32), d.size("depth", 70, 120, bounds=False), random.randint(8, 16)
    d.array("out", n, written=True)
    program = d.program("descend", X + "\n" + d.guarded("[[x < n]]", "out[x] = fold<T>(depth, x);"), (n,), (32,))
    program.helpers = f"""template <typename V> __device__ __noinline__ V fold(int level, int seed) {{
    volatile V kept[{slots}];
    kept[seed % {slots}] = level;
    return level == 0 ? V(0) : fold<V>(level - 1, seed + 1) / 2 + kept[seed % {slots}];
}}"""
    program.stack = depth * 320
    return program


def probe_volume(random: Random) -> Program:
    """Touches a few elements of each row of a buffer that has over 2^31 of them."""
    d = Draft(random, ["unsigned char", "unsigned char", "__half", "short"])
    d.index, rows = "int", d.size("rows", 300, 900, block := random.choice([32, 64]))
    width = blocks(2**31, rows - random.randint(5, 40))
    d.arguments.append(Argument("width", "I", width))
    d.array("volume", rows, width, written=True)
    form = random.randrange(4)
    if form == 0:
        d.give(Buffer("picks", "int", rows, values=random.sample(range(rows), rows)))
    work = [
        "volume[WIDE picks[x] * width + (int)threadIdx.x] = T(1);",
        "volume[WIDE x * width + x % 7] = T(1);",
        "T* row = volume + WIDE x * width;\nfor (int c = 0; c < 3; c++) row[c] = T(1);",
        "const auto start = WIDE x * width, middle = start + width / 2;\nvolume[middle] = volume[start];",
    ][form]
    return d.program("probe_volume", X + "\n" + d.guarded("x < rows", work), (rows,), (block,))


SHAPES: list[Callable[[Random], Program]] = [
    axpy, clamp, last_chunk, swizzle, row_heads, block_sums, dot, row_norms, gain, fill_pitched, blend, diffuse, smooth,
    transpose, gemm, tensor_gemm, gemv, running_sums, add_bias, drift, gather, embed, histogram, spmv, scale_batch,
    mirror_rows, descend, probe_volume,
]  # fmt: skip
