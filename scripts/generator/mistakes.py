"""The mistakes that can be planted, by cause. Each changes a correct program in one way."""

import re
from collections.abc import Callable, Iterable
from random import Random
from typing import TypeVar

from model import Answer, Argument, Buffer, Pointer, Program, Unsuitable, size_of

Mistake = Callable[[Program, Random], Answer]
MISTAKES: dict[str, list[Mistake]] = {}
Item = TypeVar("Item")

GUARD = ("--guard",)
FLUSH = ("--guard", "--guard-align", "1")  # for an overrun that may be of less than 16 bytes
BEFORE = ("--guard-before",)
# A GPU lets a small overrun of shared memory pass.
SHARED_OVERRUN = 768


def plants(cause: str) -> Callable[[Mistake], Mistake]:
    def register(mistake: Mistake) -> Mistake:
        MISTAKES.setdefault(cause, []).append(mistake)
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


def pick_table(p: Program, random: Random) -> tuple[Argument, Buffer, list[Pointer]]:
    argument, table = pick_buffer(p, random, lambda buffer: buffer.pointers)
    return argument, table, table.pointers or []


def pick_indexes(p: Program, random: Random) -> tuple[Argument, Buffer, list[int]]:
    argument, buffer = pick_buffer(p, random, lambda buffer: buffer.limit)
    return argument, buffer, buffer.values or []


def rewrite(p: Program, random: Random, pattern: str, replacement: str) -> str:
    """Replaces one match in the kernel, and gives what it was."""
    found = pick(random, re.finditer(pattern, p.body))
    p.body = p.body[: found.start()] + found.expand(replacement) + p.body[found.end() :]
    return found[0]


def unpadded(p: Program) -> Answer:
    moved = [it for it, read, put in zip(p.arguments, p.offsets(True), p.offsets(False)) if read != put]
    # A size that is misread may be 0, and then no thread does anything.
    need(any(argument in moved for argument, _ in p.pointers()) and not any(type(it.value) is int for it in moved))
    p.slips.append("unpadded")
    return Answer()


@plants("misaligned-argument")
def unpadded_buffer(p: Program, random: Random) -> Answer:
    need(p.passing == "direct" and p.packing != "slots")
    return unpadded(p)


@plants("misaligned-argument")
def unpadded_struct(p: Program, random: Random) -> Answer:
    need(p.passing != "direct")
    return unpadded(p)


@plants("argument-size")
def pointer_through_int(p: Program, random: Random) -> Answer:
    argument, pointer = pick(random, p.pointers())
    pointer.form = random.choice(["zero-extended", "sign-extended"])
    return Answer(argument)


@plants("argument-size")
def int_for_size_t(p: Program, random: Random) -> Answer:
    need(p.passing == "direct" and p.packing == "slots" and size_of(p.index) == 8)
    argument = pick(random, (it for it in p.arguments if it.bounds or it.strides))
    argument.sent_as = "int"
    return Answer(argument, FLUSH)


@plants("argument-size")
def float_for_int(p: Program, random: Random) -> Answer:
    need(p.passing == "direct")
    argument = pick(random, (it for it in p.arguments if it.bounds or it.strides))
    argument.sent_as = "float" if size_of(argument.ctype) == 4 else "double"
    return Answer(argument, FLUSH)


@plants("argument-size")
def negative_count(p: Program, random: Random) -> Answer:
    need(p.index in ("unsigned", "size_t") and p.shape == "axpy")
    p.argument("n").value = -random.randint(1, 100)
    return Answer(p.argument("n"), FLUSH)


def exchange(p: Program, a: Argument, b: Argument) -> Answer:
    need(p.passing == "direct")
    a.value, b.value = b.value, a.value
    return Answer(guard=FLUSH)


@plants("argument-mismatch")
def pointer_and_size_exchanged(p: Program, random: Random) -> Answer:
    need(size_of(p.index) == 8)
    return exchange(p, pick(random, p.pointers())[0], pick(random, (it for it in p.arguments if it.bounds)))


@plants("argument-mismatch")
def sizes_exchanged(p: Program, random: Random) -> Answer:
    a, b = pick(random, p.swaps)
    return exchange(p, p.argument(a), p.argument(b))


@plants("argument-mismatch")
def buffers_exchanged(p: Program, random: Random) -> Answer:
    a, large = pick_buffer(p, random, lambda it: it.ctype == p.element and it.values is None and not it.chunked)
    b, _ = pick_buffer(p, random, lambda it: it.ctype == p.element and not it.values and 2 * it.size < large.size)
    return exchange(p, a, b)


@plants("argument-mismatch")
def pointer_for_its_address(p: Program, random: Random) -> Answer:
    need(p.passing == "direct" and p.packing == "slots")
    argument, _ = pick(random, p.pointers())
    argument.sent_as = "slot"
    return Answer(argument)


@plants("argument-mismatch")
def surplus_argument(p: Program, random: Random) -> Answer:
    need(p.passing == "direct" and p.packing == "extra")
    p.slips.append("surplus")
    return Answer()


