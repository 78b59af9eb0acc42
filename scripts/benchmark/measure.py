#!/usr/bin/env python3
"""Measures what cufault costs a correct program, and checks that it sees all and changes nothing.

    scripts/benchmark/measure.py target/release/cufault [speed] [start] [memory] [fidelity]

Needs an idle GPU, nvcc, compute-sanitizer, and torch, torchvision, transformers, cupy and jax.
Prints rows of Markdown tables, and exits 1 if a check fails. docs/performance.md gives the method.

A short run that compares `--check` with compute-sanitizer:

    scripts/benchmark/measure.py target/release/cufault speed fidelity --only resnet transformer \\
        --modes guard check memcheck racecheck initcheck --copies 1 --sanitizer-rounds 1
"""

import argparse
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from process import CUFAULT_OPTIONS, SANITIZERS, EndedEarly, Process, settle
from turns import in_turns, pin, plain_step, ratio, take_turns
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent


class Plan(NamedTuple):
    steps: int  # in one turn
    sanitizer_steps: int
    copies: int  # processes for each mode
    rounds: int
    is_pinned: bool = True  # to one core


PLANS = {
    "resnet": Plan(2, 1, 8, 50),
    "transformer": Plan(2, 1, 8, 40),
    # Under `--guard`, each may take a quarter of the GPU's memory.
    "ragged": Plan(2, 1, 3, 50),
    "generate": Plan(1, 1, 5, 25),
    "empty": Plan(2_000, 2_000, 12, 40),
    "threads": Plan(2_000, 2_000, 6, 30, is_pinned=False),
    "graph": Plan(200, 2, 5, 20),
}
# Untimed steps, enough to get past the first launches and frees, which cufault treats as rare.
WARM_UP = 20
# `--check` has warmed up once QUIET_S seconds pass, in none of which steps take over SLOW times the plain time.
QUIET_S, SLOW = 5, 1.5
LONG_RUN = 10_000_000
FIRST_KERNEL = "import torch; torch.ones(1, device='cuda').item()"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def title(mode: str) -> str:
    return f"`{' '.join(['run', *CUFAULT_OPTIONS[mode]])}`"


