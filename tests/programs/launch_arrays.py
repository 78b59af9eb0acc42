"""launch_arrays.py FILE IN OUT: launches `work<<<4, 64>>>(in, out, 200)` on arrays of so many words."""

import ctypes
import sys
from pathlib import Path


def main(file: str, *lengths: str) -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuModuleLoadData(ctypes.byref(module), Path(file).read_bytes())
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"work")
    arrays = [ctypes.c_uint64() for _ in lengths]
    for array, length in zip(arrays, map(int, lengths), strict=True):
        cuda.cuMemAlloc_v2(ctypes.byref(array), ctypes.c_size_t(4 * length))
        cuda.cuMemsetD32_v2(array, 1, ctypes.c_size_t(length))
    count = ctypes.c_uint32(200)
    slots = (ctypes.c_void_p * 3)(*map(ctypes.addressof, arrays), ctypes.addressof(count))
    cuda.cuLaunchKernel(kernel, 4, 1, 1, 64, 1, 1, 0, None, slots, None)
    cuda.cuCtxSynchronize()


main(*sys.argv[1:])