@plants("misaligned-pointer")
def odd_start(p: Program, random: Random) -> Answer:
    need(p.flags != "-G")  # which splits a vector access into narrow ones
    argument, pointer = pick(random, (it for it in p.pointers() if it[1].buffer.wide))
    pointer.offset = pointer.buffer.width
    pointer.buffer.size += pointer.offset
    return Answer(argument)


@plants("misaligned-pointer")
def odd_rows(p: Program, random: Random) -> Answer:
    need(p.flags != "-G")
    stride, rows = pick(random, ((it, it.strides) for it in p.arguments if it.strides and it.strides.wide))
    stride.value = rows.row + 1
    rows.size += rows.count // rows.row * rows.width
    return Answer(stride)


def pick_stride(p: Program, random: Random) -> tuple[Argument, Buffer]:
    return pick(random, ((it, it.strides) for it in p.arguments if it.strides))


@plants("oversized-stride")
def stride_in_bytes(p: Program, random: Random) -> Answer:
    stride, rows = pick_stride(p, random)
    need(rows.width > 1)
    assert isinstance(stride.value, int)
    stride.value *= rows.width
    return Answer(stride, GUARD)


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
    return Answer(p.argument("pitch"), GUARD)


@plants("oversized-stride")
def another_matrix_stride(p: Program, random: Random) -> Answer:
    stride, rows = pick_stride(p, random)
    others = (it.strides.row for it in p.arguments if it.strides)
    stride.value = pick(random, (other for other in others if other > rows.row * 3 // 2))
    return Answer(stride, FLUSH, alike="undersized-allocation")


@plants("host-dereference")
def result_read_in_place(p: Program, random: Random) -> Answer:
    p.slips.append("dereference")
    return Answer()


@plants("host-pointer")
def host_array(p: Program, random: Random) -> Answer:
    argument, pointer = pick(random, p.pointers())
    pointer.form = "host"
    return Answer(argument)


@plants("host-pointer")
def shallow_copy(p: Program, random: Random) -> Answer:
    argument, _, entries = pick_table(p, random)
    for entry in entries:
        entry.form = "host"
    return Answer(argument)


@plants("bad-pointer-table")
def offsets_scaled_twice(p: Program, random: Random) -> Answer:
    argument, _, entries = pick_table(p, random)
    need(entries[1].offset)
    scale = random.choice([2, entries[0].buffer.width])
    for entry in entries:
        entry.offset *= scale
    return Answer(argument, GUARD)


@plants("bad-pointer-table")
def narrow_entries(p: Program, random: Random) -> Answer:
    argument, table, _ = pick_table(p, random)
    table.entry_size = 4
    table.size //= random.choice([1, 2])
    return Answer(argument)


@plants("null-pointer")
def never_set(p: Program, random: Random) -> Answer:
    argument, pointer = pick(random, p.pointers())
    pointer.form = "null"
    return Answer(argument)


@plants("null-pointer")
def last_entry_unset(p: Program, random: Random) -> Answer:
    argument, _, entries = pick_table(p, random)
    entries[-1].form = "null"
    return Answer(argument)


@plants("null-pointer")
def table_half_copied(p: Program, random: Random) -> Answer:
    argument, table, entries = pick_table(p, random)
    table.copied = len(entries) // 2 * 8
    return Answer(argument)


@plants("ignored-error")
def failed_allocation(p: Program, random: Random) -> Answer:
    argument, buffer = pick_buffer(p, random, lambda it: not it.relayed)
    buffer.size, buffer.unchecked = random.choice([buffer.size << 40, 2**64 - buffer.size]) % 2**64, True
    return Answer(argument)


@plants("ignored-error")
def misspelt_kernel(p: Program, random: Random) -> Answer:
    need(p.packing != "legacy")
    p.slips.append("misspelt")
    return Answer()


def plain(buffer: Buffer) -> bool:
    return not buffer.relayed and not buffer.pointers and not buffer.chunked and buffer.count > 4


@plants("undersized-allocation")
def count_as_bytes(p: Program, random: Random) -> Answer:
    argument, buffer = pick_buffer(p, random, lambda it: plain(it) and it.width > 1 and it.count > 32)
    buffer.size = buffer.count
    return Answer(argument, GUARD)


@plants("undersized-allocation")
def sizeof_narrower_type(p: Program, random: Random) -> Answer:
    argument, buffer = pick_buffer(p, random, lambda it: plain(it) and it.width > 2 and it.count > 16)
    buffer.size = buffer.count * (8 if buffer.width > 8 else buffer.width // 2)
    return Answer(argument, GUARD)


@plants("undersized-allocation")
def one_short(p: Program, random: Random) -> Answer:
    argument, buffer = pick_buffer(p, random, lambda it: plain(it) and not it.indirect)
    buffer.size -= buffer.row * buffer.width
    return Answer(argument, FLUSH)


@plants("undersized-allocation")
def sized_for_less_data(p: Program, random: Random) -> Answer:
    argument, buffer = pick_buffer(p, random, lambda it: plain(it) and it.count > 4 * it.row)
    buffer.size = int(buffer.count // buffer.row * random.uniform(0.3, 0.8)) * buffer.row * buffer.width
    return Answer(argument, FLUSH, alike="bad-index" if buffer.indirect else "")


@plants("missing-bounds-check")
def no_guard(p: Program, random: Random) -> Answer:
    rewrite(p, random, r"\[\[\w+ < \w+\]\]", "true")
    return Answer(guard=FLUSH)


@plants("missing-bounds-check")
def inclusive_guard(p: Program, random: Random) -> Answer:
    rewrite(p, random, r"\[\[(\w+) <:? (\w+)\]\]", r"\1 <= \2")
    return Answer(guard=FLUSH)


@plants("missing-bounds-check")
def edge_has_no_neighbour(p: Program, random: Random) -> Answer:
    return Answer(guard=BEFORE if ">=" in rewrite(p, random, r"<<.*?>>", "true") else FLUSH)


@plants("missing-bounds-check")
def last_chunk_whole(p: Program, random: Random) -> Answer:
    need(p.chunk)
    p.argument("n").value = p.chunk
    return Answer(guard=FLUSH)


@plants("bad-index")
def sentinel(p: Program, random: Random) -> Answer:
    argument, buffer, values = pick_indexes(p, random)
    value = random.choice([-1, 2**31 - 1, buffer.limit])
    for at in random.sample(range(len(values)), random.choice([1, 1, 3, len(values) // 5])):
        values[at] = value
    # An unsigned index of 32 bits wraps to far beyond the buffer, unless it is scaled in 32 bits.
    return Answer(argument, FLUSH if value == buffer.limit else BEFORE)


@plants("bad-index")
def numbered_from_one(p: Program, random: Random) -> Answer:
    argument, _, values = pick_indexes(p, random)
    values[:] = [value + 1 for value in values]
    return Answer(argument, FLUSH)


@plants("bad-index")
def tail_never_written(p: Program, random: Random) -> Answer:
    argument, _, values = pick_indexes(p, random)
    start = random.randrange(len(values) // 2, len(values))
    values[start:] = [random.randrange(2**20, 2**24) for _ in values[start:]]
    return Answer(argument, GUARD)


@plants("index-overflow")
def product_in_32_bits(p: Program, random: Random) -> Answer:
    rewrite(p, random, "WIDE ", "")
    return Answer()


@plants("use-after-free")
def freed_early(p: Program, random: Random) -> Answer:
    argument, buffer = pick_buffer(p, random, lambda it: True)
    buffer.freed = True
    return Answer(argument, GUARD)


@plants("use-after-free")
def stale_entry(p: Program, random: Random) -> Answer:
    argument, _, entries = pick_table(p, random)
    random.choice(entries).buffer.freed = True
    return Answer(argument, GUARD)


@plants("stream-race")
def producer_not_awaited(p: Program, random: Random) -> Answer:
    argument, buffer, _ = pick_indexes(p, random)
    need(p.passing == "direct")
    buffer.relayed = buffer.racing = True
    return Answer(argument)


@plants("shared-memory-overrun")
def shared_size_wrong(p: Program, random: Random) -> Answer:
    needed, p.shared = p.shared, random.choice([0, p.shared // size_of(p.element), p.shared // 2])
    need(needed - p.shared >= SHARED_OVERRUN)
    return Answer()


@plants("shared-memory-overrun")
def array_for_smaller_block(p: Program, random: Random) -> Answer:
    need((p.block[0] - 64) * size_of(p.element) >= SHARED_OVERRUN)
    rewrite(p, random, r"/\*block\*/\d+", "64")
    return Answer()


@plants("stack-overflow")
def default_stack(p: Program, random: Random) -> Answer:
    need(p.stack)
    p.stack = 0
    return Answer()


@plants("device-assert")
def rejected_index(p: Program, random: Random) -> Answer:
    argument, buffer, values = pick_indexes(p, random)
    need("assert(" in p.body)
    values[random.randrange(len(values))] = buffer.limit + random.randrange(100)
    return Answer(argument)


@plants("launch-config")
def block_too_large(p: Program, random: Random) -> Answer:
    need(p.packing != "legacy")
    p.block = (random.choice([1056, 2048]), 1, 1) if p.block[1] == 1 else (64, 32, p.block[2])
    return Answer()


@plants("launch-config")
def over_launch_bounds(p: Program, random: Random) -> Answer:
    need(p.packing != "legacy" and p.bounded and p.block[1:] == (1, 1))
    p.block = (p.block[0] + 32, 1, 1)
    return Answer()


@plants("launch-config")
def grid_out_of_range(p: Program, random: Random) -> Answer:
    need(p.packing != "legacy")
    p.grid = (0, 1, 1) if p.grid[1] == 1 else (p.grid[0], random.randint(65536, 200000), 1)
    return Answer()


@plants("launch-config")
def too_much_shared_memory(p: Program, random: Random) -> Answer:
    need(p.packing != "legacy" and p.shared)
    p.shared = random.randint(49, 96) << 10
    return Answer()
