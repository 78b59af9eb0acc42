"""Correct GPU programs for the benchmark: workloads.py NAME [--exact] [--cold]

It warms up, unless --cold, and prints its pid. For each number on standard input it runs that many steps
and prints the seconds that they took. At the end it prints a digest of the last step's result.
"""

import hashlib
import itertools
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


def on_gpu(torch: Any, step: Callable[[], Any]) -> Workload:
    return Workload(step, lambda _: torch.cuda.synchronize(), lambda output: output.cpu().numpy())


def training(torch: Any, model: Any, batch: Callable[[], Any]) -> Workload:
    optimiser = torch.optim.AdamW(model.parameters())

    def step() -> Any:
        optimiser.zero_grad()
        output = model(batch()).float()
        output.square().mean().backward()
        optimiser.step()
        return output.detach()

    return on_gpu(torch, step)


def generating(torch: Any, device: str, width: int, hidden: int, words: int, prompt: tuple[int, int]) -> Workload:
    """Eight tokens from a Llama of eight layers: many short launches under a deep Python stack."""
    transformers = import_module("transformers")
    config = transformers.LlamaConfig(
        vocab_size=words, hidden_size=width, intermediate_size=hidden, num_hidden_layers=8, num_attention_heads=16
    )
    model = transformers.LlamaForCausalLM(config).to(device, torch.bfloat16)
    tokens = torch.randint(3, words, prompt, device=device)
    return on_gpu(torch, lambda: model.generate(tokens, min_new_tokens=8, max_new_tokens=8, pad_token_id=0))


def transformer_model(torch: Any, width: int = 512, hidden: int = 2048) -> Any:
    return torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(width, 8, hidden, batch_first=True), 6)


def resnet() -> Workload:
    torch = seeded_torch()
    model = import_module("torchvision").models.resnet18().cuda()
    batch = torch.randn(32, 3, 224, 224, device="cuda")
    return training(torch, model, lambda: batch)


def transformer() -> Workload:
    torch = seeded_torch()
    model = transformer_model(torch).cuda().bfloat16()
    batch = torch.randn(16, 256, 512, device="cuda").bfloat16()
    return training(torch, model, lambda: batch)


def ragged() -> Workload:
    """Each batch has another length, so that the sizes of tensors keep changing."""
    torch = seeded_torch()
    # cuDNN would compile a plan for each length.
    torch.backends.cuda.enable_cudnn_sdp(False)
    model = transformer_model(torch).cuda().bfloat16()
    # In steps of the golden ratio, so that any few batches in a row are about as much work.
    lengths = (64 + step * 593 % 960 for step in itertools.count())
    return training(torch, model, lambda: torch.randn(16, next(lengths), 512, device="cuda", dtype=torch.bfloat16))


def generate() -> Workload:
    return generating(seeded_torch(), "cuda", width=1024, hidden=2816, words=32000, prompt=(4, 64))


def compiled() -> Workload:
    torch = seeded_torch()
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.LayerNorm(512))
    batch = torch.randn(256, 512, device="cuda")
    return training(torch, torch.compile(model.cuda()), lambda: batch)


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


WORKLOADS = {make.__name__: make for make in (resnet, transformer, ragged, generate, compiled, cupy_fft, jax_matmul)}


def run(workload: Workload, steps: int) -> Any:
    for _ in range(steps):
        result = workload.step()
    workload.wait(result)
    return result


def serve(workload: Workload) -> Any:
    """Runs steps as it is told to, and gives the last one's result."""
    result = None if "--cold" in sys.argv else run(workload, WARM_UP)
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        result = run(workload, int(line))
        print(time.perf_counter() - start, flush=True)
    return result


def main() -> None:
    workload = WORKLOADS[sys.argv[1]]()
    result = serve(workload)
    print(hashlib.sha256(workload.to_host(result).tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
