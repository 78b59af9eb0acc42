"""Draws a faulty program and its correct twin from a seed and a number."""

import copy
import math
from dataclasses import dataclass
from random import Random

from mistakes import MISTAKES
from model import Answer, Argument, Pointer, Program, Unsuitable
from shapes import SHAPES, probe_volume

# Every cause in turn, and more often those that take most reasoning or come up most.
CAUSES = [*MISTAKES, *["undersized-allocation", "missing-bounds-check", "oversized-stride", "bad-index"] * 2]
CAUSES += ["argument-mismatch", "argument-size"]


@dataclass
class Pair:
    number: int
    cause: str
    mistake: str
    faulty: Program
    correct: Program
    answer: Answer


def dress(program: Program, random: Random) -> None:
    """Chooses all that a programmer is free to do either way."""
    buffer = program.pointers()[0][1].buffer
    idle = [Argument("optional", "const float*", Pointer(buffer, form="null"), idle=True)] * (random.random() < 0.2)
    idle += [Argument("end", "const void*", Pointer(buffer, buffer.size), idle=True)] * (random.random() < 0.2)
    program.arguments += idle + [Argument("step", "int", random.randint(0, 99), idle=True)] * (random.random() < 0.3)
    random.shuffle(program.arguments)
    program.passing = random.choice(["direct"] * 5 + ["value", "value", "device", "constant"])
    program.packing = random.choice(["slots"] * 4 + ["extra"] + ["legacy"] * (program.grid[2] == 1))
    program.template = random.random() < 0.5
    program.outlined = random.choice(["", "", "", "__forceinline__", "__noinline__"])
    program.bounded = math.prod(program.block) * (random.random() < 0.2)
    program.flags = random.choice(["-lineinfo", "-lineinfo", "", "-G"])
    program.habits = [habit for habit in ["probes", "looks up", "churns", "streams"] if random.random() < 0.25]
    for indexes in program.buffers():
        if indexes.limit and random.random() < 0.2:
            check = f"assert((size_t)picks[x] < {indexes.limit});\n"
            program.body = program.body.replace("/*assert*/", check)


def draw(seed: int, number: int) -> Pair:
    random = Random(f"{seed}/{number}")
    cause = CAUSES[number % len(CAUSES)]
    mistake = random.choice(MISTAKES[cause])
    # Gigabytes are slow to capture, so only the mistake that needs them gets them.
    shapes = [shape for shape in SHAPES if (shape is probe_volume) == (cause == "index-overflow")]
    while True:
        correct = random.choice(shapes)(random)
        dress(correct, random)
        # An assertion that catches another mistake first is as good an answer, which would blur the score.
        if ("assert(" in correct.body) != (cause == "device-assert"):
            continue
        faulty = copy.deepcopy(correct)
        try:
            answer = mistake(faulty, random)
        except Unsuitable:
            continue
        correct.name = faulty.name = f"{correct.shape}_{number}"
        if faulty.body != correct.body:
            correct.name += "_fixed"
        return Pair(number, cause, mistake.__name__, faulty, correct, answer)
