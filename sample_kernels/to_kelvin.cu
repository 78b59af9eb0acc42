// Converts temperatures from degrees Celsius, without and with a test for the end of the data.
extern "C" __global__ void to_kelvin(float* degrees, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    degrees[i] += 273;
}

extern "C" __global__ void to_kelvin_checked(float* degrees, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) degrees[i] += 273;
}
