"""Strides that are too large, as the host passes them or as the kernel uses them."""

import re
from random import Random

from mistakes.planting import FLUSH, GUARD, need, pick, plants, rewrite
from model import Answer, Argument, Buffer, Program, size_of


def pick_stride(p: Program, random: Random) -> tuple[Argument, Buffer]:
    return pick(random, ((it, it.strides) for it in p.arguments if it.strides))


@plants("oversized-stride", weight=2)
def stride_in_bytes(p: Program, random: Random) -> Answer:
    stride, rows = pick_stride(p, random)
    need(rows.width > 1)
    assert isinstance(stride.value, int)
    stride.value *= rows.width
    return Answer(stride, GUARD, rows, rows.needed * rows.width)


@plants("oversized-stride")
def every_stride_in_bytes(p: Program, random: Random) -> Answer:
    strides = [it for it in p.arguments if it.strides]
    need(len(strides) > 1 and size_of(p.element) > 1)
    for stride in strides:
        assert isinstance(stride.value, int)
        stride.value *= size_of(p.element)
    return Answer(guard=GUARD)


@plants("oversized-stride")
def chunk_offset_in_bytes(p: Program, random: Random) -> Answer:
    argument, pointer = pick(random, (it for it in p.pointers() if it[1].offset and it[1].buffer.width > 2))
    pointer.offset *= pointer.buffer.width
    return Answer(argument, GUARD)


@plants("oversized-stride")
def pitch_on_typed_pointer(p: Program, random: Random) -> Answer:
    need(size_of(p.element) > 1)
    rewrite(p, random, r"/\*bytes\*/\(char\*\)", "")
    return Answer(p.argument("pitch"), GUARD, spared=())


def pick_longer_stride(p: Program, random: Random) -> tuple[Argument, Buffer, Argument]:
    """A stride, its matrix, and another matrix's stride that puts the last row out of bounds."""
    stride, matrix = pick_stride(p, random)
    others = (it for it in p.arguments if it.strides and it.strides.row * (matrix.rows - 1) >= matrix.count)
    return stride, matrix, pick(random, others)


@plants("oversized-stride", weight=2)
def another_matrix_stride(p: Program, random: Random) -> Answer:
    stride, matrix, other = pick_longer_stride(p, random)
    stride.value = other.value
    reach = matrix.rows * p.number(other.name) * matrix.width
    return Answer(stride, FLUSH, matrix, reach, ("call site", "square"), (stride.name, other.name))


@plants("oversized-stride", weight=2)
def kernel_uses_other_pitch(p: Program, random: Random) -> Answer:
    stride, matrix, other = pick_longer_stride(p, random)
    p.body = re.sub(rf"\b{stride.name}\b", other.name, p.body)
    reach = matrix.rows * p.number(other.name) * matrix.width
    return Answer(None, FLUSH, matrix, reach, ("square",), (stride.name, other.name))


def pick_row_length(p: Program, random: Random) -> tuple[re.Match[str], str, str]:
    """A formula `row * width + column`, and the names of the width and the height."""
    found = pick(random, re.finditer(r"(\w+) \* /\*or_(\w+)\*/(\w+) \+ (\w+)", p.body))
    return found, found[3], found[2]


@plants("oversized-stride")
def height_for_width(p: Program, random: Random) -> Answer:
    found, width, height = pick_row_length(p, random)
    need(p.number(height) > p.number(width))
    p.body = p.body.replace(found[0], found.expand(r"\1 * \2 + \4"))
    return Answer(guard=FLUSH, spared=("square",), equal=(width, height))


@plants("oversized-stride")
def row_and_column_exchanged(p: Program, random: Random) -> Answer:
    found, width, height = pick_row_length(p, random)
    need(p.number(width) > p.number(height))
    p.body = p.body.replace(found[0], found.expand(r"\4 * \3 + \1"))
    return Answer(guard=FLUSH, spared=("square",), equal=(width, height))
