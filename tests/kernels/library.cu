// Block-wide algorithms from CUB, as an example of heavily templated code.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

#include "exercise.cuh"

KERNEL(sort_and_scan) {
    using Sort = cub::BlockRadixSort<u32, 64, 2>;
    using Scan = cub::BlockScan<u32, 64>;
    __shared__ Sort::TempStorage sorting;
    __shared__ Scan::TempStorage scanning;
    Results results(out);
    u32 keys[2] = {word(in, 0), word(in, 1)}, sum;
    Sort(sorting).Sort(keys);
    Scan(scanning).InclusiveSum(keys[0], sum);
    results.put(keys[0]), results.put(keys[1]), results.put(sum);
}
