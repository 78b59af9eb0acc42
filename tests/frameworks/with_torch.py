"""PyTorch programs for the framework tests: with_torch.py NAME. A report should lead to `# guilty`."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

GIB = 1 << 30


def shrunk(tensor: torch.Tensor) -> torch.Tensor:
    """Takes away all but the first MiB of its storage, as sharding a weight can."""
    tensor.untyped_storage().resize_(1 << 20)
    torch.cuda.empty_cache()
    return tensor


def captured(step: Callable[[], Any]) -> tuple[torch.cuda.CUDAGraph, Any]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, step()


def elementwise() -> None:
    shrunk(torch.empty(GIB, device="cuda")).add_(1)  # guilty: elementwise


def cublas() -> None:
    x = torch.ones(512, 1024, dtype=torch.bfloat16, device="cuda")
    x @ shrunk(x.new_empty(1024, 1024))  # guilty: cublas


def leading_dimension() -> None:
    """The rows lie four times as far apart as the storage has room for."""
    weights = shrunk(torch.empty(512, 2048, device="cuda")[:, :512])
    torch.ones(64, 512, device="cuda") @ weights  # guilty: leading_dimension


def cudnn() -> None:
    layer = torch.nn.Conv2d(64, 64, 3, bias=False).cuda().half().to(memory_format=torch.channels_last)
    layer(shrunk(layer.weight.new_empty(16, 32, 32, 64).permute(0, 3, 1, 2)))  # guilty: cudnn


def backward() -> None:
    """The index is spoilt after the forward pass, so the fault is on PyTorch's own thread."""
    x = torch.ones(300, device="cuda", requires_grad=True)
    index = torch.arange(300, device="cuda")
    loss = x.gather(0, index).sum()
    index.data.add_(1000)
    try:
        loss.backward()  # guilty: backward
        torch.cuda.synchronize()
    except RuntimeError:
        del x, index, loss
        print("the program handled the fault")
        sys.exit()


@torch.library.custom_op("shop::pick", mutates_args=())
def pick(table: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return table[index]  # guilty: custom_operator


def custom_operator() -> None:
    pick(torch.ones(8, device="cuda"), torch.full([4], 8, device="cuda"))


def training() -> None:
    """One label is bad, when launches and frees have long been hot. The program learns of it late."""
    layers = torch.nn.Embedding(50, 64), torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10)
    model = torch.nn.Sequential(*layers).cuda()
    optimiser = torch.optim.Adam(model.parameters())
    labels = torch.randint(10, (300, 32))
    labels[290, 7] = 10
    for batch in labels.cuda():
        optimiser.zero_grad()
        scores = model(torch.randint(50, (32,), device="cuda"))
        loss = torch.nn.functional.cross_entropy(scores, batch)  # guilty: training
        loss.backward()
        optimiser.step()


def graph() -> None:
    table, index = torch.ones(8, device="cuda"), torch.arange(8, device="cuda")

    def step() -> torch.Tensor:
        scaled = table * 2
        picked = scaled[index]  # guilty: graph
        return picked.relu()

    replayable, _ = captured(step)
    replayable.replay()
    index.add_(100)
    replayable.replay()


def pool() -> None:
    """Checks that the allocator gives memory back to the device, and then faults in its memory."""
    large = torch.empty(24 * GIB, dtype=torch.uint8, device="cuda")
    before, _ = torch.cuda.mem_get_info()
    del large
    torch.cuda.empty_cache()
    returned = torch.cuda.mem_get_info()[0] - before
    # Other tests share the device.
    assert returned > 16 * GIB, returned
    print("the memory came back")
    index = torch.arange(8, device="cuda") * 100
    torch.ones(8, device="cuda")[index].cpu()  # guilty: pool


def ranks() -> None:
    """Rank 1 faults. Rank 0 gives up at that moment, and so has the launcher end rank 1."""
    torch.distributed.init_process_group("gloo")
    index = torch.arange(8, device="cuda") * (1 + 99 * int(os.environ["RANK"]))
    table = torch.ones(8, device="cuda")
    table[index % 8].sum().item()
    torch.distributed.barrier()
    picked = table[index]  # guilty: ranks
    if os.environ["RANK"] == "0":
        time.sleep(0.05)
        os._exit(3)
    picked.cpu()


@torch.no_grad()
def profiled() -> None:
    """Correct: capture, a side stream, forked loaders and the profiler."""
    model, x = torch.nn.Linear(64, 64).cuda(), torch.zeros(8, 64, device="cuda")
    replayable, y = captured(lambda: model(x).relu())
    loader = torch.utils.data.DataLoader(torch.randn(800, 64), batch_size=8, num_workers=2, pin_memory=True)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for batch in loader:
            x.copy_(batch, non_blocking=True)
            replayable.replay()
            assert torch.allclose(y, model(x).relu(), atol=1e-5)
    assert any(event.device_time > 0 for event in profile.events())


def compiled() -> None:
    """Correct: Triton kernels in graphs that `torch.compile` makes."""
    function = torch.compile(lambda x: x * 2 + 1, mode="reduce-overhead")
    for value in range(4):
        assert function(torch.full([1000], value, device="cuda")).sum() == 1000 * (2 * value + 1)


def increment(_rank: int, tensors: list[torch.Tensor]) -> None:
    tensors.pop().add_(1).cpu()


def shared() -> None:
    """Correct: another process writes to a tensor."""
    tensor = torch.zeros(8, device="cuda")
    torch.multiprocessing.spawn(increment, ([tensor],))
    assert tensor.sum() == 8
    before = torch.cuda.memory_allocated()
    del tensor
    torch.cuda.ipc_collect()
    assert torch.cuda.memory_allocated() == before - 512


def statistics() -> None:
    """Correct: reads how much memory its tensors take."""
    kept = torch.empty(100, device="cuda")
    torch.empty(1 << 20, device="cuda")
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (512, 512 + (4 << 20))
    assert torch.cuda.memory_reserved() >= 512 and "Allocated memory" in torch.cuda.memory_summary()
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() == torch.accelerator.memory_allocated() == 512
    assert kept.fill_(1).sum() == 100


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    torch.cuda.synchronize()
