"""Kernels over rows, images and volumes. `/*or_height*/width` marks a row's length that could be mixed up."""

from model import Argument, Program, blocks, size_of
from shapes.draft import NUMBERS, SUMMABLE, VECTORS, XY, XYZ, Draft, X, shape


@shape(list(VECTORS))
def row_heads(d: Draft) -> Program:
    vector = d.random.choice(VECTORS[d.element])
    lanes, rows = int(vector[-1]), d.size("rows", 40, 400, block := d.threads())
    table = d.matrix("table", "ld", rows, d.random.randint(4, 30), align=lanes)
    table.wide = lanes * table.width
    d.output("heads", rows)
    work = f"const {vector} v = *reinterpret_cast<const {vector}*>(table + x * ld);\nheads[x] = v.x + v.y"
    work += " + v.z + v.w;" if lanes == 4 else ";"
    return d.program(X + "\n" + d.guarded("[[x < rows]]", work), (rows,), (block,))


@shape(SUMMABLE)
def row_norms(d: Draft) -> Program:
    rows, columns = d.size("rows", 9, 30, warps := d.random.choice([2, 4, 8])), d.size("columns", 33, 120, bounds=False)
    d.matrix("m", "ld", rows, columns), d.output("norms", rows)
    work = """T sum = T(0);
for (I c = threadIdx.x % 32; c < columns; c += 32) sum += m[row * ld + c] * m[row * ld + c];
for (int away = 16; away > 0; away /= 2) sum += __shfl_xor_sync(~0u, sum, away);
if (threadIdx.x % 32 == 0) norms[row] = sum;"""
    body = "const I row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;\n" + d.guarded("[[row < rows]]", work)
    return d.program(body, (32 * rows,), (32 * warps,))


@shape(NUMBERS)
def gain(d: Draft) -> Program:
    tile = d.tile()
    width, height = d.size("width", 20, 70, tile[0], bounds=False), d.size("height", 18, 50, tile[1])
    d.matrix("src", "src_pitch", height, width), d.output_matrix("dst", "dst_pitch", height, width)
    work = "dst[y * dst_pitch + x] = src[y * src_pitch + x] * T(2);"
    return d.program(XY + "\n" + d.guarded("x < width && [[y < height]]", work), (width, height), tile)


