"""Counts and grids that are too large for buffers of the right size."""

import re
from collections.abc import Callable
from random import Random

from mistakes.planting import FLUSH, along, need, pick, plants, regrid
from model import Answer, Argument, Buffer, Program, blocks

CAUSE = "missing-bounds-check"


def pick_count(p: Program, random: Random) -> tuple[Argument, Buffer]:
    """An argument that only says where to stop, and a buffer that it counts."""
    code = re.sub(r"/\*\w+\*/", "", p.body)
    counts = [it for it in p.arguments if it.bounds or it.name in p.axes]
    counts = [it for it in counts if not re.search(rf"[*/%] {it.name}\b|\b{it.name} \*", code)]
    return pick(random, ((it, buffer) for it in counts for buffer in p.counted_by(it.name)))


def miscount(p: Program, random: Random, count: Argument, buffer: Buffer, wrong: Callable[[int], int]) -> Answer:
    name = count.name
    need(wrong(p.number(name)) > p.number(name))
    axis = p.axes.index(name) if name in p.axes else None
    # The grid comes from the right count or from the wrong one. With whole blocks, the first does no harm.
    grid_follows = not count.bounds or random.random() < 0.5

    def repeat(launch: Program) -> int:
        launch.argument(name).value = rows = wrong(launch.number(name))
        if axis is None:
            return rows
        if grid_follows:
            regrid(launch, along(launch.grid, axis, blocks(rows, launch.block[axis])))
        return min(rows, launch.grid[axis] * launch.block[axis])

    reach = repeat(p) * buffer.row * buffer.width
    return Answer(None, FLUSH, buffer, reach, ("call site", "room"), repeat=repeat)


@plants(CAUSE, "bytes for count")
def count_in_bytes(p: Program, random: Random) -> Answer:
    count, buffer = pick_count(p, random)
    need(buffer.row == 1 or buffer.lanes > 1)
    need(buffer.needed < 12000)  # or the grid would be slow to interpret
    return miscount(p, random, count, buffer, lambda n: n * buffer.row * buffer.width)


@plants(CAUSE, "long count", weight=3)
def count_is_capacity(p: Program, random: Random) -> Answer:
    count, buffer = pick_count(p, random)
    roomy = pick(random, (it for it in p.counted_by(count.name) if it is not buffer and it.values is None))
    rows = buffer.rows
    capacity = random.choice([1 << rows.bit_length(), 2 * rows, int(rows * random.uniform(1.25, 3)) + 1])
    roomy.size = capacity * roomy.row * roomy.width
    roomy.filled = roomy.size if roomy.fill == "memset" else roomy.filled
    answer = miscount(p, random, count, buffer, lambda _: capacity)
    answer.spared = ("call site",)
    return answer


@plants(CAUSE, "long count")
def count_rounded_up(p: Program, random: Random) -> Answer:
    count, buffer = pick_count(p, random)
    need(count.name in p.axes)
    block = p.block[p.axes.index(count.name)]
    answer = miscount(p, random, count, buffer, lambda n: blocks(n, block) * block)
    answer.spared = ("even", "room")
    return answer


@plants(CAUSE, "long count", weight=2)
def count_plus_one(p: Program, random: Random) -> Answer:
    return miscount(p, random, *pick_count(p, random), lambda n: n + 1)


@plants(CAUSE, "long count", weight=2)
def count_of_scalars(p: Program, random: Random) -> Answer:
    count, buffer = pick_count(p, random)
    return miscount(p, random, count, buffer, lambda n: n * buffer.lanes)


@plants(CAUSE, "no check")
def last_chunk_whole(p: Program, random: Random) -> Answer:
    need(p.chunk)
    p.argument("n").value = p.chunk
    return Answer(guard=FLUSH)


def misgrid(p: Program, random: Random, wrong: Callable[[int, Buffer], int]) -> Answer:
    """Gives a kernel that relies on its grid more blocks along that axis."""
    need(p.exact is not None)
    axis = p.exact or 0
    buffer = pick(random, (to.buffer for _, to in p.pointers() if not to.buffer.indirect))
    right = p.grid[axis]
    need((given := wrong(right, buffer)) > right)
    regrid(p, along(p.grid, axis, given))
    return Answer(None, FLUSH, buffer, buffer.needed * given // right)


@plants(CAUSE, "wrong grid", weight=2)
def one_block_too_many(p: Program, random: Random) -> Answer:
    """The grid is n / block + 1."""
    return misgrid(p, random, lambda right, _: right + 1)


@plants(CAUSE, "wrong grid")
def grid_for_smaller_block(p: Program, random: Random) -> Answer:
    need(p.exact is not None and p.axes[p.exact])
    return misgrid(p, random, lambda right, _: 2 * right)


@plants(CAUSE, "wrong grid", weight=2)
def grid_for_bytes(p: Program, random: Random) -> Answer:
    need(p.exact == 0 and p.axes[0])
    return misgrid(p, random, lambda right, buffer: right * buffer.width)


@plants(CAUSE, "wrong grid", weight=2)
def grid_axes_exchanged(p: Program, random: Random) -> Answer:
    need(p.exact == 1)
    x, y, _ = p.grid
    answer = misgrid(p, random, lambda right, _: x)
    p.grid, answer.reach = (y, x, 1), 0
    return answer
