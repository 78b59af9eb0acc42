"""What the shapes are written with. A shape is a function that writes a program's kernels and its host script.

A shape runs twice with the same random numbers, for the faulty program and for its twin. In a kernel,
`T` is the element type, `B` the block's size, `t` the thread's number in its block and `i` its number in
the grid. `$(right ~> wrong)$` marks a place for the mistake, and the faulty program has it in one place.
"""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from kernels import function
from model import blocks, size_of

V = TypeVar("V")
Extent = int | tuple[int, int]
SUMMABLE = ("float", "float", "double", "int", "unsigned")
NUMBERS = (*SUMMABLE, "short", "unsigned char", "long long")
PLACE = re.compile(r"\$\((.*?) ?~> ?(.*?)\)\$", re.DOTALL)
VERBS = ["update", "process", "apply", "compute", "evaluate", "advance", "prepare", "combine", "refine", "run"]
NOUNS = ["field", "batch", "frame", "rows", "cells", "signal", "layer", "grid", "samples", "state"]
SYNONYMS = {
    "src": ["src", "input", "values", "g_idata", "a"],
    "dst": ["dst", "output", "result", "g_odata", "c"],
    "mid": ["mid", "workspace", "staged", "temp"],
    "tile": ["tile", "cache", "sdata", "smem", "window"],
    "n": ["n", "count", "length", "size", "num_items"],
    "t": ["t", "tid", "me"],
    "i": ["i", "idx", "gid"],
}


@dataclass(frozen=True)
class Kind:
    name: str
    causes: tuple[str, ...]  # any of them is a right answer; a kind with none has no faulty program
    needs_ptx: bool = False  # machine code cannot show it


@dataclass(frozen=True)
class Shape:
    kind: Kind
    write: Callable[["Draft"], None]
    elements: Sequence[str]
    cpu_only: bool  # its faulty program might hang a GPU, or raise an error there


SHAPES: list[Shape] = []


def shape(
    kind: Kind, elements: Sequence[str] = SUMMABLE, cpu_only: bool = False
) -> Callable[[Callable[["Draft"], None]], None]:
    return lambda write: SHAPES.append(Shape(kind, write, elements, cpu_only))


@dataclass
class Memory:
    ctype: str
    size: int
    written: bool
    fetched: bool = False


@dataclass
class Kernel:
    name: str
    parameters: list[str]


