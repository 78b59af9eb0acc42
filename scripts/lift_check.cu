// The kernels of lift_check.py. A thread has three random words, and puts out up to 16 results,
// none of which may depend on the order in which threads run.

typedef unsigned long long u64;
typedef long long s64;
typedef unsigned u32;
typedef unsigned short u16;
const int BLOCK = 128, INPUTS = 3, OUTPUTS = 16;
const u32 ALL = 0xffffffff;

struct Output {
    u64 *next;
    template <class T> __device__ Output &operator<<(T value) { *next++ = value; return *this; }
    // Which NaN an operation gives is not defined.
    __device__ Output &operator<<(float v) { return *this << (v != v ? ALL : __float_as_uint(v)); }
    __device__ Output &operator<<(double v) { return *this << (v != v ? -1ll : __double_as_longlong(v)); }
};

// The inputs are A, B, C as words, a, b, c and i, j, k as their low halves, f, g, h as floats and
// x, y, z as doubles. `own` is the thread's last two outputs, for use as memory.
#define KERNEL(name, ...) \
    extern "C" __global__ void name(const u64 *inputs, u64 *outputs) { \
        const int t = threadIdx.x, thread = blockIdx.x * BLOCK + t; \
        [[maybe_unused]] const u64 *in = inputs + INPUTS * thread, A = in[0], B = in[1], C = in[2]; \
        [[maybe_unused]] const u32 a = A, b = B, c = C; \
        [[maybe_unused]] const int i = a, j = b, k = c; \
        [[maybe_unused]] const float f = __int_as_float(i), g = __int_as_float(j), h = __int_as_float(k); \
        [[maybe_unused]] const double x = __longlong_as_double(A), y = __longlong_as_double(B), \
                                      z = __longlong_as_double(C); \
        Output out = {outputs + OUTPUTS * thread}; \
        [[maybe_unused]] u64 *own = out.next + OUTPUTS - 2; \
        __VA_ARGS__; \
    }

// PTX that sets %0 from %1, %2 and %3, which are a, b and c. l and u are the halves of a.
#define PTX(text) ({ \
    u32 result; \
    asm volatile("{.reg .b16 l, u; .reg .b32 v, w; .reg .pred p, q; mov.b32 {l, u}, %1;" text ";}" \
                 : "=r"(result) : "r"(a), "r"(b), "r"(c) : "memory"); \
    result; })

KERNEL(add_and_multiply,
    out << a + b - c << a * b + c << A + B - C << A * B + C << __umulhi(a, b) << __mulhi(i, j)
        << __umul64hi(A, B) << __mul64hi(A, B) << (s64)i * j + C << (u64)a * b + C << A + (s64)i * 8
        << (A << 3) + B << -A << (a << 5) + b)
KERNEL(compare_and_select,
    out << min(i, j) << max(a, b) << min((s64)A, (s64)B) << max(A, B) << abs(i) << llabs(A)
        << (i < j && b >= c ? a : c) << (A <= B || (s64)B > (s64)C) << (A == B) << min(i + j, k)
        << max(max(i, j), k) << max(min(i, j), 0) << ((i < 0) ^ (j < 0) ^ (k < 0)))
KERNEL(shift_and_mask,
    out << (a << b % 32) << (i >> b % 32) << (A << b % 64) << (A >> b % 64) << ((s64)A >> b % 64)
        << __funnelshift_l(a, b, c) << __funnelshift_rc(a, b, c) << (a & b | ~c) << __byte_perm(a, b, c)
        << (int)(signed char)a << (int)(short)a << PTX("shl.b32 %0, %1, %2") << PTX("shr.s32 %0, %1, %2")
        << PTX("bfe.s32 %0, %1, %2, %3") << PTX("bfi.b32 %0, %1, %2, %3, 5"))
KERNEL(count_bits, out << __popc(a) << __popcll(A) << __clz(a) << __clzll(A) << __ffs(a) << __brev(a)
        << PTX("bfind.s32 %0, %1") << PTX("bfind.shiftamt.u32 %0, %1"))
KERNEL(packed_integers, out << __vmaxs2(a, b) << __vminu2(a, b) << __dp4a(i, j, k) << __dp4a(a, b, c))
KERNEL(divide_words, if (j != 0 && j != -1) out << a / b << a % b << i / j << i % j << a / 7 << i % 10)
KERNEL(divide_pairs, if (B != 0 && B != ~0ull) out << A / B << A % B << (s64)A / (s64)B << (s64)A % (s64)B << A / 7)
KERNEL(loop_and_stack,
    u32 table[16];
    for (int n = 0; n < 16; n++) table[n] = a * n;
    for (u32 n = 0; n < b % 9; n++) table[(c + n * a) % 16] += n;
    out << table[b % 16] << table[c % 16])