def warm_up(process: Process, steps: int, plain: float, limit: float) -> float:
    """Runs bursts until they are steady. Gives the time of the program's start and of the bursts before that.

    The time that it spent waiting for its turn is left out: it had launched no step yet.
    """
    warm = elapsed = process.start_up
    while elapsed - warm < QUIET_S and warm <= limit:
        times = [process.time(steps)]
        while sum(times) * steps < 1:
            times.append(process.time(steps))
        elapsed += sum(times) * steps
        if mean(times) > SLOW * plain:
            warm = elapsed
    return warm


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.cufault, self.work = str(options.cufault.resolve()), work
        self.only = options.only
        self.options = options
        self.wrapped = [mode for mode in CUFAULT_OPTIONS if mode in options.modes]
        self.modes = ["plain", *self.wrapped]
        self.sanitizers = [tool for tool in SANITIZERS if tool in options.modes]
        self.started: list[Process] = []
        self.failed = False

    def spawn(self, mode: str, program: list[str]) -> Process:
        self.started.append(Process(self.cufault, mode, program, Path(tempfile.mkdtemp(dir=self.work))))
        return self.started[-1]

    def finish(self, processes: list[Process]) -> list[str]:
        """Lets them exit side by side, and gives their last output. A finding or an error fails the benchmark."""
        for process in processes:
            process.close()
        for process in processes:
            status, findings = process.child.wait(), process.report().get("findings")
            if status or findings:
                self.failed = True
                print(f"{process} exited with {status}:\n{process.errors()}", file=sys.stderr)
        return [process.last_words() for process in processes]

    def program(self, name: str) -> list[str]:
        if name in WORKLOADS:
            return [sys.executable, str(HERE / "workloads.py"), name]
        built = self.work / "launches"
        if not built.exists():
            subprocess.run(["nvcc", "-O2", "-arch=native", HERE / "launches.cu", "-o", built], check=True)
        return [str(built), name]

    def chosen(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]

    def speed(self) -> None:
        """One workload at a time, since the GPU has no room for the processes of all."""
        programs = {name: [*self.program(name), "--cold"] for name in self.chosen([*PLANS])}
        warm_ups = ["`--check`'s warm-up"] * ("check" in self.modes)
        heading("workload", "plain, a step", *map(title, self.wrapped), *warm_ups)
        plain = {}
        for name, program in programs.items():
            group = [self.spawn(mode, program) for mode in self.modes * (self.options.copies or PLANS[name].copies)]
            plain[name] = self.time_modes(name, group)
            self.finish(group)
        if self.sanitizers:
            tools = {name: [self.spawn(tool, it) for tool in self.sanitizers] for name, it in programs.items()}
            self.time_sanitizers(tools, plain)

    def time_modes(self, name: str, group: list[Process]) -> float:
        """Prints a workload's row, and gives the time of its plain step. Only one process runs while any is timed."""
        steps, limit = PLANS[name].steps, self.options.warm_up_limit
        for process in group:
            process.await_start()
        unchecked = [process for process in group if process.mode != "check"]
        for process in unchecked:
            process.ask(WARM_UP + steps)
        for process in unchecked:
            process.answer()
        warm_ups = []
        if checked := [process for process in group if process.mode == "check"]:
            usual = median(group[0].time(steps) for _ in range(3))
            longest = max(warm_up(process, steps, usual, limit) for process in checked)
            warm_ups.append(f"{longest:.0f} s" if longest <= limit else f"over {limit:g} s")
        settle(group, limit)
        if PLANS[name].is_pinned:
            pin(group)
        times = take_turns(group, steps, self.options.rounds or PLANS[name].rounds)
        plain = plain_step(times)
        row(name, f"{plain * 1e6:,.1f} µs", *(ratio(times, mode) for mode in self.wrapped), *warm_ups)
        return plain

    def time_sanitizers(self, tools: dict[str, list[Process]], plain: dict[str, float]) -> None:
        """A first step loads and patches the kernels, so all take it together, untimed."""
        every = [(name, process) for name, group in tools.items() for process in group]
        limit, cells = self.options.first_step_limit, {}
        deadline = time.monotonic() + limit
        for _, process in every:
            process.ask(1)
        for name, process in every:
            try:
                process.await_start(deadline)
                process.answer(deadline)
            except TimeoutError:
                # It had only its share of the GPU.
                cells[process] = f"over {limit / len(every) / plain[name]:,.0f}x, in its first step"
            except EndedEarly as error:
                print(error, file=sys.stderr)
                cells[process] = "failed"
        for process in cells:
            process.kill()
        heading("workload", *self.sanitizers)
        for name, group in tools.items():
            row(name, *(cells.get(it) or self.time_sanitizer(it, PLANS[name].sanitizer_steps, plain[name]) for it in group))

    def time_sanitizer(self, process: Process, steps: int, plain: float) -> str:
        limit = self.options.sanitizer_limit
        try:
            times = [process.time(steps, time.monotonic() + limit) for _ in range(self.options.sanitizer_rounds)]
        except TimeoutError:
            return f"over {limit / steps / plain:,.0f}x"
        except EndedEarly as error:
            print(error, file=sys.stderr)
            return "failed"
        finally:
            process.kill()
        return f"{median(times) / plain:,.0f}x"

    def start(self) -> None:
        times: dict[str, list[float]] = {mode: [] for mode in self.modes}
        for mode in in_turns(self.modes, max(3, len(self.modes))):
            began = time.perf_counter()
            self.finish([self.spawn(mode, [sys.executable, "-c", FIRST_KERNEL])])
            times[mode].append(time.perf_counter() - began)
        plain, *others = (median(times[mode]) for mode in self.modes)
        heading("start to exit", "plain", *map(title, self.wrapped))
        row("PyTorch, one kernel", f"{plain:.2f} s", *(f"{other - plain:+.2f} s" for other in others))

    def memory(self) -> None:
        plain, *wrapped = [self.spawn(mode, self.program("empty")) for mode in self.modes]
        for process in plain, *wrapped:
            process.await_start()
        # A short run can only understate the plain program's peak.
        plain.time(PLANS["empty"].steps)
        for process in wrapped:
            process.ask(LONG_RUN)
        heading(f"after {LONG_RUN:,} launches", "added to the program", "cufault's own process", "trace on disk")
        for process in wrapped:
            process.answer()
            added, own = peak_megabytes(process.pid) - peak_megabytes(plain.pid), peak_megabytes(process.child.pid)
            self.finish([process])
            disk = sum(file.stat().st_size for file in (process.folder / "trace").rglob("*")) / 1e6
            row(process.mode, *(f"{size:.0f} MB" for size in (added, own, disk)))
        self.finish([plain])

    def fidelity(self) -> None:
        # PyTorch's wheels bring CUPTI, and a process can hold only one copy of it.
        library = next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libcupti.so.*"), None)
        if library is None:
            sys.exit(f"{sys.executable} has no CUPTI: install a CUDA build of PyTorch with pip")
        counter = self.work / "count_kernels.so"
        flags = ["-shared", "-cudart=none", "-Xcompiler=-fPIC", f"-I{library.parent}/../include"]
        linking = [f"-L{library.parent}", f"-l:{library.name}", f"-Xlinker=-rpath={library.parent}"]
        subprocess.run(["nvcc", *flags, HERE / "count_kernels.c", *linking, "-o", counter], check=True)
        # Set for the program alone, so that the kernels of cufault's own workers are not counted.
        counting = ["env", f"CUDA_INJECTION64_PATH={counter}"]
        groups = {
            name: [self.spawn(mode, [*counting, *self.program(name), "--exact"]) for mode in self.modes]
            for name in self.chosen(["empty", "threads", "graph", *WORKLOADS])
        }
        # Nothing is timed here, so all run at once.
        for process in (it for group in groups.values() for it in group):
            process.ask(10)
            process.close()
        heading("workload", "mode", "kernels by CUPTI", "by cufault", "findings", "result")
        for name, group in groups.items():
            digests = self.finish(group)
            for process, digest in zip(group, digests):
                counted = sum(map(int, re.findall(r"CUPTI counted (\d+)", process.errors())))
                seen = findings = ""
                if process.mode != "plain":
                    report = process.report()
                    seen, findings = str(report.get("launches")), str(len(report.get("findings", [])))
                    self.failed |= seen != str(counted) or digest != digests[0]
                row(name, process.mode, counted, seen, findings, digest)


