#!/usr/bin/env python3
"""Checks on a GPU that lifted PTX computes what the machine code did.

It compiles the kernels of lift_check.cu for the GPU, runs each as a cubin and as its lifted PTX on
the same random inputs, and compares the outputs bit for bit. A kernel whose name starts with
`approximate` gives floats that need only be close. It needs nvcc and nvdisasm.
"""

import argparse
import ctypes
import math
import os
import random
import re
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

from lift_survey import kernels

SOURCE = Path(__file__).with_suffix(".cu")
# lift_check.cu has the same three numbers.
BLOCK, INPUTS, OUTPUTS = 128, 3, 16
BLOCKS = 128
THREADS = BLOCK * BLOCKS
COMPUTE_CAPABILITY = (75, 76)
TOLERANCE = 1e-4


class DriverError(Exception):
    pass


class Gpu:
    def __init__(self, inputs: bytes) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        context, major, minor = c_void_p(), c_int(), c_int()
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        for number, attribute in zip((major, minor), COMPUTE_CAPABILITY, strict=True):
            self.call("cuDeviceGetAttribute", byref(number), attribute, 0)
        self.architecture = f"sm_{major.value}{minor.value}"
        self.inputs, self.outputs = c_uint64(), c_uint64()
        self.call("cuMemAlloc_v2", byref(self.inputs), c_size_t(len(inputs)))
        self.call("cuMemAlloc_v2", byref(self.outputs), c_size_t(8 * OUTPUTS * THREADS))
        self.call("cuMemcpyHtoD_v2", self.inputs, inputs, c_size_t(len(inputs)))

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.driver, function)(*arguments):
            name = c_char_p()
            self.driver.cuGetErrorName(status, byref(name))
            raise DriverError(f"{function}: {(name.value or b'').decode() or status}")

    def run(self, image: bytes, kernel: str) -> list[int]:
        module, function = c_void_p(), c_void_p()
        outputs = (c_uint64 * (OUTPUTS * THREADS))()
        size = c_size_t(ctypes.sizeof(outputs))
        arguments = (c_void_p * 2)(ctypes.addressof(self.inputs), ctypes.addressof(self.outputs))
        self.call("cuModuleLoadData", byref(module), image)
        self.call("cuModuleGetFunction", byref(function), module, kernel.encode())
        self.call("cuMemsetD8_v2", self.outputs, 0, size)
        self.call("cuLaunchKernel", function, BLOCKS, 1, 1, BLOCK, 1, 1, 0, None, arguments, None)
        self.call("cuMemcpyDtoH_v2", outputs, self.outputs, size)
        self.call("cuModuleUnload", module)
        return memoryview(outputs).cast("B").cast("Q").tolist()


def random_word(rng: random.Random) -> int:
    """Random bits alone are seldom a small number, a tie or a special value."""
    special = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, math.inf, -math.inf, math.nan]
    value = rng.choice([rng.choice(special), rng.uniform(-4, 4), rng.uniform(-300, 300)])
    packed = [struct.pack("<d", value), struct.pack("<2f", value, -value), struct.pack("<4e", value, 1, value, 2)]
    edge = rng.choice([0, 1 << 7, 1 << 15, 1 << 23, 1 << 31, 1 << 32, 1 << 63]) + rng.randint(-2, 2)
    words = [rng.getrandbits(64), rng.getrandbits(rng.randint(1, 64)), rng.randint(-40, 40), edge]
    return rng.choice(words + [int.from_bytes(it, "little") for it in packed]) % (1 << 64)


def agree(kernel: str, expected: int, found: int) -> bool:
    if expected == found or not kernel.startswith("approximate"):
        return expected == found
    a, b = struct.unpack("<f4xf4x", struct.pack("<2Q", expected, found))
    return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def difference(kernel: str, inputs: list[int], expected: list[int], found: list[int]) -> str | None:
    if expected == found:
        return None
    first: dict[int, str] = {}
    for at, (a, b) in enumerate(zip(expected, found, strict=True)):
        thread, output = divmod(at, OUTPUTS)
        if output not in first and not agree(kernel, a, b):
            given = ", ".join(f"{word:#x}" for word in inputs[INPUTS * thread :][:INPUTS])
            first[output] = f"\n  output {output} of thread {thread} is {b:#x}, not {a:#x}, for {given}"
    return "differs" + "".join(first[output] for output in sorted(first)) if first else None


def lift(cufault: str, cubin: Path, kernel: str) -> str | bytes:
    """The cubin that ptxas makes of the lifted PTX, or why there is none."""
    done = subprocess.run([cufault, "lift", cubin, kernel], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return f"was not lifted: {done.stderr.strip()}"
    if unlifted := sorted(set(re.findall(r"// unlifted: (\S+)", done.stdout))):
        return f"has unlifted instructions: {', '.join(unlifted)}"
    ptx, lifted = cubin.with_name(f"{kernel}.ptx"), cubin.with_name(f"{kernel}.cubin")
    ptx.write_text(done.stdout)
    command = ["ptxas", f"-arch={cubin.stem}", str(ptx), "-o", str(lifted)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return lifted.read_bytes() if done.returncode == 0 else f"does not assemble: {done.stderr.strip()}"


def check(cufault: str, seed: int, folder: Path) -> bool:
    rng = random.Random(seed)
    inputs = [random_word(rng) for _ in range(INPUTS * THREADS)]
    gpu = Gpu(struct.pack(f"<{len(inputs)}Q", *inputs))
    cubin = folder / f"{gpu.architecture}.cubin"
    subprocess.run(["nvcc", "-cubin", f"-arch={gpu.architecture}", SOURCE, "-o", cubin], check=True)
    names, failures = sorted(kernels(cubin)), 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for kernel, lifted in zip(names, pool.map(lambda it: lift(cufault, cubin, it), names), strict=True):
            try:
                problem = lifted if isinstance(lifted, str) else None
                if isinstance(lifted, bytes):
                    expected = gpu.run(cubin.read_bytes(), kernel)
                    problem = difference(kernel, inputs, expected, gpu.run(lifted, kernel))
            except DriverError as error:
                raise DriverError(f"{kernel}: {error}") from error
            if problem:
                failures += 1
                print(kernel, problem, flush=True)
    print(f"{len(names) - failures} of {len(names)} kernels agree on {gpu.architecture}")
    return failures == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cufault")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the cubins and the PTX")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as temporary:
            folder = args.keep or Path(temporary)
            folder.mkdir(parents=True, exist_ok=True)
            sys.exit(0 if check(args.cufault, args.seed, folder) else 1)
    except (DriverError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
