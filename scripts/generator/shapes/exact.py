"""Kernels that take no count, and rely on a grid that ends where the data does."""

from model import Program
from shapes.draft import NUMBERS, SUMMABLE, XY, Draft, X, shape


@shape(NUMBERS)
def scale_exact(d: Draft) -> Program:
    block = d.random.choice([32, 64, 128, 256])
    n = d.number("n", 2 * block, 1300, unit=block)
    d.array("data", n, written=True)
    d.scalar("factor")
    return d.program(X + "\ndata[x] = data[x] * T(factor);", (n,), (block,), exact=0)


@shape(NUMBERS)
def add_exact(d: Draft) -> Program:
    block = d.random.choice([32, 64, 128, 256])
    n = d.number("n", 2 * block, 1300, unit=block)
    d.array("a", n), d.array("b", n), d.output("sum", n)
    return d.program(X + "\nsum[x] = a[x] + b[x];", (n,), (block,), exact=0)


@shape(NUMBERS)
def copy_tiles(d: Draft) -> Program:
    tile = d.tile()
    width, height = d.number("width", 32, 97, unit=tile[0]), d.number("height", 16, 49, unit=tile[1])
    d.matrix("src", "src_pitch", height, width), d.output_matrix("dst", "dst_pitch", height, width)
    return d.program(XY + "\ndst[y * dst_pitch + x] = src[y * src_pitch + x];", (width, height), tile, exact=1)


@shape(NUMBERS)
def shade_tiles(d: Draft) -> Program:
    tile = d.tile()
    width, height = d.number("width", 32, 97, unit=tile[0]), d.number("height", 16, 49, unit=tile[1])
    d.matrix("image", "ld", height, width, written=True)
    d.scalar("level")
    return d.program(XY + "\nimage[y * ld + x] += T(level);", (width, height), tile, exact=1)


@shape(SUMMABLE)
def block_per_row(d: Draft) -> Program:
    rows, columns = d.number("rows", 6, 33), d.size("columns", 20, 90, bounds=False)
    d.matrix("m", "ld", rows, columns, written=True), d.array("weights", rows)
    body = "for (I c = threadIdx.x; c < columns; c += blockDim.x) m[blockIdx.x * ld + c] *= weights[blockIdx.x];"
    return d.program(body, (32 * rows,), (32,), exact=0)
