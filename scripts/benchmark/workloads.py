"""Correct GPU programs for the benchmark: workloads.py NAME [--exact] [--cold]

It warms up, unless --cold, and prints its pid. For each number on standard input it runs that many steps
and prints the seconds that they took. At the end it prints a digest of the last step's result.
"""

import hashlib
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

WARM_UP = 3


@dataclass
class Workload:
    step: Callable[[], Any]
    wait: Callable[[Any], Any]
    to_host: Callable[[Any], Any]


def seeded_torch() -> Any:
    torch = import_module("torch")
    torch.manual_seed(0)
    # Without this, two plain runs differ too.
    if "--exact" in sys.argv:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        torch.use_deterministic_algorithms(True)
    return torch


def training(torch: Any, model: Any, batch: Any) -> Workload:
    optimiser = torch.optim.AdamW(model.parameters())

    def step() -> Any:
        optimiser.zero_grad()
        output = model(batch).float()
        output.square().mean().backward()
        optimiser.step()
        return output.detach()

    return Workload(step, lambda _: torch.cuda.synchronize(), lambda output: output.cpu().numpy())


def resnet() -> Workload:
    torch = seeded_torch()
    model = import_module("torchvision").models.resnet18().cuda()
    return training(torch, model, torch.randn(32, 3, 224, 224, device="cuda"))


def transformer() -> Workload:
    torch = seeded_torch()
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda().bfloat16()
    return training(torch, model, torch.randn(16, 256, 512, device="cuda").bfloat16())


def compiled() -> Workload:
    torch = seeded_torch()
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.LayerNorm(512))
    return training(torch, torch.compile(model.cuda()), torch.randn(256, 512, device="cuda"))


def cupy_fft() -> Workload:
    cupy = import_module("cupy")
    x = cupy.asarray(import_module("numpy").random.default_rng(0).random((256, 256), "f"))
    return Workload(lambda: cupy.fft.fft2(x @ x + 1).sum(0), lambda _: cupy.cuda.Device().synchronize(), cupy.asnumpy)


def jax_matmul() -> Workload:
    # Several of these share the GPU, and tuning by the clock would pick other kernels each time.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", XLA_FLAGS="--xla_gpu_autotune_level=0")
    jax = import_module("jax")
    x = jax.random.normal(jax.random.key(0), (256, 256))
    function = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum(0))
    return Workload(lambda: function(x), jax.block_until_ready, jax.device_get)


WORKLOADS = {make.__name__: make for make in (resnet, transformer, compiled, cupy_fft, jax_matmul)}


def run(workload: Workload, steps: int) -> Any:
    for _ in range(steps):
        result = workload.step()
    workload.wait(result)
    return result


def main() -> None:
    workload = WORKLOADS[sys.argv[1]]()
    result = None if "--cold" in sys.argv else run(workload, WARM_UP)
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        result = run(workload, int(line))
        print(time.perf_counter() - start, flush=True)
    print(hashlib.sha256(workload.to_host(result).tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