KERNEL(floats,
    out << f + g << __fmul_rn(f, -g) << fmaf(-fabsf(f), g, -h) << __fadd_rz(f, g) << __fmul_ru(f, g)
        << __fmaf_rd(f, g, h) << __saturatef(f + g) << fminf(f, g) << fmaxf(f, 1.5f) << copysignf(f, g)
        << (f < g ? -f : fabsf(h)) << (float)(f >= g) << (!(f > g) || g != h) << PTX("add.ftz.f32 %0, %1, %2")
        << f * h * 0.5f << g * h * 4)
KERNEL(doubles,
    out << x + y << __dmul_rn(x, -y) << fma(-fabs(x), y, -z) << __dadd_rz(x, y) << __dmul_ru(x, y)
        << __fma_rd(x, y, z) << fmin(x, y) << fmax(x, y) << (x < y ? INFINITY : z) << (!(x > y) && y != z) << x * 0.1)
KERNEL(divide_floats, out << f / g << sqrtf(f) << 1 / f << x / y << sqrt(x) << 1 / x << rsqrt(x) << fmodf(f, g))
KERNEL(float_library, out << expf(f) << logf(f) << sinf(f) << powf(f, g) << tanhf(f) << erff(f) << atan2f(f, g))
KERNEL(double_library, out << exp(x) << log(x) << cos(x) << pow(x, y))
KERNEL(special_functions,
    out << __expf(f) << __log2f(f) << __fdividef(f, g) << rsqrtf(f) << PTX("sqrt.approx.f32 %0, %1")
        << PTX("tanh.approx.f32 %0, %1") << PTX("ex2.approx.f16x2 %0, %1"))
KERNEL(approximate_sines, if (fabsf(f) < 50) out << __sinf(f) << __cosf(f))

KERNEL(round_floats, out << rintf(f) << floorf(f) << ceilf(f) << truncf(f) << rint(x) << floor(x) << trunc(x))
KERNEL(floats_to_integers,
    out << __float2int_rz(f) << __float2int_rn(-f) << __float2uint_ru(f) << __float2ll_rd(f) << __float2ull_rz(f)
        << __double2int_rz(x) << __double2uint_rn(x) << __double2ll_ru(x) << __double2ull_rz(x)
        << PTX("cvt.rzi.s8.f32 %0, %1") << PTX("cvt.rzi.u8.f32 %0, %1") << PTX("cvt.rni.s16.f32 %0, %1")
        << PTX("cvt.rzi.s32.f16 %0, u")
        << PTX("cvt.rzi.s32.f32 v, %1; cvt.rzi.s32.f32 w, %2; cvt.pack.sat.s8.s32.b32 %0, v, w, %3"))
KERNEL(integers_to_floats,
    out << (float)i << __uint2float_ru(a) << __int2float_rz(i) << (float)(s64)A << __ull2float_rd(A) << (double)i
        << (double)A << __ll2double_rz(A) << (float)(short)(a >> 16) << (float)(signed char)(a >> 8) << (double)(u16)a
        << PTX("cvt.rn.f16.s32 l, %1; mov.b32 %0, {l, u}"))
KERNEL(between_widths,
    out << (double)f << (float)x << __double2float_rz(x) << PTX("cvt.f32.f16 %0, u")
        << PTX("cvt.rn.f16.f32 l, %1; mov.b32 %0, {l, u}") << PTX("cvt.sat.s8.s32 %0, %1")
        << PTX("cvt.sat.u16.s32 %0, %1") << PTX("cvt.pack.sat.s16.s32 %0, %1, %2")
        << PTX("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3"))
KERNEL(halves,
    out << PTX("add.f16x2 %0, %1, %2") << PTX("mul.f16x2 %0, %1, %2") << PTX("fma.rn.ftz.sat.f16x2 %0, %1, %2, %3")
        << PTX("sub.f16 l, l, u; mov.b32 %0, {l, u}") << PTX("mov.b32 v, 0x3c00c100; add.f16x2 %0, %1, v")
        << PTX("abs.f16x2 %0, %1") << PTX("set.lt.f16x2.f16x2 %0, %1, %2") << PTX("set.geu.u32.f16x2 %0, %1, %2")
        << PTX("setp.le.f16x2 p|q, %1, %2; selp.b32 v, 1, 2, p; selp.b32 %0, v, 4, q"))

KERNEL(shuffles,
    out << __shfl_sync(ALL, a, b) << __shfl_up_sync(ALL, a, 3) << __shfl_down_sync(ALL, a, b % 8, 16)
        << __shfl_xor_sync(ALL, A, 5) << PTX("shfl.sync.up.b32 v|p, %1, 2, 0, -1; selp.b32 %0, v, 7, p"))
KERNEL(votes,
    out << __ballot_sync(ALL, i < j) << __any_sync(ALL, a == 1) << __all_sync(ALL, a != 1) << __uni_sync(ALL, a == 1)
        << __match_any_sync(ALL, a % 5) << __match_any_sync(ALL, A >> 62)
        << PTX("setp.eq.u32 p, %1, 1; selp.b32 v, 1, 0, p; match.all.sync.b32 w|q, v, -1; selp.b32 %0, w, 7, q"))
