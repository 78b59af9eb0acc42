"""What a program has beside its mistake: buffers with room to spare, and sizes that coincide by chance."""

from random import Random

from model import Answer, Buffer, Program

WITH_WORKSPACES = 0.25
LARGEST = 1 << 20


def surround(p: Program, answer: Answer, chance: str, random: Random) -> list[str]:
    """Says what it did."""
    remarks = add_workspaces(p, answer, random) if random.random() < WITH_WORKSPACES else []
    coincide = {"argument": match_argument, "buffer": match_buffer}.get(chance)
    return remarks + (coincide(p, answer, random) if coincide else [])


def add_workspaces(p: Program, answer: Answer, random: Random) -> list[str]:
    """Allocates for the most data that the program expects, while the copies stay as they are."""
    if answer.guard and not answer.overrun:
        return []  # any larger buffer might hide the overrun
    factor, share = random.choice([1.25, 1.5, 2, random.uniform(1.1, 3)]), random.choice([0.5, 1])
    grown = []
    for buffer in dict.fromkeys(to.buffer for _, to in p.pointers()):
        size = int(buffer.rows * factor) * buffer.row * buffer.width
        # The launch may get past the data of a buffer with room, and junk there would be taken for addresses.
        if buffer.values or buffer.pointers or buffer.chunked or not buffer.needed == buffer.size < size < LARGEST:
            continue
        if random.random() < share and (buffer is not answer.overrun or size < 0.8 * answer.reach):
            buffer.size = size
            buffer.filled = size if buffer.fill == "memset" and random.random() < 0.5 else buffer.filled
            grown.append(buffer.name)
    return [f"workspaces: {', '.join(grown)}"] * bool(grown)


def telling_sizes(p: Program, answer: Answer, random: Random) -> tuple[Buffer, dict[str, int]]:
    """A buffer, if possible the one that is overrun, and the bytes that it has and that the launch needs."""
    buffer = answer.overrun or random.choice(p.buffers())
    sizes = {"present": buffer.size, "needed": answer.reach or buffer.needed}
    return buffer, {kind: min(size, LARGEST) for kind, size in sizes.items()}


def telling_numbers(p: Program, answer: Answer, random: Random) -> dict[str, int]:
    buffer, sizes = telling_sizes(p, answer, random)
    lengths = {f"the {kind} length of {buffer.name}": size // buffer.width for kind, size in sizes.items()}
    return lengths | {f"the bytes of {buffer.name}": sizes["present"]}


def match_argument(p: Program, answer: Answer, random: Random) -> list[str]:
    spare = [it for it in p.arguments if it.idle and isinstance(it.value, int)]
    if not spare:
        return match_buffer(p, answer, random)
    argument = random.choice(spare)
    meaning, argument.value = random.choice(list(telling_numbers(p, answer, random).items()))
    return [f"by chance: {argument.name} is {meaning}"]


def match_buffer(p: Program, answer: Answer, random: Random) -> list[str]:
    buffer, sizes = telling_sizes(p, answer, random)
    kind, size = random.choice(list(sizes.items()))
    journals = (it for it in p.buffers() if it.name == "journal")
    other = next((it for it in journals if size >= it.size and size % it.width == 0), None)
    if other:
        other.size = size
    else:
        p.bystanders.append(other := bystander(size, random))
    return [f"by chance: {other.name} has the {kind} size of {buffer.name}"]


def bystander(size: int, random: Random) -> Buffer:
    fill = random.choice(["copy", "memset", ""])
    return Buffer("bystander", "unsigned char", size, written=random.random() < 0.5, fill=fill)
