"""launch_ptx.py FILE KERNEL NUMBER: launches one thread of a kernel that takes a 32-bit number."""

import ctypes
import sys
from pathlib import Path


def main(file: str, name: str, number: str) -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuModuleLoadData(ctypes.byref(module), Path(file).read_bytes())
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode())
    argument = ctypes.c_uint32(int(number))
    slots = (ctypes.c_void_p * 1)(ctypes.addressof(argument))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, slots, None)
    cuda.cuCtxSynchronize()


main(*sys.argv[1:])
