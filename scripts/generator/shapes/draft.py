"""What the shapes are written with: sizes, buffers and arguments."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from model import Argument, Buffer, Dim, Pointer, Program, blocks

NUMBERS = ["float", "float", "double", "int", "__half", "short", "unsigned char"]
SUMMABLE = ["float", "double", "int", "__half"]
VECTORS = {"float": ["float2", "float4"], "int": ["int2", "int4"], "double": ["double2"], "__half": ["__half2"]}
X = "const I x = blockIdx.x * blockDim.x + threadIdx.x;"
XY = X + "\nconst I y = blockIdx.y * blockDim.y + threadIdx.y;"
XYZ = XY + "\nconst I z = blockIdx.z * blockDim.z + threadIdx.z;"


@dataclass(frozen=True)
class Sizing:
    """How sizes depart from those drawn. The same seed with another sizing gives the same kernel other data."""

    taste: str = ""  # for "equal" sizes, or for "powers" of two
    scale: float = 1
    scaled: str = ""  # the one size that is scaled, if not all
    even: bool = False  # whole blocks, and no empty rows
    square: bool = False  # all sizes are equal, and no row is padded


class Size(int):
    """A number that knows its name, so that buffers and grids can say what they were sized from."""

    name = ""


def name_of(size: int) -> str:
    return size.name if isinstance(size, Size) else ""


class Draft:
    """Collects a kernel's arguments while a shape draws them."""

    def __init__(self, name: str, seed: float, elements: list[str], sizing: Sizing) -> None:
        self.name, self.sizing = name, sizing
        # Data takes as many draws as it has elements, which must not shift the draws that shape the code.
        self.random, self.data = Random(seed), Random(f"{seed}/{sizing.scale}")
        self.element = self.random.choice(elements)
        self.index = self.random.choice(["int", "int", "int", "unsigned", "size_t", "long long"])
        self.arguments: list[Argument] = []
        self.drawn: list[int] = []
        self.whole: list[str] = []  # the sizes that leave no thread idle

    def threads(self) -> int:
        return self.random.choice([32, 64, 96, 128, 256, 512])

    def tile(self) -> tuple[int, int]:
        return self.random.choice([(16, 16), (32, 8), (8, 8), (32, 4), (16, 4)])

    def number(self, name: str, low: int, high: int, block: int = 0, unit: int = 1) -> Size:
        """A multiple of `unit`, which as a rule leaves the last block partly idle."""
        sizing, allowed = self.sizing, range(blocks(low, unit) * unit, high, unit)
        tastes = {"equal": self.drawn, "powers": [1 << bits for bits in range(high.bit_length())]}
        liked = [n for n in tastes.get(sizing.taste, []) if n in allowed]
        value = self.random.choice(liked or allowed)
        while block and not liked and value % block == 0:
            value = self.random.choice(allowed)
        self.drawn.append(value)
        value = self.drawn[0] if sizing.square else value
        if sizing.scaled in ("", name):
            value = max(2, int(value * sizing.scale))
        unit = block if block and sizing.even else unit
        size = Size(max(unit, value - value % unit))
        size.name = name
        return size

    def size(self, name: str, low: int, high: int, block: int = 0, bounds: bool = True, unit: int = 1) -> Size:
        """A number that is among the arguments."""
        size = self.number(name, low, high, block, unit)
        self.pass_size(name, size, block, bounds)
        return size

    def pass_size(self, name: str, value: int, block: int = 0, bounds: bool = True) -> None:
        self.whole += [name] * (block > 0 and value % block == 0)
        self.arguments.append(Argument(name, "I", int(value), bounds=bounds and name not in self.whole))

    def scalar(self, name: str) -> None:
        self.arguments.append(Argument(name, "float", self.random.choice([0.5, 1.0, 2.5, 3.0])))

    def give(self, buffer: Buffer, offset: int = 0) -> Buffer:
        ctype = "T" if buffer.ctype == self.element and buffer.values is None else buffer.ctype
        const = "" if buffer.written or buffer.pointers else "const "
        self.arguments.append(Argument(buffer.name, f"{const}{ctype}*", Pointer(buffer, offset)))
        return buffer

    def array(self, name: str, rows: int, row: int = 1, written: bool = False) -> Buffer:
        return self.give(Buffer(name, self.element, rows * row, int(row), name_of(rows), written=written))

    def overwritten(self, buffer: Buffer) -> Buffer:
        """The kernel does not read it, so few hosts give it a value."""
        buffer.written, buffer.fill = True, self.random.choice([""] * 6 + ["memset"] * 3 + ["copy"])
        return buffer

    def output(self, name: str, rows: int, row: int = 1) -> Buffer:
        return self.overwritten(self.array(name, rows, row, written=True))

    def accumulator(self, name: str, rows: int) -> Buffer:
        buffer = self.array(name, rows, written=True)
        buffer.fill = self.random.choice(["memset", "memset", "copy"])
        return buffer

    def matrix(self, name: str, stride: str, rows: int, columns: int, written: bool = False, align: int = 1) -> Buffer:
        padding = self.random.choice([1, 1, 4, 32])
        padding = align * (1 if self.sizing.square else padding)
        buffer = self.array(name, rows, blocks(columns, padding) * padding, written)
        self.arguments.append(Argument(stride, "I", buffer.row, strides=buffer))
        return buffer

    def output_matrix(self, name: str, stride: str, rows: int, columns: int, align: int = 1) -> Buffer:
        return self.overwritten(self.matrix(name, stride, rows, columns, written=True, align=align))

    def guarded(self, condition: str, work: str) -> str:
        return self.random.choice([f"if ({condition}) {{\n{work}\n}}", f"if (!({condition})) return;\n{work}"])

    def program(self, body: str, work: tuple[int, ...], block: tuple[int, ...], exact: int | None = None) -> Program:
        """Launched with enough blocks for `work` threads along each axis."""
        for argument in self.arguments:
            argument.ctype = self.index if argument.ctype == "I" else argument.ctype
        for name in self.whole:
            body = re.sub(rf"\[\[(\w+ < {name})\]\]", r"\1", body)
        program = Program(
            self.name, self.element, self.index, body, self.arguments, dim(tuple(map(blocks, work, block))), dim(block)
        )
        program.axes, program.exact = list(map(name_of, work)), exact
        return program


Shape = Callable[[Draft], Program]
SHAPES: dict[str, tuple[Shape, list[str]]] = {}


def shape(elements: list[str]) -> Callable[[Shape], Shape]:
    def register(function: Shape) -> Shape:
        SHAPES[function.__name__] = function, elements
        return function

    return register


def sketch(name: str, seed: float, sizing: Sizing) -> Program:
    function, elements = SHAPES[name]
    return function(Draft(name, seed, elements, sizing))


def dim(sizes: tuple[int, ...]) -> Dim:
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z
