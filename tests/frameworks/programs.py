"""PyTorch programs for tests/frameworks.rs: programs.py NAME. A report should lead to `# guilty`."""

import os
import sys
import time

import torch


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


def graphed() -> None:
    """Correct: capture, a side stream, forked loaders and the profiler."""
    model, x = torch.nn.Linear(64, 64).cuda(), torch.zeros(8, 64, device="cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        model(x)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        y = model(x).relu()
    loader = torch.utils.data.DataLoader(torch.randn(800, 64), batch_size=8, num_workers=2, pin_memory=True)
    with torch.no_grad(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for batch in loader:
            x.copy_(batch, non_blocking=True)
            graph.replay()
            assert torch.allclose(y, model(x).relu(), atol=1e-5)
    assert any(event.device_time > 0 for event in profile.events())


globals()[sys.argv[1]]()
