"""Kernels whose own test is missing or wrong."""

import re
from random import Random

from mistakes.planting import BEFORE, FLUSH, need, pick, plants, regrid, rewrite
from model import Answer, Program

CAUSE, FAMILY = "missing-bounds-check", "no check"


def loosened(p: Program, random: Random, test: str) -> Answer:
    """For a kernel in which `test` no longer stops the idle threads."""
    size = re.findall(r"\w+", test)[-1]
    answer = Answer(guard=FLUSH, spared=() if "<:" in test else ("even",))
    if buffers := p.counted_by(size):
        answer.overrun = random.choice(buffers)
        if p.axes == [size] and answer.spared:
            answer.spared += ("room",)
            answer.repeat = lambda launch: launch.grid[0] * launch.block[0]
    return answer


@plants(CAUSE, FAMILY, weight=2)
def no_guard(p: Program, random: Random) -> Answer:
    return loosened(p, random, rewrite(p, random, r"\[\[\w+ < \w+\]\]", "true"))


@plants(CAUSE, FAMILY, weight=2)
def inclusive_guard(p: Program, random: Random) -> Answer:
    return loosened(p, random, rewrite(p, random, r"\[\[(\w+) <:? (\w+)\]\]", r"\1 <= \2"))


@plants(CAUSE, FAMILY)
def edge_has_no_neighbour(p: Program, random: Random) -> Answer:
    return Answer(guard=BEFORE if ">=" in rewrite(p, random, r"<<.*?>>", "true") else FLUSH, spared=())


@plants(CAUSE, FAMILY, weight=2)
def untested_count_fixed_grid(p: Program, random: Random) -> Answer:
    size = p.axes[0]
    need(len(p.axes) == 1 and size and len(re.findall(rf"\b{size}\b", p.body)) == 1)
    buffer = pick(random, p.counted_by(size))
    rewrite(p, random, rf"(\[\[)?x < {size}\b(\]\])?", "true")
    grids = (it for it in (8, 16, 32, 64, 128) if 2 * buffer.rows <= it * p.block[0] <= 8192)
    regrid(p, (pick(random, grids), 1, 1))
    return Answer(None, FLUSH, buffer, p.grid[0] * p.block[0] * buffer.row * buffer.width, spared=())


@plants(CAUSE, FAMILY)
def empty_row_untested(p: Program, random: Random) -> Answer:
    rewrite(p, random, r"/\*filled\*/.*? \? (.*) : [^;]*", r"\1")
    entries = next(it for it in p.buffers() if it.indirect)
    return Answer(None, BEFORE if "- 1]" in p.body else FLUSH, entries, spared=("even",))
