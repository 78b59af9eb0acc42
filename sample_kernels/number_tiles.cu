// Fills each tile with its own number. Each block takes one tile.
extern "C" __global__ void number_tiles(float** tiles) {
    float* tile = tiles[blockIdx.x];
    tile[threadIdx.x] = blockIdx.x;
}
