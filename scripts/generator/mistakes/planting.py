"""The register of mistakes, and what they are written with."""

import re
from collections.abc import Callable, Iterable
from random import Random
from typing import TypeVar

from model import Answer, Argument, Buffer, Dim, Program, Unsuitable

Mistake = Callable[[Program, Random], Answer]
# Each family's cause and mistakes. A cause is one family, unless parts of it have different look-alikes.
FAMILIES: dict[str, tuple[str, list[Mistake]]] = {}
Item = TypeVar("Item")

GUARD = ("--guard",)
FLUSH = ("--guard", "--guard-align", "1")  # for an overrun that may be of less than 16 bytes
BEFORE = ("--guard-before",)


def plants(cause: str, family: str = "", weight: int = 1) -> Callable[[Mistake], Mistake]:
    def register(mistake: Mistake) -> Mistake:
        FAMILIES.setdefault(family or cause, (cause, []))[1].extend([mistake] * weight)
        return mistake

    return register


def need(condition: object) -> None:
    if not condition:
        raise Unsuitable


def pick(random: Random, items: Iterable[Item]) -> Item:
    need(choices := list(items))
    return random.choice(choices)


def pick_buffer(p: Program, random: Random, suits: Callable[[Buffer], object]) -> tuple[Argument, Buffer]:
    return pick(random, ((argument, to.buffer) for argument, to in p.pointers() if suits(to.buffer)))


def rewrite(p: Program, random: Random, pattern: str, replacement: str) -> str:
    """Replaces one match in the kernel, and gives what it was."""
    found = pick(random, re.finditer(pattern, p.body))
    p.body = p.body[: found.start()] + found.expand(replacement) + p.body[found.end() :]
    return found[0]


def regrid(p: Program, grid: Dim) -> None:
    """A buffer with an element for each block is sized from the grid, right or wrong."""
    p.grid = grid
    for buffer in (it for it in p.buffers() if it.per_block):
        buffer.count = grid[0]
        buffer.size = buffer.filled = buffer.needed


def along(grid: Dim, axis: int, blocks: int) -> Dim:
    x, y, z = (blocks if at == axis else old for at, old in enumerate(grid))
    return x, y, z
