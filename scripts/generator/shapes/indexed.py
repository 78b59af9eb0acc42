"""Kernels whose addresses come from memory: indexes, offsets and pointers."""

from itertools import accumulate

from model import Argument, Buffer, Pointer, Program
from shapes.draft import NUMBERS, SUMMABLE, Draft, X, name_of, shape


def picks(d: Draft, count: int, limit: int) -> Buffer:
    values = [0, limit - 1, *(d.data.randrange(limit) for _ in range(count - 2))]
    d.data.shuffle(values)
    ctype, relayed = d.random.choice(["int", "int", "unsigned", "long long"]), d.random.random() < 0.4
    buffer = Buffer("picks", ctype, int(count), counted=name_of(count), values=values, limit=int(limit))
    buffer.relayed = relayed
    return d.give(buffer)


def look_up(d: Draft, indexes: Buffer, work: str) -> str:
    """Half of all kernels are told the table's length. Some of those test it, and forget negative indexes."""
    style = d.random.choice(["", "", "unused", "tested"])
    if style:
        d.arguments.append(Argument("length", "I", indexes.limit))
    indexes.capped = style == "tested"
    return "/*assert*/" + (f"if ((long long)picks[x] < (long long)length) {{\n{work}\n}}" if indexes.capped else work)


def offsets(d: Draft, lengths: list[int]) -> int:
    """Passes where each sparse row starts, and gives the number of entries."""
    starts = [0, *accumulate(lengths)]
    d.give(Buffer("starts", "int", len(starts), values=starts))
    return starts[-1]


@shape(NUMBERS)
def gather(d: Draft) -> Program:
    n, limit = d.size("n", 100, 1100, block := d.threads()), d.number("limit", 30, 2100)
    work = look_up(d, picks(d, n, limit), "out[x] = source[picks[x]];")
    d.output("out", n)
    d.array("source", limit).indirect = True
    return d.program(X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))


@shape(NUMBERS)
def scatter(d: Draft) -> Program:
    n, limit = d.size("n", 60, 600, block := d.threads()), d.number("limit", 300, 2100)
    work = look_up(d, picks(d, n, limit), "target[picks[x]] = T(level);")
    d.scalar("level")
    d.accumulator("target", limit).indirect = True
    return d.program(X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))


@shape(SUMMABLE)
def embed(d: Draft) -> Program:
    tokens, words, features = d.number("tokens", 8, 40), d.number("words", 20, 300), d.size("features", 12, 70)
    work = """const T* row = table + picks[x] * features;
for (I f = threadIdx.x; [[f <: features]]; f += blockDim.x) out[x * features + f] = row[f];"""
    work = look_up(d, picks(d, tokens, words), work)
    d.output("out", tokens, features)
    d.array("table", words, features).indirect = True
    return d.program("const I x = blockIdx.x;\n" + work, (tokens * 32,), (32,), exact=0)


@shape(SUMMABLE)
def histogram(d: Draft) -> Program:
    n, limit = d.size("n", 200, 1100, block := d.threads()), d.number("limit", 10, 300)
    work = look_up(d, picks(d, n, limit), "atomicAdd(&bins[picks[x]], weights[x]);")
    d.array("weights", n)
    d.accumulator("bins", limit).indirect = True
    return d.program(X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))


@shape(SUMMABLE)
def spmv(d: Draft) -> Program:
    rows, columns = d.size("rows", 40, 300, block := d.threads()), d.number("columns", 40, 400)
    entries = offsets(d, [d.data.randint(1, 6) for _ in range(rows)])
    picks(d, entries, columns), d.array("entries", entries), d.output("out", rows)
    d.array("v", columns).indirect = True
    work = "T sum = T(0);\nfor (int e = starts[x]; e < starts[x + 1]; e++) sum += entries[e] * v[picks[e]];\n"
    return d.program(X + "\n" + d.guarded("[[x < rows]]", work + "out[x] = sum;"), (rows,), (block,))


@shape(NUMBERS)
def sparse_heads(d: Draft) -> Program:
    """Reads the first or the last entry of each sparse row. The row at that end of the matrix is empty."""
    rows, first = d.size("rows", 40, 300, block := d.threads()), d.random.random() < 0.7
    lengths = [d.data.randint(int(d.sizing.even), 5) for _ in range(rows)]
    lengths[0], lengths[-1] = (3, int(d.sizing.even)) if first else (int(d.sizing.even), 3)
    d.array("entries", offsets(d, lengths)).indirect = True
    d.output("out", rows)
    entry = "entries[starts[x]]" if first else "entries[starts[x + 1] - 1]"
    work = f"out[x] = /*filled*/starts[x] < starts[x + 1] ? {entry} : T(0);"
    return d.program(X + "\n" + d.guarded("[[x < rows]]", work), (rows,), (block,))


@shape(SUMMABLE)
def scale_batch(d: Draft) -> Program:
    items, n = d.random.randint(4, 12), d.size("n", 40, 250, block := d.random.choice([32, 64]))
    if d.random.random() < 0.6:
        pool = Buffer("pool", d.element, items * n, int(n), written=True, indirect=True)
        entries = [Pointer(pool, item * n * pool.width) for item in range(items)]
    else:
        entries = [Pointer(Buffer(f"item{at}", d.element, int(n), written=True, indirect=True)) for at in range(items)]
    d.give(Buffer("items", "T*", items, pointers=entries))
    d.scalar("factor")
    body = X + "\n" + d.guarded("[[x < n]]", "items[blockIdx.y][x] *= T(factor);")
    return d.program(body, (n, items), (block, 1))