@dataclass
class Draft:
    random: Random
    number: int
    element: str
    faulty: bool
    headers: list[str] = field(default_factory=list)
    cuda: list[str] = field(default_factory=list)
    script: list[str] = field(default_factory=list)
    buffers: dict[str, Memory] = field(default_factory=dict)
    kernels: list[str] = field(default_factory=list)
    blamed: list[str] = field(default_factory=list)  # a right answer names one of these kernels
    block: int = 0
    indent: str = ""

    def __post_init__(self) -> None:
        self.names = {name: self.random.choice(options) for name, options in SYNONYMS.items()}

    def either(self, right: V, wrong: V) -> V:
        return wrong if self.faulty else right

    def constant(self, name: str, options: Sequence[int]) -> int:
        value = self.random.choice(options)
        self.cuda.append(f"constexpr int {name} = {value};")
        return value

    def threads(self, options: Sequence[int] = (64, 96, 128, 192, 256, 512)) -> int:
        self.block = self.constant("B", options)
        return self.block

    def whole(self, options: Sequence[int] = (64, 96, 128, 192, 256, 512)) -> tuple[int, int]:
        """Draws the block's size. Gives a number of elements that fills a grid, and that grid."""
        block = self.threads(options)
        grid = self.random.randint(3, self.random.choice([6, 12, 8192 // block]))
        return grid * block, grid

    def ragged(self, options: Sequence[int] = (64, 96, 128, 192, 256, 512)) -> tuple[int, int]:
        """The same for an odd number of elements, which ends inside a warp."""
        count = self.whole(options)[0] - self.random.randrange(1, self.block - 2, 2)
        return count, blocks(count, self.block)

    # The host's script.

    def host(self, *lines: str) -> None:
        self.script += [self.indent + line for line in lines if line]

    def call(self, name: str, *arguments: object) -> None:
        self.host(f"call({', '.join([repr(name), *map(str, arguments)])})")

    def width(self, ctype: str = "T") -> int:
        return size_of(self.element if ctype == "T" else ctype)

    def data(self, count: int, ctype: str = "T", below: int = 100, varied: bool = False) -> str:
        """An expression for random, constant or zero elements. With `varied`, the bug needs them to differ."""
        level, seed = self.random.randrange(1, below), self.random.randrange(1000)
        low, high = self.random.choice([(0, below - 1)] * 2 + [(level, level), (0, 0)] * (not varied))
        return f"numbers({self.element if ctype == 'T' else ctype!r}, {count}, {low}, {high}, {seed})"

    def allocate(self, name: str, size: int | str) -> None:
        """Calls the driver with no wrapper, so that each allocation has a line of its own."""
        self.host(f"check(driver.cuMemAlloc_v2(byref({name} := c_uint64()), c_uint64({size})))")

    def scratch(self, name: str, count: int, ctype: str = "T", width: int = 0) -> Memory:
        """A buffer that the host neither writes nor reads."""
        self.buffers[name] = Memory(ctype, count * (width or self.width(ctype)), written=True)
        self.allocate(name, self.buffers[name].size)
        return self.buffers[name]

    def input(self, name: str, count: int, ctype: str = "T", below: int = 100, varied: bool = False) -> None:
        self.scratch(name, count, ctype).written = False
        self.host(f"upload({name}, {self.data(count, ctype, below, varied)})")

    def output(self, name: str, count: int, ctype: str = "T", width: int = 0) -> None:
        self.scratch(name, count, ctype, width).fetched = True

    def updated(self, name: str, count: int) -> None:
        self.output(name, count)
        self.host(f"upload({name}, {self.data(count)})")

    def clear(self, name: str, size: int = 0) -> None:
        self.call("cuMemsetD8_v2", name, 0, size or self.buffers[name].size)

    def cleared(self, name: str, count: int, ctype: str = "T") -> None:
        self.output(name, count, ctype)
        self.clear(name)

    def streams(self, *names: str) -> None:
        """Makes streams that are ordered after all that the host has done so far, and after nothing else."""
        self.host(*(f"{name} = new_stream()" for name in names))
        self.call("cuCtxSynchronize")

    def finish(self) -> None:
        self.call("cuCtxSynchronize")
        self.host(*(f"fetch({name}, {it.size})" for name, it in self.buffers.items() if it.fetched))
        for name in self.buffers:
            self.call("cuMemFree_v2", name)

    # The kernels.

    def declare(self, text: str) -> None:
        self.cuda.append(self.reworded(self.planted(text)))

    def planted(self, text: str) -> str:
        text = textwrap.dedent(text).strip()
        starts = [it.start() for it in PLACE.finditer(text)]
        chosen = self.random.choice(starts or [-1])
        text = PLACE.sub(lambda it: it[2] if self.faulty and it.start() == chosen else it[1], text)
        return "\n".join(line for line in text.splitlines() if line.strip())

    def reworded(self, text: str) -> str:
        return re.sub(r"(?<![\w.%])\w+", lambda it: self.names.get(it[0], it[0]), text)

    def kernel(self, body: str, *scalars: str, blamed: bool = True) -> Kernel:
        """Its parameters are `scalars` and the buffers that `body` names, in any order."""
        name = f"{self.random.choice(VERBS)}_{self.random.choice(NOUNS)}_{self.number}{'abcdef'[len(self.kernels)]}"
        words = set(re.findall(r"\w+", body))
        types = {key: f"{'const ' * (not it.written)}{it.ctype}*" for key, it in self.buffers.items() if key in words}
        types |= dict.fromkeys(scalars, "int")
        order = self.random.sample(list(types), len(types))
        indexes = {"t": "threadIdx.x", "i": "blockIdx.x * blockDim.x + threadIdx.x"}
        lines = [f"const int {index} = {value};" for index, value in indexes.items() if index in words]
        head = f"__global__ void {name}({', '.join(f'{types[it]} {it}' for it in order)})"
        self.cuda.append(self.reworded(function(head, "\n".join([*lines, self.planted(body)]))))
        self.kernels.append(name)
        self.blamed += [name] * blamed
        return Kernel(name, order)

    def launch(self, kernel: Kernel, grid: Extent, block: Extent = 0, stream: str = "0", **values: object) -> None:
        """A parameter that is not in `values` gets the script's variable of the same name."""
        extents = [(it, 1, 1) if isinstance(it, int) else (*it, 1) for it in (grid, block or self.block)]
        arguments = [kernel.name, *extents, stream, *(values.get(it, it) for it in kernel.parameters)]
        self.host(f"launch({', '.join(map(str, arguments))})")

    def run(self, body: str, grid: Extent, block: Extent = 0, **scalars: int) -> None:
        """Writes a kernel and launches it once."""
        self.launch(self.kernel(body, *scalars), grid, block, "0", **scalars)
