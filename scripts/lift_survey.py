#!/usr/bin/env python3
"""Measures the share of a library's kernels that cufault lifts with every address known.

A kernel counts if no thread can stop at an instruction that was not lifted, and no value from such
an instruction can reach an address or a branch. The slice ignores the order of the statements, so
it errs towards not counting a kernel. Give it only a library whose licence lets you disassemble it,
such as PyTorch's libtorch_cuda.so, and none of NVIDIA's own.
"""

import argparse
import mmap
import os
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

SYMBOL_TABLE = 2
IS_KERNEL = 0x10
STATEMENT = re.compile(r"\s*(?:@!?(%\w+)\s+)?([a-z][\w.:]*)\s*(.*);")
REGISTER = re.compile(r"%\w+")
ADDRESS = re.compile(r"\[[^]]*]")
FIRST_OPERAND = re.compile(r"\{[^}]*}|[^,]*")
CONTROL = {"bra", "brx", "call", "ret", "exit", "trap", "bar", "barrier"}
READS_MEMORY = {"ld", "ldmatrix", "atom"}
WRITES_MEMORY = {"st", "stmatrix", "atom", "red"}


@dataclass
class Outcome:
    symbol: str
    error: str | None = None
    unlifted: set[str] = field(default_factory=set)
    # The opcodes that stop a thread, or whose values may reach an address or a branch.
    obstacles: set[str] = field(default_factory=set)
    # `mma` is lifted and runs on a GPU, but the interpreter takes its results as unknown.
    depends_on_mma: bool = False
    # None if it was not tried, and empty if ptxas took the text.
    ptxas_error: str | None = None


def kernels(cubin: Path) -> list[str]:
    with cubin.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as elf:
        table, count = struct.unpack_from("<Q12xH", elf, 0x28)
        sections = [struct.unpack_from("<4xI16xQQI", elf, table + 64 * n) for n in range(count)]
        return [
            elf[(start := sections[names][1] + name) : elf.find(b"\0", start)].decode()
            for kind, offset, size, names in sections
            if kind == SYMBOL_TABLE
            for name, flags in struct.iter_unpack("<IxB18x", elf[offset : offset + size])
            if flags & IS_KERNEL
        ]


def spaces(modifiers: list[str]) -> set[str]:
    named = {modifier.split("::")[0] for modifier in modifiers}
    return named & {"global", "shared", "local", "param", "const"} or {"global", "shared", "local"}


def address_slice(ptx: str) -> set[str]:
    """The registers, memory spaces and opcodes on which an address or a branch may depend."""
    sources: defaultdict[str, set[str]] = defaultdict(set)
    needed: set[str] = set()
    for statement in filter(None, map(STATEMENT.match, set(ptx.splitlines()))):
        guard, mnemonic, operands = statement.groups("")
        opcode, *modifiers = mnemonic.split(".")
        inputs = {guard, *REGISTER.findall(operands)}
        if opcode in CONTROL or opcode == "cp":
            needed |= inputs
            sources["shared"] |= {"global"} if opcode == "cp" else set()
            continue
        for address in ADDRESS.findall(operands):
            needed |= {guard, *REGISTER.findall(address)}
        first = FIRST_OPERAND.findall(operands)[0]
        outputs = set() if first.startswith("[") else set(REGISTER.findall(first))
        inputs |= spaces(modifiers) if opcode in READS_MEMORY else {opcode, mnemonic}
        outputs |= spaces(modifiers) if opcode in WRITES_MEMORY else set()
        for output in outputs:
            sources[output] |= inputs
    pending = list(needed)
    while pending:
        found = sources[pending.pop()] - needed
        needed |= found
        pending += found
    return needed


def judge(symbol: str, ptx: str) -> Outcome:
    outcome = Outcome(symbol, unlifted=set(re.findall(r"// unlifted: (\S+)", ptx)))
    if outcome.unlifted or " mma." in ptx:
        stops = set(re.findall(r"\bunlifted\.stop\.(\w+)", ptx))
        needed = address_slice(ptx)
        outcome.depends_on_mma = "mma" in needed
        blocking = stops | {name.split(".")[1] for name in needed if name.startswith("unlifted.")}
        outcome.obstacles = {name for name in outcome.unlifted if name.split(".")[0] in blocking}
    return outcome


