"""JAX programs for the framework tests: with_jax.py NAME. A report should lead to `# guilty`."""

import os
import sys
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas

# Other tests share the device.
os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.02"


def pick(table: Any, index: Any, out: Any) -> None:
    out[...] = table[index[...]]


def look_up(last: int) -> None:
    """XLA clamps the indexes of its own kernels, but not those of Pallas."""
    table, index = jnp.ones(256), jnp.arange(128).at[-1].set(last)
    kernel = jax.jit(pallas.pallas_call(pick, jax.ShapeDtypeStruct(index.shape, table.dtype)))
    kernel(table, index).block_until_ready()  # guilty: far near


look_up({"far": 1 << 30, "near": 300}[sys.argv[1]])
