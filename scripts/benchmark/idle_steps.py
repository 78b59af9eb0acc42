"""PyTorch's steps with no GPU: idle_steps.py LIBRARY NAME [LAUNCHES]

LIBRARY is built from idle_operators.c. The models are tiny, so that nearly all their time goes on calling
operators, as the host's does with a GPU. It answers as workloads.py does, and ends with the launches of a step.
Given LAUNCHES, it makes that many instead, prints `time.monotonic()`, and faults.
"""

import ctypes
import os
import sys
import time

from workloads import Workload, generating, run, seeded_torch, serve, training, transformer_model


def transformer() -> Workload:
    torch = seeded_torch()
    return training(torch, transformer_model(torch, width=16, hidden=16), lambda: torch.randn(1, 4, 16))


def generate() -> Workload:
    return generating(seeded_torch(), "cpu", width=32, hidden=32, words=64, prompt=(1, 4))


STEPS = {make.__name__: make for make in (transformer, generate)}


def main() -> None:
    # Lazily, since one of its symbols is PyTorch's.
    library = ctypes.CDLL(sys.argv[1], os.RTLD_GLOBAL | os.RTLD_LAZY)
    seeded_torch().set_num_threads(1)
    ctypes.CDLL("libc10.so", os.RTLD_GLOBAL | os.RTLD_NOLOAD)
    workload = STEPS[sys.argv[2]]()
    workload.wait = lambda _: None
    library.start()
    launches = ctypes.c_long.in_dll(library, "launches")
    for count in sys.argv[3:]:
        while launches.value < int(count):
            run(workload, 1)
        print(time.monotonic(), flush=True)
        library.fault()
    serve(workload)
    before = launches.value
    run(workload, 1)
    print(launches.value - before)


if __name__ == "__main__":
    main()
