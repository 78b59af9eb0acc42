"""Kernels over arrays of one dimension, which test a count."""

from model import Argument, Buffer, Program, blocks, size_of
from shapes.draft import NUMBERS, SUMMABLE, VECTORS, Draft, X, shape


@shape(NUMBERS)
def axpy(d: Draft) -> Program:
    n = d.size("n", 200, 1500, block := d.threads())
    d.array("a", n), d.array("b", n, written=True)
    d.scalar("alpha")
    return d.program(X + "\n" + d.guarded("[[x < n]]", "b[x] = T(alpha) * a[x] + b[x];"), (n,), (block,))


@shape(NUMBERS)
def add(d: Draft) -> Program:
    n = d.size("n", 100, 1200, block := d.threads())
    d.array("a", n), d.array("b", n), d.output("sum", n)
    return d.program(X + "\n" + d.guarded("[[x < n]]", "sum[x] = a[x] + b[x];"), (n,), (block,))


@shape(NUMBERS)
def scale(d: Draft) -> Program:
    """Has one buffer, so no other can bear witness to its size."""
    n = d.size("n", 100, 1500, block := d.threads())
    in_place = d.random.random() < 0.7
    d.array("data", n, written=True) if in_place else d.output("data", n)
    d.scalar("factor")
    work = "data[x] = data[x] * T(factor);" if in_place else "data[x] = T(factor);"
    return d.program(X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))


@shape(NUMBERS)
def clamp(d: Draft) -> Program:
    n, block = d.size("n", 600, 1500), d.random.choice([32, 64, 128])
    d.array("in", n), d.output("out", n)
    d.scalar("top")
    body = """for (I i = blockIdx.x * blockDim.x + threadIdx.x; [[i <: n]]; i += blockDim.x * gridDim.x)
    out[i] = lesser(in[i], T(top));"""
    program = d.program(body, (block * d.random.randint(1, 4),), (block,))
    program.helpers = "template <typename V> __device__ V lesser(V a, V b) { return a < b ? a : b; }"
    return program


@shape(NUMBERS)
def last_chunk(d: Draft) -> Program:
    block = d.threads()
    chunk, before = block * d.random.randint(2, 4), d.random.randint(1, 5)
    n = d.random.choice([chunk, d.random.randrange(1, chunk)])
    d.arguments.append(Argument("n", "I", n))
    for name in "in", "out":
        buffer = Buffer(name, d.element, before * chunk + n, written=name == "out", chunked=True)
        d.give(d.overwritten(buffer) if buffer.written else buffer, offset=before * chunk * buffer.width)
    program = d.program(X + "\n" + d.guarded("x < n", "out[x] = in[x] + in[x];"), (chunk,), (block,))
    program.chunk = chunk * (n < chunk)
    return program


@shape(list(VECTORS))
def swizzle(d: Draft) -> Program:
    vector = d.random.choice(VECTORS[d.element])
    lanes, n = int(vector[-1]), d.size("vectors", 100, 800, block := d.threads())
    for buffer in d.array("in", n, lanes), d.output("out", n, lanes):
        buffer.wide, buffer.lanes = lanes * buffer.width, lanes
    work = f"{vector} v = reinterpret_cast<const {vector}*>(in)[x];\nv.x = v.x + v.y;\n"
    work += f"reinterpret_cast<{vector}*>(out)[x] = v;"
    return d.program(X + "\n" + d.guarded("[[x < vectors]]", work), (n,), (block,))


@shape(SUMMABLE)
def block_sums(d: Draft) -> Program:
    n = d.size("n", 600, 1500, block := d.random.choice([128, 256, 512]))
    d.array("in", n)
    d.output("sums", blocks(n, block)).per_block = True
    dynamic = d.random.random() < 0.6
    declared = "T* part = reinterpret_cast<T*>(pool);" if dynamic else f"__shared__ T part[/*block*/{block}];"
    body = f"""{declared}\n{X}
part[threadIdx.x] = [[x < n]] ? in[x] : T(0);
__syncthreads();
for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {{
    if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
    __syncthreads();
}}
if (threadIdx.x == 0) sums[blockIdx.x] = part[0];"""
    program = d.program(body, (n,), (block,))
    program.shared = block * size_of(d.element) * dynamic
    return program


@shape(SUMMABLE)
def dot(d: Draft) -> Program:
    n = d.size("n", 300, 1100, block := d.threads())
    d.array("a", n), d.array("b", n), d.accumulator("total", 1)
    body = f"""{X}
T sum = T(0);
if ([[x < n]]) sum = a[x] * b[x];
for (int away = 16; away > 0; away /= 2) sum += __shfl_down_sync(~0u, sum, away);
if (threadIdx.x % 32 == 0) atomicAdd(total, sum);"""
    return d.program(body, (n,), (block,))


@shape(NUMBERS)
def smooth(d: Draft) -> Program:
    n, reach = d.size("n", 200, 1200, block := d.threads()), d.random.randint(1, 4)
    d.array("signal", n), d.output("out", n)
    work = f"""T sum = signal[x];
if (<<x >= {reach}>>) sum += signal[(long long)x - {reach}];
if (<<x + {reach} < n>>) sum += signal[x + {reach}];
out[x] = sum;"""
    return d.program(X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))


@shape(SUMMABLE)
def add_bias(d: Draft) -> Program:
    channels, plane = d.size("channels", 3, 12, bounds=False), d.size("plane", 9, 64, bounds=False)
    total, block = d.random.randint(2, 4) * channels * plane, d.threads()
    d.pass_size("total", total, block)
    d.array("maps", total // plane, plane, written=True), d.array("bias", channels)
    body = X + "\n" + d.guarded("[[x < total]]", "maps[x] += bias[x / plane % channels];")
    return d.program(body, (total,), (block,))


@shape(["float", "double"])
def drift(d: Draft) -> Program:
    n, spare = d.size("n", 100, 600, block := d.threads()), d.random.randint(0, 4)
    width = (6 + spare) * size_of(d.element)
    d.give(Buffer("bodies", "Body", int(n), counted="n", lanes=6 + spare, width=width, written=True))
    d.scalar("dt")
    work = "Body& body = bodies[x];\nfor (int axis = 0; axis < 3; axis++) body.at[axis] += dt * body.speed[axis];"
    program = d.program(X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))
    program.helpers = f"struct Body {{ {d.element} at[3], speed[3]{f', rest[{spare}]' * (spare > 0)}; }};"
    return program


@shape(["float", "double"])
def magnitudes(d: Draft) -> Program:
    n = d.size("n", 100, 1100, block := d.threads())
    d.give(Buffer("waves", "Complex", int(n), counted="n", lanes=2, width=2 * size_of(d.element)))
    d.output("power", n)
    work = "power[x] = waves[x].re * waves[x].re + waves[x].im * waves[x].im;"
    program = d.program(X + "\n" + d.guarded("[[x < n]]", work), (n,), (block,))
    program.helpers = f"struct Complex {{ {d.element} re, im; }};"
    return program
