// The kernels of rivals.py.

// Finds the price of each order's product.
extern "C" __global__ void look_up_prices(const int* products, const float* prices, float* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = prices[products[i]];
}

// Squares each value.
extern "C" __global__ void square(const double* in, double* out, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = in[i] * in[i];
}

// Changes the sign of each value.
extern "C" __global__ void negate(float* values, size_t count) {
    const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] = -values[i];
}

// Writes the seed to one element for each thread, with no test against the length.
extern "C" __global__ void stamp(int* out, int seed) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = seed;
}

// Takes the first entry of each row of a CSR matrix, without testing that the row has one.
extern "C" __global__ void row_heads(const int* offsets, const float* values, float* heads, int rows) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) heads[row] = values[offsets[row]];
}

// Takes the width of each bin from its edges. It is given the count, and never tests it.
extern "C" __global__ void bin_widths(const float* edges, float* widths, int bins) {
    const int bin = blockIdx.x * blockDim.x + threadIdx.x;
    const float low = edges[bin], high = edges[bin + 1];
    if (high > low) widths[bin] = high - low;
}

// Scales values two at a time.
extern "C" __global__ void scale_pairs(float2* pairs, float factor, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) pairs[i] = make_float2(pairs[i].x * factor, pairs[i].y * factor);
}

// Turns a colour image grey. It steps through the grey image by the colour image's pitch.
extern "C" __global__ void to_grey(const uchar4* colour, size_t colour_pitch, unsigned char* grey, size_t grey_pitch,
                                   int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const uchar4 pixel = ((const uchar4*)((const char*)colour + y * colour_pitch))[x];
    grey[y * colour_pitch + x] = (pixel.x + pixel.y + pixel.z) / 3;
}

// Copies the rows that 64-bit numbers name; one block a row.
extern "C" __global__ void copy_rows(const float* table, const long long* rows, float* out, int count, int width) {
    if (blockIdx.x >= count) return;
    for (int column = threadIdx.x; column < width; column += blockDim.x)
        out[blockIdx.x * width + column] = table[rows[blockIdx.x] * width + column];
}

// The rest are correct. Their hosts make the mistakes.

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

// One block a token.
extern "C" __global__ void embed(const float* table, const int* tokens, float* out, int dim) {
    const int token = tokens[blockIdx.x];
    for (int k = threadIdx.x; k < dim; k += blockDim.x) out[blockIdx.x * dim + k] = table[token * dim + k];
}

extern "C" __global__ void spmv(int rows, const int* row_start, const int* column, const float* value, const float* x,
                                float* y) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int j = row_start[row]; j < row_start[row + 1]; j++) sum += value[j] * x[column[j]];
    y[row] = sum;
}

// For blocks of 128 threads.
extern "C" __global__ void block_sum(const float* in, float* partial, int n) {
    __shared__ float tile[128];
    const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    tile[t] = i < n ? in[i] : 0.0f;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (t < step) tile[t] += tile[t + step];
        __syncthreads();
    }
    if (t == 0) partial[blockIdx.x] = tile[0];
}

// Cells 1 to n are the rod; 0 and n + 1 are ghost cells.
extern "C" __global__ void heat(const float* u, float* next, int n, float rate) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
    if (i <= n) next[i] = u[i] + rate * (u[i - 1] - 2 * u[i] + u[i + 1]);
}

extern "C" __global__ void brighten(float* image, int stride, int width, int height, float gain) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) image[y * stride + x] *= gain;
}

extern "C" __global__ void rgb_to_grey(const unsigned char* rgb, unsigned char* grey, int pixels) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < pixels) grey[i] = (rgb[3 * i] + rgb[3 * i + 1] + rgb[3 * i + 2]) / 3;
}

// A byte has no atomic of its own, so this swaps the whole word around it.
extern "C" __global__ void count_in_bytes(unsigned char* counts, const int* bins, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned char* count = counts + bins[i];
    const unsigned place = reinterpret_cast<size_t>(count) & 3;
    auto* word = reinterpret_cast<unsigned*>(reinterpret_cast<size_t>(count) & ~size_t{3});  // NOLINT(*-int-to-ptr)
    unsigned old = *word, seen = 0;
    do {
        seen = old;
        old = atomicCAS(word, seen, seen + (1U << 8 * place));
    } while (old != seen);
}
