// Halves the brightness of an image. Each thread takes one column of pixels.
extern "C" __global__ void dim_image(const float4* in, float4* out, unsigned rows, unsigned stride) {
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x;
    for (unsigned row = 0; row < rows; row++) {
        const float4 pixel = in[column];
        out[column] = make_float4(pixel.x / 2, pixel.y / 2, pixel.z / 2, pixel.w);
        in += stride;
        out += stride;
    }
}