def assemble(ptxas: str, ptx: str, architecture: str) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(ptx)
        file.flush()
        command = [ptxas, f"-arch={architecture}", "-O1", file.name, "-o", os.devnull]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if done.returncode == 0 else done.stderr.strip() or f"status {done.returncode}"


def survey(cufault: str, ptxas: str, job: tuple[Path, str, bool]) -> Outcome:
    cubin, symbol, assembles = job
    command = [cufault, "lift", str(cubin), symbol]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return Outcome(symbol, error=done.stderr.strip() or f"status {done.returncode}")
    outcome = judge(symbol, done.stdout)
    if assembles and not outcome.unlifted:
        outcome.ptxas_error = assemble(ptxas, done.stdout, cubin.suffixes[-2][1:])
    return outcome


def report(outcomes: list[Outcome]) -> None:
    def share(what: str, holds: Iterable[bool]) -> None:
        count = sum(holds)
        print(f"{count:6} {count / len(outcomes):7.1%}  {what}")

    lifted = [outcome for outcome in outcomes if outcome.error is None]
    known = [outcome for outcome in lifted if not outcome.obstacles]
    share("kernels in the sample", (True for _ in outcomes))
    share("lift with every address known", (True for _ in known))
    share("do so even with the results of `mma` unknown", (not it.depends_on_mma for it in known))
    share("have no unlifted instruction", (not it.unlifted for it in lifted))
    share("could not be lifted", (it.error is not None for it in outcomes))
    if tried := [it.ptxas_error for it in outcomes if it.ptxas_error is not None]:
        print(f"ptxas assembled {tried.count('')} of {len(tried)}")

    obstacles = Counter(name for outcome in lifted for name in outcome.obstacles)
    unlifted = Counter(name for outcome in lifted for name in outcome.unlifted)
    print("\nin the way  unlifted  opcode (the counts are of kernels)")
    for name in sorted(unlifted, key=lambda name: (-obstacles[name], -unlifted[name], name)):
        print(f"{obstacles[name]:10} {unlifted[name]:9}  {name}")
    for outcome in outcomes:
        if error := outcome.error or outcome.ptxas_error:
            print(f"\n{outcome.symbol}: {error.splitlines()[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cufault")
    parser.add_argument("library", type=Path)
    parser.add_argument("--sample", type=int, default=2000, help="how many kernels to draw")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--assemble", type=int, default=0, help="how many of them to give to ptxas")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--cuobjdump", default="cuobjdump")
    parser.add_argument("--ptxas", default="ptxas")
    args = parser.parse_args()
    if args.sample < 1 or args.jobs < 1:
        parser.error("--sample and --jobs must be at least 1")
    for tool in [args.cufault, args.cuobjdump] + [args.ptxas] * (args.assemble > 0):
        if shutil.which(tool) is None:
            sys.exit(f"cannot find {tool}")

    with tempfile.TemporaryDirectory() as folder:
        cuobjdump = os.path.abspath(shutil.which(args.cuobjdump) or args.cuobjdump)
        command = [cuobjdump, "-arch", args.arch, "-xelf", "all", str(args.library.absolute())]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
        cubins = Path(folder).glob(f"*.{args.arch}*.cubin")
        found = sorted((cubin, symbol) for cubin in cubins for symbol in kernels(cubin))
        if not found:
            sys.exit(f"{args.library} has no {args.arch} kernels")
        print(f"{args.library.name} has {len(found)} {args.arch} kernels", flush=True)
        sample = random.Random(args.seed).sample(found, min(args.sample, len(found)))
        jobs = [(cubin, symbol, n < args.assemble) for n, (cubin, symbol) in enumerate(sample)]
        with ProcessPoolExecutor(args.jobs) as pool:
            report(list(pool.map(partial(survey, args.cufault, args.ptxas), jobs)))


if __name__ == "__main__":
    main()
