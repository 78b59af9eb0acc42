// Draws a product for each order, slowly.
extern "C" __global__ void draw_products(int* products, int choices) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned state = i + 1;
    for (int round = 0; round < 1000000; round++) state = state * 1664525U + (state >> 7);
    products[i] = state % choices;
}