def parser_for(description: str | None, parts: Collection[str]) -> argparse.ArgumentParser:
    """Takes the binary, and the names of the parts to run."""

    def part(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"there is no part called {name}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cufault", type=Path)
    parser.add_argument("parts", nargs="*", type=part, metavar="PART", help=f"of {', '.join(parts)}; all by default")
    return parser


def main() -> int:
    parts = {part.__name__: part for part in (Bench.speed, Bench.start, Bench.memory, Bench.fidelity)}
    parser = parser_for(__doc__, parts)
    add, modes = parser.add_argument, [*CUFAULT_OPTIONS, *SANITIZERS]
    add("--only", action="extend", nargs="+", choices=[*PLANS | WORKLOADS], help="the workloads to run")
    add("--modes", nargs="+", choices=modes, default=["run", "guard"], help="what to compare with the plain program")
    add("--copies", type=int, help="processes for each mode, since no two run alike; each workload has a default")
    add("--rounds", type=int, help="timed turns for each process; the same")
    add("--sanitizer-rounds", type=int, default=3, help="timed bursts for each tool of compute-sanitizer")
    add("--sanitizer-limit", type=float, default=8, help="the seconds that one of those may take")
    add("--first-step-limit", type=float, default=30, help="the seconds for the tools' untimed first steps")
    add("--warm-up-limit", type=float, default=60, help="the seconds in which `--guard` and `--check` are to become steady")
    options = parser.parse_args()
    if any(it is not None and it < 1 for it in (options.copies, options.rounds, options.sanitizer_rounds)):
        parser.error("--copies, --rounds and --sanitizer-rounds must be at least 1")
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(options, Path(work))
        try:
            for name in options.parts or parts:
                parts[name](bench)
        except EndedEarly as error:
            sys.exit(str(error))
        finally:
            for process in bench.started:
                process.kill()
    return int(bench.failed)


if __name__ == "__main__":
    sys.exit(main())
