"""Triton programs for the framework tests: with_triton.py NAME. A report should lead to `# guilty`."""

import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def fill_rows(out: tl.tensor, stride: tl.tensor, WIDTH: tl.constexpr) -> None:
    tl.store(out + tl.program_id(0) * stride + tl.arange(0, WIDTH), 1.0)


@triton.jit
def fill_tiles(tiles: tl.tensor_descriptor) -> None:
    tiles.store([32 * tl.program_id(0), 0], tl.full([32, 32], 1.0, tl.float32))


def stride() -> None:
    out = torch.empty(32768, 4096, dtype=torch.float64, device="cuda")
    fill_rows[(len(out),)](out, out.stride(0) * out.element_size(), WIDTH=4096)  # guilty: stride


def descriptor() -> None:
    """The tensor map has twice the rows of the tensor."""
    tiles = TensorDescriptor(torch.empty(128, 32, device="cuda"), [256, 32], [32, 1], [32, 32])
    fill_tiles[(8,)](tiles)  # guilty: descriptor


globals()[sys.argv[1]]()
torch.cuda.synchronize()
