"""Buffers and tables that are too small for the data."""

from collections.abc import Callable
from random import Random

from mistakes.planting import FLUSH, GUARD, need, pick_buffer, plants
from model import Answer, Buffer, Program

CAUSE = "undersized-allocation"


def plain(buffer: Buffer) -> bool:
    return not buffer.relayed and not buffer.pointers and not buffer.chunked and buffer.count > 4


def direct(buffer: Buffer) -> bool:
    return plain(buffer) and not buffer.indirect


def table(buffer: Buffer) -> bool:
    return plain(buffer) and buffer.indirect


def shorten(
    p: Program, random: Random, suits: Callable[[Buffer], object], size: Callable[[Buffer], int], outgrown: bool = False
) -> Answer:
    argument, buffer = pick_buffer(p, random, lambda it: suits(it) and 0 < size(it) < it.needed)
    # One variable may hold the size of every buffer of a kind, and of the copies to them.
    kind = [to.buffer for _, to in p.pointers() if suits(to.buffer) and to.buffer.needed == buffer.needed]
    short = kind if random.random() < 0.25 else [buffer]
    wrong, same_expression = size(buffer), random.random()
    for it in short:
        it.size = wrong
        # A copy is as often sized from the host's array, and is then refused. A memset has no such array.
        if same_expression < (0.8 if it.fill == "memset" else 0.5):
            it.filled = wrong
    spared = ("outgrown",) if outgrown and len(short) == 1 else ("call site",)
    # Flush with its guard page, a buffer that ends inside an element is misaligned for earlier launches too.
    guard = GUARD if any(wrong % (it.wide or it.width) for it in short) else FLUSH
    return Answer(argument if len(short) == 1 else None, guard, buffer, buffer.needed, spared)


def fraction(random: Random) -> Callable[[Buffer], int]:
    share = random.choice([0.5, random.uniform(0.3, 0.8), random.uniform(0.3, 0.8)])
    return lambda it: int(it.rows * share) * it.row * it.width


def last_row_missing(buffer: Buffer) -> int:
    return buffer.needed - buffer.row * buffer.width


@plants(CAUSE, "bytes for allocation")
def count_as_bytes(p: Program, random: Random) -> Answer:
    return shorten(p, random, lambda it: plain(it) and it.count > 32, lambda it: it.count)


@plants(CAUSE, "short buffer")
def sizeof_narrower_type(p: Program, random: Random) -> Answer:
    def size(buffer: Buffer) -> int:
        return buffer.count * (8 if buffer.width > 8 else buffer.width // 2)

    return shorten(p, random, lambda it: direct(it) and it.width > 2 and it.count > 16, size)


@plants(CAUSE, "short buffer")
def sizeof_scalar(p: Program, random: Random) -> Answer:
    return shorten(p, random, direct, lambda it: it.needed // it.lanes)


@plants(CAUSE, "short buffer", weight=2)
def one_short(p: Program, random: Random) -> Answer:
    return shorten(p, random, direct, last_row_missing)


@plants(CAUSE, "short buffer")
def whole_blocks_only(p: Program, random: Random) -> Answer:
    """The size is n / block * block."""
    need(p.axes[0])
    block = p.block[0]
    answer = shorten(
        p,
        random,
        lambda it: direct(it) and it.counted == p.axes[0],
        lambda it: it.rows // block * block * it.row * it.width,
    )
    answer.spared = ("even",)
    return answer


@plants(CAUSE, "short buffer", weight=3)
def sized_for_less_data(p: Program, random: Random) -> Answer:
    return shorten(p, random, lambda it: direct(it) and it.rows > 4, fraction(random), outgrown=True)


@plants(CAUSE, "short table", weight=2)
def table_for_fewer_entries(p: Program, random: Random) -> Answer:
    return shorten(p, random, table, fraction(random), outgrown=True)


@plants(CAUSE, "short table")
def table_sized_by_largest_index(p: Program, random: Random) -> Answer:
    need(any(it.limit for it in p.buffers()))
    return shorten(p, random, table, last_row_missing)


@plants(CAUSE, "short table")
def table_sized_like_its_indexes(p: Program, random: Random) -> Answer:
    _, indexes = pick_buffer(p, random, lambda it: it.limit)
    return shorten(p, random, table, lambda it: indexes.count * it.row * it.width)
