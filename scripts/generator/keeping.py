"""Saves an answer for study: the capsule, the report, and what the program was."""

from dataclasses import replace
from pathlib import Path

from kernels import source
from model import Argument, Buffer, Pointer, Program
from programs import Pair
from running import Ran


def keep(folder: Path, stem: str, pair: Pair, program: Program, ran: Ran) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{stem}.txt").write_text(f"{describe(pair, program)}\n{ran.output}")
    if ran.capsule:
        (folder / f"{stem}.capsule").write_bytes(ran.capsule)


def describe(pair: Pair, p: Program) -> str:
    lines = [f"planted: {pair.mistake}, which is {pair.cause}", *pair.remarks]
    lines += [f"overrun: {pair.answer.overrun.name}"] if pair.answer.overrun else []
    lines += [f"built with [{p.flags}], passed {p.passing} in {p.packing}, run with [{' '.join(pair.answer.guard)}]"]
    lines += ["", source(p), *(f"earlier: {launch(it)}" for it in p.earlier)]
    # The twin has workspaces and coincidences of its own, which would only distract here.
    numbers = [it for it in pair.correct.arguments if not it.idle and not isinstance(it.value, Pointer)]
    lines += [f"faulty:  {launch(p)}", f"meant:   {launch(replace(pair.correct, arguments=numbers))}", ""]
    lines += map(allocation, [*p.buffers(), *p.bystanders])
    return "\n".join([*lines, ""])


def launch(p: Program) -> str:
    return f"<<<{p.grid}, {p.block}, {p.shared}>>>({', '.join(map(passed, p.arguments))})"


def passed(argument: Argument) -> str:
    value = argument.value
    if not isinstance(value, Pointer):
        return f"{argument.name}={value}" + f" as {argument.sent_as}" * bool(argument.sent_as)
    buffer = value.buffer
    memory = f"{buffer.size} B" + f" of the later {buffer.name}" * bool(buffer.home)
    where = f" + {value.offset}" * bool(value.offset) + f", {value.form}" * (value.form != "device")
    return f"{argument.name}=[{memory}{where}]"


def allocation(buffer: Buffer) -> str:
    fill = f"{buffer.fill} of {buffer.filled} B" if buffer.fill else "not written by the host"
    text = f"{buffer.name}: {buffer.size} B allocated for {buffer.count} x {buffer.width} B; {fill}"
    text += ", refused" * buffer.refused + "; written by an earlier kernel" * buffer.relayed
    return text + (f"; values {min(buffer.values)} to {max(buffer.values)}" if buffer.values else "")
