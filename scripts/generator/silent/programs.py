"""Draws a faulty program and its correct twin from a seed and a number, and builds them."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

from kernels import STYLES, compile_modules
from silent.draft import Draft, Shape
from silent.shapes import CORRECT, TURNS

# Consecutive programs share their modules, since nvcc takes longer to start than to compile a kernel.
PER_MODULE = 30


@dataclass
class Program:
    name: str  # of its namespace
    module: str  # the stem of its source and its PTX
    flags: str
    headers: list[str]
    cuda: str
    script: str
    blamed: list[str]

    @property
    def file(self) -> str:
        return f"{self.module}-{self.name}.py"


@dataclass
class Pair:
    label: str
    shape: Shape
    faulty: Program | None
    correct: Program

    @property
    def labels(self) -> set[str]:
        return {self.label, self.shape.kind.name, self.shape.write.__name__, *self.shape.kind.causes[:1]}

    @property
    def programs(self) -> list[Program]:
        return [self.faulty, self.correct] if self.faulty else [self.correct]

    def __str__(self) -> str:
        built = self.correct.flags or "plain"
        return f"{self.label:>4} {self.shape.kind.name:22} {self.shape.write.__name__:24} {built:9}"


def write(seed: int, label: str, number: int, shape: Shape, faulty: bool) -> Program:
    random = Random(f"{seed}/silent/{label}")
    flags = random.choice(["-lineinfo", "-lineinfo", "", "-G"])
    draft = Draft(random, number, random.choice(shape.elements), faulty)
    shape.write(draft)
    draft.finish()
    name = f"program_{label}" + "_twin" * (not faulty)
    # Libraries are slow to compile and to load, which the other programs need not pay for.
    group = "libraries" if draft.headers else "bugs" if shape.kind.causes else "correct"
    module = f"seed{seed}-{group}-{STYLES[flags]}{number // PER_MODULE}"
    cuda = [f"namespace {name} {{", f"using T = {draft.element};", *draft.cuda, "}\n"]
    script = [f"module = Module({module!r}, {name!r})", *(f"{it} = module.kernel({it!r})" for it in draft.kernels)]
    script += [*draft.script, "call('cuModuleUnload', module.handle)\n"]
    return Program(name, module, flags, draft.headers, "\n".join(cuda), "\n".join(script), draft.blamed)


def draw(seed: int, number: int) -> Pair:
    """The kinds take turns, and so do the shapes of each kind."""
    round_, turn = divmod(number, len(TURNS))
    shapes = TURNS[turn]
    earlier = round_ * TURNS.count(shapes) + TURNS[:turn].count(shapes)
    shape = shapes[(seed + earlier) % len(shapes)]
    faulty, correct = (write(seed, str(number), number, shape, it) for it in (True, False))
    return Pair(str(number), shape, faulty, correct)


def draw_correct(seed: int, number: int) -> Pair:
    """A program that only looks faulty."""
    label, shape = f"c{number}", CORRECT[(seed + number) % len(CORRECT)]
    return Pair(label, shape, None, write(seed, label, number, shape, faulty=False))


def build(drawn: list[Pair], chosen: list[Pair], folder: Path, jobs: int, machine_code: bool) -> None:
    """Compiles the modules that the chosen programs are in, and writes their scripts beside those."""
    modules = {}
    for stem in {pair.correct.module for pair in chosen}:
        group = [it for pair in drawn for it in pair.programs if it.module == stem]
        includes = [f"#include <{header}>" for header in sorted({header for it in group for header in it.headers})]
        text = "\n".join(["// Written by scripts/generator.", *includes, *(it.cuda for it in group)])
        modules[stem] = text, group[0].flags
    compile_modules(modules, folder, jobs, machine_code)
    for program in (it for pair in chosen for it in pair.programs):
        (folder / program.file).write_text(program.script)