KERNEL(shuffle_after_branch,
    u32 sum = 0;
    for (u32 n = 0; n < a % 7; n++) sum += inputs[(b + n) % BLOCK] / (n + 1);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(ALL, sum, step);
    out << sum)
KERNEL(votes_in_tiles,
    const u32 tile = 0xffu << (t & 24);
    out << __ballot_sync(tile, i < j) << __any_sync(tile, a % 8 == 1) << __shfl_xor_sync(tile, a, 1))
KERNEL(global_atomics,
    u32 *word = (u32 *)(own + 1);
    *own = A, *word = a;
    __threadfence();
    out << atomicAdd(own, B) << atomicMin((s64 *)own, (s64)C) << atomicCAS(own, C, B) << atomicExch(own, A)
        << atomicMax((int *)word, j) << atomicInc(word, c) << atomicDec(word, b) << atomicXor(word, c)
        << atomicCAS(word, a, b) << atomicAdd((float *)word, g) << atomicAdd((double *)own, y);
    atomicOr(own, B), atomicAdd(word, c))
KERNEL(shared_atomics,
    __shared__ u32 words[BLOCK], counts[4];
    __shared__ u64 pairs[BLOCK];
    words[t] = a, pairs[t] = A;
    if (t < 4) counts[t] = 0;
    __syncthreads();
    atomicAdd(counts + a % 4, 1);
    out << atomicAdd(words + t, b) << atomicMin((int *)words + t, k) << atomicCAS(words + t, c, b)
        << atomicAdd((float *)words + t, g) << atomicAdd(pairs + t, B) << atomicExch(pairs + t, C);
    out << __syncthreads_count(i < j) << __syncthreads_or(a == 1) << words[t ^ 1] << pairs[t ^ 1] << counts[t % 4])
KERNEL(generic_atomics,
    __shared__ float floats[BLOCK];
    float *either = b % 2 ? floats + t : (float *)own;
    *either = a % 1000;
    out << atomicAdd(either, c % 1000) << *either << __isShared(either))

#if __CUDA_ARCH__ >= 800
KERNEL(newer_halves,
    out << PTX("min.f16x2 %0, %1, %2") << PTX("max.NaN.bf16x2 %0, %1, %2") << PTX("fma.rn.relu.f16x2 %0, %1, %2, %3")
        << PTX("fma.rn.bf16x2 %0, %1, %2, %3") << PTX("cvt.rn.f16x2.f32 %0, %1, %2") << PTX("max.NaN.f32 %0, %1, %2")
        << PTX("cvt.rz.relu.bf16x2.f32 %0, %1, %2") << PTX("cvt.rn.bf16.f32 l, %1; mov.b32 %0, {l, u}"))
KERNEL(reductions,
    out << __reduce_add_sync(ALL, a) << __reduce_min_sync(ALL, i) << __reduce_max_sync(ALL, a)
        << __reduce_and_sync(ALL, a | b | c) << __reduce_xor_sync(ALL, a))
KERNEL(copies_and_matrices,
    __shared__ uint4 rows[BLOCK];
    const u32 row = __cvta_generic_to_shared(rows + t);
    const u64 *from = inputs + 2 * thread;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;"
                 :: "r"(row), "l"(from), "r"(a % 17) : "memory");
    asm volatile("cp.async.ca.shared.global [%0+4], [%1], 4; cp.async.wait_all;" :: "r"(row), "l"(in) : "memory");
    __syncthreads();
    uint4 m;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(row) : "memory");
    float4 sum = {1, 2, 3, 4};
    const u32 finite = 0xbbffbbff;
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"
                 "{%0, %1, %2, %3};" : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
                 : "r"(m.x & finite), "r"(m.y & finite), "r"(m.z & finite), "r"(m.w & finite), "r"(b & finite),
                   "r"(c & finite));
    out << m.x << m.y << m.z << m.w << sum.x << sum.y << sum.z << sum.w)
#endif

#if __CUDA_ARCH__ >= 900
KERNEL(newer_floats,
    out << PTX("add.bf16x2 %0, %1, %2") << PTX("set.lt.bf16x2.bf16x2 %0, %1, %2") << PTX("cvt.rn.tf32.f32 %0, %1")
        << PTX("cvt.rn.satfinite.e4m3x2.f32 l, %1, %2; cvt.rn.satfinite.e4m3x2.f32 u, %2, %3; mov.b32 %0, {l, u}")
        << PTX("cvt.rn.f16x2.e5m2x2 %0, u") << PTX("cvt.rn.satfinite.e5m2x2.f16x2 l, %1; mov.b32 %0, {l, u}")
        << PTX("elect.sync v|p, -1; selp.b32 %0, v, 77, p"))
#endif
