"""Arguments that are packed, typed or ordered wrongly."""

from random import Random

from mistakes.planting import FLUSH, need, pick, pick_buffer, plants
from model import Answer, Argument, Program, size_of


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
    need(p.index in ("unsigned", "size_t") and p.shape in ("axpy", "add", "scale") and p.argument("n").bounds)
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
    need(p.number(a) != p.number(b))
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