@shape(NUMBERS)
def fill_pitched(d: Draft) -> Program:
    tile = d.tile()
    width, height = d.size("width", 20, 70, tile[0], bounds=False), d.size("height", 18, 50, tile[1])
    pitch = blocks(width * size_of(d.element), 512) * 512
    d.output("image", height, pitch // size_of(d.element))
    d.scalar("level")
    d.arguments.append(Argument("pitch", "size_t", pitch))
    work = "T* row = (T*)(/*bytes*/(char*)image + y * pitch);\nrow[x] = T(level);"
    return d.program(XY + "\n" + d.guarded("x < width && [[y < height]]", work), (width, height), tile)


@shape(NUMBERS)
def blend(d: Draft) -> Program:
    tile = d.tile()
    width, height = d.size("width", 18, 50, tile[0]), d.size("height", 18, 50, tile[1])
    channels = d.random.choice([1, 3, 4])
    d.array("top", height, width * channels), d.array("canvas", height, width * channels, written=True)
    work = f"""for (int c = 0; c < {channels}; c++)
    canvas[(y * /*or_height*/width + x) * {channels} + c] += top[(y * /*or_height*/width + x) * {channels} + c];"""
    return d.program(XY + "\n" + d.guarded("[[x < width]] && [[y < height]]", work), (width, height), tile)


@shape(NUMBERS)
def brighten(d: Draft) -> Program:
    tile = d.tile()
    width, height = d.size("width", 18, 66, tile[0]), d.size("height", 18, 66, tile[1])
    d.array("in", height, width), d.output("out", height, width)
    d.scalar("level")
    work = "const I at = y * /*or_height*/width + x;\nout[at] = in[at] + T(level);"
    return d.program(XY + "\n" + d.guarded("[[x < width]] && [[y < height]]", work), (width, height), tile)


@shape(NUMBERS)
def flip(d: Draft) -> Program:
    tile = d.tile()
    width, height = d.size("width", 18, 50, tile[0]), d.size("height", 18, 50, tile[1])
    d.array("in", height, width), d.output("out", width, height)
    work = "out[x * /*or_width*/height + y] = in[y * /*or_height*/width + x];"
    return d.program(XY + "\n" + d.guarded("[[x < width]] && [[y < height]]", work), (width, height), tile)


@shape(SUMMABLE)
def diffuse(d: Draft) -> Program:
    block = d.random.choice([(8, 4, 4), (8, 8, 2), (4, 4, 4), (16, 2, 2)])
    nx, ny, nz = (d.size(name, 5, 15, edge) for name, edge in zip(["nx", "ny", "nz"], block))
    d.array("now", nz, nx * ny), d.output("next", nz, nx * ny)
    work = """const I at = (z * ny + y) * nx + x;
T sum = now[at];
if (<<x + 1 < nx>>) sum += now[at + 1];
if (<<y + 1 < ny>>) sum += now[at + nx];
if (<<z + 1 < nz>>) sum += now[at + nx * ny];
next[at] = sum;"""
    body = XYZ + "\n" + d.guarded("[[x < nx]] && [[y < ny]] && [[z < nz]]", work)
    return d.program(body, (nx, ny, nz), block)


@shape(NUMBERS)
def transpose(d: Draft) -> Program:
    edge = d.random.choice([8, 16])
    rows, columns = d.size("rows", 18, 50, edge, bounds=False), d.size("columns", 18, 50, edge, bounds=False)
    d.matrix("in", "ld_in", rows, columns), d.output_matrix("out", "ld_out", columns, rows)
    body = f"""__shared__ T tile[{edge}][{edge + 1}];\n{XY}
if (x < columns && [[y < rows]]) tile[threadIdx.y][threadIdx.x] = in[y * ld_in + x];
__syncthreads();
const I r = blockIdx.x * {edge} + threadIdx.y, c = blockIdx.y * {edge} + threadIdx.x;
if ([[r < columns]] && c < rows) out[r * ld_out + c] = tile[threadIdx.x][threadIdx.y];"""
    return d.program(body, (columns, rows), (edge, edge))


@shape(SUMMABLE)
def gemm(d: Draft) -> Program:
    tile = d.tile()
    m, n, k = d.size("m", 9, 24, tile[1]), d.size("n", 9, 24, tile[0], bounds=False), d.size("k", 5, 14)
    d.matrix("a", "lda", m, k), d.matrix("b", "ldb", k, n), d.output_matrix("c", "ldc", m, n)
    work = """T sum = T(0);
for (I i = 0; [[i <: k]]; i++) sum += a[y * lda + i] * b[i * ldb + x];
c[y * ldc + x] = sum;"""
    program = d.program(XY + "\n" + d.guarded("x < n && [[y < m]]", work), (n, m), tile)
    program.swaps = [("m", "k")] * (m > k)
    return program


@shape(["__half"])
def tensor_gemm(d: Draft) -> Program:
    m, n, k = (16 * d.random.randint(2, 5) for _ in range(3))
    d.arguments.append(Argument("k", "I", k))
    d.matrix("a", "lda", m, k, align=8), d.matrix("b", "ldb", k, n, align=8)
    d.output_matrix("c", "ldc", m, n, align=8)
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
    return d.program(body, (2 * n, m // 16), (32, 1))


@shape(SUMMABLE)
def gemv(d: Draft) -> Program:
    rows, columns = d.size("rows", 40, 100, block := d.random.choice([32, 64])), d.size("columns", 6, 36)
    d.array("m", rows, columns), d.array("v", columns), d.output("out", rows)
    work = """T sum = T(0);
for (I c = 0; [[c <: columns]]; c++) sum += m[x * /*or_rows*/columns + c] * v[c];
out[x] = sum;"""
    program = d.program(X + "\n" + d.guarded("[[x < rows]]", work), (rows,), (block,))
    program.swaps = [("rows", "columns")]
    return program


@shape(NUMBERS)
def running_sums(d: Draft) -> Program:
    columns, rows = d.size("columns", 40, 150, block := d.random.choice([32, 64]), bounds=False), d.size("rows", 5, 25)
    d.matrix("cells", "stride", rows, columns, written=True)
    work = """T sum = T(0), *cell = cells + x;
for (I r = 0; [[r <: rows]]; r++, cell += stride) *cell = sum += *cell;"""
    program = d.program(X + "\n" + d.guarded("x < columns", work), (columns,), (block,))
    program.swaps = [("columns", "rows")]
    return program
